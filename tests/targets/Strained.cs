// Loads that are near one of their limits, or that a profiler could harm. Usage: Strained NAME [NUMBER]
// Prints "ready", and then answers each line of its input: "exhaust", "release", "write", "crash", "chdir PATH",
// "chroot PATH". The line "exit" ends it.
using System;
using System.Collections.Generic;
using System.IO;
using System.Reflection;
using System.Reflection.Emit;
using System.Runtime.CompilerServices;
using System.Runtime.InteropServices;
using System.Threading;

public static class Strained
{
    const MethodImplOptions Keep = MethodImplOptions.NoInlining;
    const MethodAttributes Static = MethodAttributes.Public | MethodAttributes.Static;
    static volatile int sink;
    static object kept;
    static readonly List<IDisposable> files = new();

    [DllImport("libc")] static extern int chroot(string path);
    [DllImport("libc")] static extern int socket(int domain, int type, int protocol);

    static void Repeat(Action action) => new Thread(() => { for (;;) action(); }) { IsBackground = true }.Start();

    // Without a loop these cannot be stopped just anywhere, so the runtime replaces their return addresses.
    [MethodImpl(Keep)] static int Inner(int i) => i * 3 + sink;
    [MethodImpl(Keep)] static int Middle(int i) => Inner(i) + Inner(i + 1);
    [MethodImpl(Keep)] static int Outer(int i) => Middle(i) + Middle(i + 2);
    [MethodImpl(Keep)] static void Calls() => sink = Outer(1) + 1;

    [UnmanagedCallersOnly] public static void Hosted() => Calls();

    static TypeBuilder NewType(TypeAttributes attributes) =>
        AssemblyBuilder.DefineDynamicAssembly(new AssemblyName("Made"), AssemblyBuilderAccess.Run)
            .DefineDynamicModule("m").DefineType("Made", attributes);

    static void CompileMethods(int count)
    {
        var type = NewType(TypeAttributes.Public);
        for (int i = 0; i < count; i++) type.DefineMethod("M" + i, Static).GetILGenerator().Emit(OpCodes.Ret);
        foreach (var method in type.CreateType().GetMethods(BindingFlags.Public | BindingFlags.Static))
            RuntimeHelpers.PrepareMethod(method.MethodHandle);
    }

    static void CompileDynamicMethod(int nameLength)
    {
        var method = new DynamicMethod(new string('x', nameLength), typeof(void), Type.EmptyTypes);
        method.GetILGenerator().Emit(OpCodes.Ret);
        method.CreateDelegate<Action>()();
    }

    // Each instantiation is a new interface, and the first calls through it make one or two dispatch stubs.
    interface IFace<T> { void Touch(); }
    class Face<T> : IFace<T> { public void Touch() { } }
    [MethodImpl(Keep)] public static void Call<T>() => Touch<T>(new Face<T>());
    [MethodImpl(Keep)] static void Touch<T>(IFace<T> face) { for (int i = 0; i < 3; i++) face.Touch(); }

    static Type argument = typeof(string);
    static void MakeStub()
    {
        argument = typeof(List<>).MakeGenericType(argument);
        typeof(Strained).GetMethod("Call").MakeGenericMethod(argument).Invoke(null, null);
    }

    static string Answer(string[] words)
    {
        switch (words[0])
        {
            case "exhaust":
                try { File.OpenHandle("/absent"); } catch (IOException) { } // loads what a failure needs
                try { for (;;) files.Add(File.OpenHandle("/dev/null")); } catch (Exception) { }
                break;
            case "release": files.ForEach(file => file.Dispose()); break;
            case "write":
                string path = Path.GetTempFileName();
                try { File.WriteAllBytes(path, new byte[int.Parse(words[1])]); } catch (IOException) { return "full"; }
                finally { File.Delete(path); }
                break;
            case "crash": throw new Exception("planted");
            case "chdir": Directory.SetCurrentDirectory(words[1]); break;
            case "chroot": return chroot(words[1]) == 0 ? "ok" : "refused";
        }
        return "ok";
    }

    static void Main(string[] args)
    {
        int number = args.Length > 1 ? int.Parse(args[1]) : 0;
        switch (args[0])
        {
            case "idle": break;
            case "allocate": Repeat(() => kept = new byte[64]); break;
            case "collect": Repeat(Calls); Repeat(() => { GC.Collect(0); Thread.SpinWait(3000); }); break;
            case "large": CompileMethods(number); break;
            case "compile": Repeat(() => { CompileDynamicMethod(number); Thread.Sleep(1); }); break;
            case "sockets": for (int i = 0; i < number; i++) if (socket(1, 1, 0) < 0) throw new IOException(); break;
            case "few-stubs": Repeat(() => { MakeStub(); Thread.Sleep(40); }); break;
            default: throw new ArgumentException(args[0]);
        }
        Console.WriteLine("ready");
        for (string line; (line = Console.ReadLine()) != null && line != "exit";)
            Console.WriteLine(Answer(line.Split(' ')));
    }
}
