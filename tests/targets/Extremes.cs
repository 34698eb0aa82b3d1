// More than the usual buffers hold. Prints "ready", and then answers each line of its input:
// "recurse DEPTH" goes on for ever at depths between half of that and all of it; "flood COUNT" allocates deep in a stack,
// so that its events are large, and gives the bytes by the runtime's own count.
using System;
using System.Runtime.CompilerServices;
using System.Threading;

public static class Extremes
{
    static object latest;

    [MethodImpl(MethodImplOptions.NoInlining)]
    static long Descend(int depth, Func<long> atBottom) => depth > 0 ? Descend(depth - 1, atBottom) + 1 : atBottom();

    static long Recurse(int depth)
    {
        var random = new Random(1);
        new Thread(() => { for (;;) Descend(random.Next(depth / 2, depth), () => 0); }, 16 << 20) { IsBackground = true }
            .Start();
        return depth;
    }

    static long Flood(int count) => Descend(90, () =>
    {
        long before = GC.GetTotalAllocatedBytes(true);
        for (int i = 0; i < count; i++) latest = new byte[20000];
        return GC.GetTotalAllocatedBytes(true) - before;
    });

    static void Main()
    {
        Console.WriteLine("ready");
        for (string line; (line = Console.ReadLine()) != null;)
        {
            string[] words = line.Split(' ');
            Console.WriteLine(words[0] == "recurse" ? Recurse(int.Parse(words[1])) : Flood(int.Parse(words[1])));
        }
    }
}
