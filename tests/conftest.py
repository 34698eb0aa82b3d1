"""The lanes, fixtures for all tests, and the closing line of a run."""
import os
import subprocess

import pytest

from harness import builds, profiles
from harness.daemons import Daemon
from harness.targets import Targets

LANES = ["no_root", "side_by_side", "alone"]
os.umask(0o022)  # other users run what the tests build


def lane_of(item):
    """A test's own mark outweighs its file's. One without any gets the machine to itself, which is always safe."""
    return next((mark.name for mark in item.iter_markers() if mark.name in LANES), "alone")


def pytest_addoption(parser):
    parser.addoption("--lane", choices=LANES, help="run only the tests of this lane")


def pytest_collection_modifyitems(config, items):
    """A lane leaves out the rest of the matrix."""
    def is_wanted(item):
        return lane_of(item) == lane and not item.get_closest_marker("matrix")

    if lane := config.getoption("lane"):
        config.hook.pytest_deselected(items=[item for item in items if not is_wanted(item)])
        # A guest takes long, so the other worker would be left idle if it came last.
        items[:] = sorted(filter(is_wanted, items), key=lambda item: "guest" not in item.fixturenames)


@pytest.fixture(autouse=True)
def no_dnprof_is_left():
    """A test that fails may leave one running or stopped."""
    earlier = set(profiles.STARTED)
    yield
    for process in set(profiles.STARTED) - earlier:
        process.kill()


@pytest.fixture
def targets():
    """Starts programs, and ends them after the test."""
    assert os.geteuid() == 0, "the end-to-end tests need root: run `sudo make test`"
    with Targets() as started:
        yield started


@pytest.fixture
def daemon(targets, tmp_path):
    """A daemon that has not been started. It profiles only the programs that are started with its `env()`."""
    with Daemon(tmp_path) as made:
        yield made


@pytest.fixture(scope="session", autouse=True)
def slow_make(request):
    """The fuzzers and the arm64 program are built on idle CPU time while the earlier tests run."""
    if not any("slow_builds" in item.fixturenames for item in request.session.items):
        yield None
        return
    with open(builds.BUILD / "slow-builds.log", "w") as log:
        with subprocess.Popen(["chrt", "--idle", "0", "make", "-j2", "fuzzers", "arm64"],
                              cwd=builds.REPOSITORY, stdout=log, stderr=log) as process:
            yield process


@pytest.fixture(scope="session")
def slow_builds(slow_make):
    assert slow_make.wait() == 0, (builds.BUILD / "slow-builds.log").read_text()[-4000:]


@pytest.fixture
def figure(request, record_property):
    """Keeps a measured value for the end of the run."""
    return lambda text: record_property("figure", f"{request.node.name}: {text}")


def pytest_terminal_summary(terminalreporter):
    reports = [report for outcome in ("passed", "failed") for report in terminalreporter.stats.get(outcome, [])]
    figures = [text for report in reports for name, text in getattr(report, "user_properties", []) if name == "figure"]
    if figures:
        terminalreporter.section("measured")
        terminalreporter.write_line("\n".join(figures))


def pytest_unconfigure(config):
    if hasattr(config, "workerinput"):  # the process that has started the workers counts for them all
        return
    stats = config.pluginmanager.get_plugin("terminalreporter").stats
    failed = sum(len(stats.get(outcome, [])) for outcome in ("failed", "error"))
    print(f"{len(stats.get('passed', []))} passed, {failed} failed")
