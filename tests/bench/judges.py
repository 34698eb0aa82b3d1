"""Holds dnprof's answers against those of ClrMD, dotnet-stack and dotnet-trace, and prints every difference."""
import gzip
import itertools
import re
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

from measure import conclude, report

from harness import builds, locks, machinery, microsoft_tools, profiles, programs, store
from harness.microsoft_tools import our_name, their_full_name, their_name
from harness.pyroscope import fields, numbers
from harness.targets import Targets, wait_until

STOPS = 3
# They await the method at which dnprof ends a chain, and are the same for every request.
ABOVE_A_CONNECTION = re.compile(r"Microsoft\.AspNetCore\.Server\.Kestrel\..*\.(ProcessRequestsAsync|ExecuteAsync)$")
STUB = re.compile(r"IL_STUB|ILStubClass|^\(?[dD]ynamicClass|^\[")


def conclude_comparison(what, count, differences):
    assert count > 0, f"{what}: nothing was compared"
    report(f"  {what}: differences among {count}", len(differences), 0, "")
    for difference in differences:
        print(f"    {difference}")


def describe(ours, theirs):
    """Two stacks, from where they part."""
    same = next((i for i, (a, b) in enumerate(zip(ours[::-1], theirs[::-1])) if a != b), min(len(ours), len(theirs)))
    return f"after {ours[::-1][:same][-1:]}: ours {ours[::-1][same:][:3]}, theirs {theirs[::-1][same:][:3]}"


def methods(names):
    """Neither side is held to the other's names for code that the runtime makes. The thunk of a runtime-async method
    has that method's name, and only they show it, so neighbours of one name count once."""
    return [name for name, _ in itertools.groupby(name for name in names if not STUB.search(name))]


def physical(frames):
    return methods(our_name(frame["name"]) for frame in frames if frame["kind"] == "managed")


def dump(target):
    return locks.Dump(target, program=profiles.RELEASE)


def judge_stopped(target, version, folder, found, fans_out=False):
    """Where a method awaits several at once, it is in the chain of each, so we may count it more often."""
    target.stop()
    ours, theirs = dump(target), microsoft_tools.read_core(target, version, folder / "core")
    target.resume()
    for thread in theirs["threads"]:
        stack = methods(their_name(frame["type"], frame["method"]) for frame in thread["frames"] if frame["type"])
        own = physical(ours.threads[thread["tid"]]["frames"])
        if stack or not own:
            found["threads"].append(own != stack and describe(own, stack))
        else:
            print(f"  ClrMD gives no frame of a thread that is in {own[0]}")
    holders = sorted({wait["holder"] for wait in ours.lock_waits if wait["holder"] and
                      "Threading.Lock." not in " ".join(ours.threads[wait["tid"]]["methods"])})
    found["holders"] += [tid not in theirs["holders"] and f"{tid} holds no monitor" for tid in holders]

    pending, unfinished = Counter(), Counter(their_name(name, "MoveNext") for name in theirs["unfinished"])
    for chains in ours.pending:
        pending.update([our_name(frame["name"]) for frame in chains["frames"] if frame["kind"] == "managed"] *
                       chains["count"])
    # The methods of runtime async have no state machine, which is what the judge looks for.
    for name in (unfinished if version == "11" else pending | unfinished):
        agrees = pending[name] == unfinished[name] or (fans_out and pending[name] > unfinished[name] > 0)
        if not ABOVE_A_CONNECTION.match(name):
            found["pending"] += [not agrees and f"{name}: {pending[name]} to their {unfinished[name]}",
                                 *[False] * (unfinished[name] - 1)]


def type_key(name):
    """The two put a nested type's arguments in different places, and dnprof puts a closure under its method."""
    bare = re.sub(r"^\[[^\]]*\] |`\d+|\+<[^+]*>(?=\+<>c__)", "", name or "")
    bare = re.sub(r"^Continuation_.*|.*\.Continuation$", "Continuation", bare)  # they name each layout
    return tuple(sorted(re.findall(r"\w+|\[,*\]|\*", bare)))


def judge_heap(target, version, folder):
    """ClrMD's roots lack the thread-static fields, and the heap has gained garbage since our snapshot. So a count is
    right if it lies between the objects that ClrMD reaches and those that it finds."""
    for _ in range(3):  # the first session makes garbage of its own, with finalizers
        profiles.output("heap", "--pid", target.pid, "--raw-names", "-o", folder / "heap.pb.gz",
                        program=profiles.RELEASE)
    target.stop()
    core = microsoft_tools.read_core(target, version, folder / "core")
    profile = fields(gzip.decompress((folder / "heap.pb.gz").read_bytes()))
    names = {function[1][0]: profile[6][function[2][0]].decode() for function in map(fields, profile[5])}
    leaves = {location[1][0]: names[fields(location[4][0])[1][0]] for location in map(fields, profile[4])}
    ours, reached, present, shown = Counter(), Counter(), Counter(), {}
    for sample in map(fields, profile[2]):
        name = leaves[numbers(sample[1][0])[0]]
        shown[type_key(name)] = name
        ours[type_key(name)] += numbers(sample[2][0])[0]
    for kind in core["types"]:
        shown.setdefault(type_key(kind["name"]), kind["name"])
        reached[type_key(kind["name"])] += kind["reached"]
        present[type_key(kind["name"])] += kind["present"]
    print(f"  Heap: {ours.total()} objects, of which ClrMD reaches {reached.total()} and finds {present.total()}; "
          f"{sum(ours[key] == reached[key] for key in shown)} types have just the count that it reaches")
    conclude_comparison("Types in the heap, by ClrMD", len(shown),
                        [f"{name}: {ours[key]} to their {reached[key]} to {present[key]}" for key, name in shown.items()
                         if not reached[key] <= ours[key] <= present[key]])


