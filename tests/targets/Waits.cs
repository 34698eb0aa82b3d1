// Threads that wait in known ways, each named for its way. Usage: Waits all | Waits many NUMBER
// Every way is taken often enough beforehand for the JIT to have optimised it, and all begin before "ready".
using System;
using System.Diagnostics;
using System.Net;
using System.Net.Sockets;
using System.Runtime.CompilerServices;
using System.Threading;
using System.Threading.Tasks;

public static class Waits
{
    const MethodImplOptions Keep = MethodImplOptions.NoInlining;
    static readonly object first = new(), second = new(), condition = new();
    static readonly CountdownEvent warm = new(4);
    static readonly Barrier both = new(2);
    static readonly ManualResetEvent never = new(false);
    static readonly Task unfinished = new TaskCompletionSource().Task;

    [MethodImpl(Keep)] static int Sleep(int milliseconds) { Thread.Sleep(milliseconds); return 1; }
    [MethodImpl(Keep)] static bool WaitForEvent(int milliseconds) => !never.WaitOne(milliseconds);
    [MethodImpl(Keep)] static bool WaitForTask(int milliseconds) => !unfinished.Wait(milliseconds);
    [MethodImpl(Keep)] static bool WaitForPulse(int milliseconds) { lock (condition) return !Monitor.Wait(condition, milliseconds); }
    [MethodImpl(Keep)] static void Deadlock(object outer, object inner) { lock (outer) { both.SignalAndWait(); lock (inner) { } } }

    [MethodImpl(Keep)] static void Receive()
    {
        var socket = new Socket(AddressFamily.InterNetwork, SocketType.Dgram, ProtocolType.Udp);
        socket.Bind(new IPEndPoint(IPAddress.Loopback, 0));
        socket.Receive(new byte[1]);
    }

    [MethodImpl(Keep)] static void Work(TimeSpan time)
    {
        for (var watch = Stopwatch.StartNew(); watch.Elapsed < time;) { }
    }

    // It works for a third of the time that it has really slept.
    static void MostlySleep()
    {
        for (var random = new Random(1);;)
        {
            var watch = Stopwatch.StartNew();
            Sleep(random.Next(20, 50));
            Work(watch.Elapsed / 3);
        }
    }

    static void Start(string name, Action action) => new Thread(() => action(), 256 << 10) { IsBackground = true, Name = name }.Start();

    static void StartWarm(string name, Action<int> wait) => Start(name, () =>
    {
        for (int i = 0; i < 700; i++) wait(1);
        warm.Signal();
        wait(Timeout.Infinite);
    });

    static void Main(string[] args)
    {
        int count = args.Length > 1 ? int.Parse(args[1]) : 0;
        for (int i = 0; i < count; i++) Start(args[0], args[0] == "many" ? () => WaitForEvent(Timeout.Infinite) : () => Work(TimeSpan.MaxValue));
        if (args[0] == "all")
        {
            StartWarm("sleep", time => Sleep(time));
            StartWarm("event", time => WaitForEvent(time));
            StartWarm("task", time => WaitForTask(time));
            StartWarm("pulse", time => WaitForPulse(time));
            Start("deadlock", () => Deadlock(first, second));
            Start("deadlock", () => Deadlock(second, first));
            Start("receive", Receive);
            Start("mostly", MostlySleep);
            warm.Wait();
            Thread.Sleep(200);
        }
        Console.Write(""); // starts a thread
        Thread.Sleep(200);
        Console.WriteLine("ready");
        Console.ReadLine();
    }
}
