"""Runs dnprof, and reads what it prints."""
import contextlib
import ctypes
import os
import re
import subprocess
import weakref
from pathlib import Path

from harness import builds
from harness.targets import NOTES, wait_until

# The tests run the build with sanitizers, so each is a check of memory safety and leaks too.
SANITIZED = builds.BUILD / "sanitized" / "dnprof"
RELEASE = builds.BUILD / "dnprof"
SUMMARY = re.compile(r"(?P<samples>\d+) samples in (?P<seconds>[\d.]+) s (?:at|for) .*: (?P<lost>\d+) lost, "
                     r"(?P<truncated>\d+) truncated, (?P<inexact>\d+) inexact, (?P<unnamed>\d+) unnamed")
THREAD_ENTRY = re.compile(r"_start|clone3?|__clone3?|\[libc\.so(\.6)?\]|"
                          r"\[(dotnet|busy|mono-sgen|Graph|Library|Service|Store|Strained)\]")
SWITCHED_ON = "switched on for the profile"
PIPE = subprocess.PIPE
PTRACE_DETACH, PTRACE_SEIZE, PTRACE_INTERRUPT, WAIT_FOR_THREADS = 17, 0x4206, 0x4207, 0x40000000
STARTED = weakref.WeakSet()
UNNAMED_MANAGED = re.compile(r"\[(jit|dynamic|precompiled|.*\.dll|managed code in .*)\]")


def parse_folded(text):
    stacks = {}
    for line in text.split("\n")[:-1]:
        stack, count = line.rsplit(" ", 1)
        assert tuple(stack.split(";")) not in stacks, f"a stack has two lines: {stack}"
        stacks[tuple(stack.split(";"))] = int(count)
    return stacks


class Stacks:
    def __init__(self, folded, messages):
        self.stacks = parse_folded(folded)
        self.messages = messages
        self.total = sum(self.stacks.values())
        order = [";".join(stack).encode() for stack in self.stacks]
        assert order == sorted(order)

    def count(self, condition):
        return sum(count for stack, count in self.stacks.items() if condition(stack))

    def under(self, *frames):
        """The samples whose stack has these frames, one right after the other."""
        return self.count(lambda stack: f";{';'.join(frames)};" in f";{';'.join(stack)};")

    def matching(self, pattern):
        return self.count(lambda stack: re.search(pattern, ";".join(stack)))

    def without(self, condition):
        lines = (f"{';'.join(stack)} {count}\n" for stack, count in self.stacks.items() if not condition(stack))
        return Stacks("".join(lines), self.messages)

    def roots(self):
        return {stack[0] for stack in self.stacks}

    def assert_share(self, condition, least):
        """Returns the share of the samples whose stack meets the condition."""
        share = self.count(condition) / self.total
        others = sorted(((count, ";".join(stack)) for stack, count in self.stacks.items() if not condition(stack)),
                        reverse=True)
        worst = [f"{count} {stack[:60]} ... {stack[60:][-400:]}" for count, stack in others[:12]]
        assert share >= least, "\n".join([self.messages, *worst])
        return share


class Profile(Stacks):
    """What `dnprof profile` prints, checked against its own summary."""

    def __init__(self, folded, messages):
        super().__init__(folded, messages)
        summary = SUMMARY.search(messages)
        assert summary, messages
        self.summary = {key: float(value) for key, value in summary.groupdict().items()}
        assert self.summary["samples"] == self.total
        assert self.summary["truncated"] == self.under("[truncated]")


def reaches_entry(stack):
    return THREAD_ENTRY.fullmatch(stack[0]) is not None


def is_named(stack):
    return not any(UNNAMED_MANAGED.fullmatch(frame) for frame in stack)


def start(*arguments, env=None, program=SANITIZED, wrapper=(), **options):
    environment = {"PATH": os.environ["PATH"], **(env or {})}
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, **options}
    process = subprocess.Popen(list(map(str, [*wrapper, program, *arguments])), env=environment, **options)
    STARTED.add(process)
    return process


