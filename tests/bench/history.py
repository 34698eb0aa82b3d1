"""Fills the default store with a week of ten services at 0.6 cores each, and times queries of it."""
import os
import random
import re
import sys
import tempfile
import time
from pathlib import Path

from measure import conclude, report, run

from harness import builds, profiles, programs, store
from harness.daemons import Daemon
from harness.targets import Targets

HOURS = int(os.environ.get("DNPROF_HISTORY_HOURS", "168"))
POOL_SECONDS = 60


def take_pool(folder):
    """A real service's stacks, in many more samples than an hour has, so that the hours differ as real ones do."""
    with Targets() as targets, Daemon(folder, profiles.RELEASE) as daemon:
        target, port = store.start(targets, "10", daemon.env("store"))
        programs.load(targets, port, store.ROUTES, folder)
        store.wait_until_warm(target, 60)
        daemon.start("--hz", 4999, "--window", 10)
        time.sleep(POOL_SECONDS)
        daemon.stop()
    print(f"The services draw from {daemon.metrics()['samples_total']:.0f} samples")
    return daemon.store


def query(folder, *options):
    """The best of three."""
    return min((run([profiles.RELEASE, "query", "--store", folder, *options]) for _ in range(3)),
               key=lambda cost: cost.seconds)


def judge(what, cost, seconds):
    report(what, cost.seconds, seconds, "s")
    report("  its memory", cost.megabytes, 200, "MB")


def measure(folder, first, last):
    sizes = {ending: sum(path.stat().st_blocks for path in folder.glob(f"v1/*{ending}")) / 2048
             for ending in (".merged", ".pb.gz")}
    print(f"{len([*folder.glob('v1/*.pb.gz')])} windows are left beside the merged files, in {sizes['.pb.gz']:.0f} MB")
    report("A week of merged files", sizes[".merged"] * 168 / HOURS, 1024, "MB")
    report("Files that were deleted for lack of room", (folder / "v1/cut").exists(), 0, "")
    judge("--list", query(folder, "--list"), 0.5)
    starts = [last - 3600, *random.Random(1).sample(range(first, last - 3600), 3)]
    for name in ("text", "folded"):
        week = query(folder, "--since", first, "--service", "service-3", "--format", name)
        assert int(re.search(r"(\d+) samples in", week.messages)[1]) == HOURS * 60 * 684
        judge(f"One service's week, as {name}", week, 5)
        for what, choice in (("one service", ["--service", "service-3"]), ("all ten", [])):
            hours = [query(folder, "--since", start, "--until", start + 3600, "--format", name, *choice)
                     for start in starts]
            judge(f"The slowest of four hours of {what}, as {name}", max(hours, key=lambda cost: cost.seconds), 0.5)


def main():
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        filled = builds.run(builds.BUILD / "fill_store", take_pool(folder), folder / "week", HOURS)
        first, last, merging = filled.split()
        print(f"Merging and pruning take {merging}% of a core")
        measure(folder / "week", int(first), int(last))
    return conclude()


if __name__ == "__main__":
    sys.exit(main())
