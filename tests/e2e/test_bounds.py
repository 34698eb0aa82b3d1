"""What dnprof holds is bounded by what is alive, and by the daemon's budget. What it cannot hold, it says."""
import os
import re
import resource
from pathlib import Path

import pytest

from harness import builds, greedy, matrix, profiles
from harness.profiles import begin_with_map, interrupt
from harness.targets import open_paths, wait_until

OUT_OF_DESCRIPTORS = "dnprof is out of file descriptors"


def open_files(process):
    return open_paths(f"/proc/{process.pid}")


def count_plugins(process):
    return sum("libplugin" in path for path in open_files(process))


def peak_megabytes(process):
    return int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text())[1]) / 1024


def limit_descriptors(process, spare):
    """Lets it open that many more."""
    resource.prlimit(process.pid, resource.RLIMIT_NOFILE,
                     (len(open_files(process)) + spare, resource.getrlimit(resource.RLIMIT_NOFILE)[1]))


def with_descriptors(count):
    return {"preexec_fn": lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (count, count))}


def start_greedy(targets, daemon, service):
    before = daemon.metrics()["processes"]
    target = targets.start(greedy.program(), env=daemon.env(service))
    wait_until(lambda: daemon.metrics()["processes"] > before, "it is profiled")
    return target


def visit_plugins(target, profiler, folder, count):
    """One more stays loaded. All are deleted once the profiler has come that far."""
    for number in range(count):
        greedy.ask(target, "visit", greedy.library(folder / f"libplugin{number}.so"))
    greedy.ask(target, "hold", greedy.library(folder / "libplugin-kept.so"))
    wait_until(lambda: str(folder / "libplugin-kept.so") in open_files(profiler), "the last library is open")
    for path in folder.glob("libplugin*"):
        path.unlink()


def is_whole(stack):
    return "work" not in stack or {"main", "inside_plugin"} <= set(stack)


@pytest.mark.side_by_side
def test_the_daemon_closes_unloaded_libraries(targets, daemon, tmp_path):
    daemon.start()
    target = start_greedy(targets, daemon, "host")
    visit_plugins(target, daemon.process, tmp_path, 20)
    wait_until(lambda: count_plugins(daemon.process) == 1, "only the loaded library is open")
    greedy.ask(target, "nest")
    daemon.stop()
    result = daemon.query()
    assert result.under("descend", "plugin", "inside_plugin")
    result.assert_share(is_whole, 0.99)


@pytest.mark.side_by_side
def test_a_profile_closes_unloaded_libraries_and_replays_alike(targets, tmp_path):
    target = targets.start(greedy.program())
    process = begin_with_map(target, "--record", tmp_path / "capture")
    visit_plugins(target, process, tmp_path, 100)
    wait_until(lambda: count_plugins(process) <= 64, "the libraries are closed")
    result = interrupt(process)
    result.assert_share(is_whole, 0.99)
    assert profiles.Stacks(profiles.output("report", tmp_path / "capture"), "").stacks == result.stacks


@pytest.mark.parametrize("is_recorded", [False, True])
def test_a_profile_of_all_forgets_ended_processes(tmp_path, is_recorded):
    """In a pid namespace, so that all there is to find is what the test has started. Each program lives until dnprof
    has its perf map open. Ten end at a time."""
    script = f"""
        "$2" profile --all --seconds 600 --hz 499 --by pid {"--record capture" if is_recorded else ""} & dnprof=$!
        run() {{
            {{ read pid; until ls -l /proc/$dnprof/fd 2>&1 | grep -q perf-$pid.map; do sleep 0.1; done
              rm /tmp/perf-$pid.map; echo nest; }} <pid$2 |
                sh -c 'echo $$ >pid$1; exec "$0"' "$1" $2 >/dev/null
        }}
        for round in $(seq 15); do
            for n in $(seq 10); do rm -f pid$n; mkfifo pid$n; run "$1" $n & runs="$runs $!"; done
            wait $runs; runs=
        done
        ls /proc/$dnprof/fd >descriptors; kill $dnprof; wait $dnprof"""
    result = profiles.finish(profiles.start("-pfm", "--mount-proc", "--kill-child", "sh", "-c", script, "-",
                                            greedy.program(), profiles.SANITIZED, program="unshare", cwd=tmp_path))
    assert len((tmp_path / "descriptors").read_text().split()) < 3 * 50 + 40 + 2 * os.cpu_count()
    assert len({stack[0] for stack in result.stacks if "work" in stack}) == 150
    assert "and 130 more processes" in result.messages
    if is_recorded:
        replayed = profiles.Stacks(profiles.output("report", tmp_path / "capture", "--by", "pid"), "")
        assert replayed.stacks == result.stacks


