"""`dnprof daemon` finds processes, keeps to its configuration, and survives faults."""
import gzip
import os
import re
import socket
import stat
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from harness import builds, profiles
from harness.daemons import Daemon, go_pprof, go_total
from harness.profiles import is_named
from harness.targets import NOTES, in_mount_namespace, open_paths, wait_until


def services_since(daemon, moment):
    return {root.removeprefix(daemon.prefix) for root in daemon.query("--since", moment).roots()}


@pytest.mark.side_by_side
def test_finds_processes_that_run_already_or_start_later(targets, daemon):
    early = targets.workload("split", env=daemon.env("early"))
    targets.workload("part-time", env={"OTEL_SERVICE_NAME": "not-included"})
    targets.start(builds.native("busy.cpp", "busy"), env=daemon.env("not-dotnet"))
    daemon.start()
    late = targets.workload("deep", 20, version="6", env=daemon.env("late"))
    early.wait_for_map()
    daemon.wait_for_windows()
    daemon.stop()

    result = daemon.query("--by", "service,pid,runtime,host")
    host = socket.gethostname()
    version = builds.patch("8")
    assert {stack[:4] for stack in result.stacks} == {(daemon.prefix + "early", str(early.pid), version, host),
                                                      (daemon.prefix + "late", str(late.pid), "6.0.36", host)}
    result.assert_share(is_named, 0.995)
    assert result.total == daemon.metrics()["samples_total"] == go_total(*daemon.windows())
    assert daemon.query("--service", "*early").under("Workloads.Seventy")
    assert not daemon.query("--pid", late.pid).under("Workloads.Seventy")
    assert daemon.query("--pid", early.pid, "--raw-names").matching(r"Workloads::Seventy\(int32\)")
    early.assert_responsive()
    assert early.name_files() == early.open_name_files() == early.notes() == []


@pytest.mark.side_by_side
def test_two_containers_whose_apps_are_both_pid_1(targets, daemon):
    daemon.start()
    first = targets.in_container("split", env=daemon.env("first"))
    second = targets.in_container("odd-names", version="9", env=daemon.env("second"))
    wait_until(lambda: first.open_name_files() == second.open_name_files() == ["perf-1.map"], "both maps are on")
    daemon.wait_for_windows()
    daemon.stop()
    for service, own, foreign in (("first", "Seventy", "Semi"), ("second", "Semi", "Seventy")):
        result = daemon.query("--service", daemon.prefix + service, "--raw-names")
        assert result.matching(rf"::{own}\S*\(int32\)\[") and not result.matching(foreign)
    assert not [*(first.proc / "root/tmp").glob("perf*"), *(second.proc / "root/tmp").glob("perf*")]


@pytest.mark.side_by_side
def test_process_in_a_user_namespace(targets, daemon):
    daemon.start()
    target = targets.start("unshare", "-Ur", builds.dotnet("9"), builds.csharp("Workloads"), "split",
                           env=daemon.env("a"))
    target.wait_for_map()
    daemon.wait_for_windows()
    assert daemon.query().under("Workloads.Seventy")


def test_200_short_lived_programs(daemon, figure, tmp_path):
    """Every tenth lives to about when the daemon switches its map on: after 2 s, and on .NET 8 and 9 after 4 s."""
    daemon.start()
    notes, descriptors = set(NOTES.glob("*")), daemon.metrics()["open_descriptors"]
    folder = tmp_path / "tmp"
    folder.mkdir()
    env = {**builds.ENVIRONMENT, **daemon.env("brief"), "TMPDIR": str(folder), "DOTNET_PerfMapJitDumpPath": str(folder)}
    assembly = builds.csharp("Workloads")

    def run(number):
        version = builds.CURRENT[number % 3]
        map_comes = 4000 if version in ("8", "9") else 2000
        milliseconds = map_comes - 150 + 2 * number if number % 10 == 0 else number % 7 * 30
        command = [builds.dotnet(version), assembly, "brief", str(milliseconds)]
        return subprocess.run(command, env=env, timeout=60).returncode

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(run, range(200))) == [0] * 200
    wait_until(lambda: daemon.metrics()["processes"] == 0 and daemon.metrics()["open_descriptors"] <= descriptors,
               "the daemon has let go of them all")
    assert list(folder.iterdir()) == [] and set(NOTES.glob("*")) == notes
    daemon.stop()
    result = daemon.query("--by", "pid")
    assert len(result.roots()) > 100
    figure(f"{len(result.roots())} of 200 sampled; {result.count(is_named) / result.total:.1%} of samples named")


