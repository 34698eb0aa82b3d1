"""`--record`, and `report` on the capture."""
import gzip
import re
import shutil
import stat
import struct
import tempfile
from pathlib import Path

import pytest

from harness import builds, captures, profiles, programs
from harness.call_graph import CallGraph, is_of_another_thread
from harness.targets import in_mount_namespace, wait_until

pytestmark = pytest.mark.side_by_side

LOADS = {
    "shop": (lambda targets: programs.shop(targets, "10", warm_up=0.5), []),
    "churn": (lambda targets: targets.workload("churn"), ["--raw-names", "--by", "thread,pid,service"]),
    "churn without a map": (lambda targets: targets.workload("assembly-churn", version="6"), []),
    "wall": (lambda targets: targets.start(builds.dotnet("9"), builds.csharp("Waits"), "many", 20), ["--event=wall"]),
    "alloc": (lambda targets: programs.shop(targets, "8", warm_up=0.5), ["--event=alloc"]),
    "lines": (lambda targets: targets.start(builds.dotnet("8"), builds.csharp("Lines", debug="portable")), ["--lines"]),
}


def replay_elsewhere(capture, *options):
    """As nobody, where the runtimes and the programs are not."""
    with tempfile.TemporaryDirectory(dir="/var/tmp") as name:
        folder = Path(name)
        folder.chmod(0o755)
        program = shutil.copy(profiles.RELEASE, folder)
        Path(shutil.copy(capture, folder / "capture")).chmod(0o644)
        hidden = in_mount_namespace(f"mount -t tmpfs none {builds.DOTNET_DIR} && mount -t tmpfs none {builds.BUILD}")
        process = profiles.start("report", folder / "capture", *options, program=program,
                                 wrapper=[*hidden, "setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"])
        printed, messages = process.communicate()
        # A busy machine may have made the profile lose samples, of which the replay tells too.
        assert process.returncode == 0 and re.fullmatch(rb"(dnprof: \S+ lacks samples: .*\n)?", messages), messages
        return printed


@pytest.mark.parametrize("name", LOADS)
def test_the_replay_is_the_profile_byte_for_byte(targets, tmp_path, name):
    start, options = LOADS[name]
    rate = [] if name == "alloc" else ["--hz", 499]
    target = start(targets)
    process = profiles.start("profile", "--pid", target.pid, "--seconds", 1.5 if name == "wall" else 600, *rate,
                             *options, "--record", tmp_path / "capture", "-o", tmp_path / "live.pb.gz")
    if name != "wall":
        profiles.wait_for_sampling(process)
        target.wait_for_work(1.5)
        process.terminate()
    assert profiles.wait(process)[0] == 0
    targets.end_all()
    assert stat.S_IMODE((tmp_path / "capture").stat().st_mode) == 0o600
    view = options if "--by" in options else []
    assert replay_elsewhere(tmp_path / "capture", "--format", "pprof", *view) == (tmp_path / "live.pb.gz").read_bytes()
    assert profiles.Stacks(profiles.output("report", tmp_path / "capture"), "").total > 500


@pytest.mark.parametrize("version", builds.ALL)
def test_the_replay_of_each_runtime_is_exact(targets, tmp_path, version):
    graph = CallGraph(1)
    target = targets.start(builds.dotnet(version), graph.assembly(), env=graph.environment())
    live = profiles.profile(target, "--record", tmp_path / "capture", seconds=0.4)
    targets.end_all()
    replayed = profiles.Stacks(replay_elsewhere(tmp_path / "capture").decode(), "")
    assert replayed.stacks == live.stacks
    judged = replayed.without(is_of_another_thread)
    judged.assert_share(lambda stack: graph.is_exact(stack) and profiles.is_named(stack), 0.97)


def test_the_replay_of_sampled_allocations(targets, tmp_path):
    """From .NET 10 on, allocations come as another event."""
    target = targets.start(builds.dotnet("10"), builds.csharp("Memory"))
    target.tell("allocate 100000000")
    live = profiles.output("profile", "--pid", target.pid, "--seconds", 0.3, "--event", "alloc",
                           "--record", tmp_path / "capture")
    targets.end_all()
    assert replay_elsewhere(tmp_path / "capture").decode() == live and "Memory.Main" in live


@pytest.mark.alone  # the program burns by the clock
def test_a_launched_command(tmp_path):
    live = profiles.output("profile", "--hz", 999, "--record", tmp_path / "capture", "--", "sh", "-c",
                           f"{builds.dotnet('9')} {builds.csharp('Workloads')} last-moments; :", env=builds.ENVIRONMENT)
    assert replay_elsewhere(tmp_path / "capture").decode() == live and "Workloads.Farewell" in live


def test_a_capture_that_is_cut_gives_its_whole_samples(targets, tmp_path):
    capture = tmp_path / "capture"
    process = profiles.begin(programs.shop(targets, "8", warm_up=0.5), "--record", capture, seconds=60)
    wait_until(lambda: capture.exists() and capture.stat().st_size > 20 << 20, "there are samples")
    process.kill()
    profiles.wait(process)
    whole = capture.read_bytes()
    ends, offset = [], 16
    while offset + 8 <= len(whole):
        kind, size = struct.unpack_from("<II", whole, offset)
        offset += 8 + size
        ends += [offset] if kind == captures.SAMPLE and offset <= len(whole) else []
    for size in (len(whole), ends[200], ends[200] - 1, ends[100] + 3):
        capture.write_bytes(whole[:size])
        status, folded, messages = profiles.wait(profiles.start("report", capture))
        result = profiles.Stacks(folded, messages)
        assert status == 0 and "is cut short" in messages and result.total == sum(end <= size for end in ends)
        result.assert_share(lambda stack: profiles.is_named(stack) and "[kernel]_[k]" not in stack, 0.99)

    capture.write_bytes(gzip.compress(whole[:ends[200]], 1)[:-5000])
    assert "is cut short" in profiles.wait(profiles.start("report", capture))[2]
    capture.write_bytes(whole[:ends[200]] + b"\xff" * 99)
    assert "is damaged: the 201 samples before" in profiles.wait(profiles.start("report", capture))[2]
    capture.write_bytes(whole[:24] + b"\3" + whole[25:ends[0]])
    assert profiles.wait(profiles.start("report", capture))[::2] == (
        1, f"dnprof: cannot read the capture {capture}: a later version of dnprof wrote it\n")


def test_a_capture_that_cannot_be_written(targets, tmp_path):
    target = targets.workload("split")
    status, folded, messages = profiles.wait(profiles.begin(target, "--record", tmp_path / "absent" / "capture"))
    assert (status, folded) == (1, "") and "choose another place with --record" in messages
    status, folded, messages = profiles.wait(profiles.begin(target, "--record", "/dev/full", seconds=0.3))
    assert status == 1 and "Workloads.Seventy" in folded and "/dev/full is cut short: No space" in messages