def test_a_recorded_command_forgets_its_ended_children(tmp_path):
    """For elapsed time each child is opened at its birth."""
    live = profiles.finish(profiles.start(
        "profile", "--event", "wall", "--hz", 499, "--record", tmp_path / "capture", "--", "sh", "-c",
        f"for n in $(seq 150); do sleep 0.01; done; ls /proc/$PPID/fd >{tmp_path}/descriptors"))
    assert len((tmp_path / "descriptors").read_text().split()) < 3 * 101 + 50 + 2 * os.cpu_count()
    assert profiles.Stacks(profiles.output("report", tmp_path / "capture"), "").stacks == live.stacks


@pytest.mark.side_by_side
def test_names_at_a_reused_address_do_not_pile_up(targets, figure):
    target = targets.start(greedy.program(is_runtime=False))
    process = begin_with_map(target, program=profiles.RELEASE)
    greedy.ask(target, "list", 20000)
    before = peak_megabytes(process)
    for _ in range(100):
        greedy.ask(target, "list", 20000)
    growth = peak_megabytes(process) - before
    result = interrupt(process)
    assert growth < 60 and result.under("Method2020000", "work") and "too large" not in result.messages
    figure(f"two million names took {growth:.0f} MB")


def test_a_skipped_process_is_reported_and_tried_again(targets, daemon):
    daemon.start()
    first = targets.workload("part-time", env=daemon.env("first"))
    first.wait_for_map()
    daemon.wait_for_windows(1)
    limit_descriptors(daemon.process, 28)  # enough to open a process, but not the files of another runtime
    with profiles.starved(daemon.process):  # or it might join while it has only a few
        second = targets.workload("split", version="9", env=daemon.env("second"))
    wait_until(lambda: re.search(f"pid {second.pid} is skipped.*{OUT_OF_DESCRIPTORS}", daemon.log()), "it says so")
    daemon.wait_for_windows(3)
    assert (daemon.metrics()["processes_skipped"], daemon.metrics()["windows_dropped_total"]) == (1, 0)
    assert second.name_files() == second.notes() == []

    limit_descriptors(daemon.process, 1000)
    second.wait_for_map()
    daemon.wait_for_windows()
    assert (daemon.metrics()["processes"], daemon.metrics()["processes_skipped"]) == (2, 0)
    assert daemon.log().count(f"pid {second.pid} is skipped") == 1 and f"pid {second.pid} is profiled" in daemon.log()
    assert daemon.query("--pid", second.pid).under("Workloads.Seventy") and "not a .NET" not in daemon.log()
    daemon.query("--pid", first.pid).assert_share(profiles.is_named, 0.99)


def test_a_daemon_without_any_descriptor_finds_the_process_later(targets, daemon):
    daemon.start()
    daemon.metrics()
    limit_descriptors(daemon.process, 0)
    target = targets.workload("idle", env=daemon.env("a"))
    wait_until(lambda: "new processes cannot be looked at" in daemon.log(), "the daemon says so")
    limit_descriptors(daemon.process, 1000)
    target.wait_for_map()
    assert daemon.log().count("cannot be looked at") == 1


def test_a_file_that_could_not_be_kept_open_is_tried_again(targets, daemon, tmp_path):
    daemon.start()
    target = start_greedy(targets, daemon, "host")
    limit_descriptors(daemon.process, 10)
    greedy.ask(target, "keep", greedy.library(tmp_path / "libplugin.so"))
    wait_until(lambda: f"pid {target.pid}: stacks through its newest files" in daemon.log(), "it says so")
    limit_descriptors(daemon.process, 1000)
    wait_until(lambda: count_plugins(daemon.process) == 1, "the library is open")
    greedy.ask(target, "nest")
    daemon.stop()
    assert daemon.query().under("descend", "plugin", "inside_plugin")


