"""The names of types and static fields in a heap, on every runtime and with each collector."""
import sys

from measure import MISSES, conclude

from harness import builds, heap_types
from harness.targets import Targets

COLLECTORS = {"workstation": {}, "server": {"DOTNET_gcServer": "1"},
              "workstation, without W^X": {"DOTNET_EnableWriteXorExecute": "0"}}


def main():
    for version in builds.ALL:
        for collector, env in COLLECTORS.items():
            with Targets() as targets:
                target = heap_types.start(targets, version, env)
                target.ask("listen")
                try:
                    for _ in range(2):
                        heap_types.check(heap_types.snapshot(target), version)
                    print(f".NET {version:7} {collector:25} all named", flush=True)
                except AssertionError as shortfall:
                    print(f".NET {version:7} {collector:25} MISSED: {shortfall}", flush=True)
                    MISSES.append(f".NET {version}, {collector}")
    return conclude()


if __name__ == "__main__":
    sys.exit(main())
