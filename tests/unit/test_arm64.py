"""Builds the unwinder's parts for arm64 for this machine, with ASan and UBSan, and runs their cmocka tests."""
import re
import subprocess

import pytest

from harness import arm64, builds

pytestmark = pytest.mark.no_root

SOURCES = ["tests/unit/arm64/*.c", "tests/unit/support.c", "base/*.c", "symbolizer/unwind/*_arm64.c",
           "symbolizer/target.c", "symbolizer/assembly/pe.c", "symbolizer/clr/hijack.c", "symbolizer/clr/*_arm64.c",
           "symbolizer/native/elf_file.c", "symbolizer/native/symbols.c", "symbolizer/unwind/cfi.c",
           "symbolizer/unwind/code_rules.c", "symbolizer/unwind/decoder.c", "symbolizer/unwind/frame_state.c",
           "symbolizer/native/text_chunks.c"]


def test_unwinding(tmp_path, figure):
    sources = [path for pattern in SOURCES for path in builds.REPOSITORY.glob(pattern)]
    builds.run("gcc", "-std=gnu11", "-D_GNU_SOURCE", "-D__TARGET_ARCH_arm64", "-O1", "-fsanitize=address,undefined",
               "-fno-sanitize-recover=all", f"-I{builds.REPOSITORY}", *sources, "-ldw", "-lelf", "-liberty", "-lcmocka",
               "-o", tmp_path / "test")
    inputs = {"CORE_LIBRARY": builds.framework("11", arm64.PLATFORM) / "System.Private.CoreLib.dll",
              "RUNTIME": builds.framework("11", arm64.PLATFORM) / "libcoreclr.so",
              "C_LIBRARY": arm64.CROSS_LIBRARIES / "libc.so.6"}
    done = subprocess.run([tmp_path / "test"], env={key: str(value) for key, value in inputs.items()}, timeout=300,
                          stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    assert done.returncode == 0 and "[  PASSED  ]" in done.stdout, done.stdout
    figure("; ".join(re.findall(r".* without a rule", done.stdout)))
