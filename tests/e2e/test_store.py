"""What the daemon writes it can read, and what it loses `query` tells."""
import re
import shutil
import time
from pathlib import Path

import pytest

from harness import builds, profiles
from harness.daemons import go_pprof, go_total
from harness.targets import in_mount_namespace, wait_until

QUALITY = re.compile(r"(\d+) lost, (\d+) truncated, (\d+) inexact, (\d+) unnamed")


def recursing(targets, daemon, depth):
    target = targets.start(builds.dotnet("9"), builds.csharp("Extremes"), env=daemon.env("deep"))
    target.tell(f"recurse {depth}")
    target.read_line()
    return target


def test_a_window_of_deep_stacks_is_cut_into_parts(targets, daemon, figure):
    deep = recursing(targets, daemon, 16000)
    targets.workload("split", env=daemon.env("other"))
    daemon.program = profiles.RELEASE
    daemon.start("--window", 3600, "--hz", 999)
    deep.wait_for_work(3)
    daemon.reload()  # which closes the window
    wait_until(lambda: daemon.metrics()["windows_written_total"] > 0 and len(daemon.windows()) > 2, "it is written")
    peak = int(re.search(r"VmHWM:\s+(\d+)", Path(f"/proc/{daemon.process.pid}/status").read_text())[1]) >> 10
    daemon.stop()
    assert peak < 150
    result = daemon.query("--hide", "Descend")
    assert result.total == daemon.metrics()["samples_total"]
    assert f" in {daemon.metrics()['windows_written_total']:.0f} window" in result.messages
    assert daemon.query("--service", "*other").under("Workloads.Seventy")
    figure(f"{len(daemon.windows())} files, at a peak of {peak} MB")

    daemon.forget_merges()
    times = [path.name[11:] for path in daemon.windows()]
    daemon.windows()[times.index(max(times, key=times.count)) + 1].unlink()
    messages = daemon.query("--hide", "Descend").messages
    assert "is incomplete" in messages and "left out in whole or in part: 1" in messages


@pytest.mark.side_by_side
@pytest.mark.parametrize("removed", ["v1", "."])
def test_a_store_that_has_been_emptied_fills_again(targets, daemon, tmp_path, removed):
    targets.workload("split", env=daemon.env("a"))
    daemon.start()
    daemon.wait_for_windows(1)
    shutil.rmtree((daemon.store / removed).resolve().rename(tmp_path / "gone"), ignore_errors=True)
    wait_until(lambda: len(daemon.windows()) > 1, "it writes again")
    assert daemon.query().under("Workloads.Seventy") and "removed or replaced" in daemon.log()
    status, _, messages = profiles.wait(profiles.start("daemon", "--config", daemon.config, "--store", daemon.store))
    assert status == 1 and "another daemon" in messages


def test_lost_and_truncated_samples_reach_query(targets, daemon, tmp_path):
    deep = recursing(targets, daemon, 60000)
    targets.workload("split", env=daemon.env("other"))
    daemon.program = profiles.RELEASE
    daemon.start("--hz", 49)
    daemon.wait_for_windows(1)
    with profiles.starved(daemon.process):
        deep.wait_for_work(2)  # its samples overflow the buffer
    daemon.wait_for_windows()
    daemon.stop()

    result = daemon.query("--hide", "Descend")
    expected = [daemon.metrics()[f"samples_{name}_total"] for name in ("lost", "truncated", "inexact", "unnamed")]
    quality = QUALITY.search(result.messages)
    assert list(map(int, quality.groups())) == expected and min(expected[:2]) > 0
    other = daemon.query("--service", "*other")
    assert int(QUALITY.search(other.messages)[2]) == other.matching(r"^\[truncated") < expected[1]
    assert daemon.run_query("--hide", "Descend", "-o", tmp_path / "all.pb.gz")[0] == 0
    assert quality[0] in go_pprof("-comments", tmp_path / "all.pb.gz")


@pytest.mark.side_by_side
def test_dropped_windows_reach_query(targets, daemon):
    targets.workload("split", env=daemon.env("a"))
    daemon.store.mkdir()
    metrics = daemon.store.parent / "metrics"
    daemon.configure(f"metrics-file = {metrics}")
    daemon.start(wrapper=in_mount_namespace(f"mount -t tmpfs -o size=1m none {daemon.store}"))

    def metric(name):
        return metrics.exists() and int(re.search(rf"^dnprof_{name}_total (\d+)", metrics.read_text(), re.M)[1])

    holder = targets.start("nsenter", "-m", "-t", daemon.process.pid, "sh", "-c", "echo ready; exec sleep 600")
    daemon.store = Path(f"{holder.proc}/root{daemon.store}")
    with pytest.raises(OSError):
        (daemon.store / "filler").write_bytes(bytes(2 << 20))
    wait_until(lambda: metric("windows_dropped") > 1, "windows are dropped")
    (daemon.store / "filler").unlink()
    daemon.stop()
    result = daemon.query()
    assert result.total + int(re.search(r"unnamed, (\d+) dropped", result.messages)[1]) == metric("samples")
    assert result.total == go_total(*daemon.windows())


@pytest.mark.side_by_side
def test_a_pid_has_only_its_own_windows(targets, daemon):
    targets.workload("split", env=daemon.env("steady"))
    daemon.start()
    daemon.wait_for_windows()
    late = targets.workload("split", env=daemon.env("late"))
    daemon.wait_for_windows()
    daemon.stop()
    own = sum(f"pid:[{late.pid}]" in go_pprof("-raw", window) for window in daemon.windows())
    assert f" in {own} window" in daemon.query("--pid", late.pid).messages and own < len(daemon.windows())


@pytest.mark.side_by_side
def test_a_process_has_its_own_length_and_not_its_windows(targets, daemon):
    targets.workload("split", env=daemon.env("steady"))
    assembly = builds.csharp("Workloads")
    daemon.start("--window", 3600)
    time.sleep(1)  # this and the sleep below make the window longer than the brief process's life
    born = time.monotonic()
    brief = targets.start(builds.dotnet("8"), assembly, "split", env=daemon.env("brief"))
    wait_until(lambda: brief.cpu_seconds() > 1, "it has run for a second")
    brief.process.kill()
    brief.process.wait()
    life = time.monotonic() - born
    time.sleep(2)
    daemon.stop()

    def length(*options):
        return float(re.search(r"over ([\d.]+) s", daemon.run_query(*options, "--format", "text")[1])[1])

    assert 0.5 < length("--pid", brief.pid) == length("--service", "*brief") < life + 1
    assert length("--service", "*steady") > life + 2
