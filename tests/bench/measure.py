"""What the benchmarks share: the cost of a command, and the list of missed targets."""
import ctypes
import os
import platform
import struct
import subprocess
import tempfile
import time
from collections import namedtuple
from pathlib import Path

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


def count_bpf_time():
    """BPF_ENABLE_STATS: it lasts only as long as this process holds the descriptor, and changes no setting."""
    number = {"x86_64": 321, "aarch64": 280}[platform.machine()]
    assert ctypes.CDLL(None).syscall(number, 32, struct.pack("<I", 0), 4) >= 0


def bpf_seconds(pid):
    """Of the programs that a process holds. The kernel counts it after count_bpf_time()."""
    by_program = {}
    for path in Path(f"/proc/{pid}/fdinfo").iterdir():
        try:
            fields = dict(line.split(":\t", 1) for line in path.read_text().splitlines() if ":\t" in line)
        except OSError:
            continue
        if "run_time_ns" in fields:
            by_program[fields["prog_id"]] = int(fields["run_time_ns"]) / 1e9
    return sum(by_program.values())


def report(what, value, limit, unit):
    print(f"{what:72} {value:9.3f} {unit:2} (target {limit})", flush=True)
    if value > limit:
        MISSES.append(what)


def conclude():
    """The exit status."""
    print(f"Targets missed: {'; '.join(MISSES)}\n" if MISSES else "All targets met\n")
    return bool(MISSES)
