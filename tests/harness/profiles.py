"""Runs dnprof, and reads what it prints."""
import os
import re
import subprocess
import weakref

from harness import builds

# The tests run the build with sanitizers, so each is a check of memory safety and leaks too.
SANITIZED = builds.BUILD / "sanitized" / "dnprof"
RELEASE = builds.BUILD / "dnprof"
SUMMARY = re.compile(r"(?P<samples>\d+) samples in (?P<seconds>[\d.]+) s (?:at|for) .*: (?P<lost>\d+) lost, "
                     r"(?P<truncated>\d+) truncated, (?P<inexact>\d+) inexact, (?P<unnamed>\d+) unnamed")
THREAD_ENTRY = re.compile(r"_start|clone3?|__clone3?|\[libc\.so\.6\]|\[(dotnet|pwsh|busy|mono-sgen)\]")
SWITCHED_ON = "switched on for the profile"
PIPE = subprocess.PIPE
STARTED = weakref.WeakSet()
UNNAMED_MANAGED = re.compile(r"\[(jit|dynamic|precompiled|.*\.dll)\]")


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


def is_about_to_sample(pid):
    """The buffers for process events are mapped just before the first sample."""
    with open(f"/proc/{pid}/maps") as maps:
        return "perf_event" in maps.read()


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


def profile(target, *options, **how):
    return finish(begin(target, *options, **how))