@pytest.mark.parametrize("choice", ["--pid", *matrix.rest("--service")])
def test_at_any_limit_a_profile_is_whole_or_says_why_not(targets, daemon, choice):
    target = targets.workload("split", env=daemon.env("a"))
    value = target.pid if choice == "--pid" else daemon.prefix + "a"
    for limit in range(5, 200 + 2 * os.cpu_count(), 3):
        # A service that is skipped is tried again until the time is up, so there has to be an end.
        process = profiles.start("profile", choice, value, "--seconds", 2, "--hz", 999, program=profiles.RELEASE,
                                 **with_descriptors(limit))
        wait_until(lambda: process.poll() is not None or profiles.has_map_open(process), "it ends or has the map")
        process.terminate()
        status, folded, messages = profiles.wait(process)
        if status == 0:
            break
        assert all(OUT_OF_DESCRIPTORS in line for line in messages.splitlines()), (limit, messages)
    result = profiles.Profile(folded, messages)
    assert result.under("Workloads.Seventy") and "switched on for the profile" in messages
    result.assert_share(lambda stack: profiles.is_named(stack) and profiles.reaches_entry(stack), 0.95)
    assert target.name_files() == target.open_name_files() == target.notes() == []


@pytest.fixture
def bystander(targets, daemon):
    """A daemon with a small budget, and a real service that must lose nothing. Sanitizers would hide the memory."""
    daemon.program = profiles.RELEASE
    target = targets.workload("part-time", env=daemon.env("bystander"))
    daemon.start("--max-memory", "64M")
    target.wait_for_map()
    daemon.wait_for_windows(1)
    yield target
    daemon.wait_for_windows()
    assert target.open_name_files() and not re.search(rf"pid {target.pid} .*max-memory", daemon.log())
    assert daemon.metrics()["samples_lost_total"] == 0 and daemon.metrics()["budgeted_memory_bytes"] < 64 << 20
    daemon.stop()
    result = daemon.query("--pid", target.pid)
    result.assert_share(lambda stack: profiles.is_named(stack) and profiles.reaches_entry(stack), 0.99)


@pytest.mark.side_by_side
def test_the_costliest_process_is_let_go(targets, daemon, bystander, tmp_path, figure):
    target = start_greedy(targets, daemon, "greedy")
    before = peak_megabytes(daemon.process)
    for number in range(40):
        greedy.ask(target, "keep", greedy.library(tmp_path / f"libplugin{number}.so", megabytes=7))
    daemon.wait_for_windows()
    growth = peak_megabytes(daemon.process) - before
    assert growth < 2 * 64
    assert re.findall(r"pid (\d+) .* is no longer profiled: max-memory \(64 MB\)", daemon.log()) == [str(target.pid)]
    metrics = daemon.metrics()
    assert (metrics["processes_let_go_total"], metrics["processes_skipped"], metrics["processes"]) == (1, 1, 1)
    assert count_plugins(daemon.process) == 0 and daemon.query("--pid", target.pid).under("inside_plugin")
    figure(f"the peak grew by {growth:.0f} MB")

    target.process.kill()
    target.process.wait()
    wait_until(lambda: daemon.metrics()["processes_skipped"] == 0, "it is forgotten")


@pytest.mark.side_by_side
def test_a_runtime_that_is_let_go_is_left_as_it_was_found(targets, daemon, tmp_path):
    """It costs more than any one of the crowd that fills the budget. Before .NET 10 one so large gets no map."""
    target = targets.start(builds.dotnet("10"), builds.csharp("Crowd"), "methods", 25000, env=daemon.env("large"))
    daemon.configure("max-memory = 32M")
    daemon.start()
    target.wait_for_map()
    daemon.wait_for_windows()
    for number in range(40):
        member = targets.start(greedy.program(), env=daemon.env("crowd"))
        greedy.ask(member, "hold", path := greedy.library(tmp_path / f"libplugin{number}.so", megabytes=1))
        wait_until(lambda: str(path) in open_files(daemon.process) or "no longer" in daemon.log(), "it joins")
        if "no longer" in daemon.log():
            break
        greedy.ask(member, "nest")
    assert re.findall(r"pid (\d+) .* is no longer profiled", daemon.log())[0] == str(target.pid)
    wait_until(lambda: target.name_files() == target.open_name_files() == target.notes() == [], "its map is off")

    daemon.configure("max-memory = 1G")
    daemon.reload()
    target.wait_for_map()
    daemon.stop()
    daemon.query("--pid", target.pid).assert_share(profiles.is_named, 0.99)


