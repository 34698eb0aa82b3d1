// Methods that the JIT inlines; the tests find the lines by their comments.
// Usage: Inlined loops|division|allocation|sleep [collectible]
using System;
using System.Runtime.CompilerServices;
using System.Runtime.Loader;
using System.Threading;

public static class Inlined
{
    const MethodImplOptions Always = MethodImplOptions.AggressiveInlining;
    const MethodImplOptions Never = MethodImplOptions.NoInlining;
    const MethodImplOptions Optimised = MethodImplOptions.NoInlining | MethodImplOptions.AggressiveOptimization;

    // The two loops do the same, and wait for their arithmetic, so where they lie in memory makes no difference.
    [MethodImpl(Always)]
    static double Seventy(double x)
    {
        for (int i = 0; i < 7000; i++)
            x = Math.Sqrt(x + 2); // seventy
        return x;
    }

    static class Generic<T>
    {
        [MethodImpl(Always)]
        public static double Thirty(double x)
        {
            for (int i = 0; i < 3000; i++)
                x = Math.Sqrt(x + 2); // thirty
            return x;
        }
    }

    [MethodImpl(Always)]
    static double Middle(double x)
    {
        double y = Seventy(x); // middle
        return y + x / 4;
    }

    [MethodImpl(Never)]
    static double Loops(double x)
    {
        x = Middle(x); // first
        x = Generic<int>.Thirty(x); // second
        return x;
    }

    // Its call ends up in a statement of its caller.
    [MethodImpl(Always)]
    static double Wrapper(double x) => Loops(x) + 1; // wrapper

    static long Clamp(long x) => x & 0xFFFFFFFFFFFF;
    [MethodImpl(Always)]
    static long Mix(long x, long m) => (x * 7919 + 1) % m + long.MaxValue / (x | 1); // mix
    static long Bias(long x) => x + 3;

    [MethodImpl(Optimised)]
    static long Rank(long seed)
    {
        long x = seed;
        for (int i = 0; i < 200_000; i++)
        {
            x = Clamp(x);
            x = Mix(x, seed); // division
            x = Bias(x);
        }
        return x;
    }

    sealed class Small
    {
        public long Value;
        public Small(long value) { Value = value; }
    }

    static object kept;

    [MethodImpl(Always)]
    static byte[] Make(int size)
    {
        var made = new byte[size];
        made[0] = 1;
        return made;
    }

    [MethodImpl(Never)]
    static void Keep(object first, object second) => kept = second ?? first;

    // The second array has no statement of its own, and so seems to be made by the constructor.
    [MethodImpl(Optimised)]
    static void Allocate(int size)
    {
        kept = Make(size);
        Keep(new Small(size), new char[size]);
    }

    [MethodImpl(Always)]
    static void Nap() => Thread.Sleep(10000);

    [MethodImpl(Optimised)]
    public static void Run(string what)
    {
        for (double x = 1;;)
        {
            if (what == "loops")
                x = Wrapper(x); // run
            else if (what == "division")
                x += Rank(1000003);
            else if (what == "allocation")
                Allocate(2000);
            else
                Nap();
        }
    }

    static void Main(string[] args)
    {
        var assembly = typeof(Inlined).Assembly;
        if (args[^1] == "collectible")
            assembly = new AssemblyLoadContext("plugin", true).LoadFromAssemblyPath(assembly.Location);
        var run = assembly.GetType("Inlined").GetMethod("Run").CreateDelegate<Action<string>>();
        new Thread(() => run(args[0])) { IsBackground = true, Name = "worker" }.Start();
        Thread.Sleep(200);
        Console.WriteLine("ready");
        Console.ReadLine();
    }
}
