"""The main job on Debian's kernels, and native profiling on arm64, in QEMU. The x86-64 guests run the static build,
inside a pid namespace."""
import re
import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import builds, guests, profiles

KERNELS = ["6.1", "6.12"]
ARM64_PROGRAMS = {"with-tables": ["-mbranch-protection=standard"],
                  "with-frame-records": ["-fno-asynchronous-unwind-tables", "-fno-unwind-tables", "-g0"]}
CHAIN = re.compile(r"thread_start;start_thread;work(;sized_frame(;short_calls)?(;leaf)?|;ask_kernel(;[^;]+)*)?")


@pytest.fixture(scope="module")
def sections(slow_builds, tmp_path_factory):
    """Of each guest. They run two at a time."""
    def x86_64(version, job):
        shutil.copy(builds.BUILD / "static" / "dnprof", job)
        return guests.run_x86_64(version, "kernel", job, cpus=2)

    def arm64(_, root):
        shutil.copy(builds.BUILD / "arm64" / "dnprof", root)
        for name, flags in ARM64_PROGRAMS.items():
            builds.run("aarch64-linux-gnu-gcc", "-O2", "-static", "-fno-optimize-sibling-calls", "-fno-ipa-cp", *flags,
                       builds.SOURCES / "chain.c", "-o", root / name)
        return guests.run_arm64("arm64", root)

    builds.csharp("Workloads")
    with ThreadPoolExecutor(2) as pool:
        return {name: pool.submit(arm64 if name == "arm64" else x86_64, name, tmp_path_factory.mktemp("guest"))
                for name in [*KERNELS, "arm64"]}


def profile_in(guest, name):
    return profiles.Profile(guest[name], guest[f"{name} messages"])


@pytest.mark.parametrize("version", KERNELS)
def test_the_main_job(sections, version, figure):
    guest = sections[version].result()
    assert guest["release"].startswith(f"{version}.")
    cpu = profile_in(guest, "cpu")
    cpu.assert_share(lambda stack: profiles.reaches_entry(stack) and profiles.is_named(stack), 0.995)
    seventy, thirty = (cpu.under(f"Workloads.{name}", "Workloads.Spin") for name in ("Seventy", "Thirty"))
    assert cpu.total > 300 and seventy / (seventy + thirty) == pytest.approx(0.7, abs=0.1)
    assert "perf map switched on" in cpu.messages
    wall = profile_in(guest, "wall")
    assert wall.matching(r"^sleeper;.*futex.*_\[k\];.*\[wait\] sleep$") == wall.matching("^sleeper;") > 30
    assert profile_in(guest, "launch").under("[busybox]") > 0
    figure(f"{cpu.total} samples on {guest['release'].strip()}")


@pytest.mark.parametrize("version", KERNELS)
def test_a_cpu_that_comes_online_is_not_missed_in_silence(sections, version):
    guest = sections[version].result()
    messages = [guest[f"{name} messages"] for name in ("cpu", "new CPU", "same CPUs", "CPU that is back")]
    assert ["has come online" in text for text in messages] == [False, True, False, True], messages


def user_part(stack):
    return ";".join(frame for frame in stack if not frame.endswith("_[k]"))


def test_arm64(sections, figure):
    guest = sections["arm64"].result()
    exact = profile_in(guest, "with-tables")
    share = exact.assert_share(lambda stack: CHAIN.fullmatch(user_part(stack)), 0.995)
    assert exact.total > 300 and exact.under("short_calls", "leaf") and exact.matching(r"_\[k\]")
    assert exact.matching("ask_kernel;.*;on_signal;leaf") > exact.total / 10 and guest["replay"] == guest["with-tables"]
    assert profile_in(guest, "with-tables, wall").matching(r"^_start;.*;main;.*nanosleep.*\[wait\] sleep$") > 30

    # Code without tables is walked as managed code is: by frame records, and on into a library that has tables.
    guessed = profile_in(guest, "with-frame-records")
    assert guessed.summary["inexact"] == guessed.total
    in_chain = guessed.matching("sized_frame|short_calls")
    assert guessed.matching("^thread_start;start_thread;work;sized_frame") == in_chain > guessed.total / 10
    figure(f"{share:.2%} of {exact.total} stacks exact")
