"""Runs dnprof and its peers in turn on the same targets, and prints one table."""
import math
import re
import statistics
import sys
import tempfile
import time
from pathlib import Path

import peers
from measure import conclude, count_bpf_time, report

from harness import builds, programs
from harness.call_graph import CallGraph, is_of_another_thread
from harness.targets import DISABLE_PERF_MAP, Targets

SECONDS = 10
ROUNDS = 3
VERSION = "9"  # the jitdump of .NET 10 stops by itself, which would be unfair to perf
BEST_FOR_PEERS = {"DOTNET_EnableWriteXorExecute": "0"}  # or perf finds no name for JIT code
TOOLS = {"dnprof": peers.dnprof, "perf -g": peers.perf, "perf, jitdump": peers.perf_with_jitdump,
         "bpftrace": peers.bpftrace}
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


def cost_of_enable(target, kind):
    """The CPU seconds of the thread that serves the diagnostics socket."""
    def seconds():
        return sum(int((path.parent / "schedstat").read_text().split()[0]) for path in target.proc.glob("task/*/comm")
                   if path.read_text() == ".NET EventPipe\n") / 1e9

    before = seconds()
    target.enable_perf_map(kind)
    target.command(DISABLE_PERF_MAP)
    return seconds() - before


def measure_all(target, hz, rounds, seconds=SECONDS):
    results = {name: [] for name in TOOLS}
    for _ in range(rounds):
        for name, tool in TOOLS.items():
            for path in target.name_files():
                path.unlink()
            with tempfile.TemporaryDirectory() as folder:
                results[name].append(tool(target, hz, seconds, Path(folder)))
    return results


def typical(name, results):
    """The median. A run of perf at twice the cost of its best is one in which it has spun in poll()."""
    limit = 2 * min(result.cpu for result in results) if name.startswith("perf") else math.inf
    kept = [result for result in results if result.cpu < limit]
    return peers.Result(kept[0].stacks, *map(statistics.median, list(zip(*kept))[1:]))


def main():
    count_bpf_time()
    graph = CallGraph(1)
    with Targets() as targets:
        target = targets.start(builds.dotnet(VERSION), graph.assembly(), env={**graph.environment(), **BEST_FOR_PEERS})
        time.sleep(2)
        exact = {name: exact_share(graph, runs[0].stacks) for name, runs in measure_all(target, 999, 1, 5).items()}
        targets.end_all()
        target = programs.shop(targets, VERSION, BEST_FOR_PEERS, warm_up=15)
        enable = {kind: statistics.median(cost_of_enable(target, kind) for _ in range(3)) for kind in (1, 3)}
        table = {hz: {name: typical(name, runs) for name, runs in measure_all(target, hz, ROUNDS).items()}
                 for hz in (99, 999)}

    print(f"Shop.cs on .NET {VERSION} under wrk, {SECONDS} s a run, the median of {ROUNDS}")
    print(
        "| Tool | Hz | Exact stacks | Named frames | CPU, s | Peak MB | Wait, s | Target: BPF, s | Target: enable, s |")
    print("|---" * 9 + "|")
    for hz, row in table.items():
        for name, result in row.items():
            print(f"| {name} | {hz} | {exact[name]:.1%} | {named_share(result.stacks):.1%} | {result.cpu:.3f} | "
                  f"{result.megabytes:.0f} | {result.wait:.2f} | {result.bpf:.3f} | "
                  f"{enable[1 if 'jitdump' in name else 3]:.3f} |")
    for hz, row in table.items():
        ours = row.pop("dnprof")
        report(f"CPU over perf's, {hz} Hz", ours.cpu / row["perf -g"].cpu, 0.5, "x")
        report(f"CPU over the cheapest peer's, {hz} Hz", ours.cpu / min(peer.cpu for peer in row.values()), 0.25, "x")
        report(f"Peak memory, {hz} Hz", ours.megabytes, 40, "MB")
        report(f"Wait for output, {hz} Hz", ours.wait, 0.3, "s")
    return conclude()


if __name__ == "__main__":
    sys.exit(main())
