"""A process that is slow to look at, or whose files hang, costs the other processes nothing."""
import resource
import shutil
import signal
import time
from pathlib import Path

import pytest

from harness import builds, matrix, profiles
from harness.targets import wait_until

HZ = 999
EPOLL_WAIT = "232"


@pytest.fixture
def fuse(targets, tmp_path):
    """The runtime and a program, behind two FUSE servers. To stop the outer one leaves requests unread. To stop the
    inner one leaves them read and unanswered, and whoever waits for such a request cannot even be killed."""
    files, inner, outer = (tmp_path / name for name in ("files", "inner", "outer"))
    shutil.copytree(builds.csharp("Workloads").parent, files)
    (files / "dotnet").mkdir()
    inner.mkdir()
    outer.mkdir()
    # The mounts are in a namespace of their own, and go with its processes.
    keeper = targets.start("unshare", "-m", "sh", "-c",
                           f"mount --bind {builds.home('10')} {files}/dotnet && echo ready && exec cat")
    enter = ["nsenter", "-m", "-t", keeper.pid]
    servers = {}
    for name, source, place in (("inner", files, inner), ("outer", inner, outer)):
        servers[name] = targets.start(*enter, "bindfs", "-f", source, place, is_ready=False)
        wait_until(lambda: f" {place} " in (keeper.proc / "mounts").read_text(), "it is mounted")
    target = targets.start(*enter, outer / "dotnet/dotnet", outer / "Workloads.dll", "split",
                           env={"DOTNET_TieredCompilation": "0"})
    yield target, servers
    for server in servers.values():
        server.resume()


def begin(*targets, perf_map="auto"):
    """Returns once samples are taken. The last target is the bystander, whose perf map is asked for only then."""
    process = profiles.start("profile", "--pid", ",".join(str(target.pid) for target in targets), "--seconds", 600,
                             "--hz", HZ, "--by", "pid", "--perf-map", perf_map)
    if perf_map == "auto":
        targets[-1].wait_for_map()
    profiles.wait_for_sampling(process)
    return process


def assert_bystander_loses_nothing(process, bystander):
    """Gives the profile, which Ctrl-C ends."""
    before = bystander.cpu_seconds()
    wait_until(lambda: bystander.cpu_seconds() > before + 3, "it has run for a while")
    process.send_signal(signal.SIGINT)
    result = profiles.finish(process, seconds=30)
    whole = result.count(lambda stack: stack[0] == str(bystander.pid) and profiles.reaches_entry(stack[1:]) and
                         profiles.is_named(stack))
    assert result.summary["lost"] == 0 and whole > 0.95 * 3 * HZ, result.messages
    return result


def test_files_on_fuse_are_read(fuse):
    result = profiles.profile(fuse[0], seconds=1)
    assert result.under("Workloads.Seventy", "Workloads.Spin") > 0.5 * result.total
    result.assert_share(lambda stack: profiles.reaches_entry(stack) and profiles.is_named(stack), 0.995)


@pytest.mark.parametrize("server, moment", [("outer", "before"), ("inner", "during"),
                                            *matrix.rest(("inner", "before"))])
def test_files_on_fuse_that_hangs(targets, fuse, server, moment):
    target, servers = fuse
    bystander = targets.workload("split", version="10")
    if moment == "before":
        servers[server].stop()
    # A runtime whose own files stop answering may hang in the middle of a command, which dnprof reports as an error.
    process = begin(target, bystander, perf_map="never" if moment == "during" else "auto")
    if moment == "during":
        call = Path(f"/proc/{process.pid}/syscall")
        profiles.wait_for(process, lambda: call.read_text().split()[0] == EPOLL_WAIT, "dnprof is in its loop")
        target.wait_for_work(0.3)
        servers[server].stop()
        target.tell("ping")  # which runs code that dnprof has not seen
    result = assert_bystander_loses_nothing(process, bystander)
    assert result.count(lambda stack: stack[0] == str(target.pid)) > 0
    assert moment == "during" or f"pid {target.pid}: a file system that it uses does not answer" in result.messages
    assert "is not a .NET process" not in result.messages


def test_temporary_folder_on_fuse_that_hangs(targets, fuse, tmp_path):
    on_fuse, servers = fuse
    folder = str(tmp_path / "outer")
    target = targets.start("nsenter", "-m", "-t", on_fuse.pid, builds.dotnet("10"), builds.csharp("Workloads"),
                           "split", env={"TMPDIR": folder, "DOTNET_PerfMapJitDumpPath": folder})
    on_fuse.stop()
    bystander = targets.workload("split", version="10")
    servers["inner"].stop()
    result = assert_bystander_loses_nothing(begin(target, bystander), bystander)
    assert result.matching(rf"^{target.pid};.*Workloads\.Seventy") > HZ / 2


def test_100000_sockets(targets, figure):
    """A process can have no more than its hard limit, so they may be those of several in one network namespace."""
    count = min(resource.getrlimit(resource.RLIMIT_NOFILE)[1], 100200) - 200
    crowded = [targets.strained("sockets", count, version="10") for _ in range(-(-100000 // count))]
    crowded[0].socket_path().unlink()  # so that the list of all sockets is looked at too
    bystander = targets.workload("split", version="10")
    started = time.monotonic()
    result = assert_bystander_loses_nothing(begin(*crowded, bystander), bystander)
    assert result.messages.count("too many descriptors") == len(crowded)
    figure(f"{len(crowded)} processes with {count} sockets each; none of {result.total} samples lost "
           f"in {time.monotonic() - started:.0f} s")
