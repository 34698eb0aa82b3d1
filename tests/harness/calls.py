"""Runs Calls.cs, and counts its calls."""
import contextlib
import fcntl
import itertools
import re
import select

from harness import builds, profiles
from harness.targets import wait_until

COUNTED = r"^Calls\.Counted$"
SERVER_GC = {"DOTNET_gcServer": "1", "DOTNET_GCHeapCount": "2", "DOTNET_GCgen0size": "400000"}
WITHOUT_TIERS = {"DOTNET_TieredCompilation": "0"}
QUICK_TIERS = {"DOTNET_TC_CallCountingDelayMs": "0", "DOTNET_TC_CallCountThreshold": "3"}
SUMMARY = re.compile(r"(\d+) calls in [\d.]+ s[^:]*: (\d+) lost, (\d+) truncated, (\d+) inexact, (\d+) unnamed")
BATCH = 5000  # which fits dnprof's buffer, however late that is read


@contextlib.contextmanager
def breakpoints():
    """One count has all of the machine's breakpoints."""
    with open(builds.BUILD / "breakpoints.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def start(targets, version, *commands, assembly=None, **how):
    return targets.start(builds.dotnet(version), assembly or builds.csharp("Calls"), *commands, **how)


class Count:
    """A dnprof that counts by now. Unless the options say otherwise, no slowness of the machine stops it."""

    def __init__(self, target, method, *options, **how):
        self.target, self.messages = target, ""
        self.process = profiles.start("profile", "--pid", target.pid, "--seconds", 600, "--event", "calls", "--method",
                                      method, "--max-slowdown", 100, "--perf-map", "never", *options, bufsize=0, **how)
        self.wait_for("counting the calls|waiting for code")

    def has_said(self, pattern, times=1):
        while select.select([self.process.stderr], [], [], 0)[0] and (line := self.process.stderr.readline()):
            self.messages += line.decode()
        return len(re.findall(pattern, self.messages)) >= times

    def wait_for(self, pattern, times=1):
        profiles.wait_for(self.process, lambda: self.has_said(pattern, times), f"dnprof says '{pattern}'")

    def drive(self, command, total):
        for done in range(0, total, BATCH):
            assert self.target.ask(f"{command} {min(BATCH, total - done)}") == "done"
            profiles.wait_for_turns(self.process, 2)

    def wait(self):
        status, folded, messages = profiles.wait(self.process)
        assert status == 0, self.messages + messages
        return Result(folded, self.messages + messages)

    def finish(self):
        self.process.terminate()
        return self.wait()


class Result(profiles.Stacks):
    def __init__(self, folded, messages):
        super().__init__(folded, messages)
        self.calls, self.lost, *flaws = map(int, SUMMARY.search(messages).groups())
        assert flaws == [0, 0, 0], messages
        self.is_exact = "the count " not in messages


def climb_tiers(count, command):
    """Makes one call at a time, and none while the JIT is at work, until the method has got its instrumented code and
    then its last. Gives their number. The target needs QUICK_TIERS."""
    def is_idle():
        return all(") S " in stat for stat in count.target.of_each_thread("stat"))

    for made in itertools.count(1):
        assert count.target.ask(command) == "done"
        for _ in range(2):
            wait_until(is_idle, "the JIT has nothing to do")
            profiles.wait_for_turns(count.process)
        if count.has_said("new code", 2):
            return made
        assert made < 100, count.messages


def count_100_000(targets, version, env=None, **how):
    """From the first tier to the last. Half of them are on threads that are born meanwhile, amid collections."""
    count = Count(start(targets, version, "once", 1, env={**QUICK_TIERS, **(env or {})}), COUNTED, **how)
    count.drive("once", 1000 - climb_tiers(count, "once 1"))
    count.drive("call", 49_000)
    count.drive("threads", 50_000)
    result = count.finish()
    assert (result.total, result.calls, result.lost) == (100_000, 100_000, 0), result.messages
    assert result.under("Calls.Batch", "Calls.Three", "Calls.Counted") == 99_000 * 3 // 5
    assert result.under("Calls.Batch", "Calls.Two", "Calls.Counted") == 99_000 * 2 // 5
    assert result.count(lambda stack: profiles.reaches_entry(stack) and stack[-1] == "Calls.Counted") == 100_000
    return result
