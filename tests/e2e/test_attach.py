"""The target is left unharmed, and as it was found."""
import os
import signal
from pathlib import Path

import pytest

from harness import builds, matrix, profiles
from harness.profiles import (SWITCHED_ON, begin, begin_with_map, finish, interrupt, is_named, profile,
                              profile_with_map, reaches_entry)
from harness.targets import DISABLE_PERF_MAP, RESUME_RUNTIME, wait_until


def assert_as_found(target):
    target.assert_responsive()
    assert not any(name.startswith("perf-") for name in target.open_name_files())
    assert target.name_files() == [] and target.notes() == []


def is_buffered(version, file_name="perf-"):
    """The newest lines of such a file come only with more, or when it is switched off."""
    return version == "11" and file_name.startswith("perf-")


def assert_right(result):
    assert result.under("Workloads.Seventy", "Workloads.Spin") > 0.5 * result.total > 0
    result.assert_share(is_named, 0.995)


@pytest.mark.side_by_side
@pytest.mark.parametrize("options", [[], ["--jitdump"]], ids=["map", "jitdump"])
@pytest.mark.parametrize("version", matrix.spread(builds.CURRENT, "8", "11"))
def test_map_is_on_for_the_profile_only(targets, version, options):
    target = targets.workload("split", version=version)
    process = begin_with_map(target, *options)
    wanted = [f"jit-{target.pid}.dump"] * len(options) + [f"perf-{target.pid}.map"]
    wait_until(lambda: target.open_name_files() == wanted, "the files are open")
    target.wait_for_work(0.5)
    assert_right(interrupt(process))
    assert_as_found(target)
    assert SWITCHED_ON in profile_with_map(target, *options, cpu_seconds=0).messages
    assert_as_found(target)


@pytest.mark.side_by_side
@pytest.mark.parametrize("how", ["environment", "socket", "jitdump only"])
@pytest.mark.parametrize("version", matrix.spread(builds.CURRENT, "9", "11"))
def test_users_map_is_untouched(targets, version, how):
    env = {"DOTNET_PerfMapEnabled": "3"} if how == "environment" else {}
    target = targets.workload("split", version=version, env=env)
    if not env:
        target.enable_perf_map(3 if how == "socket" else 2)
    (name,) = target.open_name_files()
    before = Path("/tmp", name).read_bytes()
    result = profile(target, "--raw-names", seconds=0.5)
    assert "read its own" in result.messages
    assert result.matching(r"Workloads::Seventy\(int32\)" + ("" if is_buffered(version, name) else r"\["))  # its tier
    target.assert_responsive()
    if is_buffered(version, name):
        target.command(DISABLE_PERF_MAP)
    after = Path("/tmp", name).read_bytes()
    assert after.startswith(before) and b"dynamicClass::Echo" in after[len(before):]
    assert after.count(b"Workloads::Start(") == 1 and target.notes() == []


@pytest.mark.side_by_side
@pytest.mark.parametrize("version", matrix.spread(builds.CURRENT, "8", "10"))
def test_target_paused_at_start_up_survives(targets, version):
    target = targets.workload("split", version=version, is_ready=False,
                              env={"DOTNET_DefaultDiagnosticPortSuspend": "1"})
    wait_until(target.socket_path().exists, "the socket appears")
    assert "has not finished starting" in profile(target, seconds=0.5).messages

    process = begin(target, seconds=600)
    profiles.wait_for_sampling(process)
    profiles.wait_for_turns(process)
    target.command(RESUME_RUNTIME)
    profiles.wait_for_map(process)
    target.wait_for_work(1.5)
    result = interrupt(process)
    assert SWITCHED_ON in result.messages and result.under("Workloads.Seventy")
    result.assert_share(reaches_entry, 0.99)
    while target.read_line() != "ready":
        pass
    assert_as_found(target)


@pytest.mark.side_by_side
@pytest.mark.parametrize("version", matrix.spread(builds.CURRENT, "9", "11"))
def test_two_profiles_at_once(targets, version):
    target = targets.workload("split", version=version)
    short, long = begin(target, seconds=600), begin(target, seconds=600)
    profiles.wait_for_share_of_map(short)
    profiles.wait_for_share_of_map(long)
    target.wait_for_work(0.5)
    first = interrupt(short)
    assert target.open_name_files(), "the first to end switched the map off"
    listings = Path(f"/tmp/perf-{target.pid}.map").read_text().count("Workloads::Start(")
    assert listings == 1 or (listings == 0 and is_buffered(version))
    for result in (first, interrupt(long)):
        assert SWITCHED_ON in result.messages
        assert_right(result)
    assert_as_found(target)


def test_profiles_that_end_together(targets):
    target = targets.workload("split")
    processes = [begin(target, seconds=60, hz=99) for _ in range(4)]
    for process in processes:
        profiles.wait_for_share_of_map(process)
    for process in processes:
        process.terminate()
    for process in processes:
        assert SWITCHED_ON in finish(process).messages
    assert_as_found(target)


@pytest.mark.side_by_side
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP], ids=lambda number: number.name)
def test_signal_ends_the_profile_and_keeps_it(targets, number):
    target = targets.workload("split")
    process = begin(target, seconds=600, preexec_fn=lambda: signal.signal(number, signal.SIG_DFL))
    target.wait_for_map()
    target.wait_for_work(0.5)
    process.send_signal(number)
    result = finish(process)
    assert_right(result)
    assert "(interrupted)" in result.messages
    assert_as_found(target)


