"""Targets that work against dnprof, many attachments, and another profiler in the target."""
import os
import re
import socket
import struct
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import builds, call_graph, matrix, profiles
from harness.call_graph import CallGraph
from harness.targets import open_paths, wait_until

SECRET = "0x1 ffffffffffff Secret::Text()\n"


def plant(kind, place, secret):
    """As the target's user could."""
    place.unlink(missing_ok=True)
    if kind == "link":
        place.symlink_to(secret)
    elif kind == "hard link":
        os.link(secret, place)
    elif kind == "fifo":
        os.mkfifo(place)
    else:
        with open(place, "wb") as sparse:
            sparse.truncate(1 << 40)
    if kind != "hard link":
        os.lchown(place, 4321, 4321)


@pytest.mark.side_by_side
@pytest.mark.parametrize("kind", ["link", "hard link", "fifo", "sparse file"])
@pytest.mark.parametrize("moment", ["before", "during"])
def test_a_target_that_replaces_its_map_and_socket(targets, kind, moment):
    target = targets.in_container("split")
    folder = target.proc / "root/tmp"
    secret, (real_socket,) = folder / "secret", folder.glob("dotnet-diagnostic-*")
    secret.write_text(SECRET)
    secret.chmod(0o600)
    os.utime(secret, (0, 0))
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(str(folder / "other"))
        listener.listen()
        listener.setblocking(False)
        if moment == "before":
            plant(kind, folder / "perf-1.map", "/tmp/secret" if kind == "link" else secret)
        process = profiles.begin(target, seconds=600)
        profiles.wait_for_sampling(process)
        if moment == "during":
            profiles.wait_for_map(process)
            plant(kind, folder / "perf-1.map", "/tmp/secret" if kind == "link" else secret)
            plant(kind, real_socket, "/tmp/other" if kind == "link" else folder / "other")
        target.wait_for_work(0.7)
        process.terminate()
        result = profiles.finish(process, seconds=20)
        with pytest.raises(BlockingIOError):
            listener.accept()
    assert result.under("Workloads.Seventy") > result.total / 2 and "Secret" not in str(result.stacks)
    assert secret.stat().st_atime == 0 and secret.read_text() == SECRET and (folder / "other").exists()
    # The runtime itself takes over a file of its own user that is there before.
    assert os.path.lexists(folder / "perf-1.map") or (moment, kind) == ("before", "sparse file")
    target.assert_responsive()


@pytest.mark.side_by_side
@pytest.mark.parametrize("name, options", [("perf-1.map", []), ("jit-1.dump", ["--jitdump"])])
def test_a_target_that_makes_its_open_file_huge(targets, name, options):
    target = targets.in_container("split")
    process = profiles.begin_with_map(target, *options)
    wait_until(lambda: name in target.open_name_files(), "the file is open")
    os.truncate(target.proc / "root/tmp" / name, 1 << 40)
    wait_until(lambda: "perf-1.map" not in target.open_name_files(), "the map is off", seconds=20)
    target.wait_for_work(0.3)
    process.terminate()
    result = profiles.finish(process, seconds=20)
    assert result.under("Workloads.Seventy") > result.total / 2 and "passed 64 MB" in result.messages


def descriptors(target):
    return sorted(re.sub(r":\[\d+\]", "", path) for path in open_paths(target.proc))


@pytest.mark.parametrize("versions", [["8", "11"], *matrix.rest(builds.ALL)], ids=" ".join)
def test_200_attach_cycles_on_each_runtime(targets, versions):
    def attach(target, version):
        if version in builds.CURRENT:  # forced, or most of the time would go to watching .NET 8 and 9 first
            return profiles.profile_with_map(target, "--perf-map=force", cpu_seconds=0, hz=99, program=profiles.RELEASE)
        return profiles.profile(target, seconds=0.03, hz=99, program=profiles.RELEASE)

    def cycle(version):
        target = targets.workload("idle", version=version)
        target.assert_responsive()
        before = descriptors(target)
        switched_on = sum(profiles.SWITCHED_ON in attach(target, version).messages for _ in range(200))
        wait_until(lambda: descriptors(target) == before, "its descriptors are as before", seconds=5)
        assert target.name_files() == target.notes() == []
        target.assert_responsive()
        return switched_on

    builds.csharp("Workloads")
    with ThreadPoolExecutor(3) as pool:
        counts = dict(zip(versions, pool.map(cycle, versions)))
    assert counts == {version: 200 if version in builds.CURRENT else 0 for version in versions}


@pytest.mark.matrix
@pytest.mark.side_by_side
def test_a_daemon_that_attaches_again_and_again_keeps_its_descriptors(targets, daemon):
    target = targets.workload("idle", env=daemon.env("a"))
    wait_until(lambda: target.age_seconds() > 2, "it is old enough for a map")
    daemon.start()
    counts = []
    for turn in range(200):
        daemon.configure(f"jitdump = no\nperf-map = {['force', 'auto'][turn % 2]}")
        daemon.reload()
        counts.append(len(os.listdir(f"/proc/{daemon.process.pid}/fd")))
    daemon.stop()
    assert min(counts[-50:]) <= max(counts[10:60]) and target.name_files() == target.notes() == []
    target.assert_responsive()


@pytest.mark.side_by_side
@pytest.mark.parametrize("version", ["8", "11"])
def test_beside_another_profiler(targets, version, tmp_path, figure):
    counts_file = tmp_path / "counts"
    counts_file.write_bytes(bytes(24))
    graph = CallGraph(1)
    target = targets.start(builds.dotnet(version), graph.assembly(), env={
        **graph.environment(), "PROFILER_COUNTS": str(counts_file), "CORECLR_ENABLE_PROFILING": "1",
        "CORECLR_PROFILER": "{11111111-2222-3333-4444-555555555555}",
        "CORECLR_PROFILER_PATH": str(builds.native("other_profiler.c", "libother.so", "-shared", "-fPIC"))})

    def counts():
        return struct.unpack("<3Q", counts_file.read_bytes())

    wait_until(lambda: counts()[2] > 0, "a method has been compiled again")
    process = profiles.begin(target, seconds=600, hz=call_graph.HZ)
    profiles.wait_for_sampling(process)  # .NET 8 may never be asked for a map, as all that compiling makes stubs
    before = counts()
    target.wait_for_work(call_graph.CPU_SECONDS)
    result = profiles.interrupt(process)
    after = counts()
    wait_until(lambda: counts()[0] > after[0], "the hooks are still called")
    assert after[0] > before[0] and after[1] > before[1] and result.matching("profiler_hook_entry") > 0
    result.assert_share(profiles.is_named, call_graph.PROMISED_SHARE)
    figure(f"{graph.assert_promise_holds(result)}, {after[2]} methods compiled again")
