"""Runs dnprof and its peers in turn on the same targets, and prints a table for each."""
import contextlib
import os
import re
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from collections import defaultdict, namedtuple
from pathlib import Path

import peers
from measure import conclude, count_bpf_time, report

from harness import builds, programs, store
from harness.call_graph import CallGraph, is_of_another_thread
from harness.targets import Targets

SECONDS = 10
MAX_TRIES = 4
ROUNDS = int(os.environ.get("DNPROF_ROUNDS", "3"))
VERSION = "9"  # the jitdump of .NET 10 stops by itself, which would be unfair to perf
# Or perf finds no name for JIT code, and is upset by threads that end.
BEST_FOR_PEERS = {"DOTNET_EnableWriteXorExecute": "0", "DOTNET_TC_BackgroundWorkerTimeoutMs": "7fffffff",
                  "DOTNET_ThreadPool_ThreadsToKeepAlive": "-1"}
OURS, LOGICAL, UNASKED = "dnprof", "dnprof, requests", "dnprof, no map"
TOOLS = {OURS: peers.dnprof, LOGICAL: peers.dnprof_with_requests, UNASKED: peers.dnprof_without_map,
         "perf -g": peers.perf, "perf, jitdump": peers.perf_with_jitdump, "bpftrace": peers.bpftrace,
         "dotnet-trace": peers.dotnet_trace, "none": peers.nothing}
# A tool and its rate. Those without a tool stand between the others, and show the noise.
NONE, TRACE = ("none", 0), ("dotnet-trace", 1000)
ON_STORE = [NONE, (OURS, 99), (LOGICAL, 99), (UNASKED, 99), NONE, ("perf -g", 99), TRACE]
ON_SHOP = [*ON_STORE, NONE, ("perf, jitdump", 99), ("bpftrace", 99), (OURS, 999), NONE, (LOGICAL, 999),
           ("perf -g", 999)]
MOST_OF_PERF = {99: 0.15, 999: 0.2}
# `helping` is the CPU time of the runtime's diagnostic threads, and `p99` is in milliseconds.
Run = namedtuple("Run", [*peers.Result._fields, "helping", "rate", "p99"])
UNNAMED = re.compile(r"\[unknown\]|0x[0-9a-f]+|\[(jit|dynamic|.*\.dll|.*\.so[.\d]*|dotnet)\]")


def graph_frames(stack):
    """The generated program's own methods, by their last word, however the tool spells them."""
    return tuple(found[1] for frame in stack
                 if (found := re.search(r"\bGraph(?:\.|::)(N\d+|Main)(?:\(|$)", frame)))


def exact_share(graph, stacks):
    """A test that every tool can take: the chain of generated methods is a path from Main, with none left out.
    A stack without any is wrong, unless it shows that it is of another thread."""
    parents = {f"N{node.number}": f"N{node.parent.number}" if node.parent else "Main" for node in graph.nodes}

    def is_exact(chain):
        calls = zip(chain, chain[1:])
        return len(chain) > 1 and chain[0] == "Main" and all(a in (b, parents.get(b)) for a, b in calls)

    def is_judged(stack):  # the peers walk by frame pointers, which end before clone
        return graph_frames(stack) or not (is_of_another_thread(stack) or "start_thread" in stack)

    judged = [(graph_frames(stack), count) for stack, count in stacks.items() if is_judged(stack)]
    return sum(count for chain, count in judged if is_exact(chain)) / max(sum(count for _, count in judged), 1)


def named_share(stacks):
    """Of all frames, the native ones of the stripped runtime too."""
    frames = [(frame, count) for stack, count in stacks.items() for frame in stack]
    return sum(count for frame, count in frames if not UNNAMED.fullmatch(frame)) / sum(count for _, count in frames)


class Helpers(threading.Thread):
    """Adds up the CPU time of the runtime's diagnostic threads. Those of a session end with it, so it keeps looking."""

    def __init__(self, target):
        super().__init__()
        self.target, self.is_over, self.latest = target, threading.Event(), {}
        self.before = self.look()
        self.start()

    def look(self):
        for stat in self.target.of_each_thread("stat"):
            if "(.NET EventPipe)" in stat:
                path = self.target.proc / "task" / stat.split()[0] / "schedstat"
                with contextlib.suppress(OSError):
                    self.latest[path] = int(path.read_text().split()[0]) / 1e9
        return sum(self.latest.values())

    def run(self):
        while not self.is_over.wait(0.25):
            self.look()

    def seconds(self):
        self.is_over.set()
        self.join()
        return self.look() - self.before


