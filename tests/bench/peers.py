"""dnprof and its peers, each run once on a target. Each gives its stacks, root first, and what it cost."""
import os
import re
import signal
import subprocess
import time
from collections import Counter, namedtuple
from pathlib import Path

from measure import bpf_seconds, run

from harness import builds, microsoft_tools, profiles
from harness.targets import DISABLE_PERF_MAP, wait_until

# `bpf` is the time in BPF programs, which is charged to the target. `wait` is from the last sample to the output.
Result = namedtuple("Result", "stacks cpu bpf megabytes wait")
MOST_FOR_RECORDING = 0.7  # seconds of CPU, about twice what perf record takes


class Upset(Exception):
    """When a thread of its target ends, perf record fails to start, or spins in poll(), which would flatter us."""


def child_of(process):
    return int(wait_until(Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text, "the command runs"))


def nothing(_target, _hz, seconds, _folder):
    time.sleep(seconds)
    return Result(Counter(), 0, 0, 0, 0)


def dnprof(target, hz, seconds, folder, *options):
    noted = {}

    def watch(process):
        pid = child_of(process)
        while not profiles.is_about_to_sample(pid):
            time.sleep(0.002)
        noted["end"] = time.time() + seconds
        time.sleep(seconds - 0.1)
        noted["bpf"] = bpf_seconds(pid) * seconds / (seconds - 0.1)

    output = folder / "out.folded"
    cost = run([profiles.RELEASE, "profile", "--pid", target.pid, "--seconds", seconds, "--hz", hz, "-o", output,
                *options], watch)
    ring = next(size for size in (4 << shift for shift in range(9)) if size * 1024 >= os.cpu_count() * hz * 4)
    return Result(profiles.parse_folded(output.read_text()), cost.cpu, noted["bpf"], cost.megabytes - ring,
                  output.stat().st_ctime - noted["end"])


def dnprof_with_requests(*arguments):
    return dnprof(*arguments, "--stacks", "logical", "--by", "endpoint")


def dnprof_without_map(*arguments):
    return dnprof(*arguments, "--perf-map", "never")


def dotnet_trace(target, _hz, seconds, folder):
    """It has one rate, of up to 1,000 Hz, and samples the threads that wait too."""
    path, tool = folder / "a.nettrace", microsoft_tools.command("dotnet-trace")
    steps = [run([*tool, "collect", "-p", target.pid, "-o", path, "--providers", microsoft_tools.SAMPLES, "--duration",
                  f"00:00:{seconds:02}"], env=builds.ENVIRONMENT, stdin=subprocess.DEVNULL),
             run([*tool, "convert", path, "--format", "speedscope"], env=builds.ENVIRONMENT)]
    stacks = Counter()
    for key, count in microsoft_tools.read_trace(path)["stack"].items():
        stacks["start_thread", *(name or "[unknown]" for name in key.split(";")[:0:-1])] += count
    return Result(stacks, sum(step.cpu for step in steps), 0, max(step.megabytes for step in steps),
                  sum(step.seconds for step in steps) - seconds)


def perf(target, hz, seconds, folder, injects=False):
    target.enable_perf_map(1 if injects else 3)
    try:
        steps = [run(["perf", "record", "-q", "-g", "-e", "cpu-clock", "-F", hz, "-p", target.pid, "-o", "data",
                      *(["-k", "mono"] if injects else []), "--no-buildid-cache", "--", "sleep", seconds], cwd=folder)]
    except AssertionError:
        steps = []
    if not steps or steps[0].cpu > MOST_FOR_RECORDING:
        target.command(DISABLE_PERF_MAP)
        raise Upset()
    if injects:
        steps.append(run(["perf", "--buildid-dir", folder, "inject", "--jit", "-i", "data", "-o", "injected"],
                         cwd=folder))
    with open(folder / "script", "w") as script:
        steps.append(run(["perf", "script", "-F", "ip,sym", "-i", "injected" if injects else "data"], output=script,
                         cwd=folder))
    target.command(DISABLE_PERF_MAP)
    for path in Path("/tmp").glob(f"jitted-{target.pid}-*.so"):
        path.unlink()
    stacks = Counter(tuple(reversed(re.findall(r"^\s*[0-9a-f]+ (.*)$", sample, re.M)))
                     for sample in (folder / "script").read_text(errors="replace").split("\n\n") if sample.strip())
    return Result(stacks, sum(step.cpu for step in steps), 0, max(step.megabytes for step in steps),
                  sum(step.seconds for step in steps[1:]))


def perf_with_jitdump(*arguments):
    return perf(*arguments, injects=True)


def bpftrace(target, hz, seconds, folder):
    noted = {}

    def watch(process):
        pid = child_of(process)
        wait_until(lambda: "begun" in (folder / "out").read_text(), "bpftrace samples")
        time.sleep(seconds)
        noted.update(bpf=bpf_seconds(pid), end=time.monotonic())
        os.kill(pid, signal.SIGINT)

    target.enable_perf_map(3)
    program = f'profile:hz:{hz} /pid == {target.pid}/ {{ @[ustack] = count(); }} interval:ms:20 /!@once/ ' \
              '{ @once = 1; printf("begun\\n"); }'
    with open(folder / "out", "w") as out:
        cost = run(["bpftrace", "-B", "none", "-e", program], watch, output=out, stdin=subprocess.DEVNULL,
                   env={**os.environ, "BPFTRACE_CACHE_USER_SYMBOLS": "1", "BPFTRACE_MAP_KEYS_MAX": "20000"})
    wait = time.monotonic() - noted["end"]
    target.command(DISABLE_PERF_MAP)
    stacks = Counter()
    for frames, count in re.findall(r"^@\[\n(.*?)^\]: (\d+)", (folder / "out").read_text(errors="replace"),
                                    re.M | re.S):
        stacks[tuple(re.sub(r"\+\d+$", "", line.strip()) for line in reversed(frames.splitlines()))] += int(count)
    return Result(stacks, cost.cpu, noted["bpf"], cost.megabytes, wait)
