"""The package and then the portable program, under real systemd on Debian's kernel, in a QEMU guest."""
import json
import re
import shutil
import subprocess

import pytest

from harness import builds, guests, profiles, receiver

pytestmark = pytest.mark.side_by_side


@pytest.fixture(scope="module")
def job(tmp_path_factory):
    folder = tmp_path_factory.mktemp("job")
    (package,) = builds.BUILD.glob("dnprof_*.deb")
    builds.run("dpkg-deb", "--raw-extract", package, folder / "package")
    shutil.copy(builds.BUILD / "dnprof-x86_64.tar.gz", folder)
    shutil.copy(receiver.SCRIPT, folder)
    return folder


@pytest.fixture(scope="module")
def guest(job):
    return guests.run_x86_64("6.1", "systemd", job)


def test_unit_starts_and_feeds_its_watchdog(guest):
    assert "ActiveState=active" in guest["start"] and "StatusText=Profiling 1 .NET process at 49 Hz" in guest["start"]
    assert re.search(r"WatchdogTimestampMonotonic=[1-9]", guest["start"])


def test_unit_has_a_memory_limit(guest):
    assert f"MemoryMax={1 << 30}" in guest["start"]


def test_another_users_service_with_a_private_tmp_is_named(guest):
    result = profiles.Stacks(guest["query"], guest["journal"])
    assert {stack[:2] for stack in result.stacks} == {("Workloads", "shop.service")}
    assert result.under("Workloads.Seventy", "Workloads.Spin") and result.matching(r"do_syscall_64_\[k\]")
    result.assert_share(profiles.is_named, 0.99)
    result.assert_share(lambda stack: "[truncated]" not in stack, 0.99)


def test_the_unit_allows_other_events_and_the_open_window(guest):
    assert profiles.Stacks(guest["wall"], "").matching(r"Workloads\.Main;.*\[wait\]")
    assert guest["socket"] == "dnprof dnprof 660\n"


def test_a_real_limit_of_cpu_time_is_a_finding(guest):
    (found,) = json.loads(guest["throttled"])["findings"]
    assert found["rule"] == "throttling" and found["share"] > 0.5


def test_only_the_group_reads_the_store(guest):
    assert "not allowed to read the store" in guest["outsider"]


def test_exposure(guest, figure):
    exposure = float(re.search(r"dnprof.service: ([\d.]+)", guest["security"])[1])
    assert exposure <= 3.0
    figure(f"systemd-analyze security gives {exposure}")


def test_clock_steps_lose_nothing_and_are_logged_once(guest):
    assert guest["clock step"].startswith("/var/lib/dnprof/v1/0000000001_")
    assert re.findall(r"stepped by ([+-])", guest["warnings"]) == ["+", "-"]


def test_journal_has_priorities(guest):
    assert "hz takes a whole number" in guest["warnings"] and "the old one stays" in guest["warnings"]
    assert "profiling at 49 Hz" in guest["journal"] and "profiling at" not in guest["warnings"]


def test_reused_pid_gets_its_own_names(guest):
    verdict, folded = guest["reused pid"].split("\n", 1)
    result = profiles.Stacks(folded, "")
    assert verdict == "same pid: 1" and result.roots() == {"Workloads", "heir"}
    assert result.matching("^heir;.*Recurse") and not result.matching("^heir;.*Seventy|^Workloads;.*Recurse")


def test_stop_cleans_up(guest):
    assert sorted(guest["stop"].splitlines()) == ["NRestarts=0", "Result=success", "after: 0", "before: 1"]


def test_unit_starts_the_portable_program(guest):
    assert {"/usr/local/bin/dnprof", "Type=notify", "ActiveState=active", "Result=success", "NRestarts=0"} <= set(
        guest["portable"].splitlines())
    first, last = map(int, re.findall(r"WatchdogTimestampMonotonic=(\d+)", guest["portable"]))
    assert 0 < first < last


def test_portable_program_pushes_from_the_unit(guest):
    pushes = receiver.pushes(guest["pushes"])
    assert {(push.service, push.labels["runtime"]) for push in pushes} == {("heir", builds.patch("8"))}
    assert any("Workloads.Recurse" in push.strings for push in pushes)


@pytest.mark.parametrize("command", ["profile", "dump", "heap", "report", "diff", "daemon", "query", "ps", "doctor"])
def test_manual_and_completion_know_every_option(job, command):
    program = job / "package/usr/bin/dnprof"
    options = set(re.findall(r"^  (?:-., )?(--[a-z-]+)", builds.run(program, command, "--help"), re.M))
    manual = subprocess.run(["man", "--warnings", "-l", job / "package/usr/share/man/man1/dnprof.1.gz"], text=True,
                            env={"PATH": builds.ENVIRONMENT["PATH"], "MANWIDTH": "999"}, capture_output=True)
    assert manual.stderr == "" and options - set(re.findall("--[a-z-]+", manual.stdout)) == {"--help"}
    completed = builds.run("bash", "-c", f"source {job}/package/usr/share/bash-completion/completions/dnprof; "
                           f"COMP_WORDS=(dnprof {command} --) COMP_CWORD=2; _dnprof {program}; echo ${{COMPREPLY[@]}}")
    assert set(completed.split()) == options


def test_shipped_configuration_lists_every_setting(job):
    keys = set(re.findall(r"^#([a-z-]+) =", (job / "package/etc/dnprof/dnprof.conf").read_text(), re.M))
    flags = set(re.findall(r"^  --([a-z-]+)", builds.run(profiles.RELEASE, "daemon", "--help"), re.M))
    assert keys == flags - {"config"}
