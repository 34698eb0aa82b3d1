"""Judges the names of the runtime's work on Machinery.cs."""
import gzip
import itertools
import re
from collections import Counter

from harness import builds, profiles
from harness.pyroscope import fields, numbers
from harness.targets import PROCESS_INFO

SERVER = {"DOTNET_gcServer": "1", "DOTNET_GCDynamicAdaptationMode": "0"}
SMALL_BUDGET = {"DOTNET_GCgen0size": "400000"}
COLLECTOR_THREADS = (".NET Server GC", ".NET BGC")
IN_RUNTIME = re.compile(r"Machinery\.\w+;.*\[(libcoreclr\.so|Machinery)\]")
# The command, the work that it must mostly do, and the method under which that must stand.
JOBS = [("throw 30000", "exception", "Throw"), ("compile 400", "JIT", "Compile"), ("load 400", "type loading", "Load"),
        ("allocate 400", "allocation", "Allocate"), ("spin 400", "lock", "Spin")]


def assembly():
    return builds.csharp("Machinery")


def start(targets, version, env=None):
    return targets.start(builds.dotnet(version), assembly(), env={**SMALL_BUDGET, **(env or {})})


def wait_for_events(target, process):
    profiles.wait_for(process, target.has_event_session, "the session is open")
    target.command(PROCESS_INFO)  # the runtime takes one command at a time, so the session has begun by the answer


def while_asked(target, lines, *options, has_events=False):
    """The output of a profile, its messages, and the target's answers."""
    process = profiles.start("profile", "--pid", target.pid, "--seconds", 600, "--perf-map", "never", *options)
    if has_events:
        wait_for_events(target, process)
    else:
        profiles.wait_for_sampling(process)
        profiles.wait_for_turns(process, 1)
    answers = [target.ask(line) for line in lines]
    process.terminate()
    status, output, messages = profiles.wait(process)
    assert status == 0, messages
    return output, messages, answers


def timed_samples(path):
    """The time, the labels and the names of the frames, for each sample of a pprof file."""
    profile = fields(gzip.decompress(path.read_bytes()))
    strings = [string.decode() for string in profile[6]]
    names = {function[1][0]: strings[function[2][0]] for function in map(fields, profile[5])}
    frames = {location[1][0]: [names[fields(line)[1][0]] for line in location[4]]
              for location in map(fields, profile[4])}
    for sample in map(fields, profile[2]):
        labels = {strings[label[1][0]]: strings[label[2][0]] if 2 in label else label[3][0]
                  for label in map(fields, sample[3])}
        stack = [name for location in numbers(sample[1][0]) for name in frames[location]]
        steps = [step >> 1 ^ -(step & 1) for step in numbers(fields(sample[1000][0])[1][0])]
        for offset in itertools.accumulate(steps):
            yield profile[9][0] + offset, labels, stack


def spans(events, opening, closing, key):
    """Pairs of events."""
    opened = {}
    for event in events:
        if event["name"] == opening:
            opened[event[key]] = event
        elif event["name"] == closing and event[key] in opened:
            yield opened.pop(event[key]), event


def judge_collector(target, folder, milliseconds=3000):
    """A collector's sample is one of a thread that runs a collection, between that collection's two events. The others
    are all but those, and but those of the pauses, in which threads are being stopped and started."""
    path = folder / "collections.pb.gz"
    _, _, (answer,) = while_asked(target, [f"collect {milliseconds}"], "--hz", 1999, "-o", path)
    events = [dict(zip(("name", "thread", "time", "type", "number"), (name, *map(int, rest))))
              for name, *rest in (word.split(",") for word in answer.split())]
    events.sort(key=lambda event: event["time"])
    collections = list(spans(events, "start", "end", "number"))
    pauses = [(first["time"], last["time"]) for first, last in spans(events, "suspend", "restarted", "thread")]
    counts = Counter()
    for time, labels, stack in timed_samples(path):
        if not events[0]["time"] < time < events[-1]["time"]:
            continue
        is_collector = any(first["time"] <= time <= last["time"] and
                           (int(labels.get("tid", 0)) == last["thread"] or labels["thread"] in COLLECTOR_THREADS)
                           for first, last in collections)
        if is_collector or not any(first <= time <= last for first, last in pauses):
            counts[is_collector, any(name.startswith("[runtime] GC") for name in stack)] += 1
        counts["background"] += "[runtime] GC (background)" in stack
        assert ("[runtime] GC (background)" in stack) <= (labels["thread"] == ".NET BGC"), stack
    own, others = counts[True, True] + counts[True, False], counts[False, True] + counts[False, False]
    figures = f"{counts[True, True] / own:.1%} of the collector's {own} samples are named so " \
              f"({counts['background']} as background), and {counts[False, True] / others:.2%} of {others} others"
    assert min(own, others) > 200 and counts[True, True] >= 0.95 * own and counts[False, True] < 0.005 * others, figures
    return figures


def judge_work(target):
    """Each job's work has its name, little of the runtime is left without one, and computing has none."""
    output, messages, _ = while_asked(target, [*(line for line, _, _ in JOBS), "compute 200"], "--hz", 1999)
    result = profiles.Profile(output, messages)
    figures = []
    for _, work, method in JOBS:
        under = result.without(lambda stack: f"Machinery.{method}" not in stack)
        named = under.under(f"[runtime] {work}")
        unnamed = under.count(lambda stack: IN_RUNTIME.search(";".join(stack))
                              and not any(frame.startswith("[runtime]") for frame in stack))
        figures.append(f"{work} {named / under.total:.0%} ({unnamed / under.total:.0%} unnamed)")
        assert named > max(20, unnamed), (figures, under.stacks)
        if work in ("exception", "lock"):
            assert result.matching(rf"Machinery\.(Compile|Load|Allocate);.*\[runtime\] {work}") < 0.05 * named
    assert result.matching(r"Machinery\.Compute;.*\[runtime\]") < 0.05 * result.under("Machinery.Compute")
    return ", ".join(figures)


def judge_exceptions(target, count=8000):
    output, messages, (answer,) = while_asked(target, [f"throw {count}"], "--event", "exception", has_events=True)
    result = profiles.Stacks(output, messages)
    often = result.matching(r"Machinery\.Main;Machinery\.Throw;Machinery\.Often;Refusal$")
    seldom = result.matching(r"Machinery\.Main;Machinery\.Throw;Machinery\.Seldom;System\.NullReferenceException$")
    assert (often, seldom, result.total) == (count * 3 // 4, count // 4, int(answer)), result.stacks
    assert re.search(rf"{count} exceptions in [\d.]+ s, [\d.]+ a second", messages)
    return f"{often} to {seldom}, of the {answer} that it has caught"
