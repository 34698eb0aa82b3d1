"""What the benchmarks share: the cost of a command, and the list of missed targets."""
import os
import subprocess
import tempfile
import time
from collections import namedtuple

Run = namedtuple("Run", "cpu megabytes seconds messages")
MISSES = []


def run(command, while_running=lambda process: None, output=subprocess.DEVNULL, **how):
    """GNU time forks the command, as a child of Python would start out with Python's memory as its peak."""
    with tempfile.NamedTemporaryFile("r") as peak, tempfile.TemporaryFile("w+") as messages:
        started = time.monotonic()
        process = subprocess.Popen(["time", "-f", "%M", "-o", peak.name, *map(str, command)], stdout=output,
                                   stderr=messages, **how)
        while_running(process)
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.monotonic() - started
        messages.seek(0)
        assert status == 0, messages.read()
        return Run(usage.ru_utime + usage.ru_stime, int(peak.read()) / 1024, seconds, messages.read())


def report(what, value, limit, unit):
    print(f"{what:72} {value:9.3f} {unit:2} (target {limit})", flush=True)
    if value > limit:
        MISSES.append(what)


def conclude():
    """The exit status."""
    print(f"Targets missed: {'; '.join(MISSES)}\n" if MISSES else "All targets met\n")
    return bool(MISSES)
