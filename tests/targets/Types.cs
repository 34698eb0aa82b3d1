// A heap of types and static fields whose names are hard to get right. Prints "ready", and then answers each line of
// its input: "listen", "allocate", and "managed N" and "native N", which leak that many objects or megabytes.
using System;
using System.Collections.Generic;
using System.Diagnostics.Tracing;
using System.Linq;
using System.Reflection;
using System.Reflection.Emit;
using System.Runtime.CompilerServices;
using System.Runtime.InteropServices;
using System.Threading.Tasks;

namespace Depot;

public class Load { public byte[] Data; public Load(int size) => Data = new byte[size]; }
public class Parcel { public long Weight; }
public class Orders { public static Load Cache; public class Item { } }
public class Users { public static Load Cache; public class Item { } }
public class Settings { public static Load Instance { get; set; } }
public class Pool<T> { public static Load Spare; }
public class Shelf<K> { public class Slot<V> { } }
public struct Pair { public Load Left; public static Pair Default; }

// While this listens, the runtime names each type only once.
class Monitoring : EventListener
{
    protected override void OnEventSourceCreated(EventSource source)
    {
        if (source.Name == "Microsoft-Windows-DotNETRuntime") EnableEvents(source, EventLevel.Informational, (EventKeywords)0x80001);
    }
    protected override void OnEventWritten(EventWrittenEventArgs e) { }
}

public static class Types
{
    const MethodImplOptions Keep = MethodImplOptions.NoInlining;
    static readonly List<Parcel> Parcels = new();
    static readonly TaskCompletionSource Never = new();
    static object[] Kept;
    static object latest;

    static async Task<int> ShipAsync() { await Never.Task; return 1; }
    static IEnumerable<T> Each<T>(T item) { yield return item; }
    [MethodImpl(Keep)] static Func<int> Weigh(int grams) => () => grams;

    static object Emit(string name, AssemblyBuilderAccess access) => Activator.CreateInstance(
        AssemblyBuilder.DefineDynamicAssembly(new AssemblyName("Made"), access).DefineDynamicModule("Made")
            .DefineType(name, TypeAttributes.Public).CreateType());

    static unsafe object Pointers() => new int*[1];

    [MethodImpl(Keep)] static void Fill()
    {
        Kept = new[]
        {
            new Orders.Item(), new Users.Item(), new List<Orders.Item>(), new Shelf<string>.Slot<IDisposable[]>(),
            new Dictionary<long, Parcel> { [1] = null }, new Parcel[1, 1][], Pointers(), (1, "a"), ShipAsync(), Each(1.0), Weigh(1),
            (Func<int>)(() => 1), Emit("Made.Proxy", AssemblyBuilderAccess.Run), Emit("Made.Passing", AssemblyBuilderAccess.RunAndCollect),
        };
        // The garbage between them makes a collection move them.
        Load Make(int size) { latest = new byte[5000]; return new Load(size); }
        Orders.Cache = Make(1000);
        Users.Cache = Make(2000);
        Settings.Instance = Make(3000);
        Pool<string>.Spare = Make(4000);
        Pool<Parcel>.Spare = Make(5000);
        Pool<int>.Spare = Make(6000);
        Pair.Default.Left = Make(7000);
        latest = null;
    }

    static void Main()
    {
        Fill();
        Console.WriteLine("ready");
        for (string line; (line = Console.ReadLine()) != null; Console.WriteLine(0))
        {
            string[] words = line.Split(' ');
            int number = words.Length > 1 ? int.Parse(words[1]) : 0;
            if (words[0] == "listen") latest = new Monitoring();
            if (words[0] == "allocate") for (int i = 0; i < 1000000; i++) latest = Weigh(i).Target;
            if (words[0] == "allocate") for (int i = 0; i < 1000000; i++) latest = Each(i);
            if (words[0] == "managed") Parcels.AddRange(Enumerable.Range(0, number).Select(_ => new Parcel()));
            if (words[0] == "native") unsafe { new Span<byte>((void*)Marshal.AllocHGlobal(number << 20), number << 20).Fill(1); }
        }
    }
}