def count_switches(target):
    """For each thread that is asleep."""
    return {int(re.search(r"^Pid:\s+(\d+)", status, re.M)[1]): re.findall(r"ctxt_switches:\s+(\d+)", status)
            for status in target.of_each_thread("status") if "(sleeping)" in status}


def judge_by_dotnet_stack(target):
    """The threads that have not run between the two. It may leave out the P/Invoke that a thread is in."""
    before = count_switches(target)
    ours, theirs = dump(target), microsoft_tools.read_stacks(target)
    after = count_switches(target)
    pairs = [(physical(thread["frames"]), methods(map(their_full_name, theirs[tid])))
             for tid, thread in ours.threads.items()
             if theirs.get(tid) and tid in before and before[tid] == after.get(tid)]
    differences = [describe(own, stack) for own, stack in pairs
                   if stack not in (own, own[own[0].startswith("Interop."):])]
    conclude_comparison("Threads, by dotnet-stack", len(pairs), differences)


def judge_by_dotnet_trace(targets, orders, folder):
    """Both watch the same throws. Asked for endpoints, dnprof unwinds them itself where it can."""
    target = orders.target
    process = profiles.start("profile", "--pid", target.pid, "--seconds", 600, "--event", "exception", "--stacks",
                             "physical", "--by", "endpoint", program=profiles.RELEASE)
    machinery.wait_for_events(target, process)
    tracer = microsoft_tools.begin_trace(targets, target, folder / "a.nettrace",
                                         "Microsoft-Windows-DotNETRuntime:0x8018:5", "--duration", "00:00:06")
    wait_until(lambda: target.of_each_thread("comm").count(".NET EventPipe\n") > 2, "both sessions are open")
    time.sleep(1)
    for _ in range(40):
        orders.get("/validate")
    assert tracer.process.wait(120) == 0
    process.terminate()
    ours, theirs = Counter(), Counter()
    for stack, count in profiles.parse_folded(profiles.wait(process)[1]).items():
        names = [our_name(name) for name in stack[-2:0:-1] if re.match(r"[A-Z][\w<>,]*\.", name)]
        ours[stack[-1], *without_dispatch(names)] += count
    for key, count in microsoft_tools.read_trace(folder / "a.nettrace")["throw"].items():
        kind, *names = key.split(";")
        theirs[kind, *without_dispatch(methods(map(their_full_name, filter(None, names))))] += count
    differences = [f"{ours[key]} to their {theirs[key]}: {key}" for key in ours | theirs if ours[key] != theirs[key]]
    conclude_comparison("Exceptions by type and stack, by dotnet-trace", theirs.total(), differences)


def without_dispatch(names):
    """The runtime reports a throw from further within its dispatcher than where dnprof samples it."""
    return [name for name in names if not name.startswith("System.Runtime.EH.")]


def judge_version(version, folder):
    print(f".NET {version}")
    found = {"threads": [], "holders": [], "pending": []}
    with Targets() as targets:
        if version != "8":  # Incidents.cs needs .NET 9
            orders = locks.Orders(targets, version, has_downstream=True)
            judge_by_dotnet_trace(targets, orders, folder)
            orders.get("/deadlock")
            wait_until(lambda: dump(orders.target).deadlocks, "both want the other's lock")
            judge_by_dotnet_stack(orders.target)
            for path in ("/quote", "/legacy"):
                orders.load(path, 16)
                time.sleep(1)
                judge_stopped(orders.target, version, folder, found)
    with Targets() as targets:
        if int(version) >= 10:
            target, port = store.start(targets, version)
            load = programs.load(targets, port, store.ROUTES, folder)
        else:
            target, load = programs.shop(targets, version), targets.started[-1]
        for _ in range(STOPS):
            target.wait_for_work(2)
            judge_stopped(target, version, folder, found, fans_out=int(version) >= 10)
        load.process.kill()
        time.sleep(3)
        judge_by_dotnet_stack(target)
        judge_heap(target, version, folder)
    for key, what in (("threads", "Stacks of stopped threads"), ("holders", "Holders of monitors"),
                      ("pending", "Unfinished async methods")):
        if found[key]:
            conclude_comparison(f"{what}, by ClrMD", len(found[key]), [line for line in found[key] if line])


def main():
    for version in sys.argv[1:] or builds.CURRENT:
        with tempfile.TemporaryDirectory() as folder:
            judge_version(version, Path(folder))
    return conclude()


if __name__ == "__main__":
    sys.exit(main())
