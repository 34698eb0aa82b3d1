"""What the heap of targets/Types.cs must look like."""
import re

from harness import builds, profiles

KEPT = {"Depot.Orders.Item", "Depot.Users.Item", "System.Collections.Generic.List<Depot.Orders.Item>",
        "Depot.Shelf<string>.Slot<IDisposable[]>", "System.Collections.Generic.Dictionary<long,Depot.Parcel>",
        "Depot.Parcel[][,]", "System.Int32*[]", "System.ValueTuple<int,string>", "Depot.Types.ShipAsync.{task}",
        "Depot.Types.Each<double>.{state machine}", "Depot.Types.Weigh.{closure#0}", "Depot.Types.{lambdas}",
        "System.Collections.Generic.Dictionary<long,Depot.Parcel>.Entry[]", "Made.Proxy", "Made.Passing"}
# By the size of the array that each holds.
STATICS = {1000: "Depot.Orders.Cache", 2000: "Depot.Users.Cache", 3000: "Depot.Settings.Instance",
           4000: "Depot.Pool<string>.Spare", 5000: "Depot.Pool<Depot.Parcel>.Spare", 6000: "Depot.Pool<int>.Spare",
           7000: "Depot.Pair.Default"}


def start(targets, version, env=None):
    return targets.start(builds.dotnet(version), builds.csharp("Types"), env=env)


def snapshot(target):
    status, folded, messages = profiles.wait(profiles.start("heap", "--pid", target.pid, "--format", "folded"))
    assert status == 0, messages
    return profiles.Stacks(folded, messages)


def check(heap, version):
    frames = {frame for stack in heap.stacks for frame in stack}
    assert KEPT <= frames and "[unnamed type]" not in frames, KEPT - frames
    undecoded = [frame for frame in frames if re.search(r"<>c|>d__|`\d", frame)]
    assert not undecoded, undecoded
    if version in ("6", "7"):
        assert "[root] static Cache" in frames, heap.roots()
        return
    roots = {size - 24: stack[0] for stack, size in heap.stacks.items()
             if stack[-2:] == ("Depot.Load", "System.Byte[]")}
    assert roots == {size: f"[root] static {field}" for size, field in STATICS.items()}, roots
    without_class = [root for root in heap.roots() if re.fullmatch(r"\[root\] static [^.]*", root)]
    assert not without_class, without_class
    assert heap.under("[root] frozen heap") > 0 and heap.under("[root] unknown") == 0, heap.roots()
