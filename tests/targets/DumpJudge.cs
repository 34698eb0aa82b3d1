// Reads a core dump with ClrMD, and prints as JSON its threads' managed stacks, the holders of contended monitors,
// the objects by type, and the unfinished async methods. Usage: DumpJudge FILE
using System;
using System.Collections.Generic;
using System.IO;
using System.Linq;
using System.Text.Json;
using Microsoft.Diagnostics.Runtime;
using Microsoft.Diagnostics.Runtime.Interfaces;

const int Completed = 0x1600000; // ran to completion, faulted or cancelled

using var target = DataTarget.LoadDump(args[0]);
var version = target.ClrVersions.Single();
using var runtime = version.CreateRuntime(
    Path.Combine(Path.GetDirectoryName(version.ModuleInfo.FileName), "libmscordaccore.so"), ignoreMismatch: true);
var heap = runtime.Heap;

var threads = runtime.Threads.Where(thread => thread.IsAlive).Select(thread => new
{
    tid = thread.OSThreadId,
    frames = thread.EnumerateStackTrace().Where(frame => frame.Kind == ClrStackFrameKind.ManagedMethod)
        .Select(frame => new { type = frame.Method?.Type?.Name, method = frame.Method?.Name })
        .ToList(),
}).ToList();

var holders = heap.EnumerateSyncBlocks().Where(block => block.IsMonitorHeld && block.WaitingThreadCount > 0)
    .Select(block => runtime.Threads.FirstOrDefault(thread => thread.Address == block.HoldingThreadAddress)?.OSThreadId)
    .ToList();

var live = new HashSet<ulong>();
var frozen = heap.Segments.Where(segment => segment.Kind == GCSegmentKind.Frozen).SelectMany(s => s.EnumerateObjects());
var unvisited = new Stack<ClrObject>(heap.EnumerateRoots().Select(root => root.Object).Concat(frozen));
while (unvisited.TryPop(out var found))
{
    if (!found.IsValid || found.IsFree || !live.Add(found.Address))
        continue;
    foreach (var next in found.EnumerateReferences(carefully: true))
        unvisited.Push(next);
}

// A box from a pool is no task, and is in use while something awaits it.
bool IsUnfinished(ClrObject box) => box.Type.GetFieldByName("m_stateFlags") != null
    ? (box.ReadField<int>("m_stateFlags") & Completed) == 0
    : box.Type.GetFieldByName("_valueTaskSource") != null &&
      !box.ReadValueTypeField("_valueTaskSource").ReadObjectField("_continuation").IsNull;

var objects = heap.EnumerateObjects().Where(found => found.IsValid && !found.IsFree).ToList();
var unfinished = objects.Where(box => box.Type.GetFieldByName("StateMachine") != null && IsUnfinished(box))
    .Select(box => box.Type.GetFieldByName("StateMachine").IsValueType
        ? (IClrValue)box.ReadValueTypeField("StateMachine") : box.ReadObjectField("StateMachine"))
    .Where(machine => machine.Type?.GetFieldByName("<>1__state") != null && machine.ReadField<int>("<>1__state") >= -1)
    .Select(machine => machine.Type.Name);

Console.WriteLine(JsonSerializer.Serialize(new
{
    threads,
    holders,
    unfinished,
    types = objects.GroupBy(found => found.Type)
        .Select(all => new { name = all.Key.Name, present = all.Count(), reached = all.Count(o => live.Contains(o)) }),
}));
