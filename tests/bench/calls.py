"""Whether `--event calls` is exact on every runtime and collector, what it misses while a method changes tiers, and
what it costs."""
import re
import time

from harness import builds, calls, profiles
from harness.targets import Targets

RELEASE = {"program": profiles.RELEASE}


def count_exactly(targets, version, gc):
    result = calls.count_100_000(targets, version, calls.SERVER_GC if gc == "server" else {}, **RELEASE)
    print(f".NET {version}, {gc} GC: {result.total} of 100000", flush=True)


def count_through_tiers(targets, version):
    """The calls go on while the JIT works."""
    count = calls.Count(calls.start(targets, version, "once", 1), calls.COUNTED, **RELEASE)
    started = time.monotonic()
    assert count.target.ask("paced 100000") == "done"
    rate = 100_000 / (time.monotonic() - started)
    result = count.finish()
    assert result.total == 100_000 or not result.is_exact
    gap = re.search(r"\d+ new bod.*", result.messages)
    print(f".NET {version}, {rate:.0f} calls a second: {result.total} of 100000; {gap[0] if gap else 'exact'}")


def slow_down(targets):
    """A method that does nothing is called as fast as can be, under the default limit."""
    target = calls.start(targets, "10", "hot", 1)
    count = calls.Count(target, r"^Calls\.Hot$", "--max-slowdown", 10, **RELEASE)
    started = time.monotonic()
    assert target.ask("hot 1000000") == "done"
    seconds = time.monotonic() - started
    result = count.wait()
    print(f"a hot method: stopped after {result.total} calls and {result.lost} lost, which took {seconds:.2f} s of the "
          f"1 s allowed; {re.search('counting took.*', result.messages)[0]}", flush=True)
    assert seconds < 1


def run(measure, *arguments):
    with calls.breakpoints(), Targets() as targets:
        measure(targets, *arguments)


if __name__ == "__main__":
    for version in builds.CURRENT:
        run(count_exactly, version, "workstation")
        run(count_exactly, version, "server")
        run(count_through_tiers, version)
    run(slow_down)
