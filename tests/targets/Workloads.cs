// Small loads whose right profile is known. Usage: Workloads NAME [NUMBER]
// Prints "ready", and then echoes each line of its input. The line "exit" ends it, and "go" releases a waiting load.
using System;
using System.Diagnostics;
using System.IO;
using System.Reflection;
using System.Reflection.Emit;
using System.Runtime.CompilerServices;
using System.Runtime.Loader;
using System.Threading;
using static Workloads;

public static class Workloads
{
    public const MethodImplOptions Keep = MethodImplOptions.NoInlining;
    static readonly ManualResetEventSlim go = new();

    [MethodImpl(Keep)] static int Spin(int rounds)
    {
        int x = 1;
        for (int i = 0; i < rounds; i++) x = x * 31 + i;
        return x;
    }

    [MethodImpl(Keep)] public static int Burn(int milliseconds)
    {
        var watch = Stopwatch.StartNew();
        while (watch.ElapsedMilliseconds < milliseconds) Spin(20000);
        return 1;
    }

    [MethodImpl(Keep)] static int Seventy(int rounds) => Spin(7 * rounds) + 1;
    [MethodImpl(Keep)] static int Thirty(int rounds) => Spin(3 * rounds) + 1;
    [MethodImpl(Keep)] static int Recurse(int depth) => (depth > 1 ? Recurse(depth - 1) : Burn(50)) + 1;
    [MethodImpl(Keep)] public static int Größe_计算() => Burn(10) + 1;
    [MethodImpl(Keep)] public static int Plugin(int milliseconds) => Burn(milliseconds) + 1;

    [MethodImpl(Keep)] static int Farewell() => Burn(25) + 1;

    // The framework's generic code, compiled anew for a type of this assembly.
    struct Item : IComparable<Item>
    {
        [MethodImpl(Keep)] public int CompareTo(Item other) => Burn(5) - 1;
    }

    public static int SortItems(int count)
    {
        new System.Collections.Generic.SortedSet<Item>(new Item[count]).Contains(default);
        return 1;
    }

    static void Repeat(string name, Action action) =>
        new Thread(() => { for (;;) action(); }, 16 << 20) { IsBackground = true, Name = name }.Start();

    static void WriteCall(ILGenerator il, MethodInfo callee)
    {
        il.Emit(OpCodes.Ldarg_0);
        il.Emit(OpCodes.Call, callee);
        il.Emit(OpCodes.Ldc_I4_1);
        il.Emit(OpCodes.Add);
        il.Emit(OpCodes.Ret);
    }

    static Func<int, int> Dynamic(string name, MethodInfo callee)
    {
        var method = new DynamicMethod(name, typeof(int), new[] { typeof(int) }, typeof(Workloads));
        WriteCall(method.GetILGenerator(), callee);
        return method.CreateDelegate<Func<int, int>>();
    }

    static Func<int, int> Emitted(string name, MethodInfo callee, AssemblyBuilderAccess access, int padding)
    {
        const MethodAttributes Static = MethodAttributes.Public | MethodAttributes.Static;
        var module = AssemblyBuilder.DefineDynamicAssembly(new AssemblyName("Made"), access).DefineDynamicModule("m");
        var outer = module.DefineType("Made.Outer", TypeAttributes.Public);
        var inner = outer.DefineNestedType("Inner", TypeAttributes.NestedPublic);
        // Enough of these spread the tables and the strings over several segments, and widen their indexes.
        for (int i = 0; i < padding; i++)
            outer.DefineMethod("WithAVeryLongNameToFillTheHeap" + i, Static).GetILGenerator().Emit(OpCodes.Ret);
        WriteCall(inner.DefineMethod(name, Static, typeof(int), new[] { typeof(int) }).GetILGenerator(), callee);
        outer.CreateType();
        return inner.CreateType().GetMethod(name).CreateDelegate<Func<int, int>>();
    }

    // Each piece of code is named for the mark that it calls, so a stack shows whether its name is its own.
    [MethodImpl(Keep)] static void RunOnce(string kind, int serial, int milliseconds, bool isAssembly)
    {
        string name = $"{kind}{serial % 7}_{serial}";
        var mark = typeof(Marks).GetMethod(kind + serial % 7);
        (isAssembly ? Emitted(name, mark, AssemblyBuilderAccess.RunAndCollect, 0) : Dynamic(name, mark))(milliseconds);
    }

    static void Churn(bool isAssembly)
    {
        for (int serial = 0;; serial++)
        {
            bool isLong = serial % 20 == 0;
            RunOnce(isLong ? "Long" : "Short", serial, isLong ? 1000 : 1 + serial % 19, isAssembly);
            for (int round = 0; round < 3; round++)
            {
                GC.Collect();
                GC.WaitForPendingFinalizers();
            }
        }
    }

    static void RepeatEach(params Func<int, int>[] calls) => Repeat("worker", () => { foreach (var call in calls) call(10); });

