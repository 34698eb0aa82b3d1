"""Judges the stacks of .NET on arm64, in QEMU: each version, program and kind. Arguments choose among the versions."""
import sys

from measure import conclude, report

from harness import arm64, call_graph

VERSIONS = ["10", "11"]
EVENTS = ["cpu", "wall"]
SCALE = 2  # of the tests' durations


def report_wrong(what, stacks, is_right, least_share):
    wrong = stacks.total - stacks.count(is_right)
    report(f"{what}: {wrong} of {stacks.total}", 100 * wrong / stacks.total, round(100 * (1 - least_share), 2), "%")


def measure(version):
    graph = call_graph.CallGraph(int(version))
    guest = arm64.Guest()
    for event in EVENTS:
        guest.profile_graph(graph, version, event, SCALE)
        guest.profile_library(version, event, SCALE)
    guest.run()
    for event in EVENTS:
        what = f".NET {version}, {event}"
        stacks = arm64.stacks_of_graph(guest.result(f"graph {version} {event}"))
        assert stacks.total >= call_graph.LEAST_SAMPLES, stacks.messages
        report_wrong(f"{what}, call graph, not exact", stacks, graph.is_exact, call_graph.PROMISED_SHARE)
        report(f"{what}, call graph, shapes without a sample", len(graph.shapes_not_seen(stacks)), 0, "")
        library = guest.result(f"library {version} {event}")
        report_wrong(f"{what}, framework, cut or unnamed", library, arm64.is_whole_and_named, arm64.WHOLE_SHARE)
        if event == "wall":  # most samples are of threads that never run
            working = library.without(lambda stack: stack[-1].startswith("[wait] ") and stack[-1] != "[wait] CPU")
            report_wrong(f"{what}, the same, of threads that are not blocked", working, arm64.is_whole_and_named,
                         arm64.WHOLE_SHARE)


def main():
    for version in sys.argv[1:] or VERSIONS:
        measure(version)
    return conclude()


if __name__ == "__main__":
    sys.exit(main())