def test_kill_9_loses_only_the_open_window(targets, daemon):
    target = targets.workload("split", env=daemon.env("a"))
    for delay in (0.001, 0.003, 0.005, 0.008, 0.012, 0.6):
        daemon.start()
        target.wait_for_map()
        boundary = int(time.time() + 0.2) + 2
        time.sleep(boundary + delay - time.time())  # the first few land in the writing of a window
        daemon.kill()
        last_closed = boundary if delay > 0.3 else boundary - 1
        assert daemon.query("--since", last_closed - 0.1, "--until", last_closed).total > 0
        for window in daemon.windows():
            gzip.decompress(window.read_bytes())
    assert Path(f"/tmp/perf-{target.pid}.map").read_text().count("Workloads::Start(") == 1
    daemon.start()
    daemon.stop()
    assert go_total(*daemon.windows()) == daemon.query().total
    assert sorted(daemon.store.glob("v1/*")) == sorted(daemon.windows() + daemon.merged())
    assert not list(daemon.store.glob("v1/.*"))
    assert target.name_files() == target.open_name_files() == target.notes() == []


def test_next_start_cleans_up_where_it_will_not_profile(targets, daemon):
    excluded, gone = (targets.workload("idle", env=daemon.env(name)) for name in ("excluded", "gone"))
    daemon.start()
    excluded.wait_for_map()
    gone.wait_for_map()
    daemon.kill()
    gone.process.kill()
    gone.process.wait()
    assert gone.name_files() and excluded.name_files()
    daemon.start("--exclude", "*excluded")
    assert gone.name_files() == gone.notes() == []
    assert excluded.name_files() == excluded.open_name_files() == excluded.notes() == []
    excluded.assert_responsive()


@pytest.mark.side_by_side
def test_one_shot_profiles_while_the_daemon_runs(targets, daemon):
    target = targets.workload("split", env=daemon.env("a"))
    targets.workload("deep", 20, env=daemon.env("b"))
    daemon.start()
    target.wait_for_map()
    assert profiles.profile(target, seconds=0.5).under("Workloads.Seventy")
    by_service = profiles.finish(profiles.start("profile", "--service", daemon.prefix + "a", "--seconds", 0.5))
    assert by_service.under("Workloads.Seventy") and not by_service.under("Workloads.Recurse")
    assert target.open_name_files(), "the one-shot profile switched the daemon's map off"
    daemon.stop()
    assert target.name_files() == []


def test_profile_all(tmp_path):
    """In a pid namespace, so that all there is to find is what the test has started."""
    script = (f'mkfifo {tmp_path}/in; exec 3<>{tmp_path}/in; "$1" "$2" split <&3 >/dev/null & '
              '"$3" profile --all --seconds 3 & dnprof=$!; '
              'until grep -q perf_event /proc/$dnprof/maps; do sleep 0.02; done; '
              'OTEL_SERVICE_NAME=later "$1" "$2" deep 9 <&3 >/dev/null & wait $dnprof')
    result = profiles.finish(profiles.start(
        "-pfm", "--mount-proc", "--kill-child", "sh", "-c", script, "-", builds.dotnet("8"), builds.csharp("Workloads"),
        profiles.SANITIZED, program="unshare", env={**builds.ENVIRONMENT, "TMPDIR": str(tmp_path)}))
    assert result.roots() == {"Workloads", "later"} and result.matching(r"^later;.*Workloads\.Recurse")
    status, _, messages = profiles.wait(profiles.start("profile", "--service", "nobody's", "--seconds", 0.1))
    assert status == 1 and "no process of that service" in messages


def test_reload(targets, daemon):
    first, second = (targets.workload("part-time", env=daemon.env(name)) for name in ("first", "second"))
    daemon.configure("exclude = service=*second")
    daemon.start("--max-age", "1d")
    first.wait_for_map()
    daemon.wait_for_windows(1)
    assert services_since(daemon, "1m") == {"first"}

    daemon.configure("exclude = service=*first", "hz = fast")
    assert f"{daemon.config}:5: hz takes a whole number" in daemon.reload()
    moment = int(time.time()) + 1
    daemon.wait_for_windows(3)
    assert services_since(daemon, moment) == {"first"}

    daemon.configure(f"exclude = pid={first.pid}", "hz = 499", "max-age = 1s")  # the flag outweighs the last
    assert "read again" in daemon.reload()
    moment = int(time.time()) + 1
    daemon.wait_for_windows(4)
    assert services_since(daemon, moment) == {"second"} and services_since(daemon, "1m") == {"first", "second"}
    assert daemon.query("--since", moment, "--until", moment + 1).total > 250
    assert "different rates" in daemon.query().messages
    assert first.name_files() == first.open_name_files() == [] and second.open_name_files()


@pytest.mark.no_root
@pytest.mark.parametrize("line, text", [
    ("hertz = 5", ":4: hertz is no setting"), ("window = 0", ":4: window takes"), ("just words", ":4: expected"),
    ("max-size = 500", ":4: max-size takes"), ("max-age = 7", ":4: max-age takes"), ("include = nme=x", ":4: include"),
    ("max-memory = 256", ":4: max-memory takes"),
    ("pyroscope-url = http://user:secret@localhost", "no credentials"), ("store = " + "x" * 5000, ":4: the line is"),
], ids=lambda value: value[:12])
def test_bad_configuration(tmp_path, line, text):
    daemon = Daemon(tmp_path)
    daemon.configure(line)
    status, _, messages = profiles.wait(profiles.start("daemon", "--config", daemon.config, "--store", daemon.store))
    assert status == 1 and text in messages and messages.count("\n") == 1 and "secret" not in messages


