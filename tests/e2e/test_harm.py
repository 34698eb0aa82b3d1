"""Neither a request of dnprof's, nor the state that dnprof is in, harms a target."""
import contextlib
import fcntl
import os
import re
import resource
import select
import signal
import struct
import time
from pathlib import Path

import pytest

from harness import builds, profiles
from harness.profiles import SWITCHED_ON, begin, interrupt, profile
from harness.targets import in_mount_namespace, state_of, wait_until


def on_tmpfs(megabytes):
    return {"wrapper": in_mount_namespace(f"mount -t tmpfs -o size={megabytes}m none /mnt"),
            "env": {"TMPDIR": "/mnt", "DOTNET_PerfMapJitDumpPath": "/mnt"}}


@pytest.mark.parametrize("version", ["8", "9"])
def test_no_map_while_stubs_are_made_however_slowly(targets, version):
    messages = profile(targets.strained("few-stubs", version=version), seconds=1.5).messages
    assert "while they make dispatch stubs" in messages and SWITCHED_ON not in messages


def test_no_long_listing_before_10(targets):
    assert "listing over 5,000 methods" in profile(targets.strained("large", 6000, version="9"), seconds=0.5).messages


def test_switching_on_is_no_part_of_the_profile(targets):
    target = targets.strained("large", 50000, version="10", env={"DOTNET_TieredCompilation": "0"})
    before = target.cpu_seconds()
    result = profile(target, seconds=1)
    cost = float(re.search(r"cost it (\d+) ms of CPU", result.messages)[1])
    assert cost > 20 and cost == pytest.approx(1000 * (target.cpu_seconds() - before), abs=30)
    assert result.total <= 3


def test_a_target_that_stops_answering_is_an_error(targets):
    target = targets.workload("split", version="10")
    path = Path(f"/tmp/perf-{target.pid}.map")
    path.touch()
    handler = signal.signal(signal.SIGIO, signal.SIG_IGN)
    with open(path) as leased:
        fcntl.fcntl(leased, fcntl.F_SETLEASE, fcntl.F_RDLCK)  # the runtime's open() now waits for us
        status, folded, messages = profiles.wait(begin(target, seconds=0.5))
    signal.signal(signal.SIGIO, handler)
    assert status == 1 and profiles.Profile(folded, messages).under("Workloads.Seventy")
    assert f"ERROR: pid {target.pid} has stopped answering since dnprof asked it to switch its perf map on" in messages
    assert SWITCHED_ON not in messages and "its own" not in messages


@pytest.mark.parametrize("version, limit, options", [
    ("8", 0, []), ("9", 4096, ["--jitdump", "--perf-map", "force"]), ("10", 1 << 40, [])])
def test_limit_on_file_size(targets, version, limit, options):
    target = targets.workload("split", version=version)
    resource.prlimit(target.pid, resource.RLIMIT_FSIZE, (limit, limit))
    result = profile(target, *options, seconds=0.5)
    assert re.search("no perf map: .* limit on the size of files", result.messages)
    assert result.under("Workloads.Seventy")
    target.assert_responsive()


def test_limit_on_file_size_that_comes_later(targets):
    target = targets.workload("idle", version="10")
    process = begin(target, seconds=600)
    target.wait_for_map()
    resource.prlimit(target.pid, resource.RLIMIT_FSIZE, (1 << 20, 1 << 20))
    wait_until(lambda: not target.open_name_files(), "the map is off")
    assert "had been given a limit" in interrupt(process).messages


def assert_at_rest(target):
    before = target.cpu_seconds()
    time.sleep(0.5)
    assert target.cpu_seconds() - before < 0.1


@pytest.mark.parametrize("version, command", [
    ("8", ["profile", "--seconds", 0.5]), ("6", ["heap"]), ("9", ["profile", "--event", "alloc", "--seconds", 0.5])])
def test_target_without_descriptors_is_not_spoken_to(targets, version, command):
    target = targets.strained("idle", version=version, wrapper=["prlimit", "--nofile=256:256"])
    assert target.ask("exhaust") == "ok"
    assert "limit of open files" in profiles.wait(profiles.start(*command, "--pid", target.pid))[2]
    assert_at_rest(target)


def test_target_that_runs_out_of_descriptors_with_its_map_on(targets):
    target = targets.strained("idle", wrapper=["prlimit", "--nofile=256:256"])
    process = begin(target, seconds=600)
    target.wait_for_map()
    assert target.ask("exhaust") == "ok"
    assert "it stays on until the next profile" in interrupt(process).messages
    assert_at_rest(target)
    assert target.ask("release") == "ok"
    profile(target, seconds=0.3)
    assert target.open_name_files() == [] and target.notes() == []


def test_no_map_in_a_small_folder(targets):
    target = targets.strained("compile", 1000, version="10", **on_tmpfs(4))
    assert "too small or too full" in profile(target, "--perf-map", "force", seconds=0.3).messages