@pytest.mark.side_by_side
def test_one_stack_through_many_large_files(targets, daemon, bystander, tmp_path):
    target = targets.start(greedy.program(), env=daemon.env("greedy"))
    for number in range(40):
        greedy.ask(target, "hold", greedy.library(tmp_path / f"libplugin{number}.so", megabytes=7))
    before = peak_megabytes(daemon.process)
    wait_until(lambda: count_plugins(daemon.process) == 40, "the libraries are open")
    wait_until(lambda: greedy.ask(target, "nest") or "no longer profiled" in daemon.log(), "it is let go")
    assert peak_megabytes(daemon.process) - before < 2 * 64


@pytest.mark.side_by_side
@pytest.mark.parametrize("source", ["libplugin.so", "its perf map"])
def test_names_that_are_too_large_cost_only_themselves(targets, daemon, bystander, tmp_path, source):
    target = start_greedy(targets, daemon, "greedy")
    before = peak_megabytes(daemon.process)
    if source == "libplugin.so":
        greedy.ask(target, "keep", greedy.library(tmp_path / source, megabytes=250))
    else:
        greedy.ask(target, "spread", 2000000)
    wait_until(lambda: "loses the names" in daemon.log(), "the daemon says so")
    daemon.wait_for_windows()
    assert re.search(rf"pid {target.pid} .* loses the names of \S*{source}: .* max-memory", daemon.log())
    assert peak_megabytes(daemon.process) - before < 64
    metrics = daemon.metrics()
    assert (metrics["processes_losing_names_total"], metrics["processes_let_go_total"]) == (1, 0)
    result = daemon.query("--pid", target.pid)
    assert result.matching(r"main;.*;work") and not result.matching("inside_plugin")


def test_huge_sparse_files_cost_nothing_until_they_are_sampled(targets, daemon, bystander, tmp_path):
    """dnprof meets them first, as they lie below the program, and asks each whether it is the runtime."""
    with profiles.starved(daemon.process):
        target = targets.start("setarch", "--addr-compat-layout", greedy.program(), env=daemon.env("greedy"))
        for number in range(200):
            os.truncate(path := greedy.library(tmp_path / f"libplugin{number}.so"), 15 << 30)
            greedy.ask(target, "hold", path)
        before = peak_megabytes(daemon.process)
    wait_until(lambda: count_plugins(daemon.process) == 200, "the libraries are open")
    assert peak_megabytes(daemon.process) - before < 8


def test_a_file_that_is_only_mapped_is_not_parsed(targets, daemon, bystander, tmp_path):
    """The process is not even one that the rules choose."""
    before = peak_megabytes(daemon.process)
    target = targets.start(greedy.program())
    greedy.ask(target, "keep", greedy.library(tmp_path / "libplugin.so", megabytes=250, table=greedy.EXPORTS))
    daemon.wait_for_windows()
    assert peak_megabytes(daemon.process) - before < 8


@pytest.mark.no_root
def test_the_unit_leaves_room_above_the_budget():
    def megabytes(pattern, name):
        number, unit = re.search(pattern + r" ?= ?(\d+)([MG])$", (builds.REPOSITORY / name).read_text(), re.M).groups()
        return int(number) << (10 if unit == "G" else 0)

    budget = megabytes("^#max-memory", "packaging/dnprof.conf")
    assert f"(default: {budget}M)" in builds.run(profiles.RELEASE, "daemon", "--help")
    assert megabytes("^MemoryMax", "packaging/dnprof.service") >= 2 * budget + 512
