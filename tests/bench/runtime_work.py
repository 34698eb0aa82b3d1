"""The runtime's work by name, and exceptions, on each runtime with each collector. Words on the command line choose
the cases that have them all in their names."""
import sys
import tempfile
from pathlib import Path

from measure import MISSES, conclude

from harness import builds, machinery
from harness.targets import Targets

JUDGES = {"collector": lambda target, folder: machinery.judge_collector(target, folder, 3000),
          "work": lambda target, _: machinery.judge_work(target),
          "exceptions": lambda target, _: machinery.judge_exceptions(target, 40000)}


def main():
    for judge, version, collector in ((judge, version, collector) for judge in JUDGES for version in builds.CURRENT
                                      for collector in ("workstation", "server")):
        name = f"{judge} {version} {collector}"
        if not all(word in name for word in sys.argv[1:]):
            continue
        with Targets() as targets, tempfile.TemporaryDirectory() as folder:
            target = machinery.start(targets, version, machinery.SERVER if collector == "server" else {})
            try:
                print(f"{name:26} {JUDGES[judge](target, Path(folder))}", flush=True)
            except AssertionError as shortfall:
                print(f"{name:26} MISSED: {str(shortfall)[:3000]}", flush=True)
                MISSES.append(name)
    return conclude()


if __name__ == "__main__":
    sys.exit(main())
