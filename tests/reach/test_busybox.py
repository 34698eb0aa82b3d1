"""The portable program profiles and pushes in QEMU guests that have BusyBox and no glibc, as Alpine has."""
import shutil
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import builds, guests, profiles, publishing, receiver

HOT_FRAMES = {"x86_64": "Workloads.Spin", "arm64": "sized_frame"}


def furnish(root, build, command, frame):
    shutil.copy(builds.BUILD / build / "dnprof", root)
    shutil.copy(receiver.SCRIPT, root)
    (root / "target/run").write_text(f"exec env {command}\n")
    (root / "target/frame").write_text(frame)
    (root / "now").write_text(str(int(time.time())))


def x86_64(root):
    """Its target is .NET 10 on musl."""
    program, _ = publishing.on_musl(builds.csharp("Workloads"), "10", root / "target")
    shutil.copytree(builds.home("10", "linux-musl-x64"), root / "dotnet")
    (root / "lib").mkdir()
    shutil.copy("/lib/ld-musl-x86_64.so.1", root / "lib")
    shutil.copy("/bin/busybox", root)
    shutil.copy(guests.SCRIPTS / "busybox", root / "init")
    furnish(root, "static", "DOTNET_ROOT=/dotnet LD_LIBRARY_PATH=/target DOTNET_SYSTEM_GLOBALIZATION_INVARIANT=1 "
            f"/target/{program.name} split", HOT_FRAMES["x86_64"])
    return guests.boot("busybox-x86_64", ["qemu-system-x86_64", "-cpu", "Nehalem"], builds.TOOLS_DIR / "kernel-6.1",
                       root, "ttyS0")


def arm64(root):
    """Debian has no musl to cross-build with, so its target is a static C program that passes for a runtime."""
    (root / "target").mkdir()
    builds.run("aarch64-linux-gnu-gcc", "-O2", "-static-pie", "-Wl,--export-dynamic-symbol=g_dacTable",
               "-fno-optimize-sibling-calls", "-fno-ipa-cp", builds.SOURCES / "chain.c", builds.SOURCES / "disguise.c",
               "-o", root / "target/chain")
    furnish(root, "arm64", "/target/chain", HOT_FRAMES["arm64"])
    return guests.run_arm64("busybox", root)


@pytest.fixture(scope="module")
def sections(slow_builds, tmp_path_factory):
    with ThreadPoolExecutor(2) as pool:
        return {run.__name__: pool.submit(run, tmp_path_factory.mktemp("guest")) for run in (x86_64, arm64)}


@pytest.mark.parametrize("machine", HOT_FRAMES)
def test_it_profiles(sections, machine):
    guest = sections[machine].result()
    assert guest["libraries"] == ""
    result = profiles.Profile(guest["profile"], guest["messages"])
    assert result.total > 50 and result.under(HOT_FRAMES[machine]) > result.total / 10
    result.assert_share(lambda stack: "[truncated]" not in stack, 0.95)


@pytest.mark.parametrize("machine", HOT_FRAMES)
def test_it_pushes(sections, machine):
    guest = sections[machine].result()
    assert guest["daemon"].endswith("status 0\n") and "cannot push" not in guest["daemon"]
    assert any(HOT_FRAMES[machine] in push.strings and push.count > 0 for push in receiver.pushes(guest["pushes"]))
