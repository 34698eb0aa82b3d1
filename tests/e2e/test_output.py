"""Output goes where its path leads, harms nothing else, and is never lost in silence."""
import os
import re
import signal
import stat
from pathlib import Path

import pytest

from harness import profiles
from harness.targets import in_mount_namespace, wait_until

FOLDED = "Some.Name;Other.Name 1\n"
STRANGER = 4321
CAPTURE_MAGIC = b"dnprof capture\n\0"
COMMANDS = ["profile", "heap", "report", "diff", "daemon", "query", "ps", "doctor"]


@pytest.fixture
def source(tmp_path):
    (tmp_path / "in.folded").write_text(FOLDED)
    return tmp_path / "in.folded"


def run(*arguments, **how):
    return profiles.wait(profiles.start(*arguments, **how))


def plant_link(path, target):
    path.symlink_to(target)
    os.lchown(path, STRANGER, STRANGER)
    return path


def plant_fifo(path):
    """Returns its reading end."""
    os.mkfifo(path)
    os.chown(path, STRANGER, STRANGER)
    return open(os.open(path, os.O_RDONLY | os.O_NONBLOCK), "rb")


@pytest.mark.no_root
@pytest.mark.parametrize("path", ["/dev/stdout", "/dev/fd/1", "/proc/self/fd/1", "/dev/stderr"])
def test_a_log_that_is_appended_to_keeps_its_lines(source, tmp_path, path):
    (tmp_path / "log").write_text("kept\n")
    with open(tmp_path / "log", "a") as log:
        assert run("report", source, "-o", path, stdout=log, stderr=log)[0] == 0
    assert (tmp_path / "log").read_text() == "kept\n" + FOLDED


def test_ones_own_links_are_followed_and_stay(source, tmp_path):
    (tmp_path / "real").mkdir()
    (tmp_path / "folder").symlink_to("real")
    (tmp_path / "dangling").symlink_to("folder/../real/new")
    profiles.output("report", source, "-o", "dangling", cwd=tmp_path)
    assert (tmp_path / "dangling").is_symlink() and (tmp_path / "real/new").read_text() == FOLDED
    callers = plant_link(tmp_path / "callers", "real/second")
    profiles.output("report", source, "-o", callers, env={"SUDO_UID": str(STRANGER)})
    assert (tmp_path / "real/second").read_text() == FOLDED
    (tmp_path / "loop").symlink_to("loop")
    assert "Too many levels" in run("report", source, "-o", tmp_path / "loop")[2]


def test_record_through_a_link_to_standard_output(tmp_path):
    (tmp_path / "link").symlink_to("/proc/self/fd/1")
    with open(tmp_path / "capture", "w") as capture:
        profiles.output("profile", "-o", tmp_path / "out", "--record", tmp_path / "link", "--", "true", stdout=capture)
    assert (tmp_path / "link").is_symlink() and (tmp_path / "capture").read_bytes().startswith(CAPTURE_MAGIC)


@pytest.mark.parametrize("option", ["-o", "--record"])
def test_another_users_link_or_fifo_is_refused(tmp_path, option):
    (tmp_path / "etc").mkdir()
    (tmp_path / "etc/precious").write_text("kept")
    (tmp_path / "own").symlink_to("to-file")
    with plant_fifo(tmp_path / "fifo") as reader:
        for path, reason in [(plant_link(tmp_path / "to-file", "etc/precious"), "link"), (tmp_path / "own", "link"),
                             (plant_link(tmp_path / "to-nothing", "etc/new"), "link"),
                             (plant_link(tmp_path / "to-folder", "etc") / "precious", "link"),
                             (tmp_path / "fifo", "FIFO")]:
            status, _, messages = run("profile", "--pid", os.getpid(), "--seconds", 0.1, option, path)
            assert status == 1 and f"another user's {reason}" in messages
        assert reader.read() == b""
    assert [path.read_text() for path in (tmp_path / "etc").iterdir()] == ["kept"]


def test_a_file_planted_in_a_shared_folder_does_not_get_the_profile(source, tmp_path):
    tmp_path.chmod(0o1777)
    (tmp_path / "out").touch()
    os.chown(tmp_path / "out", STRANGER, STRANGER)
    profiles.output("report", source, "-o", tmp_path / "out")
    assert (tmp_path / "out").stat().st_uid == 0


@pytest.mark.parametrize("kind, reason", [("link", "another user's link"), ("fifo", "another user's FIFO"),
                                          ("unread fifo", "No such device")])
