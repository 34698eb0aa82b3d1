"""Runs Awaits.cs under its own load, and judges logical stacks and labels by the truth in its threads' names."""
import json
import os
from collections import Counter

from harness import builds, profiles, programs

ENDPOINTS = [("GET /orders/{k}", "Orders"), ("GET /search/{k}", "Search"), ("GET /report/{k}", "Report")]
RUNTIME_ASYNC = ("-features:runtime-async=on",)
RIGHT_SHARE, WRONG_SHARE = 0.995, 0.001  # the second is for chains: no label may be wrong
# A parent that has started a child may lose its CPU before it awaits that. The program's table is then not true yet.
# Under the batch policy that is rare, and on one CPU with no time slices it does not happen.
BATCH = ["chrt", "--batch", "0"]
IN_TURN = ["taskset", "--cpu-list", max(os.sched_getaffinity(0)), "chrt", "--fifo", "1"]
# Nor does it where the pool has one thread. That is for programs that are never idle, and so cannot take turns.
ONE_WORKER = {"DOTNET_ThreadPool_ForceMaxWorkerThreads": "1"}
ASPECTS = ["chain", "endpoint", "trace"]


def assembly(flags=()):
    if "-features:runtime-async=on" in flags:
        return builds.csharp("Awaits", is_web=True, against="11", flags=flags)
    return builds.csharp("Awaits", is_web=True, flags=("-d:NET8", *flags))


class Service:
    def __init__(self, targets, command, *options, env=None, scheduling=IN_TURN):
        self.targets, self.port = targets, programs.free_port_pair()
        self.target = targets.start(*scheduling, *command, "serve", self.port, *options, is_ready=False,
                                    env={"DOTNET_GCgen0size": "1000000", "DOTNET_PROCESSOR_COUNT": "2", **(env or {})})
        self.table = json.loads(self.target.read_line())

    def load(self, *options):
        self.targets.start(*BATCH, builds.dotnet("10"), assembly(), "load", self.port, 600, 3, *options, is_ready=False)
        self.target.wait_for_work(1.5)

    def begin_profile(self, *options, hz=2999, **how):
        process = profiles.begin(self.target, "--stacks", "logical", "--by", "thread,endpoint,trace", *options,
                                 seconds=600, hz=hz, **how)
        profiles.wait_for_sampling(process)
        profiles.wait_for_turns(process)
        return process

    def profile(self, *options, cpu_seconds=4, **how):
        process = self.begin_profile(*options, **how)
        self.target.wait_for_work(cpu_seconds)
        return profiles.interrupt(process)


def grade(found, wanted, is_absent):
    return "right" if found == wanted else "absent" if is_absent else "wrong"


def judge(stacks, table):
    """For each scenario, how many samples have each aspect right, absent or wrong; and those that are not right."""
    methods = {name for _, chain in table["scenarios"] for name in chain.split()} | {"Run", "Nap"}
    methods |= {handler for _, handler in ENDPOINTS}
    grades, faults = {}, Counter()
    for (thread, endpoint, trace, *frames), count in stacks.items():
        if "Awaits.Hot.Work" not in frames:
            continue
        route, handler = ENDPOINTS[int(thread[1])]
        scenario, chain = table["scenarios"][ord(thread[2]) - ord("a")]
        wanted = (chain or "...").replace("...", f"Run {handler}").split()
        parts = [frame.split(".") for frame in reversed(frames)]
        found = [part[2] for part in parts if part[0] == "Awaits" and len(part) == 3 and part[2] in methods]
        trace = "" if trace.startswith("[") else trace[:11]
        given = [grade(found, wanted, found == wanted[:len(found)]), grade(endpoint, route, endpoint.startswith("[")),
                 grade(trace, thread[3:], not trace)]
        for aspect, verdict in zip(ASPECTS, given):
            grades.setdefault(scenario, Counter())[aspect, verdict] += count
        if set(given) != {"right"}:
            faults[scenario, *given, endpoint, " ".join(found)] += count
    return grades, faults


def describe(faults):
    """The wrong ones first."""
    worst = sorted(faults.items(), key=lambda item: ("wrong" not in item[0], -item[1]))
    return "\n".join(f"{count} {fault}" for fault, count in worst[:30])


def assert_labels_hold(stacks, table, least_samples, least_right):
    """For a program that misleads the chase: a label may be absent, but never wrong. Gives the figures, as text."""
    grades, faults = judge(stacks, table)
    counts = sum(grades.values(), Counter())
    total = counts.total() // len(ASPECTS)
    assert counts["endpoint", "wrong"] == counts["trace", "wrong"] == 0, describe(faults)
    assert total >= least_samples and counts["endpoint", "right"] >= least_right * total, describe(faults)
    return f"{counts['endpoint', 'right']} of {total} samples have their endpoint, and none a wrong label"


def assert_promise_holds(stacks, table, least_samples=1500, least_right=RIGHT_SHARE):
    """Gives the figures, as text."""
    grades, faults = judge(stacks, table)
    report = describe(faults)
    names = [name for name, _ in table["scenarios"]]
    assert set(names[:table["easy"]]) <= set(grades), report
    ordinary = sum((grades[name] for name in names[:table["easy"]]), Counter())
    everything = sum(grades.values(), Counter())
    total, all_total = (sum(counts.values()) // len(ASPECTS) for counts in (ordinary, everything))
    assert total >= least_samples
    figures = []
    for aspect in ASPECTS:
        right, wrong = ordinary[aspect, "right"] / total, everything[aspect, "wrong"] / all_total
        assert right >= least_right and wrong <= (WRONG_SHARE if aspect == "chain" else 0), \
            f"{aspect}: {right:.2%} right, {wrong:.2%} wrong\n{report}"
        figures.append(f"{aspect} {right:.2%} right, {everything[aspect, 'wrong']} wrong")
    return f"{total} ordinary samples, {all_total} in all: " + "; ".join(figures)
