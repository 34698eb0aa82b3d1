// Calls itself back through FSharp.Core, which ships precompiled with an embedded PDB. At the bottom it prints the
// runtime's own stack trace as `file:line` words, root first, and spins.
using System;
using System.Diagnostics;
using System.IO;
using System.Linq;
using Microsoft.FSharp.Collections;
using Microsoft.FSharp.Core;

public static class ThroughFSharp
{
    static FSharpFunc<string, string> Then(Func<object> next) => FuncConvert.FromFunc<string, string>(word => word + next());

    static object Spin()
    {
        var frames = new StackTrace(1, true).GetFrames().Where(frame => frame.GetFileLineNumber() > 0).Reverse();
        Console.WriteLine("ready");
        Console.WriteLine(string.Join(" ", frames.Select(
            frame => $"{Path.GetFileName(frame.GetFileName().Replace('\\', '/'))}:{frame.GetFileLineNumber()}")));
        for (;;) { }
    }

    static void Main()
    {
        var words = new[] { "a", "b", "c" };
        Func<object> inList = () => ListModule.Map(Then(Spin), ListModule.OfArray(words));
        Func<object> inArray = () => ArrayModule.SortBy(Then(inList), words);
        Func<object> inSequence = () => SeqModule.ToList(SeqModule.DistinctBy(Then(inArray), words));
        Func<object> inSet = () => SetModule.Map(Then(inSequence), SetModule.OfArray(words));
        StringModule.Initialize(2, FuncConvert.FromFunc<int, string>(_ => $"{inSet()}"));
    }
}
