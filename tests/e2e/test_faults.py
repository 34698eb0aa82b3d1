"""Bad input and faults: one clear line before any sampling, or a profile that says what it lacks."""
import os
import resource
import socket
from pathlib import Path

import pytest

from harness import builds, matrix, profiles
from harness.profiles import begin, begin_with_map, interrupt, is_named, profile, profile_with_map
from harness.targets import PROCESS_INFO, in_mount_namespace, wait_until

pytestmark = pytest.mark.side_by_side

SELF = str(os.getpid())
# Where the map will fail, there is nothing to wait for. With this, dnprof tries it without first watching the target.
AT_ONCE = ["--perf-map", "force"]


def assert_refused(status, text, *arguments, **how):
    """Had it begun to sample, it would not have ended in time."""
    found, output, messages = profiles.wait(profiles.start("profile", "--seconds", 600, *arguments, **how), seconds=30)
    assert (found, output) == (status, "")
    assert messages.startswith("dnprof: ") and messages.count("\n") == 1 and text in messages, messages


def assert_named_anyway(result, reason):
    assert reason in result.messages
    assert result.under("Workloads.Seventy", "Workloads.Spin") > 0.5 * result.total
    result.assert_share(is_named, 1)


@pytest.mark.no_root
@pytest.mark.parametrize("option, value", [
    *(("--pid", value) for value in ["", "abc", "12x", "0", "-5", "1,,2", "1,", " 1", "1.0", "99999999999999999999"]),
    *(("--seconds", value)
      for value in ["", "0", "-1", "10x", "s", "40d", "1e3", "nan", "inf", "1.2.3", "1,5", "0x10"]),
    *(("--hz", value) for value in ["0", "99.5", "10001", "+99", "٩٩"]),
    ("--by", "name"), ("--by", "pid,pid"), ("--perf-map", "on"), ("--format", "svg"), ("--symbol-server", "ftp://x"),
])
def test_malformed_value(option, value):
    assert_refused(2, option, "--pid", SELF, f"{option}={value}")


@pytest.mark.no_root
@pytest.mark.parametrize("arguments, text", [
    ([], "give --pid"), ([SELF], "unexpected argument"), (["--pid", SELF, "--all"], "or --all"),
    (["--pid"], "--pid needs a value"), (["--nope"], "'--nope'"),
    (["--pid", SELF, "-o", "out.svg"], "--format"), (["--pid", SELF, "--jitdump", "--perf-map", "never"], "drop one"),
    (["--pid", "\x1b[2J\n"], "' [2J '"),
])
def test_wrong_usage(arguments, text):
    assert_refused(2, text, *arguments)


@pytest.mark.no_root
def test_help_and_unknown_command():
    assert "--seconds" in profiles.wait(profiles.start("profile", "--help"))[1]
    assert "profile" in profiles.wait(profiles.start("--help"))[1]
    assert profiles.wait(profiles.start("profil")) == (2, "", "dnprof: unknown command 'profil': see `dnprof --help`\n")


def test_no_such_process(targets):
    target = targets.start("true", is_ready=False)
    wait_until(lambda: target.stat()[3] == "Z", "it is a zombie")
    assert_refused(1, "has exited", "--pid", target.pid)
    target.process.wait()
    assert_refused(1, f"no process with pid {target.pid}", "--pid", f"{SELF},{target.pid}")


def test_thread_id(targets):
    target = targets.workload("idle")
    (thread,) = (path.parent.name for path in target.proc.glob("task/*/comm") if "Finalizer" in path.read_text())
    assert_refused(1, f"use --pid {target.pid}", "--pid", thread)


def test_no_privileges():
    assert_refused(1, "run it with sudo", "--pid", SELF, wrapper=["setpriv", "--bounding-set=-all", "--inh-caps=-all"])


def test_the_documented_capabilities_are_enough(targets):
    needed = "-all,+sys_admin,+sys_ptrace,+dac_override,+fowner"
    result = profile_with_map(targets.workload("split"), wrapper=["setpriv", f"--bounding-set={needed}"])
    assert_named_anyway(result, "switched on")


def test_kernel_without_btf():
    assert_refused(1, "CONFIG_DEBUG_INFO_BTF", "--pid", SELF,
                   wrapper=in_mount_namespace("mount -t tmpfs none /sys/kernel/btf"))


def test_kernel_without_the_helpers():
    assert_refused(1, "Linux 5.15 or later", "--pid", SELF, wrapper=[builds.native("refuse_bpf.c", "refuse_bpf")])


def test_unwritable_output(tmp_path):
    assert_refused(1, "No such file or directory", "--pid", SELF, "-o", tmp_path / "missing" / "out.folded")
    assert_refused(1, "Is a directory", "--pid", SELF, "-o", tmp_path, "--format", "folded")
    assert_refused(1, "Read-only file system", "--pid", SELF, "-o", "/mnt/out",
                   wrapper=in_mount_namespace("mount -t tmpfs -o ro none /mnt"))
    assert_refused(1, "No space left", "--pid", SELF, "-o", "/mnt/out",
                   wrapper=in_mount_namespace("mount -t tmpfs -o size=4k none /mnt && echo > /mnt/filler"))


def test_failed_write_leaves_the_old_file(targets, tmp_path):
    target = targets.workload("split")
    (tmp_path / "out").write_text("a good profile 1\n")
    status, _, messages = profiles.wait(begin(target, "-o", tmp_path / "out", seconds=0.3,
                                              preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (64, 64))))
    assert status == 1 and "File too large" in messages
    assert [path.read_text() for path in tmp_path.iterdir()] == ["a good profile 1\n"]
    assert target.name_files() == []


