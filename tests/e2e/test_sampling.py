"""The samples are where the CPU time is, and the options shape the output."""
import os
import pty
import re
import stat
import time

import pytest

from harness import matrix, profiles
from harness.profiles import Profile, begin, finish, profile, reaches_entry


def stolen_seconds():
    """The timers run on while a hypervisor has taken a CPU away, but no process is charged for that time."""
    with open("/proc/stat") as times:
        return int(times.readline().split()[8]) / os.sysconf("SC_CLK_TCK")


@pytest.mark.parametrize("version", ["11", *matrix.rest("8")])
def test_samples_are_cpu_time_times_rate(targets, figure, version):
    target = targets.workload("part-time", version=version)
    process = begin(target, seconds=5, hz=499)
    profiles.wait_for_sampling(process)
    cpu_before, stolen_before = target.cpu_seconds(), stolen_seconds()
    time.sleep(5)
    expected, stolen = (target.cpu_seconds() - cpu_before) * 499, (stolen_seconds() - stolen_before) * 499
    result = finish(process)
    assert 0.95 * expected <= result.total <= 1.05 * expected + stolen
    figure(f"{result.total} samples for {expected:.0f} expected; the hypervisor took the time of {stolen:.0f}")


@pytest.mark.parametrize("version", ["9", *matrix.rest("10")])
def test_split_of_70_to_30_and_sleepers(targets, figure, version):
    result = profile(targets.workload("split", version=version), "--by", "thread", seconds=3, hz=1999)
    seventy, thirty = result.under("Workloads.Seventy"), result.under("Workloads.Thirty")
    assert seventy / (seventy + thirty) == pytest.approx(0.7, abs=0.025)
    assert result.count(lambda stack: stack[0] == "worker") > 0.95 * result.total
    assert not result.count(lambda stack: stack[0] == "sleeper")
    figure(f"{seventy / (seventy + thirty):.1%} of {seventy + thirty}")


@pytest.mark.parametrize("version", ["8", "11"])
def test_stack_of_1500_frames_is_whole(targets, version):
    result = profile(targets.workload("deep", 1500, version=version), seconds=1, hz=499)
    in_leaf = {stack for stack in result.stacks if "Workloads.Burn" in stack}
    assert result.under("Workloads.Burn") > 0.8 * result.total and result.summary["lost"] == 0
    assert all(stack.count("Workloads.Recurse") == 1500 and reaches_entry(stack) for stack in in_leaf)


def test_stack_beyond_the_limit_says_so(targets):
    result = profile(targets.workload("deep", 100000), seconds=1, hz=49)
    in_leaf = {stack for stack in result.stacks if "Workloads.Burn" in stack}
    assert in_leaf and all(stack[:2] == ("[truncated]", "[cut] stack too large") and
                           stack.count("Workloads.Recurse") > 5000 for stack in in_leaf)


def test_thread_that_starts_later(targets):
    target = targets.workload("late")
    process = profiles.begin_with_map(target, "--by", "thread")
    target.tell("go")
    target.wait_for_work(1)
    assert profiles.interrupt(process).matching(r"^latecomer;.*;Workloads\.Burn") > 500


def test_several_processes_and_no_others(targets):
    first = targets.workload("part-time", env={"OTEL_SERVICE_NAME": "check;out"})
    second = targets.workload("part-time", version="9")
    targets.workload("split")
    result = finish(profiles.start("profile", "--pid", f"{first.pid},{second.pid},{first.pid}", "--seconds", 2,
                                   "--by", "service,pid"))
    assert {stack[:2] for stack in result.stacks} == {("check:out", str(first.pid)), ("Workloads", str(second.pid))}
    assert not result.under("Workloads.Seventy")


def test_lost_samples_are_counted(targets):
    target = targets.workload("split")
    process = begin(target, seconds=3)
    target.wait_for_map()
    with profiles.starved(process):
        target.wait_for_work(1.5)
    result = finish(process)
    assert result.summary["lost"] > 500 and "lower --hz" in result.messages
    assert result.total + result.summary["lost"] == pytest.approx(3 * 999, rel=0.2)


def test_raw_names(targets):
    target = targets.workload("split", env={"DOTNET_TieredCompilation": "0"})
    with_map = profiles.profile_with_map(target, "--raw-names")
    assert with_map.under("int32 [Workloads] Workloads::Seventy(int32)[Optimized]")
    assert with_map.matching(r";libcoreclr\.so\+0x[0-9a-f]+;libcoreclr\.so\+0x")
    assert profile(target, "--raw-names", "--perf-map", "never", seconds=0.5).under(
        "[Workloads] Workloads::Seventy(int32)")


def test_output_file_keeps_its_mode_and_its_link(targets, tmp_path):
    real, link = tmp_path / "real.folded", tmp_path / "link.folded"
    real.write_text("old")
    real.chmod(0o640)
    link.symlink_to(real)
    status, output, messages = profiles.wait(begin(targets.workload("split"), "-o", link, seconds=0.3))
    assert (status, output) == (0, "")
    assert Profile(real.read_text(), messages).under("Workloads.Seventy")
    assert link.is_symlink() and stat.S_IMODE(real.stat().st_mode) == 0o640
    assert sorted(tmp_path.iterdir()) == [link, real]


def test_new_output_file_belongs_to_the_caller_of_sudo(targets, tmp_path):
    finished = profiles.wait(begin(targets.workload("idle"), "-o", tmp_path / "out", seconds=0.1,
                                   env={"SUDO_UID": "4321", "SUDO_GID": "4322"}))
    assert finished[0] == 0 and ((tmp_path / "out").stat().st_uid, (tmp_path / "out").stat().st_gid) == (4321, 4322)


def test_progress_only_on_a_terminal(targets):
    target = targets.workload("split")
    assert "Ctrl-C" not in profile(target, seconds=0.5).messages
    ours, theirs = pty.openpty()
    assert profiles.wait(begin(target, seconds=1, stderr=theirs))[0] == 0
    shown = os.read(ours, 65536).decode()
    os.close(ours)
    os.close(theirs)
    assert len(re.findall(r"[\d.]+ of 1 s, \d+ samples; Ctrl-C ends early\r\x1b\[K", shown)) >= 2
    assert profiles.SUMMARY.search(shown.splitlines()[-1])
