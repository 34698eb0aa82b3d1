"""Runs each libFuzzer target: briefly as a test, and for DNPROF_FUZZ_SECONDS under `make fuzz`."""
import os
import re
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from harness import builds, locks, seeds
from harness.targets import Targets, wait_until

SECONDS = os.environ.get("DNPROF_FUZZ_SECONDS", "2")

NAMES = sorted(path.stem for path in Path(__file__).parent.glob("*.c"))


def stopped_service(targets, version):
    """With a deadlock, queued work and pending requests."""
    orders = locks.Orders(targets, version, has_downstream=True)
    orders.get("/deadlock")
    orders.load("/quote", 8)
    wait_until(lambda: orders.contentions() > 1, "both want the other's lock")
    orders.target.stop()
    return orders.target.pid


def fuzz(name):
    with Targets() as targets:
        pids = [stopped_service(targets, version) for version in ("9", "11") if name == "live_heap"]
        return run_fuzzer(name, {**os.environ, "DNPROF_FUZZ_PIDS": " ".join(map(str, pids))})


def run_fuzzer(name, env):
    folder = builds.BUILD / "corpus" / name
    folder.mkdir(parents=True, exist_ok=True)
    inputs = getattr(seeds, name)()
    assert inputs
    for index, seed in enumerate(inputs):
        (folder / f"seed-{index}").write_bytes(seed)
    # A short run repeats its choices, so that a test does not fail by chance.
    return subprocess.run([builds.BUILD / "fuzz" / name, folder, f"-max_total_time={SECONDS}", "-timeout=20",
                           f"-seed={int('DNPROF_FUZZ_SECONDS' not in os.environ)}",
                           f"-max_len={max(4096, *map(len, inputs))}",
                           f"-artifact_prefix={folder}-"], capture_output=True, text=True, errors="replace",
                          env=env)


@pytest.fixture(scope="module")
def runs(slow_builds, request):
    """Those that are selected, two at a time."""
    names = [item.callspec.params["name"] for item in request.session.items if item.path == Path(__file__)]
    with ThreadPoolExecutor(2) as pool:
        yield {name: pool.submit(fuzz, name) for name in names}


@pytest.mark.parametrize("name", NAMES)
def test_fuzzer(runs, name, figure):
    done = runs[name].result()
    assert done.returncode == 0, done.stderr[-6000:]
    count, edges = re.findall(r"#(\d+)\s+DONE\s+cov: (\d+)", done.stderr)[-1]
    assert int(edges) > 100
    figure(f"{count} runs, {edges} edges")
