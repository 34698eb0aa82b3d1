// Spends its time in the framework: JSON, regular expressions, LINQ, exceptions, tasks and the collector. Other threads
// wait in each of the usual ways. It uses no reflection, so it runs as Native AOT too.
using System;
using System.Collections.Generic;
using System.IO;
using System.Linq;
using System.Runtime.CompilerServices;
using System.Text.Json;
using System.Text.RegularExpressions;
using System.Threading;
using System.Threading.Tasks;

public static class Library
{
    record Item(int Id, string Name, decimal Price);

    static readonly Regex Code = new(@"(\w+)-(\d+)$");
    static readonly object held = new(), signalled = new();

    [MethodImpl(MethodImplOptions.NoInlining)]
    static byte[] Write(IEnumerable<Item> items)
    {
        using var buffer = new MemoryStream();
        using (var writer = new Utf8JsonWriter(buffer))
        {
            writer.WriteStartArray();
            foreach (var item in items)
            {
                writer.WriteStartObject();
                writer.WriteString("name", item.Name);
                writer.WriteNumber("price", item.Price);
                writer.WriteEndObject();
            }
            writer.WriteEndArray();
        }
        return buffer.ToArray();
    }

    [MethodImpl(MethodImplOptions.NoInlining)]
    static List<Item> Read(byte[] json)
    {
        using var document = JsonDocument.Parse(json);
        return document.RootElement.EnumerateArray().Select((element, index) =>
            new Item(index, element.GetProperty("name").GetString(), element.GetProperty("price").GetDecimal())).ToList();
    }

    [MethodImpl(MethodImplOptions.NoInlining)]
    static int Count<T>(IEnumerable<T> items, Func<T, string> name)
    {
        try
        {
            return items.GroupBy(item => Code.Match(name(item)).Groups[1].Value).OrderBy(group => group.Key)
                .ToDictionary(group => group.Key, group => group.Count())["none"];
        }
        catch (KeyNotFoundException missing)
        {
            return missing.Message.Length;
        }
    }

    static async Task<int> RoundAsync(List<Item> items)
    {
        var json = Write(items.OrderByDescending(item => item.Price));
        await Task.Yield();
        return Count(Read(json), item => item.Name);
    }

    [MethodImpl(MethodImplOptions.NoInlining)] static void Sleeps() { for (;;) Thread.Sleep(100000); }
    [MethodImpl(MethodImplOptions.NoInlining)] static void Locks() { lock (held) Console.WriteLine(); }
    [MethodImpl(MethodImplOptions.NoInlining)] static void Waits() { lock (signalled) Monitor.Wait(signalled); }

    static void Main()
    {
        Monitor.Enter(held);
        foreach (var wait in new ThreadStart[] { Sleeps, Locks, Waits })
            new Thread(wait) { IsBackground = true }.Start();
        var items = Enumerable.Range(0, 600).Select(i => new Item(i, $"part{i % 17}-{i}", i % 90 * 1.25m)).ToList();
        RoundAsync(items).Wait();
        Console.WriteLine("ready");
        Task.Run(async () => { for (;;) await RoundAsync(items); }).Wait();
    }
}