def test_closed_pipe(targets):
    target = targets.workload("split")
    process = begin(target, seconds=0.3)
    process.stdout.close()
    assert process.wait(30) == 0 and target.name_files() == []
    process.stderr.close()


def test_stopped_target_is_sent_nothing(targets):
    target = targets.workload("split")
    target.stop()
    result = profile(target, seconds=0.5)
    assert result.total == 0 and "no perf map: the process is stopped" in result.messages
    target.resume()
    target.assert_responsive()
    assert target.name_files() == [] and target.open_name_files() == []


def test_target_that_is_stopped_during_the_profile(targets):
    target = targets.workload("split")
    process = begin_with_map(target)
    target.wait_for_work(0.5)
    target.stop()
    assert_named_anyway(interrupt(process), "will switch it off when it does")
    target.resume()
    wait_until(lambda: not target.open_name_files(), "the map is off")
    target.assert_responsive()
    assert target.name_files() == [] and target.notes() == []


@pytest.mark.parametrize("seconds", [0.5, 3])
def test_socket_that_never_answers(targets, seconds):
    target = targets.workload("split")
    with target.connect():  # the runtime serves no one else while it waits for this client
        assert_named_anyway(profile(target, seconds=seconds), "no perf map: the diagnostics socket d")
    target.command(PROCESS_INFO)  # it is answered after whatever dnprof has left in the queue
    target.assert_responsive()
    assert target.name_files() == [] and target.notes() == []


def test_socket_of_another_process_is_sent_nothing(targets):
    target = targets.workload("split")
    target.socket_path().unlink()
    with socket.socket(socket.AF_UNIX) as impostor:
        impostor.bind(str(target.socket_path()))
        impostor.listen()
        assert_named_anyway(profile(target, seconds=0.3), "the diagnostics socket cannot be used")
        with impostor.accept()[0] as connection:
            assert connection.recv(100) == b""


@pytest.mark.parametrize("options", [[], ["--jitdump"]], ids=["map", "jitdump"])
@pytest.mark.parametrize("version", matrix.spread(builds.CURRENT, "8", "11"))
def test_full_tmp(targets, version, options):
    wrapper = in_mount_namespace(f"mount --bind {builds.csharp('Workloads').parent} /mnt && "
                                 "mount -t tmpfs -o size=4k none /tmp && echo > /tmp/filler")
    target = targets.start(*wrapper, builds.dotnet(version), "/mnt/Workloads.dll", "split")
    assert_named_anyway(profile(target, *options, seconds=0.5), "full")
    target.assert_responsive()
    assert not [path for path in (target.proc / "root/tmp").iterdir() if path.suffix in (".map", ".dump")]


def test_read_only_tmp(targets):
    target = targets.start(*in_mount_namespace("mount -t tmpfs -o ro none /mnt"), builds.dotnet("8"),
                           builds.csharp("Workloads"), "split", env={"DOTNET_PerfMapJitDumpPath": "/mnt"})
    assert_named_anyway(profile(target, *AT_ONCE, seconds=0.5), "cannot create the file")
    assert target.notes() == []


@pytest.mark.parametrize("can_overwrite", [True, False])
def test_stale_map_gives_no_name(targets, can_overwrite):
    wrapper = [] if can_overwrite else ["setpriv", "--bounding-set=-all"]
    target = targets.start(*wrapper, builds.dotnet("8"), builds.csharp("Workloads"), "split")
    stale = Path(f"/tmp/perf-{target.pid}.map")
    ranges = [line.split()[0].split("-") for line in (target.proc / "maps").read_text().splitlines() if "r-x" in line]
    text = "".join(f"0x{start} {int(end, 16) - int(start, 16):x} void [Old] Stale::Name()[Optimized]\n"
                   for start, end in ranges)
    stale.write_text(text)
    os.chown(stale, 0 if can_overwrite else 4321, 0)

    result = profile(target, "--raw-names", *AT_ONCE, seconds=0.5)
    assert not result.matching("Stale") and result.matching("Workloads::Seventy")
    assert ("switched on" if can_overwrite else "another user's file") in result.messages
    assert not stale.exists() if can_overwrite else stale.read_text() == text


def test_fifo_in_place_of_the_map(targets):
    target = targets.workload("split")
    os.mkfifo(f"/tmp/perf-{target.pid}.map")
    assert_named_anyway(profile(target, *AT_ONCE, seconds=0.3), "other than a regular file")
    target.assert_responsive()


def test_truncated_map(targets):
    target = targets.workload("split")
    process = begin_with_map(target)
    target.wait_for_work(0.5)
    profiles.wait_for_turns(process)
    os.truncate(f"/tmp/perf-{target.pid}.map", 10)
    profiles.wait_for_turns(process)  # before the target's next line makes the file long again
    target.assert_responsive()
    assert_named_anyway(interrupt(process), "was truncated while it was being read")


@pytest.mark.parametrize("kind, name, tail, reason", [
    (3, "perf-{}.map", b"0x7f0000001000 20 void [A] Half::Writ", "ends in the middle of an entry"),
    (2, "jit-{}.dump", bytes(64), "is damaged"),
], ids=["torn map", "damaged jitdump"])
def test_bad_end_of_a_file(targets, kind, name, tail, reason):
    target = targets.workload("split", env={"DOTNET_TieredCompilation": "0"})
    target.wait_for_work(0.5)  # by then it has compiled all, and will not write over the tail
    target.enable_perf_map(kind)
    with open(Path("/tmp", name.format(target.pid)), "ab") as file:
        file.write(tail)
    assert_named_anyway(profile(target, seconds=0.5), reason)
