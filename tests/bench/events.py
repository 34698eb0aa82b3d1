"""Holds each kind that `events =` adds to its budget. A daemon for each, and one without any, watch the same load."""
import contextlib
import re
import sys
import tempfile
import time
from pathlib import Path

from daemon import Meter
from measure import conclude, report

from harness import builds, locks, machinery, profiles, programs, store
from harness.daemons import Daemon
from harness.targets import Targets

SECONDS = 150
SETTLING_SECONDS = 30


def main():
    with Targets() as targets, tempfile.TemporaryDirectory() as name, contextlib.ExitStack() as stack:
        daemons = {}
        for kind in ("cpu", "wall", "lock", "alloc", "exception"):
            Path(name, kind).mkdir()
            daemons[kind] = stack.enter_context(Daemon(Path(name, kind), profiles.RELEASE))
            daemons[kind].prefix = daemons["cpu"].prefix
            daemons[kind].configure("hz = 19", "window = 60", "perf-map = never", f"events = {kind}")
        env = daemons["cpu"].env
        _, port = store.start(targets, "10", env("store"))
        programs.load(targets, port, store.ROUTES, Path(name))
        targets.start(builds.dotnet("8"), locks.assembly("8"), "ways", env=env("locks"))
        machinery.start(targets, "10", env("storm")).tell("throw 1000000000")
        for daemon in daemons.values():
            daemon.start()
        time.sleep(SETTLING_SECONDS)
        since, before = int(time.time()), {kind: Meter(daemon).cpu_seconds() for kind, daemon in daemons.items()}
        time.sleep(SECONDS)
        percents = {kind: 100 * (Meter(daemon).cpu_seconds() - before[kind]) / SECONDS
                    for kind, daemon in daemons.items()}
        print(f"The daemon with CPU time alone takes {percents['cpu']:.2f}% of a core")
        for kind in ("wall", "lock"):
            report(f"What {kind} adds to that", percents[kind] - percents["cpu"], 0.5, "%")
        for kind, service in (("alloc", "store"), ("exception", "storm")):
            messages = daemons[kind].query("--event", kind, "--service", f"*{service}", "--since", since).messages
            count = int(re.search(r"(\d+) samples in", messages)[1])
            report(f"Events of {kind} a second, beyond the 6,000 that it may save", (count - 6000) / SECONDS, 200, "")
            print(f"  They add {percents[kind] - percents['cpu']:.2f}% of a core to the daemon, and",
                  re.search(r"were taken in \S+ of the time", messages)[0])
    return conclude()


if __name__ == "__main__":
    sys.exit(main())
