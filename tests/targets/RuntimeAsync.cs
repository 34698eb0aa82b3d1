// Every way into a method of .NET 11's runtime async. Each of them ends in Spin.
// Usage: RuntimeAsync [allocate], which leaves out the spinning.
using System;
using System.Runtime.CompilerServices;
using System.Threading.Tasks;

public static class RuntimeAsync
{
    const MethodImplOptions Kept = MethodImplOptions.NoInlining;
    static int spins;

    [MethodImpl(Kept)]
    static long Spin(long x)
    {
        for (int i = 0; i < spins; i++)
            x = x * 6364136223846793005 + i;
        return x;
    }

    [MethodImpl(Kept)]
    static async Task<long> ResumedAsync(long x)
    {
        await Task.Yield();
        return Spin(x) + 1;
    }

    [MethodImpl(Kept)]
    static async Task<long> NeverWaitsAsync(long x) => x == long.MinValue ? await ResumedAsync(x) : Spin(x) + 1;

    [MethodImpl(Kept)]
    static long CallsThroughThunk(long x) => NeverWaitsAsync(x).Result + 1;

    [MethodImpl(Kept)]
    static Task<long> ReturnsTask(long x) => Task.FromResult(Spin(x) + 1);

    [MethodImpl(Kept)]
    static async ValueTask<long> RecursiveAsync<T>(int depth, long x) =>
        depth == 0 ? Spin(x) + 1 : await RecursiveAsync<T>(depth - 1, x) + 1;

    [MethodImpl(Kept)]
    static async Task RoundsAsync()
    {
        for (long x = 1; ; )
        {
            x = await ResumedAsync(x);
            x = CallsThroughThunk(x);
            x = await ReturnsTask(x);
            x = await RecursiveAsync<string>(2, x);
        }
    }

    static void Main(string[] args)
    {
        spins = args.Length > 0 ? 0 : 100_000;
        var rounds = RoundsAsync();
        System.Threading.Thread.Sleep(100);
        Console.WriteLine("ready");
        rounds.Wait();
    }
}
