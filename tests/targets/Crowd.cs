// Many methods or threads, all of which run now and then; many pending tasks; or pending tasks of many types.
// Usage: Crowd methods|threads|tasks|types NUMBER
using System;
using System.Collections.Generic;
using System.Reflection;
using System.Reflection.Emit;
using System.Runtime.CompilerServices;
using System.Threading;
using System.Threading.Tasks;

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

    static readonly List<TaskCompletionSource> never = new();

    public static async Task Park<T>()
    {
        never.Add(new TaskCompletionSource());
        await never[^1].Task;
    }

    static void ParkWithNewTypes(int count)
    {
        for (int first = 0; first < count; first += 100)
        {
            var module = AssemblyBuilder.DefineDynamicAssembly(new AssemblyName($"Made{first}"), AssemblyBuilderAccess.Run).DefineDynamicModule("m");
            for (int i = first; i < first + 100; i++)
                typeof(Crowd).GetMethod("Park").MakeGenericMethod(module.DefineType($"Made.Type{i}", TypeAttributes.Public).CreateType()).Invoke(null, null);
        }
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
        for (int i = 0; args[0] == "tasks" && i < count; i++)
            _ = Park<int>();
        if (args[0] == "types") ParkWithNewTypes(count);
        Console.WriteLine("ready");
        Console.ReadLine();
    }
}
