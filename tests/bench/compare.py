"""Runs dnprof and perf in turn on the sample service, and prints their costs beside dnprof's targets."""
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections import namedtuple
from pathlib import Path

from harness import profiles, programs
from harness.targets import DISABLE_PERF_MAP, Targets

SECONDS = 10
ROUNDS = 3
MAX_CPU_RATIO, MAX_MEGABYTES, MAX_WAIT = 0.5, 48, 0.3
Cost = namedtuple("Cost", "cpu megabytes wait")


def run(command, while_running=lambda process: None):
    """The CPU seconds and the peak memory of a command. GNU time forks it, as a child of Python would start out with
    Python's memory as its peak."""
    with tempfile.NamedTemporaryFile("r") as report:
        process = subprocess.Popen(["time", "-f", "%M", "-o", report.name, *map(str, command)],
                                   stdout=subprocess.DEVNULL, stderr=subprocess.PIPE)
        while_running(process)
        messages = process.stderr.read().decode()
        _, status, usage = os.wait4(process.pid, 0)
        assert status == 0, messages
        return usage.ru_utime + usage.ru_stime, int(report.read()) / 1024


def measure_dnprof(target, hz, folder):
    started = None

    def note_start(process):
        nonlocal started
        children = Path(f"/proc/{process.pid}/task/{process.pid}/children")
        while not (children.read_text() and profiles.is_about_to_sample(int(children.read_text()))):
            time.sleep(0.002)
        started = time.time()

    output = folder / "out.folded"
    cpu, megabytes = run([profiles.RELEASE, "profile", "--pid", target.pid, "--seconds", SECONDS, "--hz", hz,
                          "-o", output], note_start)
    return Cost(cpu, megabytes, output.stat().st_ctime - started - SECONDS)


def measure_perf(target, hz, folder):
    target.enable_perf_map(3)
    record = run(["perf", "record", "-q", "-g", "-e", "cpu-clock", "-F", hz, "-p", target.pid, "-o", folder / "data",
                  "--no-buildid-cache", "--", "sleep", SECONDS])
    recorded = time.time()
    script = run(["perf", "script", "-i", folder / "data"])
    target.command(DISABLE_PERF_MAP)
    return Cost(record[0] + script[0], max(record[1], script[1]), time.time() - recorded)


def main():
    print(f"Shop.cs on .NET 10.0.12 under wrk, {SECONDS} s a run, {ROUNDS} runs each: dnprof's median and perf's best")
    print(f"{'':14} {'CPU, s':>8} {'peak MB':>8} {'wait, s':>8}")
    misses = []
    with Targets() as targets, tempfile.TemporaryDirectory() as folder:
        target = programs.shop(targets, "10.0.12", warm_up=10)
        for hz in (99, 999):
            rounds = [(measure_dnprof(target, hz, Path(folder)), measure_perf(target, hz, Path(folder)))
                      for _ in range(ROUNDS)]
            ours = Cost(*map(statistics.median, zip(*(pair[0] for pair in rounds))))
            theirs = min(pair[1] for pair in rounds)  # in some runs perf spins in poll()
            for name, cost in (("dnprof", ours), ("perf", theirs)):
                print(f"{f'{name}, {hz} Hz':14} {cost.cpu:8.3f} {cost.megabytes:8.1f} {cost.wait:8.3f}")
            print(f"{'  ratio':14}", *(f"{a / b:8.2f}" for a, b in zip(ours, theirs)))
            limits = Cost(MAX_CPU_RATIO * theirs.cpu, MAX_MEGABYTES, MAX_WAIT)
            misses += [f"{name} at {hz} Hz" for name, a, b in zip(Cost._fields, ours, limits) if a > b]
    print(f"Targets: {MAX_CPU_RATIO} of perf's CPU, {MAX_MEGABYTES} MB, a wait of {MAX_WAIT} s:",
          f"missed for {', '.join(misses)}" if misses else "all met")
    return bool(misses)


if __name__ == "__main__":
    sys.exit(main())
