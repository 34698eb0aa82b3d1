// Locks with known holders, and waits that are no locks. Each thread is named for its part.
//   Locks ways              threads that wait for good, each in its own way
//   Locks brief TIME KIND   three threads take turns on a Monitor or a Lock for TIME microseconds, and work as long outside
//   Locks cycles            a deadlock of three, and a cycle that a timeout will end
//   Locks sliding           locks side by side, each of which every collection moves to its neighbour's place
//   Locks awaited           a waiter and a holder that have both been resumed after an await
//   Locks names             long names; each line of input renames a thread
//   Locks queue             a thread pool whose four threads are blocked, with 1,000 + 30 items queued
using System;
using System.Diagnostics;
using System.Runtime.CompilerServices;
using System.Threading;
using System.Threading.Tasks;
#if NET8
using Lock = System.Object;
#endif

public static class Locks
{
    const MethodImplOptions Keep = MethodImplOptions.NoInlining;
    static readonly ManualResetEventSlim never = new();
    static volatile object garbage;
    static volatile string wantedName = "order processor number 1";
    static long sink;

    static Thread Start(string name, Action body)
    {
        var thread = new Thread(() => body()) { Name = name, IsBackground = true };
        thread.Start();
        return thread;
    }

    static void Park(string name, Action body)
    {
        for (var thread = Start(name, body); !thread.ThreadState.HasFlag(System.Threading.ThreadState.WaitSleepJoin);)
            Thread.Sleep(1);
    }

    [MethodImpl(Keep)] static void Spin(int microseconds)
    {
        for (long end = Stopwatch.GetTimestamp() + microseconds * Stopwatch.Frequency / 1_000_000; Stopwatch.GetTimestamp() < end;) { }
    }

    [MethodImpl(Keep)] static void Inside(int microseconds) { Spin(microseconds); sink++; }
    [MethodImpl(Keep)] static void Outside(int microseconds) { Spin(microseconds); sink++; }
    [MethodImpl(Keep)] static void TakeMonitor(object gate, int microseconds) { lock (gate) Inside(microseconds); }
    [MethodImpl(Keep)] static void TakeLock(Lock gate, int microseconds) { lock (gate) Inside(microseconds); }
    [MethodImpl(Keep)] static void PulseAndStay(object gate) { lock (gate) { Monitor.Pulse(gate); Thread.Sleep(-1); } }
    [MethodImpl(Keep)] static void Collect() { for (;;) { garbage = new byte[100]; GC.Collect(2, GCCollectionMode.Forced, true, true); Thread.Sleep(1); } }

    static void Ways()
    {
        object pulsed = new(), unpulsed = new(), spun = new(), orphan = new();
        garbage = new byte[5000]; // so that the Lock has somewhere to move to
        var moving = new Lock();
        var readers = new ReaderWriterLockSlim();
        var ballast = new object[200_000]; // a collection is to take a while
        for (int i = 0; i < ballast.Length; i++) ballast[i] = new object();

        Park("re-entry", () => { lock (pulsed) Monitor.Wait(pulsed); });
        Park("pulser", () => PulseAndStay(pulsed));
        Park("no pulse", () => { lock (unpulsed) Monitor.Wait(unpulsed); });
        Park("semaphore", () => new SemaphoreSlim(0).Wait());
        Park("event", () => new ManualResetEvent(false).WaitOne());
        Park("writer", () => { readers.EnterWriteLock(); never.Wait(); });
        Park("reader", () => readers.EnterReadLock());
        Start("gone", () => Monitor.Enter(orphan)).Join();
        Park("orphan", () => TakeMonitor(orphan, 0));
        Park("sleeper", () => { lock (moving) Thread.Sleep(-1); });
        Park("moving", () => TakeLock(moving, 0));
        using var isHeld = new ManualResetEventSlim();
        Start("spinner", () => { lock (spun) { isHeld.Set(); Inside(int.MaxValue); } });
        isHeld.Wait();
        Park("behind spinner", () => TakeMonitor(spun, 0));
        Start("allocator", () => { for (;;) { lock (ballast) garbage = new byte[1000]; Thread.Sleep(1); } });
        Start("collector", Collect);
    }

    static void Brief(int microseconds, bool usesLock)
    {
        object monitor = new();
        var gate = new Lock();
        for (int i = 0; i < 3; i++)
            Start("turns", () =>
            {
                for (;; Outside(microseconds))
                    if (usesLock) TakeLock(gate, microseconds);
                    else TakeMonitor(monitor, microseconds);
            });
    }

