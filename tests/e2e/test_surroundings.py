"""A process is found and understood whatever it has done to its clock, its folders or its threads."""
import os
import tempfile

import pytest

from harness import builds, profiles
from harness.profiles import SWITCHED_ON, begin, finish, profile
from harness.targets import in_mount_namespace, state_of, wait_until


def shifted(seconds):
    return ["unshare", "--time", f"--monotonic={seconds}", "--boottime=900000", "--fork", "--kill-child"]


def heap(target):
    return profiles.wait(profiles.start("heap", "--pid", target.pid))


def assert_socket_is_found(target):
    status, _, messages = heap(target)
    assert status == 0, messages


def assert_cause(target, cause):
    status, _, messages = heap(target)
    assert status == 1 and "has no diagnostics socket" in messages and cause in messages, messages


@pytest.mark.parametrize("length", [80, 89, 95])
def test_long_tmpdir(targets, length):
    with tempfile.TemporaryDirectory() as parent:
        folder = f"{parent}/".ljust(length, "x")
        os.mkdir(folder)
        target = targets.workload("idle", env={"TMPDIR": folder})
        assert_socket_is_found(target) if length < 95 else assert_cause(target, "TMPDIR is too long")


def test_relative_tmpdir_and_another_working_folder(targets, tmp_path):
    (tmp_path / "scratch").mkdir()
    target = targets.strained("idle", wrapper=["sh", "-c", f'cd {tmp_path} && exec "$@"', "-"],
                              env={"TMPDIR": "scratch"})
    assert_socket_is_found(target)
    assert target.ask("chdir /") == "ok"
    assert_socket_is_found(target)


def test_another_root(targets, tmp_path):
    target = targets.strained("idle")
    assert target.ask(f"chroot {tmp_path}") == "ok"
    assert_socket_is_found(target)


def test_why_there_is_no_socket(targets):
    assert_cause(targets.workload("idle", env={"DOTNET_EnableDiagnostics_IPC": "0"}), "DOTNET_EnableDiagnostics_IPC=0")
    assert_cause(targets.workload("idle", env={"TMPDIR": "/absent"}), "/absent cannot be opened")
    assert_cause(targets.strained("idle", wrapper=in_mount_namespace("mount -t tmpfs -o ro none /mnt"),
                                  env={"TMPDIR": "/mnt"}), "/mnt is read-only")
    target = targets.workload("idle")
    target.socket_path().unlink()
    assert_cause(target, f"{target.socket_path()} has been deleted")


def test_map_is_switched_off_though_the_socket_is_deleted(targets):
    target = targets.workload("idle")
    process = begin(target, seconds=600)
    target.wait_for_map()
    target.socket_path().unlink()
    process.terminate()
    finish(process)
    assert target.open_name_files() == [] and target.notes() == []


@pytest.mark.parametrize("seconds", [500000, -20])
def test_target_in_a_time_namespace(targets, tmp_path, seconds):
    target = targets.strained("allocate", wrapper=shifted(seconds), env={"TMPDIR": str(tmp_path)}, is_wrapped=True)
    process = profiles.start("profile", "--pid", target.pid, "--event", "alloc", "--seconds", 600)
    profiles.wait_for_map(process)
    profiles.wait_for_turns(process)
    process.terminate()
    status, folded, messages = profiles.wait(process)
    assert status == 0 and SWITCHED_ON in messages
    profiles.Stacks(folded, messages).assert_share(profiles.is_named, 1)


@pytest.mark.parametrize("seconds", [500000, -20])
def test_dnprof_in_a_time_namespace(targets, seconds):
    target = targets.workload("odd-names")
    ordinary = begin(target, seconds=600)
    target.wait_for_map()
    result = profile(target, seconds=1, wrapper=shifted(seconds))
    assert SWITCHED_ON in result.messages and result.under("[dynamic] After", "Workloads.Burn")
    result.assert_share(profiles.is_named, 0.99)
    ordinary.terminate()
    finish(ordinary)


def test_main_thread_has_exited(targets):
    assembly = builds.csharp("Strained")
    target = targets.start(builds.native("host.c", "host"), builds.only(builds.home("8"), "host/fxr/*/libhostfxr.so"),
                           assembly.with_suffix(".runtimeconfig.json"), assembly)
    process = begin(target, seconds=600)
    target.wait_for_map()
    target.tell("")
    wait_until(lambda: state_of(target.pid) == "Z", "the main thread has exited")
    process.terminate()
    finish(process)
    assert target.open_name_files() == [] and target.name_files() == []

    result = profiles.profile_with_map(target, cpu_seconds=0.8)
    assert SWITCHED_ON in result.messages
    result.assert_share(lambda stack: profiles.reaches_entry(stack) and "Strained.Hosted" in stack, 0.9)
    assert_socket_is_found(target)
    assert f" {target.pid} " in f" {profiles.output('ps')}".replace("\n", " ")
