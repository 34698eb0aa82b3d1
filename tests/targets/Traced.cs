// Calls down through methods of several kinds, which a test precompiles. At the bottom it prints the runtime's own stack
// trace as `file:line` words, root first, and spins.
using System;
using System.Collections.Generic;
using System.Diagnostics;
using System.IO;
using System.Linq;
using System.Runtime.CompilerServices;

public static class Traced
{
    const MethodImplOptions Kept = MethodImplOptions.NoInlining;
    static int calls;

    [MethodImpl(Kept)]
    static string Spin()
    {
        var frames = new StackTrace(1, true).GetFrames().Where(frame => frame.GetFileLineNumber() > 0).Reverse();
        Console.WriteLine("ready");
        Console.WriteLine(string.Join(" ", frames.Select(
            frame => $"{Path.GetFileName(frame.GetFileName())}:{frame.GetFileLineNumber()}")));
        for (;;) { }
    }

    [MethodImpl(Kept)]
    static IEnumerable<string> Iterate()
    {
        yield return "first";
        calls++;
        yield return Spin();
    }

    [MethodImpl(Kept)]
    static int Generic<T>(Func<IEnumerable<T>> make)
    {
        int count = 0;
        foreach (var item in make())
            count += item.GetHashCode();
        return count;
    }

    [MethodImpl(Kept)]
    static void AfterFailure()
    {
        try
        {
            calls += int.Parse("none");
        }
        catch (FormatException)
        {
            calls++;
        }
        calls += Generic(Iterate);
    }

    [MethodImpl(Kept)]
    static void Recurse(int depth)
    {
        if (depth == 0)
            AfterFailure();
        else
            Recurse(depth - 1);
        calls++;
    }

    static void Main()
    {
        Action start = () =>
        {
            Recurse(2);
            calls++;
        };
        start();
        calls++;
    }
}
