// Calls its methods exactly as often as it is told to. Each line of input, or its arguments, is a command and a number.
using System;
using System.Collections.Generic;
using System.Diagnostics;
using System.Linq;
using System.Reflection.Emit;
using System.Runtime.CompilerServices;
using System.Threading;
using System.Threading.Tasks;

public interface IShape
{
    int Area();
}

public struct Square : IShape
{
    [MethodImpl(MethodImplOptions.NoInlining)]
    public int Area() => Calls.Sink++;
}

public static class Calls
{
    const MethodImplOptions Kept = MethodImplOptions.NoInlining;
    const MethodImplOptions Final = Kept | MethodImplOptions.AggressiveOptimization;
    public static int Sink;
    static object garbage;
    static Func<int> generated;

    [MethodImpl(Kept)]
    static int Counted(int i)
    {
        garbage = new byte[100];
        return i + 1;
    }

    [MethodImpl(Kept)]
    static void Three(int i) => Sink += Counted(i) + Counted(i) + Counted(i);

    [MethodImpl(Kept)]
    static void Two(int i) => Sink += Counted(i) + Counted(i);

    [MethodImpl(Kept)]
    static void Batch(int count)
    {
        for (int i = 0; i < count; i += 5)
        {
            Three(i);
            Two(i);
        }
    }

    // The first thread makes the others, and this one collects all the while.
    static void OnNewThreads(int count)
    {
        var first = new Thread(() =>
        {
            var others = Enumerable.Range(0, 3).Select(_ => new Thread(() => Batch(count / 4))).ToList();
            others.ForEach(thread => thread.Start());
            Batch(count / 4);
            others.ForEach(thread => thread.Join());
        });
        first.Start();
        while (!first.Join(1))
            GC.Collect(0);
    }

    // Its first call with many rounds goes on in an on-stack replacement. Once optimized, it starts with its loop.
    [MethodImpl(Kept)]
    static int Loop(int rounds)
    {
        do
            rounds -= 1 + (rounds & 1);
        while (rounds > 0);
        return rounds;
    }

    [MethodImpl(Final)]
    static int Hot(int i) => i + 1;

    [MethodImpl(Final)]
    static void Race(int milliseconds)
    {
        for (var watch = Stopwatch.StartNew(); watch.ElapsedMilliseconds < milliseconds;)
            for (int i = 0; i < 100; i++)
                Sink = Hot(Sink);
    }

    [MethodImpl(Kept)]
    static async Task Awaiting()
    {
        await Task.Yield();
        await Task.Yield();
    }

    [MethodImpl(Final)]
    static int Overloaded(int i) => i;

    [MethodImpl(Final)]
    static int Overloaded(string text) => text.Length;

    [MethodImpl(Final)]
    static int Generic<T>() => Sink++;

    static void Generate()
    {
        var method = new DynamicMethod("Generated", typeof(int), null);
        var code = method.GetILGenerator();
        code.Emit(OpCodes.Ldc_I4_1);
        code.Emit(OpCodes.Ret);
        generated = method.CreateDelegate<Func<int>>();
        Sink += generated();
    }

    static Action<int> Repeated(Action action) => count =>
    {
        for (int i = 0; i < count; i++)
            action();
    };

    static readonly Dictionary<string, Action<int>> Commands = new()
    {
        ["once"] = Repeated(() => Counted(0)),
        ["call"] = Batch,
        ["threads"] = OnNewThreads,
        ["paced"] = count => Repeated(() => { Batch(50); Thread.Sleep(1); })(count / 50),
        ["loop"] = rounds => Loop(rounds),
        ["loops"] = Repeated(() => Loop(10)),
        ["hot"] = Repeated(() => Hot(0)),
        ["race"] = Race,
        ["await"] = Repeated(() => Awaiting().Wait()),
        ["overloads"] = Repeated(() => Sink += Overloaded(1) + Overloaded("a") + Overloaded("b")),
        ["generics"] = _ => Sink += Generic<int>() + Generic<long>() + Generic<byte>() + Generic<char>() + Generic<float>(),
        ["boxed"] = Repeated(() => ((IShape)(garbage = new Square())).Area()),
        ["generate"] = _ => Generate(),
        ["spawn"] = Repeated(() => Process.Start("true").WaitForExit()),
    };

    static void Run(string[] words)
    {
        for (int i = 0; i < words.Length; i += 2)
            Commands[words[i]](int.Parse(words[i + 1]));
    }

    public static void Main(string[] arguments)
    {
        Run(arguments);
        Console.WriteLine("ready");
        while (Console.ReadLine() is string line && line != "exit")
        {
            Run(line.Split(' '));
            Console.WriteLine("done");
        }
    }
}