def run_under_load(target, load, name, hz):
    """The load lasts a second longer than the sampling, which the slower tools need to start."""
    for path in target.name_files():
        path.unlink()
    helpers = Helpers(target)
    wrk = subprocess.Popen([*load, f"-d{SECONDS + 1}s", "--latency"], stdout=subprocess.PIPE, text=True)
    try:
        with tempfile.TemporaryDirectory() as folder:
            result = TOOLS[name](target, hz, SECONDS, Path(folder))
    finally:
        told, helping = wrk.communicate()[0], helpers.seconds()
    p99, unit = re.search(r"99% +([\d.]+)(\w+)", told).groups()
    return Run(*result, helping, float(re.search(r"Requests/sec: +([\d.]+)", told)[1]),
               float(p99) * {"us": 0.001, "ms": 1, "s": 1000}[unit])


def run_fairly(*arguments):
    for _ in range(MAX_TRIES):
        with contextlib.suppress(peers.Upset):
            return run_under_load(*arguments)
    raise AssertionError("perf has failed or spun in every run")


def median(runs):
    return Run(runs[0].stacks, *map(statistics.median, list(zip(*runs))[1:]))


def measure(title, target, load, turns):
    runs = defaultdict(list)
    for turn in turns * ROUNDS:
        runs[turn].append(run_fairly(target, load, *turn))
    table = {turn: median(each) for turn, each in runs.items()}
    alone = table.pop(NONE)
    rates, tails = ([getattr(run, field) for run in runs[NONE]] for field in ("rate", "p99"))
    print(f"\n{title}, {SECONDS} s a run, the median of {ROUNDS}. With no tool it serves {alone.rate:.0f} requests a "
          f"second, with a p99 of {alone.p99:.1f} ms. Over {len(rates)} such runs the two have standard deviations of "
          f"{statistics.stdev(rates) / alone.rate:.1%} and {statistics.stdev(tails) / alone.p99:.1%}")
    print("| Tool | Hz | Named frames | CPU, s | Peak MB | Wait, s | Target: BPF, s | Target: runtime, s | Throughput "
          "| p99 |\n" + "|---" * 10 + "|")
    for (name, hz), run in table.items():
        print(f"| {name} | {hz} | {named_share(run.stacks):.1%} | {run.cpu:.3f} | {run.megabytes:.0f} | {run.wait:.2f} "
              f"| {run.bpf:.3f} | {run.helping:.3f} | {run.rate / alone.rate - 1:+.1%} "
              f"| {run.p99 / alone.p99 - 1:+.0%} |", flush=True)
    return table


def judge(table):
    for hz, most in MOST_OF_PERF.items():
        ours, logical, perf = (table[name, hz] for name in (OURS, LOGICAL, "perf -g"))
        report(f"CPU over perf's, {hz} Hz", ours.cpu / perf.cpu, most, "x")
        report("  with requests, and with the time in BPF", (logical.cpu + logical.bpf) / perf.cpu, 1, "x")
        report("  the same over dotnet-trace's", (logical.cpu + logical.bpf) / table[TRACE].cpu, 1, "x")
        report("  peak memory", ours.megabytes, 40, "MB")
        report("  wait for output", ours.wait, 0.3, "s")


def measure_exactness(targets):
    graph = CallGraph(1)
    target = targets.start(builds.dotnet(VERSION), graph.assembly(), env={**graph.environment(), **BEST_FOR_PEERS})
    time.sleep(2)
    for name in (OURS, "perf -g", "perf, jitdump", "bpftrace", "dotnet-trace"):
        with tempfile.TemporaryDirectory() as folder:
            stacks = TOOLS[name](target, 999, 5, Path(folder)).stacks
        print(f"Exact stacks of {name}: {exact_share(graph, stacks):.1%}", flush=True)


def without_load(targets):
    """Ends the wrk that has warmed a service up, and gives its command without the duration."""
    wrk = targets.started.pop()
    wrk.end()
    return [word for word in wrk.process.args if not word.startswith("-d")]


def main():
    count_bpf_time()
    with Targets() as targets, tempfile.TemporaryDirectory() as folder:
        measure_exactness(targets)
        targets.end_all()
        target = programs.shop(targets, VERSION, BEST_FOR_PEERS, warm_up=15)
        table = measure(f"Shop.cs on .NET {VERSION}", target, without_load(targets), ON_SHOP)
        targets.end_all()
        target, port = store.start(targets, "10", BEST_FOR_PEERS)
        programs.load(targets, port, store.ROUTES, Path(folder))
        time.sleep(5)
        store.wait_until_warm(target, 60)
        measure("Store on .NET 10", target, without_load(targets), ON_STORE)
    judge(table)
    return conclude()


if __name__ == "__main__":
    sys.exit(main())