    static Func<int, int> PluginOf(Assembly assembly, string method = "Plugin") =>
        assembly.GetType("Workloads").GetMethod(method).CreateDelegate<Func<int, int>>();

    static void Start(string name, int number)
    {
        var burn = typeof(Workloads).GetMethod("Burn");
        string self = typeof(Workloads).Assembly.Location;
        var random = new Random(1);
        switch (name)
        {
            case "idle": break;
            case "split":
                Repeat("sleeper", () => Thread.Sleep(Timeout.Infinite));
                Repeat("worker", () => { int rounds = random.Next(5000, 15000); Seventy(rounds); Thirty(rounds); });
                break;
            case "part-time": Repeat("worker", () => { Burn(random.Next(10, 30)); Thread.Sleep(random.Next(5, 15)); }); break;
            case "late": Repeat("starter", () => { go.Wait(); go.Reset(); Repeat("latecomer", () => Burn(10)); }); break;
            case "deep": Repeat("worker", () => Recurse(number)); break;
            case "churn": // a method that stays keeps the heap from being given up, so its addresses are reused
                var stays = Dynamic("Stays", burn);
                stays(0);
                Repeat("worker", () => { Churn(false); GC.KeepAlive(stays); });
                break;
            case "heap-churn": Repeat("worker", () => Churn(false)); break;
            case "assembly-churn": Repeat("worker", () => Churn(true)); break;
            case "odd-names":
                RepeatEach(Dynamic("Semi;colon", burn), Dynamic("Two\n7f0000001000 10 lines", burn), Dynamic("Größe_计算", burn),
                    Dynamic("After", burn), Dynamic("Ends in 42", burn), Dynamic("Red\u001b[31m", burn), _ => Größe_计算() + 1);
                break;
            case "emitted": RepeatEach(Emitted("Work", burn, AssemblyBuilderAccess.Run, number)); break;
            case "bytes": RepeatEach(PluginOf(Assembly.Load(File.ReadAllBytes(self)))); break;
            case "collectible":
                RepeatEach(PluginOf(new AssemblyLoadContext("plugin", true).LoadFromAssemblyPath(self)));
                break;
            case "collectible-generics":
                RepeatEach(PluginOf(new AssemblyLoadContext("plugin", true).LoadFromAssemblyPath(self), "SortItems"));
                break;
            case "compile": Repeat("worker", () => { Dynamic($"Made{random.Next()}", burn)(0); Thread.Sleep(2); }); break;
            case "brief": Environment.Exit(Burn(number) - 1); break;
            case "last-moments": Burn(100); Environment.Exit(Farewell() - 2); break;
            case "flood": Repeat("worker", () => Dynamic(new string('x', 60000), burn)(0)); break;
            default: throw new ArgumentException(name);
        }
    }

    static void Main(string[] args)
    {
        Start(args[0], args.Length > 1 ? int.Parse(args[1]) : 0);
        Thread.Sleep(200);
        Console.WriteLine("ready");
        for (string line; (line = Console.ReadLine()) != null && line != "exit";)
        {
            if (line == "go") go.Set();
            Dynamic("Echo", typeof(Workloads).GetMethod("Burn"))(0);
            GC.Collect();
            Console.WriteLine(line);
        }
    }
}

public static class Marks
{
    [MethodImpl(Keep)] public static int Long0(int milliseconds) => Workloads.Burn(milliseconds) + 1;
    [MethodImpl(Keep)] public static int Long1(int milliseconds) => Workloads.Burn(milliseconds) + 2;
    [MethodImpl(Keep)] public static int Long2(int milliseconds) => Workloads.Burn(milliseconds) + 3;
    [MethodImpl(Keep)] public static int Long3(int milliseconds) => Workloads.Burn(milliseconds) + 4;
    [MethodImpl(Keep)] public static int Long4(int milliseconds) => Workloads.Burn(milliseconds) + 5;
    [MethodImpl(Keep)] public static int Long5(int milliseconds) => Workloads.Burn(milliseconds) + 6;
    [MethodImpl(Keep)] public static int Long6(int milliseconds) => Workloads.Burn(milliseconds) + 7;
    [MethodImpl(Keep)] public static int Short0(int milliseconds) => Workloads.Burn(milliseconds) + 1;
    [MethodImpl(Keep)] public static int Short1(int milliseconds) => Workloads.Burn(milliseconds) + 2;
    [MethodImpl(Keep)] public static int Short2(int milliseconds) => Workloads.Burn(milliseconds) + 3;
    [MethodImpl(Keep)] public static int Short3(int milliseconds) => Workloads.Burn(milliseconds) + 4;
    [MethodImpl(Keep)] public static int Short4(int milliseconds) => Workloads.Burn(milliseconds) + 5;
    [MethodImpl(Keep)] public static int Short5(int milliseconds) => Workloads.Burn(milliseconds) + 6;
    [MethodImpl(Keep)] public static int Short6(int milliseconds) => Workloads.Burn(milliseconds) + 7;
}