@pytest.mark.parametrize("version, options", [("8", ["--jitdump"]), ("10", [])])
def test_map_leaves_the_room_to_the_target(targets, version, options):
    target = targets.strained("compile", 3000, version=version, **on_tmpfs(24))
    process = begin(target, *options, seconds=600)
    target.wait_for_map()
    wait_until(lambda: not target.name_files(target.proc / "root/mnt"), "the map is deleted")
    assert target.ask(f"write {23 << 20}") == "ok"
    assert "running out of room" in interrupt(process).messages


def profile_allocations(target, *options, meanwhile=lambda: None):
    process = profiles.start("profile", "--pid", target.pid, "--event", "alloc", "--seconds", 600, *options,
                             process_group=0)
    wait_until(lambda: meanwhile() or target.has_event_session(), "the session is open")
    return process


@pytest.mark.parametrize("number", [signal.SIGTSTP, signal.SIGSTOP], ids=lambda number: number.name)
def test_suspended_profiler_lets_go_and_takes_up_again(targets, number):
    target = targets.strained("allocate")
    process = profile_allocations(target)
    target.wait_for_map()
    process.send_signal(number)
    wait_until(lambda: not target.has_event_session() and not target.name_files() and state_of(process.pid) == "T",
               "dnprof has let go, and has stopped")
    time.sleep(1.5)  # longer than the timer that woke it, which must not do so again
    assert state_of(process.pid) == "T" and target.notes() == []
    process.send_signal(signal.SIGCONT)
    wait_until(target.has_event_session, "there is a session again")
    target.wait_for_map()
    process.terminate()
    status, folded, messages = profiles.wait(process)
    assert status == 0 and "System.Byte[]" in folded and "dnprof was suspended" in messages


def test_blocked_profiler_does_not_keep_the_target_from_exiting(targets, tmp_path):
    target = targets.strained("allocate")
    os.mkfifo(tmp_path / "fifo")
    reader = os.open(tmp_path / "fifo", os.O_RDONLY | os.O_NONBLOCK)
    fcntl.fcntl(reader, fcntl.F_SETPIPE_SZ, 1 << 20)

    def make_room():
        """What a capture has before its first sample would already fill the FIFO."""
        if select.select([reader], [], [], 0)[0]:
            os.read(reader, 1 << 20)

    process = profile_allocations(target, "--record", tmp_path / "fifo", "--perf-map", "never", meanwhile=make_room)
    with open(tmp_path / "fifo", "wb") as writer:
        wait_until(lambda: not select.select([], [writer], [], 0)[1], "the FIFO is full, and blocks dnprof")
    wait_until(lambda: "sock_alloc_send_pskb" in target.of_each_thread("wchan"), "the target's socket is full")
    target.tell("exit")
    assert target.process.wait(60) == 0
    os.close(reader)
    profiles.wait(process)


def launch(*command, env=None):
    return profiles.start("profile", "-o", "/dev/null", "--format", "folded", "--", *command, stdin=profiles.PIPE,
                          env={**builds.ENVIRONMENT, **(env or {})}, process_group=0)


def test_suspended_profiler_does_not_hold_its_command():
    process = launch("sh", "-c", "echo $$; read line; /bin/echo done")
    pid = int(process.stdout.readline())
    process.send_signal(signal.SIGSTOP)
    process.stdin.write(b"\n")
    process.stdin.flush()
    wait_until(lambda: state_of(pid) == "Z" and state_of(process.pid) == "T", "the command has exited")
    process.send_signal(signal.SIGCONT)
    assert profiles.wait(process)[:2] == (0, "done\n")


def test_launched_command_writes_its_crash_dump(tmp_path):
    process = launch(builds.dotnet("9"), builds.csharp("Strained"), "idle", env={
        "DOTNET_DbgEnableMiniDump": "1", "DOTNET_DbgMiniDumpType": "1", "DOTNET_DbgMiniDumpName": tmp_path / "dump"})
    process.stdin.write(b"crash\n")
    assert profiles.wait(process)[0] == 128 + signal.SIGABRT
    assert (tmp_path / "dump").read_bytes()[:4] == b"\x7fELF"


def test_launched_command_writes_a_dump_on_request(targets, tmp_path):
    target = targets.start(profiles.SANITIZED, "profile", "-o", tmp_path / "out", "--", builds.dotnet("8"),
                           builds.csharp("Strained"), "idle", is_wrapped=True)
    name = f"{tmp_path}/dump\0".encode("utf-16-le")
    request = struct.pack("<I", len(name) // 2) + name + struct.pack("<II", 1, 0)
    with contextlib.suppress(AssertionError):  # on a busy machine the dump writer can be quicker than dnprof
        target.command(1, request, command_set=1)
    wait_until(lambda: "\nTracerPid:\t0\n" in (target.proc / "status").read_text(), "dnprof has let it go")
    if not (tmp_path / "dump").exists():
        target.command(1, request, command_set=1)
    assert (tmp_path / "dump").read_bytes()[:4] == b"\x7fELF"
    target.tell("exit")
    assert target.process.wait(60) == 0
