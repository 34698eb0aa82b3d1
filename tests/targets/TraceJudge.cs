// Counts the events of a .nettrace file with TraceEvent. Prints a line for each thread's samples, each type's allocated
// bytes and exceptions, each method's samples with it anywhere in the stack, and each stack of a thread or of a throw.
// Usage: TraceJudge FILE
using System;
using System.Collections.Generic;
using System.Linq;
using Microsoft.Diagnostics.Tracing.Etlx;
using Microsoft.Diagnostics.Tracing.Parsers.Clr;

var totals = new SortedDictionary<string, long>();
void Add(string key, long amount) => totals[key] = totals.GetValueOrDefault(key) + amount;

IEnumerable<string> Methods(TraceCallStack stack)
{
    for (; stack != null; stack = stack.Caller)
        yield return stack.CodeAddress.FullMethodName.Split('(')[0];
}

using var log = new TraceLog(TraceLog.CreateFromEventPipeDataFile(args[0]));
foreach (var seen in log.Events)
{
    if (seen is GCAllocationTickTraceData allocation)
        Add($"alloc {allocation.TypeName}", allocation.AllocationAmount64);
    if (seen is ExceptionTraceData exception)
    {
        Add($"exception {exception.ExceptionType}", 1);
        Add($"throw {exception.ExceptionType};{string.Join(';', Methods(seen.CallStack()))}", 1);
    }
    if (seen.ProviderName != "Microsoft-DotNETCore-SampleProfiler")
        continue;
    Add($"thread {seen.ThreadID}", 1);
    Add($"stack {seen.ThreadID};{string.Join(';', Methods(seen.CallStack()))}", 1);
    foreach (var method in Methods(seen.CallStack()).Distinct())
        Add($"method {method}", 1);
}
foreach (var (key, amount) in totals)
    Console.WriteLine($"{key} {amount}");