def test_configuration_as_an_editor_may_save_it(daemon, tmp_path):
    daemon.config.write_bytes(f'\ufeff[daemon]\r\n\r\n  hz=7 # slow\r\n\tinclude: "{daemon.prefix}*"\r\n'
                              f"metrics-file = '{tmp_path}/a b.prom'".encode())
    daemon.start()
    assert "at 7 Hz" in daemon.log()
    wait_until((tmp_path / "a b.prom").exists, "there are metrics")


def test_second_daemon_on_a_store_is_refused(daemon):
    daemon.start()
    status, _, messages = profiles.wait(profiles.start("daemon", "--config", daemon.config, "--store", daemon.store))
    assert status == 1 and "another daemon" in messages


@pytest.mark.side_by_side
def test_store_is_for_root_and_one_group(targets, daemon):
    targets.workload("split", env=daemon.env("a"))
    daemon.store.mkdir()
    os.chown(daemon.store, 0, 4321)
    daemon.start()
    daemon.wait_for_windows()
    window = daemon.windows()[-1]  # the first may be a few milliseconds long
    found = [path.stat() for path in (daemon.store / "v1", window)]
    assert [(stat.S_IMODE(status.st_mode), status.st_gid) for status in found] == [(0o750, 4321), (0o640, 4321)]
    raw = go_pprof("-raw", window)
    assert "cpu/nanoseconds" in raw and re.search(r"Workloads\.Seventy .*Workloads::Seventy\(int32\)", raw)


@pytest.mark.side_by_side
def test_store_is_kept_by_age_and_by_size(targets, daemon):
    targets.workload("split", env=daemon.env("a"))
    daemon.start("--max-size", "16K")
    daemon.wait_for_windows(7)
    daemon.stop()
    assert 1 < len(daemon.windows()) <= 4 and int(daemon.windows()[0].name[:10]) > 3
    assert sum(path.stat().st_blocks for path in daemon.windows()) * 512 <= 16384

    newest = daemon.windows()[-1]
    old = daemon.windows()[0].rename(daemon.store / "v1/0000000001_20200101T000000.000Z_1000ms.pb.gz")
    (daemon.store / "v1/notes.txt").write_text("the user's")
    daemon.start()
    wait_until(lambda: not old.exists(), "the old window is deleted")
    assert newest.exists() and (daemon.store / "v1/notes.txt").exists()


@pytest.mark.side_by_side
def test_full_disk_loses_nothing_and_is_logged_once(targets, daemon):
    targets.workload("split", env=daemon.env("a"))
    daemon.store.mkdir()
    daemon.start(wrapper=in_mount_namespace(f"mount -t tmpfs -o size=1m none {daemon.store}"))
    daemon.store = Path(f"/proc/{daemon.process.pid}/root{daemon.store}")
    daemon.wait_for_windows(1)
    with pytest.raises(OSError):
        (daemon.store / "filler").write_bytes(bytes(2 << 20))
    wait_until(lambda: "No space left" in daemon.log(), "a window cannot be written")
    time.sleep(2.5)  # two more windows fail, and must not be logged
    (daemon.store / "filler").unlink()
    wait_until(lambda: "works again" in daemon.log(), "the daemon recovers")
    daemon.wait_for_windows(1)
    assert daemon.log().count("No space left") == 1
    seconds = [int(window.name[24:26]) for window in daemon.windows()]
    assert len(seconds) >= 5 and all((later - earlier) % 60 == 1 for earlier, later in zip(seconds, seconds[1:]))
    assert daemon.metrics()["windows_dropped_total"] == 0


def test_health(targets, daemon, tmp_path):
    targets.workload("split", env=daemon.env("a"))
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
        manager.bind(str(tmp_path / "notify"))
        manager.settimeout(30)
        daemon.start(env={"NOTIFY_SOCKET": str(tmp_path / "notify"), "WATCHDOG_USEC": "900000"})
        notices = [manager.recv(999).decode() for _ in range(5)]
    assert all("READY=1\nWATCHDOG=1\nSTATUS=Profiling 1 .NET process at 199 Hz" in notice for notice in notices)

    daemon.wait_for_windows(1)
    with open(daemon.store / "dnprof.prom") as metrics:
        checked = subprocess.run([builds.TOOLS_DIR / "prometheus/usr/bin/promtool", "check", "metrics"], stdin=metrics,
                                 capture_output=True, text=True)
    assert (checked.returncode, checked.stderr) == (0, "")
    assert all(daemon.metrics()[name] > 0 for name in ("samples_total", "cpu_seconds_total", "resident_memory_bytes"))
    sockets = [link for path in open_paths(f"/proc/{daemon.process.pid}")
               if (link := path.rpartition("socket:[")[2].rstrip("]")).isdigit()]
    ports = "".join(Path("/proc/net", kind).read_text() for kind in ("tcp", "udp"))
    assert not [inode for inode in sockets if f" {inode} " in ports]