def test_next_run_cleans_up_after_a_killed_one(targets):
    target = targets.workload("split")
    process = begin(target, seconds=600)
    target.wait_for_map()
    process.kill()
    profiles.wait(process)
    assert target.name_files() and target.notes()
    assert_right(profile(target, seconds=0.5))
    assert_as_found(target)


@pytest.mark.parametrize("how", ["exit", "kill"])
@pytest.mark.parametrize("version", matrix.spread(builds.CURRENT, "10", "11"))
def test_target_exits(targets, version, how):
    """A method that is compiled in the last moment has no name if its line is still in the runtime's buffer."""
    settings = {"DOTNET_TieredCompilation": "0"} if is_buffered(version) and how == "kill" else {}
    target = targets.workload("split", version=version, env=settings)
    process = begin(target, seconds=600)
    target.wait_for_map()
    target.wait_for_work(0.7)
    target.tell("exit") if how == "exit" else target.process.kill()
    result = finish(process)
    assert_right(result)
    assert "exited during the profile" in result.messages
    assert target.name_files() == [] and target.notes() == []


@pytest.mark.parametrize("version", ["10", "11"])
def test_a_loop_that_is_replaced_just_before_the_exit_is_named(targets, version):
    """By the time that dnprof meets the on-stack replacement, only the perf map is left to tell of it."""
    target = targets.workload("split", version=version)
    process = begin_with_map(target, "--raw-names")
    target.wait_for_work(0.1)
    with profiles.starved(process):
        target.wait_for_work(1.5)
        target.tell("exit")
        target.process.wait()
    result = finish(process)
    assert result.matching(r"<Repeat>b__0\(\)\[OptimizedTier1OSR\]") > 100
    assert result.summary["unnamed"] < 0.005 * result.total


@pytest.mark.side_by_side
def test_files_are_given_up_past_64_mb(targets):
    target = targets.workload("flood", version="10")  # .NET 8 and 9 are not asked for a map under this load
    process = begin(target, seconds=600, hz=99)
    target.wait_for_map()
    wait_until(lambda: not target.name_files(), "the map is deleted")
    assert process.poll() is None
    process.terminate()
    assert "passed 64 MB" in finish(process).messages
    assert_as_found(target)


def test_folders_that_the_target_has_chosen(targets, tmp_path):
    target = targets.workload("split", env={"TMPDIR": str(tmp_path), "COMPlus_PerfMapJitDumpPath": str(tmp_path)})
    process = begin_with_map(target)
    assert target.name_files(tmp_path)
    assert SWITCHED_ON in interrupt(process).messages
    assert target.name_files(tmp_path) == []


def test_other_user_in_a_container(targets):
    target = targets.in_container("split")
    process = begin_with_map(target)
    assert target.open_name_files() == ["perf-1.map"]
    target.wait_for_work(0.5)
    assert_right(interrupt(process))
    assert target.open_name_files() == [] and not list((target.proc / "root/tmp").glob("perf*"))


def test_dnprof_inside_a_pid_namespace(targets, tmp_path):
    script = """mkfifo in out; exec 3<>in 4<>out
        "$1" "$2" split <&3 >&4 & target=$!
        read ready <&4
        "$3" profile --pid $target --seconds 600 --hz 999 & dnprof=$!
        until ls -l /proc/$dnprof/fd 2>&1 | grep -q perf-$target.map; do sleep 0.02; done
        kill $dnprof; wait $dnprof"""
    process = profiles.start("-pfm", "--mount-proc", "--kill-child", "sh", "-c", script, "-", builds.dotnet("8"),
                             builds.csharp("Workloads"), profiles.SANITIZED, program="unshare", cwd=tmp_path,
                             env={**builds.ENVIRONMENT, "TMPDIR": str(tmp_path)})
    result = finish(process)
    assert_right(result)
    assert SWITCHED_ON in result.messages


@pytest.mark.parametrize("hazard, version, reason", [
    ("stubs", "10.0.0", "can hang"), ("stubs", "8", "no perf map"),
    *matrix.spread((("unload", version, "collectible assemblies") for version in builds.CURRENT),
                   ("unload", "11", "collectible assemblies")),
])
def test_hazardous_load_survives_20_profiles(targets, figure, hazard, version, reason):
    target = targets.start(builds.dotnet(version), builds.csharp("Hazards"), hazard)
    target.wait_for_work(0.5)
    results = [profile(target, seconds=0.25, program=profiles.RELEASE) for _ in range(20)]
    assert all(reason in result.messages for result in results)
    total = sum(result.total for result in results)
    named = sum(result.count(is_named) for result in results) / total
    whole = sum(result.count(reaches_entry) for result in results) / total
    assert sum(result.matching(r"Hazards\.(MakeDispatchStubs|LoadAndUnload)") for result in results) > total / 10
    assert named >= 0.995 and whole >= 0.995
    os.read(target.process.stdout.fileno(), 1 << 20)
    assert target.read_line() == "alive"
    figure(f"of {total} samples {named:.2%} named, {whole:.2%} whole")


def test_force_overrides_a_hazard_with_a_warning(targets):
    target = targets.workload("collectible", version="9")
    assert "collectible assemblies" in profile(target, seconds=0.3).messages
    forced = profile_with_map(target, "--perf-map", "force", cpu_seconds=0)
    assert "warning: --perf-map force overrides a hazard" in forced.messages and SWITCHED_ON in forced.messages
    assert_as_found(target)