    static void Cycles()
    {
        object a = new(), b = new(), x = new(), y = new();
        var c = new Lock();
        var all = new Barrier(5);
        Start("first of a ring of three", () => { lock (a) { all.SignalAndWait(); TakeMonitor(b, 0); } });
        Start("second of a ring of three", () => { lock (b) { all.SignalAndWait(); TakeLock(c, 0); } });
        Start("third of a ring of three", () => { lock (c) { all.SignalAndWait(); TakeMonitor(a, 0); } });
        Start("patient", () => { lock (x) { all.SignalAndWait(); TakeMonitor(y, 0); } });
        Start("impatient", () => { lock (y) { all.SignalAndWait(); Monitor.TryEnter(x, 3_600_000); } });
        while (all.CurrentPhaseNumber == 0) Thread.Sleep(1);
        Park("bystander", () => TakeMonitor(a, 0));
        while (Monitor.LockContentionCount < 6) Thread.Sleep(1);
    }

    [MethodImpl(Keep)] static void HoldEven(Lock gate) { lock (gate) Thread.Sleep(-1); }
    [MethodImpl(Keep)] static void HoldOdd(Lock gate) { lock (gate) Thread.Sleep(-1); }

    static void Sliding()
    {
        const int Spare = 20_000, Used = 8;
        var all = new Lock[Spare + Used];
        for (int i = 0; i < all.Length; i++) all[i] = new Lock();
        var ballast = new object[200_000];
        for (int i = 0; i < ballast.Length; i++) ballast[i] = new object[1];
        for (int i = 0; i < Used; i++)
        {
            var (gate, isEven) = (all[Spare + i], i % 2 == 0);
            Park("holder", () => { if (isEven) HoldEven(gate); else HoldOdd(gate); });
            Park(isEven ? "Even" : "Odd", () => TakeLock(gate, 0));
        }
        Start("collector", () =>
        {
            for (int i = Spare - 1, standstills = 0; i >= 0; i--, Thread.Sleep(1))
            {
                nint before = Unsafe.As<Lock, nint>(ref all[Spare]);
                all[i] = null;
                GC.Collect(2, GCCollectionMode.Forced, true, true);
                if (Unsafe.As<Lock, nint>(ref all[Spare]) == before && ++standstills > 20) throw new Exception("the locks do not move");
            }
            GC.KeepAlive(ballast);
        });
    }

    static void Queue()
    {
        ThreadPool.SetMinThreads(4, 4);
        ThreadPool.SetMaxThreads(4, 4);
        var all = new Barrier(5);
        for (int i = 0; i < 4; i++)
            ThreadPool.QueueUserWorkItem(local =>
            {
                all.SignalAndWait();
                for (int k = 0; k < local; k++) Task.Run(() => { });
                all.SignalAndWait();
                never.Wait();
            }, i == 0 ? 30 : 0, false);
        all.SignalAndWait();
        all.SignalAndWait();
        for (int i = 0; i < 1000; i++) ThreadPool.QueueUserWorkItem(_ => { });
    }

    [MethodImpl(Keep)] static void AsFirst(string name) { while (name == wantedName) { garbage = new byte[50_000]; Spin(200); } }
    [MethodImpl(Keep)] static void AsSecond(string name) { while (name == wantedName) { garbage = new byte[50_000]; Spin(200); } }

    static void Renamed()
    {
        for (;;)
        {
            string name = Thread.CurrentThread.Name = wantedName;
            if (name.EndsWith('1')) AsFirst(name);
            else AsSecond(name);
        }
    }

    static async Task StepAsync(Task start, Action work) { await start; work(); }
    static async Task HolderAsync(Task start, Action work) { await StepAsync(start, work); sink++; }
    static async Task WaiterAsync(Task start, Action work) { await StepAsync(start, work); sink++; }

    static void Awaited()
    {
        object gate = new();
        var first = new TaskCompletionSource(TaskCreationOptions.RunContinuationsAsynchronously);
        var second = new TaskCompletionSource(TaskCreationOptions.RunContinuationsAsynchronously);
        ThreadPool.SetMinThreads(4, 4);
        _ = HolderAsync(first.Task, () => { lock (gate) { second.SetResult(); Thread.Sleep(-1); } });
        _ = WaiterAsync(second.Task, () => TakeMonitor(gate, 0));
        first.SetResult();
        while (Monitor.LockContentionCount == 0) Thread.Sleep(1);
    }

    static void Main(string[] args)
    {
        switch (args[0])
        {
            case "ways": Ways(); break;
            case "brief": Brief(int.Parse(args[1]), args[2] == "Lock"); break;
            case "cycles": Cycles(); break;
            case "sliding": Sliding(); break;
            case "awaited": Awaited(); break;
            case "queue": Queue(); break;
            case "names":
                Park("a name that is longer than the kernel's \u001b[31m\"größer\"", never.Wait);
                Park(new string('x', 5000), never.Wait);
                Park("fifteen letters", never.Wait);
                Start(wantedName, Renamed);
                while (garbage == null) Thread.Sleep(1);
                break;
        }
        Console.WriteLine("ready");
        for (string line; (line = Console.ReadLine()) != null; Console.WriteLine("done")) wantedName = line;
    }
}
