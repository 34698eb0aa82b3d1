"""The main job, by a dnprof that is no longer in its checkout."""
import shutil

import pytest

from harness import builds, profiles
from harness.targets import in_mount_namespace

pytestmark = pytest.mark.side_by_side


def from_package(folder):
    (package,) = builds.BUILD.glob("dnprof_*.deb")
    builds.run("dpkg-deb", "--extract", package, folder)
    return folder / "usr/bin/dnprof"


def from_source(folder):
    """Of the files that a clone would have, with the changes that are not committed yet."""
    files = builds.run("git", "-c", "safe.directory=*", "-C", builds.REPOSITORY, "ls-files", "--cached", "--others",
                       "--exclude-standard").splitlines()
    for name in filter(lambda name: (builds.REPOSITORY / name).exists(), files):
        (folder / "clone" / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(builds.REPOSITORY / name, folder / "clone" / name)
    builds.run("make", "-j2", "-C", folder / "clone", "install", f"DESTDIR={folder}", "CFLAGS=-O0")
    shutil.rmtree(folder / "clone")
    return folder / "usr/local/bin/dnprof"


def from_tarball(folder):
    builds.run("tar", "-xzf", builds.BUILD / "dnprof-x86_64.tar.gz", "-C", folder)
    program = folder / "usr/local/bin/dnprof"
    assert "no dynamic section" in builds.run("readelf", "-d", program)
    return program


@pytest.mark.parametrize("install", [from_package, from_source, from_tarball])
def test_the_main_job(targets, tmp_path, install):
    how = {"program": install(tmp_path), "cwd": tmp_path,
           "wrapper": in_mount_namespace(f"mount -t tmpfs none {builds.REPOSITORY}")}
    result = profiles.profile(targets.workload("split"), seconds=0.5, **how)
    assert result.under("Workloads.Seventy", "Workloads.Spin") > result.total / 2
    page = profiles.output("profile", "--format", "html", "--", "id", "-un", env={"SUDO_UID": "65534"}, **how)
    assert "class Graph" in page


def test_the_package_passes_lintian():
    (package,) = builds.BUILD.glob("dnprof_*.deb")
    assert builds.run("lintian", "--allow-root", "--fail-on", "error,warning", package) == ""
