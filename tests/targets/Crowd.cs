// Many methods, or many threads, all of which run now and then. Usage: Crowd methods|threads NUMBER
using System;
using System.Collections.Generic;
using System.Reflection;
using System.Reflection.Emit;
using System.Runtime.CompilerServices;
using System.Threading;

public static class Crowd
{
    [MethodImpl(MethodImplOptions.NoInlining)]
    public static int Spin(int rounds)
    {
        int x = 1;
        for (int i = 0; i < rounds; i++) x = x * 31 + i;
        return x;
    }

    static List<Func<int, int>> Compile(int count)
    {
        var module = AssemblyBuilder.DefineDynamicAssembly(new AssemblyName("Made"), AssemblyBuilderAccess.Run).DefineDynamicModule("m");
        var methods = new List<Func<int, int>>();
        while (methods.Count < count)
        {
            var type = module.DefineType($"Made.Type{methods.Count}");
            for (int i = 0; i < 100; i++)
            {
                var il = type.DefineMethod($"Method{i}", MethodAttributes.Public | MethodAttributes.Static, typeof(int), new[] { typeof(int) }).GetILGenerator();
                il.Emit(OpCodes.Ldarg_0);
                il.Emit(OpCodes.Call, typeof(Crowd).GetMethod("Spin"));
                il.Emit(OpCodes.Neg);
                il.Emit(OpCodes.Ret);
            }
            foreach (var method in type.CreateType().GetMethods(BindingFlags.Public | BindingFlags.Static))
                methods.Add(method.CreateDelegate<Func<int, int>>());
        }
        methods.ForEach(method => method(0));
        return methods;
    }

    static void Repeat(Action action) => new Thread(() => { for (;;) action(); }, 256 << 10) { IsBackground = true }.Start();

    static void Main(string[] args)
    {
        int count = int.Parse(args[1]);
        if (args[0] == "methods")
        {
            var methods = Compile(count);
            Repeat(() => methods.ForEach(method => method(20000)));
        }
        for (int i = 0; args[0] == "threads" && i < count; i++)
            Repeat(() => { Spin(500000); Thread.Sleep(Random.Shared.Next(500, 1500)); });
        Console.WriteLine("ready");
        Console.ReadLine();
    }
}
