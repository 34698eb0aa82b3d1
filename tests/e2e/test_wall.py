"""`--event wall`: every thread by elapsed time."""
import os
import struct
import time

import pytest

from harness import builds, captures, matrix, profiles
from harness.daemons import go_pprof

WAYS = {"sleep": ("Waits.Sleep", "sleep"), "event": ("Waits.WaitForEvent", "event"),
        "task": ("Waits.WaitForTask", "event"),
        "pulse": ("Waits.WaitForPulse", "event"), "deadlock": ("Waits.Deadlock", "lock"),
        "receive": ("Waits.Receive", "I/O")}


def waits(targets, *arguments, version="8"):
    return targets.start(builds.dotnet(version), builds.csharp("Waits"), *arguments)


def wall(target, *options, seconds=1, hz=99):
    result = profiles.profile(target, "--event", "wall", "--by", "thread", *options, seconds=seconds, hz=hz)
    result.assert_share(lambda stack: profiles.reaches_entry(stack[1:]) and profiles.is_named(stack), 0.995)
    assert result.summary["lost"] == 0
    return result


@pytest.mark.parametrize("version", matrix.spread(builds.CURRENT, "8", "10", "11"))
def test_each_wait_has_its_stack_its_reason_and_its_time(targets, version, figure):
    result = wall(waits(targets, "all", version=version), seconds=3, hz=499)
    for thread, (method, reason) in WAYS.items():
        stacks = [stack for stack in result.stacks if stack[0] == thread]
        assert all(method in stack and stack[-1] == f"[wait] {reason}" for stack in stacks), stacks
        assert result.count(lambda stack: stack[0] == thread) == pytest.approx(3 * 499 * (1 + (thread == "deadlock")),
                                                                               rel=0.01)
    mostly = result.count(lambda stack: stack[0] == "mostly")
    asleep = result.matching(r"^mostly;.*Waits\.Sleep") / mostly
    assert mostly == pytest.approx(3 * 499, rel=0.05) and asleep == pytest.approx(0.75, abs=0.03)
    figure(f"asleep {asleep:.1%}")


def switches(target):
    return sum(int(line.split()[1]) for status in target.proc.glob("task/*/status") if "many" in status.read_text()
               for line in status.read_text().splitlines() if "ctxt_switches" in line)


def test_a_thousand_blocked_threads_are_counted_and_never_woken(targets):
    target = waits(targets, "many", 1000)
    before = switches(target)
    result = wall(target)
    assert result.matching(r"^many;.*Waits\.WaitForEvent") == pytest.approx(1000 * 99, rel=0.02)
    thinned = profiles.finish(profiles.start("profile", "--pid", target.pid, "--event", "wall", "--seconds", 1))
    assert thinned.under("Waits.WaitForEvent") == pytest.approx(1000 * 99, rel=0.02)
    assert "up to 6 samples" in thinned.messages
    assert switches(target) == before


def test_threads_that_want_more_cpus_than_there_are(targets):
    count = 3 * len(os.sched_getaffinity(0))
    result = wall(waits(targets, "busy", count), seconds=2, hz=199)
    assert result.matching("^busy;") == pytest.approx(count * 2 * 199, rel=0.08)
    assert result.matching(r"^busy;.*Waits\.Work.*\[wait\] CPU$") / result.matching("^busy;") == pytest.approx(0.67,
                                                                                                               abs=0.1)


def test_a_stopped_process_and_the_unit_in_pprof(targets, tmp_path):
    target = waits(targets, "many", 2)
    target.stop()
    result = wall(target)
    assert result.matching(r"\[wait\] stopped$") == result.total > 0
    profiles.wait(profiles.begin(target, "--event", "wall", "-o", tmp_path / "a.pb.gz", seconds=0.2))
    assert "Type: wall" in go_pprof("-top", tmp_path / "a.pb.gz")


def test_a_launched_command_that_only_waits():
    result = profiles.finish(profiles.start("profile", "--event", "wall", "--", "sh", "-c", "sleep 1; :"))
    assert result.matching(r"\[wait\] sleep$") == pytest.approx(99, abs=5), (result.messages, result.stacks)
    assert result.matching(r"\[wait\] event$") == pytest.approx(99, abs=5)


def test_a_child_that_execs_before_it_is_traced():
    # On one CPU, a real-time command leaves dnprof no turn between the fork and the exec.
    result = profiles.finish(profiles.start("profile", "--event", "wall", "--by", "service", "--", "chrt", "--fifo", 1,
                                            "sh", "-c", "sleep 1; :",
                                            wrapper=["taskset", "-c", min(os.sched_getaffinity(0))]))
    assert result.matching(r"^sleep;.*\[wait\] sleep$") == pytest.approx(99, abs=5)


def test_children_that_are_sampled_inside_their_exec():
    """At this rate about one in twenty is, and has no later sample on a CPU."""
    result = profiles.finish(profiles.start("profile", "--event", "wall", "--hz", 499, "--by", "pid", "--", "chrt",
                                            "--fifo", 1, "sh", "-c", "for i in $(seq 80); do sleep 2 & done; wait",
                                            wrapper=["taskset", "-c", min(os.sched_getaffinity(0))]))
    assert len({stack[0] for stack in result.stacks if stack[-1] == "[wait] sleep"}) == 80


def test_an_untraced_child_that_execs_and_then_only_waits():
    """A process that may write a crash dump is not traced."""
    result = profiles.finish(profiles.start("profile", "--event", "wall", "--by", "service", "--", "sh", "-c",
                                            "(sleep 0.2; exec sleep 1); :", env={"DOTNET_DbgEnableMiniDump": "1"}))
    assert result.matching(r"^sleep;.*\[wait\] sleep$") == pytest.approx(119, abs=10)


def test_a_child_that_never_execs():
    result = profiles.finish(profiles.start("profile", "--event", "wall", "--", "sh", "-c", "sleep 1 | (read x); :"))
    assert result.matching(r"\[wait\] I/O$") == pytest.approx(99, abs=5)


def test_a_step_that_runs_past_the_end_loses_no_waiting_time(targets, tmp_path):
    """The reader of its capture holds dnprof up until after the end."""
    os.mkfifo(tmp_path / "capture")
    process = profiles.begin(waits(targets, "all"), "--event", "wall", "--by", "thread",
                             "--record", tmp_path / "capture", seconds=0.5, hz=99)
    with open(tmp_path / "capture", "rb") as capture:
        capture.read(len(captures.MAGIC))
        kind = None
        while kind != captures.SAMPLE:
            kind, size = struct.unpack("<II", capture.read(8))
            capture.read(size)
        time.sleep(2)
        capture.read()
    result = profiles.finish(process)
    assert result.summary["seconds"] > 1.5
    assert result.count(lambda stack: stack[0] == "sleep") == pytest.approx(99 * result.summary["seconds"], rel=0.2)
