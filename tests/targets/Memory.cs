// Allocations and heaps whose content is known. Prints "ready", and then answers each line of its input:
// "allocate N", "deep N", "leak N", "objects N", "collections", "impersonate 0 SOCKET FILE".
using System;
using System.Collections.Generic;
using System.IO;
using System.Net.Sockets;
using System.Runtime.CompilerServices;
using System.Threading;

public class Apple { public long A, B, C, D, E, F; }
public class Pear { public long A, B, C, D, E, F; }
public class Order { public long Id; }
public class Session { public byte[] Buffer = new byte[100]; }
public class Link { public Link Next; }
public class Key { }
public class Attached { }
public class Garbage { }

public static class Memory
{
    const MethodImplOptions Keep = MethodImplOptions.NoInlining;
    static object latest;
    static readonly List<Order> Orders = new();
    static readonly Dictionary<int, Session> Sessions = new();
    static readonly ConditionalWeakTable<Key, Attached> Table = new();
    static Key TheKey;
    static Link Chain;

    [MethodImpl(Keep)] static void MakeApple() => latest = new Apple();
    [MethodImpl(Keep)] static void MakePear() => latest = new Pear();
    [MethodImpl(Keep)] static int Recurse(int depth) => depth > 0 ? Recurse(depth - 1) + 1 : (int)Allocate(20000);

    // Gives the bytes by the runtime's own count.
    [MethodImpl(Keep)] static long Allocate(int count)
    {
        long before = GC.GetTotalAllocatedBytes(true);
        var random = new Random(1);
        for (int i = 0; i < count; i++)
            if (random.Next(4) > 0) MakeApple(); else MakePear();
        return GC.GetTotalAllocatedBytes(true) - before;
    }

    [MethodImpl(Keep)] static void Fill()
    {
        for (int i = 0; i < 50000; i++) Orders.Add(new Order());
        for (int i = 0; i < 5000; i++) latest = new Garbage();
        latest = null;
        Lengthen(3000);
        Table.Add(TheKey = new Key(), new Attached());
    }

    static int Lengthen(int count)
    {
        for (int i = 0; i < count; i++) Chain = new Link { Next = Chain };
        return count;
    }

    static int Leak(int count)
    {
        for (int i = 0; i < count; i++) Sessions[Sessions.Count] = new Session();
        return count;
    }

    // Stands in for a runtime that has gone wrong: it answers each request for events with the bytes of a file.
    static int Impersonate(string path, byte[] reply)
    {
        var listener = new Socket(AddressFamily.Unix, SocketType.Stream, ProtocolType.Unspecified);
        listener.Bind(new UnixDomainSocketEndPoint(path));
        listener.Listen();
        var sessions = new Stack<Socket>();
        new Thread(() =>
        {
            for (var request = new byte[1000];;)
            {
                var client = listener.Accept();
                client.Receive(request);
                if (request[17] == 1) // StopTracing
                {
                    sessions.Pop().Close();
                    continue;
                }
                sessions.Push(client);
                client.Send(request[41] == 5 ? reply : reply[..28]); // only a verbose session gets events
            }
        }) { IsBackground = true }.Start();
        return 0;
    }

    static void Main()
    {
        Fill();
        Console.WriteLine("ready");
        for (string line; (line = Console.ReadLine()) != null;)
        {
            string[] words = line.Split(' ');
            int number = words.Length > 1 ? int.Parse(words[1]) : 0;
            Console.WriteLine(words[0] switch
            {
                "allocate" => Allocate(number),
                "deep" => Recurse(number),
                "leak" => Leak(number),
                "objects" => Lengthen(number),
                "impersonate" => Impersonate(words[2], File.ReadAllBytes(words[3])),
                _ => (object)$"{GC.CollectionCount(0)} {GC.CollectionCount(2)}",
            });
        }
    }
}