def wait_for(process, condition, what):
    """If dnprof ends first, fails at once with what it has said."""
    wait_until(lambda: process.poll() is not None or condition(), what)
    assert process.poll() is None, wait(process)[2]


def is_about_to_sample(pid):
    """The buffers for process events are mapped just before the first sample."""
    return "perf_event" in Path(f"/proc/{pid}/maps").read_text()


def wait_for_sampling(process):
    wait_for(process, lambda: is_about_to_sample(process.pid), "sampling starts")


def has_open(process, pattern):
    try:
        paths = [os.readlink(link) for link in Path(f"/proc/{process.pid}/fd").iterdir()]
    except OSError:  # a descriptor has just been closed
        return False
    return any(re.search(pattern, path) for path in paths)


def has_map_open(process):
    return has_open(process, r"/perf-\d+\.map")


def wait_for_map(process):
    wait_for(process, lambda: has_map_open(process), "dnprof reads the perf map")


def wait_for_share_of_map(process):
    """A dnprof may read a map that another has switched on before it joins that one's note, and so counts as a user."""
    wait_for(process, lambda: has_map_open(process) and has_open(process, f"^{NOTES}/"), "dnprof shares the perf map")


def wait_for_turns(process, count=3):
    """dnprof sleeps once in each turn of its loop, and looks at its samples and its perf maps in between."""
    def sleeps():
        return int(re.search(r"\nvoluntary_ctxt_switches:\s(\d+)", Path(f"/proc/{process.pid}/status").read_text())[1])

    wanted = sleeps() + count
    wait_for(process, lambda: sleeps() >= wanted, "dnprof has been round its loop")


@contextlib.contextmanager
def starved(process):
    """Keeps dnprof from running, as a busy machine might. SIGSTOP will not do: dnprof wakes itself from that, to let go
    of its targets. So its threads are held by ptrace."""
    def ptrace(request, thread):
        libc = ctypes.CDLL(None, use_errno=True)
        assert libc.ptrace(request, thread, None, None) == 0, os.strerror(ctypes.get_errno())

    with contextlib.ExitStack() as held:
        for thread in map(int, os.listdir(f"/proc/{process.pid}/task")):
            ptrace(PTRACE_SEIZE, thread)
            ptrace(PTRACE_INTERRUPT, thread)
            os.waitpid(thread, WAIT_FOR_THREADS)
            held.callback(ptrace, PTRACE_DETACH, thread)
        yield


def wait(process, seconds=90):
    """The exit status, the output and the messages."""
    try:
        output, messages = process.communicate(timeout=seconds)
    finally:
        process.kill()
    return process.returncode, (output or b"").decode(), (messages or b"").decode()


def output(*arguments, **how):
    """What a command that must succeed prints."""
    status, printed, messages = wait(start(*arguments, **how))
    assert status == 0, messages
    return printed


def begin(target, *options, seconds=2, hz=999, **how):
    return start("profile", "--pid", target.pid, "--seconds", seconds, "--hz", hz, *options, **how)


def finish(process, seconds=90):
    status, output, messages = wait(process, seconds)
    assert status == 0, messages
    return Profile(output, messages)


def interrupt(process):
    process.terminate()
    return finish(process)


def profile(target, *options, **how):
    return finish(begin(target, *options, **how))


def begin_with_map(target, *options, **how):
    """A profile that goes on until it is interrupted, and that has the perf map by now. No fixed time is sure to be
    enough for that, as dnprof first watches .NET 8 and 9 until they are at rest."""
    process = begin(target, *options, seconds=600, **how)
    wait_for_map(process)
    return process


def profile_with_map(target, *options, cpu_seconds=0.4, **how):
    process = begin_with_map(target, *options, **how)
    target.wait_for_work(cpu_seconds)
    return interrupt(process)
