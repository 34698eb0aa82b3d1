"""Runs each cmocka program. They are built with ASan and UBSan."""
import subprocess
from pathlib import Path

import pytest

from harness import builds

pytestmark = pytest.mark.no_root


@pytest.mark.parametrize("name", sorted(path.stem for path in Path(__file__).parent.glob("test_*.c")))
def test_unit(name, tmp_path):
    inputs = {"SCRATCH": tmp_path,
              "SMALL_ASSEMBLY": builds.framework("10") / "System.Collections.Concurrent.dll",
              "FRAMEWORKS": ":".join(str(builds.framework(version)) for version in builds.ALL),
              "LIBRARIES_WITH_TABLES": f"/usr/lib/x86_64-linux-gnu/libc.so.6:{builds.framework('11')}/libhostpolicy.so",
              "NATIVE_LIBRARY_WITH_DEBUG_FRAME": builds.native("shapes.c", "libshapes.so", "-shared", "-fPIC", "-gz",
                                                               "-fno-asynchronous-unwind-tables"),
              "NATIVE_LIBRARY": builds.native("shapes.c", "libshapes.so", "-shared", "-fPIC")}
    done = subprocess.run([builds.BUILD / "sanitized/tests/unit" / name], cwd=builds.REPOSITORY, timeout=300,
                          env={key: str(value) for key, value in inputs.items()}, capture_output=True)
    report = (done.stdout + done.stderr).decode(errors="replace")
    assert done.returncode == 0 and "[  PASSED  ]" in report, report
