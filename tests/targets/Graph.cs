// The fixed part of a program with a known call graph. harness/call_graph.py adds the nodes and expands [Keep].
using System;
using System.Diagnostics;
using System.Reflection;
using System.Reflection.Emit;
using System.Runtime.CompilerServices;
using System.Runtime.InteropServices;
using System.Threading;

#pragma warning disable CS0649
public static unsafe class Graph
{
    [DllImport("shapes")] static extern int burn(int rounds);
    [DllImport("shapes")] static extern int call_back(delegate* unmanaged<int, int> back, int x);
    [DllImport("shapes")] static extern int make_system_calls();
    [DllImport("shapes")] static extern int raise_signal(int onOwnStack);
    [DllImport("shapes")] static extern int install_handlers();

    interface IHop { int Go(int x); }
    class Plain<T> : IHop { [Keep] public int Go(int x) => x + 1; }
    static readonly IHop[] plain = { new Plain<int>(), new Plain<long>(), new Plain<byte>(), new Plain<short>() };
    struct Large { public fixed int Cells[1200]; }
    class Box { public int Value; }

    [Keep] static int Tiny(int x) => x ^ 5;
    [Keep] static int Load(Box box) => box.Value;
    [Keep] static void Throw() => throw new InvalidOperationException();

    // Values that live across calls: most of its time goes to its prologue and its epilogue.
    [Keep] static int Saves(int a, int b, int c)
    {
        int d = Tiny(a), e = Tiny(b);
        return Tiny(c) + a + b + c + d + e;
    }

    static Func<int, int> Emit(string name, string callee)
    {
        var method = new DynamicMethod(name, typeof(int), new[] { typeof(int) }, typeof(Graph));
        var il = method.GetILGenerator();
        il.Emit(OpCodes.Ldarg_0);
        il.Emit(OpCodes.Call, typeof(Graph).GetMethod(callee, BindingFlags.NonPublic | BindingFlags.Static));
        il.Emit(OpCodes.Ldc_I4_1);
        il.Emit(OpCodes.Add);
        il.Emit(OpCodes.Ret);
        return method.CreateDelegate<Func<int, int>>();
    }

    // NODES

    // Each collection interrupts the main thread with the runtime's own signal.
    static void Collect()
    {
        for (;;)
        {
            Thread.Sleep(50);
            GC.Collect(0);
        }
    }

    // A stack that ends here counts as wrong, so Main must not spend time on being counted and compiled again.
    [MethodImpl(MethodImplOptions.AggressiveOptimization)]
    static void Main()
    {
        if (install_handlers() != 0) return;
        new Thread(Collect) { IsBackground = true }.Start();
        int x = N0(1);
        Console.WriteLine("ready");
        for (;;) x = N0(x) + 1;
    }
}
