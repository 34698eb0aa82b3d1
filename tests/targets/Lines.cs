// A loop whose hot line is known; the tests find the lines by their comments. Usage: Lines [collectible]
using System;
using System.Runtime.CompilerServices;
using System.Runtime.Loader;
using System.Threading;
using System.Threading.Tasks;

public static class Lines
{
    [MethodImpl(MethodImplOptions.NoInlining)]
    static double Loop<T>(int rounds, double x)
    {
        for (int i = 0; i < rounds; i++)
        {
            if (i == -1)
                Console.WriteLine(typeof(T));
            x = Math.Sqrt(Math.Sqrt(Math.Sqrt(Math.Sqrt(Math.Sqrt(Math.Sqrt(Math.Sqrt(Math.Sqrt(x + 2) + 3) + 4) + 5) + 6) + 7) + 8) + 9) + 1; // hot
        }
        return x;
    }

    public static async Task RunAsync()
    {
        await Task.Yield();
        for (double sum = 0;;)
        {
            sum += Loop<string>(200000, sum); // caller
        }
    }

    static void Main(string[] args)
    {
        var assembly = typeof(Lines).Assembly;
        if (args.Length > 0)
            assembly = new AssemblyLoadContext("plugin", true).LoadFromAssemblyPath(assembly.Location);
        assembly.GetType("Lines").GetMethod("RunAsync").Invoke(null, null);
        Thread.Sleep(200);
        Console.WriteLine("ready");
        Console.ReadLine();
    }
}
