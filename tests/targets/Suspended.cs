// Async code in less usual surroundings. Usage: Suspended.dll MODE
//   late      runs Early; after a line of input, Late too, whose types are loaded only then
//   plugin    loads this assembly again and again as a collectible one, and runs Odd or Even in it, by turns
//   deep      a chain of 300 methods
//   hostile   chains that are circles, and 300,000 that are pending, beside an ordinary one
//   blocked   a thread that sleeps in a resumed method, within an Activity; a second word adds constant collections
//   shared    20 methods await one task
using System;
using System.Collections.Generic;
using System.Diagnostics;
using System.Reflection;
using System.Runtime.CompilerServices;
using System.Runtime.Loader;
using System.Threading;
using System.Threading.Tasks;

public static class Suspended
{
    static readonly List<object> kept = new();

    [MethodImpl(MethodImplOptions.NoInlining)]
    static int Burn(int x)
    {
        for (int i = 0; i < 2_000_000; i++) x = x * 31 + (x >> 7) + i;
        return x;
    }

    static async Task Leaf() { await Task.Delay(1); Burn(1); }
    static async Task Early() { for (;;) await Leaf(); }
    static async Task LateLeaf() { await Task.Delay(1); Burn(2); }
    static async Task LateMiddle() => await LateLeaf();
    static async Task Late() { for (;;) await LateMiddle(); }

    static async Task OddLeaf() { await Task.Delay(1); Burn(3); }
    static async Task EvenLeaf() { await Task.Delay(1); Burn(4); }
    public static async Task Odd() { for (int i = 0; i < 120; i++) await OddLeaf(); }
    public static async Task Even() { for (int i = 0; i < 120; i++) await EvenLeaf(); }

    [MethodImpl(MethodImplOptions.NoInlining)]
    static void RunPlugin(string method)
    {
        var context = new AssemblyLoadContext(method, isCollectible: true);
        var type = context.LoadFromAssemblyPath(typeof(Suspended).Assembly.Location).GetType("Suspended");
        ((Task)type.GetMethod(method).Invoke(null, null)).Wait();
        context.Unload();
    }

    static void Plugins()
    {
        for (int turn = 0; ; turn++)
        {
            RunPlugin(turn % 2 == 0 ? "Even" : "Odd");
            for (int i = 0; i < 3; i++) { GC.Collect(); GC.WaitForPendingFinalizers(); }
        }
    }

    static async Task Deep(int depth) { if (depth > 0) await Deep(depth - 1); else await Early(); }

    static async Task Circle() { for (;;) { await Task.Delay(1); Burn(5); } }
    static async Task Parked(Task never) => await never;

    static void Hostile()
    {
        var circle = Circle();
        typeof(Task).GetField("m_continuationObject", BindingFlags.NonPublic | BindingFlags.Instance).SetValue(circle, circle);
        for (int i = 0; i < 300_000; i++)
        {
            var never = new TaskCompletionSource();
            kept.Add(never);
            _ = Parked(never.Task);
        }
        _ = Early();
    }

    static async Task Sleeps() { await Task.Delay(100); Console.WriteLine("ready"); Thread.Sleep(-1); }
    static async Task Blocked()
    {
        using var activity = new Activity("work").SetParentId("00-0123456789abcdef0123456789abcdef-0123456789abcdef-01").Start();
        await Sleeps();
    }

    static void Collect()
    {
        var ballast = new object[200_000];
        for (int i = 0; i < ballast.Length; i++) ballast[i] = new object[1];
        for (;; Thread.Sleep(1), GC.KeepAlive(ballast)) GC.Collect(2, GCCollectionMode.Forced, true, true);
    }

    static async Task Fetch() => await Task.Delay(-1);
    static async Task Shares(Task fetch) => await fetch;

    static void Main(string[] args)
    {
        if (args[0] == "late") _ = Early();
        if (args[0] == "plugin") new Thread(Plugins) { IsBackground = true }.Start();
        if (args[0] == "deep") _ = Deep(300);
        if (args[0] == "hostile") Hostile();
        if (args[0] == "shared")
        {
            var fetch = Fetch();
            kept.Add(fetch);
            for (int i = 0; i < 20; i++) _ = Shares(fetch);
        }
        if (args.Length > 1) new Thread(Collect) { IsBackground = true }.Start();
        if (args[0] == "blocked") _ = Blocked();
        else Console.WriteLine("ready");
        while (Console.ReadLine() != null) _ = Late();
    }
}
