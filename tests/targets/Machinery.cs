// Keeps the runtime's own machinery busy. Prints "ready", and then answers each line of its input:
//   throw N     throws N exceptions, three in Often for each one in Seldom
//   collect MS  allocates for that long, beside a thread that only computes. Answers with the runtime's events about
//               collections, each as NAME,THREAD,NANOSECONDS,TYPE,NUMBER
//   compile MS, load MS, spin MS, allocate MS, pin MS, compute MS
using System;
using System.Collections.Concurrent;
using System.Diagnostics;
using System.Diagnostics.Tracing;
using System.Linq;
using System.Linq.Expressions;
using System.Runtime.CompilerServices;
using System.Threading;

public class Refusal : Exception { }
public class Node { public Node Left, Right; }
public class Pair<TLeft, TRight> { }

class Witness : EventListener
{
    public static readonly ConcurrentQueue<string> Seen = new();
    public static readonly AutoResetEvent HasSeenInduced = new(false);

    protected override void OnEventSourceCreated(EventSource source)
    {
        if (source.Name == "Microsoft-Windows-DotNETRuntime")
            EnableEvents(source, EventLevel.Informational, (EventKeywords)1);
    }

    protected override void OnEventWritten(EventWrittenEventArgs seen)
    {
        string name = seen.EventId switch { 1 => "start", 2 => "end", 9 => "suspend", 3 => "restarted", _ => null };
        long time = (seen.TimeStamp.ToUniversalTime() - DateTime.UnixEpoch).Ticks * 100;
        if (name != null)
            Seen.Enqueue($"{name},{seen.OSThreadId},{time},{(name == "start" ? seen.Payload[3] : 0)}," +
                         (seen.EventId <= 2 ? seen.Payload[0] : 0));
        if (name == "start" && (uint)seen.Payload[2] == 1)
            HasSeenInduced.Set();
    }
}

public static class Machinery
{
    const MethodImplOptions Keep = MethodImplOptions.NoInlining;
    static readonly object gate = new();
    static readonly Node[] trees = new Node[2000];
    static object latest;
    static long sum;

    static Machinery() { } // or the first job would set the fields, while the others wait for a lock of the runtime

    [MethodImpl(Keep)] static void Often() => throw new Refusal();
    [MethodImpl(Keep)] static void Seldom(string text) => sum += text.Length;

    [MethodImpl(Keep)] static int Throw(int count)
    {
        int caught = 0;
        for (int i = 0; i < count; i++)
            try { if (i % 4 > 0) Often(); else Seldom(null); } catch (Exception) { caught++; }
        return caught;
    }

    [MethodImpl(Keep)] static Node Grow(int depth) => depth == 0 ? null : new() { Left = Grow(depth - 1), Right = Grow(depth - 1) };
    [MethodImpl(Keep)] static void Plant(int round) { trees[round * 7 % trees.Length] = Grow(9); latest = new byte[round % 16 > 0 ? 10 : 200000]; }
    [MethodImpl(Keep)] static void Compute(int round) { for (int i = 0; i < 100000; i++) sum = sum * 31 + i; }
    [MethodImpl(Keep)] static void Compile(int round) => Expression.Lambda<Func<int>>(Expression.Constant(round)).Compile()();
    [MethodImpl(Keep)] static void Pin(int round) => latest = GC.AllocateArray<long>(1000, pinned: true);

    [MethodImpl(Keep)] static void Allocate(int round)
    {
        for (int i = 0; i < 1000; i++) { latest = new Node(); latest = new long[i & 7]; latest = new Node[i & 7]; latest = new string('x', 3); }
    }

    static readonly Type[] plain = typeof(object).Assembly.GetExportedTypes().Where(type => type.IsClass && !type.IsGenericType).ToArray();
    [MethodImpl(Keep)] static void Load(int round) =>
        latest = typeof(Pair<,>).MakeGenericType(plain[round % plain.Length], plain[round / plain.Length % plain.Length]);

    [MethodImpl(Keep)] static void Spin(int round)
    {
        for (int i = 0; i < 100; i++)
            lock (gate)
                for (int j = 0; j < 300; j++) sum += j;
    }

    static int Repeat(int milliseconds, params Action<int>[] jobs)
    {
        var watch = Stopwatch.StartNew();
        var threads = jobs.Select(job => new Thread(() => { for (int round = 0; watch.ElapsedMilliseconds < milliseconds; round++) job(round); }) { Name = job.Method.Name }).ToList();
        threads.ForEach(thread => thread.Start());
        threads.ForEach(thread => thread.Join());
        return 0;
    }

    // The last collection is induced, and marks the end of the events.
    static string Collect(int milliseconds)
    {
        using var witness = new Witness();
        Repeat(milliseconds, Plant, Compute);
        GC.Collect(0);
        Witness.HasSeenInduced.WaitOne();
        return string.Join(" ", Witness.Seen);
    }

    static void Main()
    {
        Console.WriteLine("ready");
        for (string line; (line = Console.ReadLine()) != null;)
        {
            string[] words = line.Split(' ');
            int number = int.Parse(words[1]);
            Console.WriteLine(words[0] switch
            {
                "throw" => Throw(number),
                "collect" => Collect(number),
                "compile" => Repeat(number, Compile),
                "load" => Repeat(number, Load),
                "spin" => Repeat(number, Spin, Spin),
                "allocate" => Repeat(number, Allocate),
                "pin" => Repeat(number, Pin),
                _ => (object)Repeat(number, Compute),
            });
        }
    }
}
