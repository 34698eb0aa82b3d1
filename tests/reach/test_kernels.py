"""The main job on Debian's kernels and on arm64, in QEMU. The x86-64 guests run the static build, inside a pid
namespace."""
import re
import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import arm64, awaits, builds, guests, profiles
from harness.await_chains import AwaitChains
from harness.call_graph import CallGraph

KERNELS = ["6.1", "6.12"]
ARM64_PROGRAMS = {"with-tables": ["-mbranch-protection=standard"],
                  "with-frame-records": ["-fno-asynchronous-unwind-tables", "-fno-unwind-tables", "-g0"]}
CHAIN = re.compile(r"thread_start;start_thread;work(;sized_frame(;short_calls)?(;leaf)?|;ask_kernel(;[^;]+)*)?")
# tests/bench/arm64.py has the other combinations.
ARM64_GRAPHS = {"11": "cpu"}
ARM64_LIBRARIES = {"10": "wall"}


@pytest.fixture(scope="module")
def sections(slow_builds, tmp_path_factory):
    """Of each guest. They run two at a time."""
    def x86_64(version, job):
        shutil.copy(builds.BUILD / "static" / "dnprof", job)
        return guests.run_x86_64(version, "kernel", job, cpus=2)

    builds.csharp("Workloads")
    with ThreadPoolExecutor(2) as pool:
        return {"arm64": pool.submit(run_on_arm64),
                **{version: pool.submit(x86_64, version, tmp_path_factory.mktemp("guest")) for version in KERNELS}}


def run_on_arm64():
    guest = arm64.Guest()
    for name, flags in ARM64_PROGRAMS.items():
        builds.run("aarch64-linux-gnu-gcc", "-O2", "-static", "-fno-optimize-sibling-calls", "-fno-ipa-cp", *flags,
                   builds.SOURCES / "chain.c", "-o", guest.root / name)
        guest.job.append(f"start /{name}")
        guest.profile(name, "cpu", 0.3, 4999, f"--record /tmp/{name}")
        guest.profile(f"{name}, wall", "wall", 0.1, 499)
        guest.stop()
    guest.job.append("/dnprof report /tmp/with-tables | send replay")
    for version, event in ARM64_GRAPHS.items():
        guest.profile_graph(CallGraph(int(version)), version, event)
    for version, event in ARM64_LIBRARIES.items():
        guest.profile_library(version, event)
    guest.start_managed(AwaitChains().assembly(), "11", env=awaits.ONE_WORKER)
    guest.profile("chains", "cpu", 0.8, 4999, "--stacks logical")
    guest.stop()
    guest.start_managed(builds.csharp("Strained"), "10", "collect")
    guest.profile("collections", "cpu", 0.4, 9999)
    return guest.run()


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
    assert "have awaiting callers" in cpu.messages and "no awaiting callers" not in cpu.messages + wall.messages
    assert profile_in(guest, "launch").under("[busybox]") > 0
    figure(f"{cpu.total} samples on {guest['release'].strip()}")


@pytest.mark.parametrize("version", KERNELS)
def test_a_cpu_that_comes_online_is_not_missed_in_silence(sections, version):
    guest = sections[version].result()
    messages = [guest[f"{name} messages"] for name in ("cpu", "new CPU", "same CPUs", "CPU that is back")]
    assert ["has come online" in text for text in messages] == [False, True, False, True], messages


def user_part(stack):
    return ";".join(frame for frame in stack if not frame.endswith("_[k]"))


@pytest.mark.parametrize("program", ARM64_PROGRAMS)
def test_native_code_on_arm64(sections, program, figure):
    """One program signs its return addresses. The other has no tables, so its rules come from its instructions."""
    guest = sections["arm64"].result()
    cpu = guest.result(program)
    share = cpu.assert_share(lambda stack: CHAIN.fullmatch(user_part(stack)), 0.998)
    assert cpu.total > 1000 and cpu.summary["inexact"] == 0
    assert cpu.under("short_calls", "leaf") and cpu.matching(r"_\[k\]")
    assert cpu.matching("ask_kernel;.*;on_signal;leaf") > cpu.total / 10
    assert guest.result(f"{program}, wall").matching(r"^_start;.*;main;.*nanosleep.*\[wait\] sleep$") > 30
    figure(f"{share:.2%} of {cpu.total} stacks exact")


def test_signed_return_addresses_are_replayed(sections):
    guest = sections["arm64"].result()
    assert guest.text("replay") == guest.text("with-tables")


@pytest.mark.parametrize("version, event", ARM64_GRAPHS.items())
def test_the_call_graph_on_arm64(sections, version, event, figure):
    graph = CallGraph(int(version))
    stacks = arm64.stacks_of_graph(sections["arm64"].result().result(f"graph {version} {event}"))
    figure(graph.assert_promise_holds(stacks))
    assert not graph.shapes_not_seen(stacks)


@pytest.mark.parametrize("version, event", ARM64_LIBRARIES.items())
def test_framework_code_on_arm64(sections, version, event, figure):
    result = sections["arm64"].result().result(f"library {version} {event}")
    share = result.assert_share(arm64.is_whole_and_named, arm64.WHOLE_SHARE)
    assert result.total >= 10000 and result.matching(r"Library\.Count;.*RegularExpressions")
    if event == "wall":
        for method, reason in {"Sleeps": "sleep", "Locks": "lock", "Waits": ".*"}.items():
            assert result.matching(rf";Library\.{method};.*;\[wait\] {reason}$") > 100
    figure(f"{share:.2%} of {result.total} stacks whole and named")


def test_await_chains_on_arm64(sections, figure):
    figure(AwaitChains().assert_promise_holds(sections["arm64"].result().result("chains").stacks, 1000))


def test_return_addresses_that_a_collection_has_replaced_on_arm64(sections, figure):
    """About one stack in a hundred has one."""
    result = sections["arm64"].result().result("collections")
    chain = ("Strained.Calls", "Strained.Outer", "Strained.Middle", "Strained.Inner")

    def is_exact(stack):
        ours = tuple(frame for frame in stack if frame in chain)
        has_caller = not ours or "Strained.Repeat" in str(stack)
        return profiles.reaches_entry(stack) and ours == chain[:len(ours)] and has_caller

    assert result.under(*chain) > 50
    figure(f"{result.assert_share(is_exact, 0.998):.2%} of {result.total} stacks exact")


@pytest.mark.parametrize("version", KERNELS)
def test_doctor_knows_lockdown(sections, version):
    guest = sections[version].result()
    assert "lockdown" not in guest["lockdown integrity"] and "BPF" in guest["lockdown integrity"]
    assert "boot with lockdown=integrity" in guest["lockdown confidentiality"]
    assert "needs Linux" not in guest["lockdown confidentiality"]