def test_metrics_go_into_no_trap(daemon, tmp_path, kind, reason):
    (tmp_path / "precious").write_text("kept")
    path = tmp_path / "metrics"
    {"link": lambda: plant_link(path, "precious"), "fifo": lambda: plant_fifo(path).close(),
     "unread fifo": lambda: os.mkfifo(path)}[kind]()
    daemon.configure(f"metrics-file = {path}")
    daemon.start()
    daemon.stop()
    assert reason in daemon.log() and (tmp_path / "precious").read_text() == "kept"


def test_a_store_behind_another_users_link_is_refused(daemon, tmp_path):
    (tmp_path / "etc").mkdir()
    status, _, messages = run("daemon", "--config", daemon.config, "--store", plant_link(tmp_path / "link", "etc"))
    assert status == 1 and "another user's link" in messages and not list((tmp_path / "etc").iterdir())


@pytest.mark.no_root
def test_a_fifo_gets_the_result_when_its_reader_comes(source, tmp_path):
    os.mkfifo(tmp_path / "fifo")
    process = profiles.start("report", source, "-o", tmp_path / "fifo")
    assert (tmp_path / "fifo").read_text() == FOLDED and profiles.wait(process)[0] == 0


@pytest.mark.parametrize("option, has_reader", [("-o", False), ("--record", False), ("--record", True)])
def test_sigterm_ends_the_wait_for_a_reader(targets, tmp_path, option, has_reader):
    os.mkfifo(tmp_path / "fifo")
    target = targets.workload("split")
    if has_reader:
        targets.start("sh", "-c", 'exec sleep 600 <"$0"', tmp_path / "fifo", is_ready=False)
    process = profiles.begin(target, option, tmp_path / "fifo", seconds=0.3)
    status = Path(f"/proc/{process.pid}/status")
    wait_until(lambda: int(re.search(r"SigBlk:\s(\w+)", status.read_text())[1], 16) >> signal.SIGTERM - 1 & 1,
               "it has blocked the signal")
    # The first signal may come early enough to end only the sampling.
    wait_until(lambda: process.send_signal(signal.SIGTERM) or process.poll() is not None, "it has ended")
    code, _, messages = profiles.wait(process)
    assert code == 1 and "Interrupted" in messages and target.name_files() == []


def test_a_bind_mounted_file_is_written(source, tmp_path):
    real, place = tmp_path / "real", tmp_path / "place"
    real.write_text("an older and much longer profile 1\n")
    place.touch()
    mounted = in_mount_namespace(f"mount --bind {real} {place}")
    assert run("report", "/dev/null", "-o", place, wrapper=mounted)[0] == 1 and real.read_text().startswith("an older")
    profiles.output("report", source, "-o", place, wrapper=mounted)
    assert real.read_text() == FOLDED
    profiles.output("profile", "--record", place, "--", "true", wrapper=mounted)
    assert real.read_bytes().startswith(CAPTURE_MAGIC) and stat.S_IMODE(real.stat().st_mode) == 0o600


def test_a_failed_write_to_standard_output_is_an_error(source):
    store = ["--store", Path(__file__).parents[1] / "samples/store", "--since", "2026-01-01", "--until", "2027-12-31"]
    for arguments in (["--help"], ["--version"], *([command, "--help"] for command in COMMANDS), ["ps"], ["doctor"],
                      ["report", source], ["diff", source, source], ["query", *store], ["query", "--list", *store]):
        own_processes = ["unshare", "-pf", "--mount-proc"]
        with open("/dev/full", "w") as full:
            status, _, messages = run(*arguments, stdout=full, wrapper=own_processes)
        assert status == 1 and messages.count("cannot write to standard output") == 1, (arguments, messages)
    assert run("--version", wrapper=["sh", "-c", 'exec "$@" >&-', "-"])[0] == 1


@pytest.mark.no_root
@pytest.mark.parametrize("arguments", [["--help"], ["report", "in.folded"]])
def test_a_reader_that_has_had_enough_is_no_error(source, arguments):
    reading, writing = os.pipe()
    os.close(reading)
    with open(writing, "w") as pipe:
        assert run(*arguments, stdout=pipe, cwd=source.parent) == (0, "", "")


def test_a_capture_shares_its_place_with_nothing(tmp_path):
    (tmp_path / "link").symlink_to("out")
    for options in (["--record", "/dev/fd/1"], ["--record", tmp_path / "link", "-o", tmp_path / "out"]):
        status, _, messages = run("profile", *options, "--", "true")
        assert status == 2 and "the same file" in messages
    with open(tmp_path / "capture", "w") as capture:
        status, _, messages = run("profile", "--record", "/dev/fd/1", "-o", tmp_path / "out", "--", "echo", "its own",
                                  stdout=capture)
    assert status == 0 and "its own" in messages and (tmp_path / "capture").read_bytes().startswith(CAPTURE_MAGIC)
