"""How often `--event lock` has the right holder when holds are brief, and what it costs.

Three threads take turns on one lock, and work as long outside it as inside."""
import re
import resource
import time

from harness import locks, profiles
from harness.targets import Targets

CASES = [("8", "Monitor"), ("10", "Lock"), ("11", "Monitor")]
SECONDS, HZ = 4, 199


def children_cpu_seconds():
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def measure(version, kind, microseconds):
    with Targets() as targets:
        target = locks.start(targets, version, "brief", microseconds, kind)
        time.sleep(0.5)
        before = children_cpu_seconds()
        result = locks.profile(target, seconds=SECONDS, hz=HZ, program=profiles.RELEASE)
        cost = children_cpu_seconds() - before
    unknown, total = map(int, locks.UNKNOWN.search(result.messages).groups())
    free = re.search(r"in (\d+) of those", result.messages)
    right = result.seconds(lambda _, waiter, holder: f"Locks.Take{kind}" in holder) / result.seconds()
    wrong = round(total * (1 - right)) - unknown
    print(f".NET {version} {kind}, {microseconds} us: of {total} samples {right:.0%} right, {wrong} wrong, "
          f"{unknown / total:.0%} unknown ({int(free[1] if free else 0) / total:.0%} between holders); "
          f"{cost:.2f} s of CPU", flush=True)
    return wrong


if __name__ == "__main__":
    raise SystemExit(sum(measure(*case, microseconds) for case in CASES for microseconds in (20, 200, 1000)) > 0)
