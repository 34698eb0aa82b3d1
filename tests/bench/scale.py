"""How dnprof's cost grows: with the rate, the cores, the time, and the number of all that a process can have."""
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from measure import conclude, report, run

from harness import builds, captures, profiles, programs
from harness.call_graph import CallGraph
from harness.targets import Targets, wait_until

CORES, CORES_HZ, RING_SECONDS = 256, 99, 0.25


def profile(pids, *options, seconds=5):
    return run([profiles.RELEASE, "profile", "--pid", ",".join(map(str, pids)), "--seconds", seconds, *options])


def report_growth(what, small, large):
    print(
        f"{what}: {small.cpu:.3f} s and {small.megabytes:.0f} MB, then {large.cpu:.3f} s and {large.megabytes:.0f} MB")
    report("  ten times as many cost, in time", large.cpu / small.cpu, 10, "x")
    report("  and in memory", large.megabytes / small.megabytes, 10, "x")


def warm_cost(capture, least, most):
    return map(float, builds.run(builds.BUILD / "replay_speed", capture, least, most).split())


def measure_shop(targets, folder):
    shop = programs.shop(targets, "10", warm_up=10)
    profile([shop.pid], "--hz", 999, "--record", folder / "shop", seconds=10)
    hz = min(10000, 11500 // len(os.sched_getaffinity(0)))  # wrk takes some of the CPUs
    flood = profiles.SUMMARY.search(profile([shop.pid], "--hz", hz, seconds=60).messages)
    report(f"Lost of {int(flood['samples']) // 60} samples a second, for a minute", int(flood["lost"]), 0, "")
    report_growth("3 and 30 seconds", *(profile([shop.pid], seconds=seconds) for seconds in (3, 30)))
    targets.end_all()
    profile([programs.powershell(targets).pid], "--hz", 999, "--record", folder / "powershell", seconds=10)
    targets.end_all()

    count, frames, _, nanoseconds = warm_cost(folder / "powershell", 50, 70)
    report(f"A warm sample of {frames:.0f} frames, of {count:.0f} in a capture of PowerShell", nanoseconds / 1000, 5,
           "µs")
    _, _, size, nanoseconds = warm_cost(folder / "shop", 0, 99999)
    print(f"{CORES} busy cores at {CORES_HZ} Hz make {CORES * CORES_HZ * size / 2 ** 20:.0f} MB a second, "
          f"and need a ring of {CORES * CORES_HZ * size * RING_SECONDS / 2 ** 20:.0f} MB for {RING_SECONDS} s")
    report("  the share of one core that draining them takes", CORES * CORES_HZ * nanoseconds / 1e7, 100, "%")


def measure_call_graph():
    """The capture is kept with the builds, so that two versions of dnprof can be compared on one input."""
    graph = CallGraph(1)
    capture = captures.record(
        "graph", lambda targets: targets.start(builds.dotnet("8"), graph.assembly(), env=graph.environment()),
        "--seconds", 1, "--hz", 199)
    _, frames, _, nanoseconds = warm_cost(capture, 0, 99999)
    print(f"A warm sample of {frames:.0f} frames in a capture of a generated program: {nanoseconds / 1000:.2f} µs")


def measure_growth(targets):
    def once(start, count):
        cost = profile([target.pid for target in start(count)], "--hz", 999)
        targets.end_all()
        return cost

    def methods(count):
        target = targets.start(builds.dotnet("8"), builds.csharp("Crowd"), "methods", count, is_ready=False)
        assert target.read_line(600) == "ready"
        return [target]

    loads = {"20,000 and 200,000 methods": (methods, 20000),
             "200 and 2,000 threads": (lambda count: [targets.start(builds.dotnet("8"), builds.csharp("Crowd"),
                                                                    "threads", count)], 200),
             "10 and 100 processes": (lambda count: [targets.start(builds.dotnet("8"), builds.csharp("Crowd"),
                                                                   "threads", 2)
                                                     for _ in range(count)], 10)}
    for what, (start, count) in loads.items():
        report_growth(what, once(start, count), once(start, 10 * count))


def measure_looks(targets):
    for what, count, command in (("tasks", 20000, ["dump"]), ("types", 1000, ["dump"]), ("types", 1000, ["heap"]),
                                 ("threads", 200, ["dump"]),
                                 ("threads", 200, ["profile", "--event", "wall,lock,await", "--seconds", 3])):
        costs = []
        for number in (count, 10 * count):
            target = targets.start(builds.dotnet("10"), builds.csharp("Crowd"), what, number)
            costs.append(run([profiles.RELEASE, *command, "--pid", target.pid], stdin=subprocess.DEVNULL))
            targets.end_all()
        report_growth(f"{count:,} and {10 * count:,} {what}, for {' '.join(command[:3])}", *costs)


def measure_endpoints(targets, folder):
    costs = []
    for count in (50, 500):
        port = programs.free_port()
        target = targets.start(builds.dotnet("10"), builds.csharp("Routes", is_web=True), port, count, is_ready=False)
        wait_until(lambda: programs.is_listening(port), "the service listens")
        programs.load(targets, port, [f"/r{number}" for number in range(count)], folder)
        target.wait_for_work(8)
        costs.append(profile([target.pid], "--hz", 999, "--by", "endpoint", "-o", folder / "routes.folded"))
        assert len(profiles.Stacks((folder / "routes.folded").read_text(), "").roots()) > 0.8 * count
        targets.end_all()
    report_growth("50 and 500 endpoints", *costs)


def measure_waits_and_heap(targets):
    waiting = targets.start(builds.dotnet("8"), builds.csharp("Waits"), "many", 1000)
    report("--event wall on 1,000 blocked threads, for 10 s",
           10 * profile([waiting.pid], "--event", "wall", seconds=10).cpu, 5, "%")
    target = targets.start(builds.dotnet("8"), builds.csharp("Memory"))
    target.tell("objects 10000000")
    target.read_line()
    cost = run([profiles.RELEASE, "heap", "--pid", target.pid], stdin=subprocess.DEVNULL)
    print(f"{cost.messages.strip()}; dnprof took {cost.cpu:.1f} s of CPU")
    report("Memory for each of ten million objects", cost.megabytes * 2 ** 20 / 1e7, 100, "B")
    targets.end_all()


def main():
    with Targets() as targets, tempfile.TemporaryDirectory() as folder:
        measure_shop(targets, Path(folder))
        measure_call_graph()
        measure_growth(targets)
        measure_looks(targets)
        measure_endpoints(targets, Path(folder))
        measure_waits_and_heap(targets)
    return conclude()


if __name__ == "__main__":
    sys.exit(main())
