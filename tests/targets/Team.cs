// A team's own code, which spends a quarter of its time by itself, and the rest in two libraries and in generated code.
// A second thread waits for work that never comes.
using System;
using System.Collections.Concurrent;
using System.Linq.Expressions;
using System.Runtime.CompilerServices;
using System.Threading;

public static class Team
{
    [MethodImpl(MethodImplOptions.NoInlining)]
    static long Own(long x) { for (int i = 0; i < 100000; i++) x = x * 31 + i; return x; }

    static void Consume() { foreach (var item in new BlockingCollection<int>().GetConsumingEnumerable()) { } }

    static void Main()
    {
        new Thread(Consume) { Name = "consumer", IsBackground = true }.Start();
        var x = Expression.Parameter(typeof(long));
        var glue = Expression.Lambda<Func<long, long>>(Expression.Negate(Expression.Call(typeof(Second), "Work", null, x)), x).Compile();
        Console.WriteLine("ready");
        for (long sum = 0; ;) sum = glue(First.Work(Own(Ours.Work(sum))));
    }
}
