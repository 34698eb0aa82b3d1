"""Attaches to processes that are built to provoke the runtime's faults: thousands of times with the default options,
and then with every other event and command."""
import contextlib
import os
import select
import sys
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

from measure import conclude, report

from harness import builds, calls, profiles
from harness.targets import Targets

PATCHES = {8: ["8.0.0", "8.0.22", "8"], 9: ["9.0.4", "9"], 10: ["10.0.0", "10.0.12", "10"], 11: ["11"]}
ATTACHES = int(os.environ.get("DNPROF_ATTACHES", "1000"))
SHARES = {"stubs": 0.5, "unload": 0.5, "bursts": 0.25, "compile": 0.25}
ATTACHES_PER_PROCESS = 5  # soon after, `stubs` has so many methods that .NET 8 and 9 are never asked
LANES = 3
BRIEFLY = "profile", "--seconds", 0.35
JOBS = {**{kind: [*BRIEFLY, "--event", kind] for kind in ("wall", "alloc", "await", "lock", "exception", "gc")},
        "exception by endpoint": [*BRIEFLY, "--event", "exception", "--by", "endpoint"],
        "calls": [*BRIEFLY, "--event", "calls", "--method", r"Console::WriteLine\(string\)"],
        "dump": ["dump"], "heap": ["heap"]}
WITH_BREAKPOINTS = "alloc", "calls", "exception by endpoint"
RUNS_OF_EACH_JOB = int(os.environ.get("DNPROF_RUNS_OF_EACH_JOB", "2"))


def is_alive(target):
    """Whether it goes on to collect and to print. The first line may have been on its way."""
    output = target.process.stdout
    if select.select([output], [], [], 0)[0]:
        os.read(output.fileno(), 1 << 20)
    return all(select.select([output], [], [], 30)[0] and output.readline() for _ in range(2))


def provoke(version, load):
    counts = Counter()
    with Targets() as targets:
        target = targets.start(builds.dotnet(version), builds.csharp("Hazards"), load)
        time.sleep(0.1)
        for _ in range(ATTACHES_PER_PROCESS):
            status, _, messages = profiles.wait(profiles.start("profile", "--pid", target.pid, "--seconds", 0.35,
                                                               program=profiles.RELEASE))
            counts.update(attaches=1, on=profiles.SWITCHED_ON in messages, failed=status != 0)
            if status != 0 or target.process.poll() is not None:
                print(f".NET {version}, {load}: {messages}", flush=True)
                break
        counts.update(harmed=not is_alive(target))
    return counts


def provoke_with_jobs(version, load):
    """Each job gets a new process, so that it is known which has done harm."""
    counts = Counter()
    for name, job in JOBS.items():
        if name == "await" and version in ("6", "7"):  # it is refused there
            continue
        with Targets() as targets:
            target = targets.start(builds.dotnet(version), builds.csharp("Hazards"), load)
            for _ in range(RUNS_OF_EACH_JOB):
                with calls.breakpoints() if name in WITH_BREAKPOINTS else contextlib.nullcontext():
                    status, _, messages = profiles.wait(profiles.start(*job, "--pid", target.pid,
                                                                       program=profiles.RELEASE))
                counts.update(attaches=1, failed=status != 0)
                if status != 0:
                    print(f".NET {version}, {load}, {name}: {messages}", flush=True)
            if not is_alive(target):
                counts.update(harmed=1)
                print(f".NET {version}, {load}: {name} has harmed it", flush=True)
    return counts


def conclude_version(what, total):
    report(f"{what}: hangs and crashes in {total['attaches']} attaches", total["harmed"], 0, "")
    report(f"{what}: runs that failed", total["failed"], 0, "")


def try_default(major, patches):
    total = Counter()
    for load, share in SHARES.items():
        versions = [patches[i % len(patches)] for i in range(int(ATTACHES * share) // ATTACHES_PER_PROCESS)]
        with ThreadPoolExecutor(LANES) as lanes:
            counts = sum(lanes.map(provoke, versions, [load] * len(versions)), Counter())
        print(f".NET {major}, {load}: {counts['attaches']} attaches, the map switched on in {counts['on']}", flush=True)
        total += counts
    conclude_version(f".NET {major}", total)


def main():
    builds.csharp("Hazards")
    for major in sys.argv[1:] or ["6", "7", *builds.CURRENT]:
        if int(major) in PATCHES and ATTACHES > 0:
            try_default(major, PATCHES[int(major)])
        with ThreadPoolExecutor(LANES) as lanes:
            conclude_version(f".NET {major}, other events and commands",
                             sum(lanes.map(provoke_with_jobs, [major] * len(SHARES), SHARES), Counter()))
    return conclude()


if __name__ == "__main__":
    sys.exit(main())
