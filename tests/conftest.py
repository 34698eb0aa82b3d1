"""Fixtures for all tests, and the closing line of a run."""
import os

import pytest

from harness.daemons import Daemon
from harness.targets import Targets

FIGURES = []
os.umask(0o022)  # other users run what the tests build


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


@pytest.fixture
def figure(request):
    """Keeps a measured value for the end of the run."""
    return lambda text: FIGURES.append(f"{request.node.name}: {text}")


def pytest_terminal_summary(terminalreporter):
    if FIGURES:
        terminalreporter.section("measured")
        terminalreporter.write_line("\n".join(FIGURES))


def pytest_unconfigure(config):
    stats = config.pluginmanager.get_plugin("terminalreporter").stats
    failed = sum(len(stats.get(outcome, [])) for outcome in ("failed", "error"))
    print(f"{len(stats.get('passed', []))} passed, {failed} failed")
