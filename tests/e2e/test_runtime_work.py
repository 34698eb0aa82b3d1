"""The runtime's work by name, exceptions, and who causes collections. tests/bench/runtime_work.py has the matrix."""
import re

import pytest

from harness import machinery, profiles, publishing
from harness.daemons import go_pprof
from harness.locks import Orders

pytestmark = pytest.mark.side_by_side


@pytest.mark.alone
@pytest.mark.parametrize("version, env", [("8", machinery.SERVER), ("11", {})], ids=["8 server", "11"])
def test_the_collectors_samples_are_those_of_its_events(targets, tmp_path, figure, version, env):
    figure(machinery.judge_collector(machinery.start(targets, version, env), tmp_path))


@pytest.mark.alone
@pytest.mark.parametrize("platform", ["installed 8", "file 10"])
def test_each_kind_of_work_has_its_name(targets, tmp_path, figure, platform):
    kind, version = platform.split()
    target = machinery.start(targets, version) if kind == "installed" else targets.start(
        publishing.single_file(machinery.assembly(), version, False, tmp_path))
    figure(machinery.judge_work(target))


@pytest.mark.parametrize("version, env", [("9", machinery.SERVER), ("11", {})], ids=["9 server", "11"])
def test_threads_wait_for_the_collector_and_its_own_are_idle(targets, tmp_path, version, env):
    target, capture = machinery.start(targets, version, env), tmp_path / "capture"
    output, messages, _ = machinery.while_asked(target, ["collect 700"], "--event", "wall", "--by", "thread", "--hz",
                                                499, "--record", capture)
    result = profiles.Profile(output, messages)
    assert result.matching(r"^Compute;.*\[runtime\] suspension;.*\[wait\] GC$") > 20
    assert not result.matching(r"^(Compute|Plant);.*Machinery\.(Compute|Plant).*\[wait\] (event|sleep|idle)$")
    assert result.matching(r"^(Compute|Plant);.*\[wait\] lock$") < 0.05 * result.matching(r"\[wait\] GC$")
    for thread in ("Finalizer", "Debugger", *["Server GC"] * bool(env)):
        blocked = result.matching(rf"^\.NET {thread}.*\[wait\] (?!CPU|GC)")
        assert result.matching(rf"^\.NET {thread}.*\[wait\] idle$") > 0.95 * blocked, thread
    assert profiles.output("report", capture, "--by", "thread") == output


@pytest.mark.parametrize("version", ["8", "11"])
def test_exceptions_are_counted_by_stack_and_type(targets, version):
    machinery.judge_exceptions(machinery.start(targets, version), 2000)


def test_exceptions_and_collections_in_every_format(targets, tmp_path):
    target, saved, capture = machinery.start(targets, "10"), tmp_path / "all.pb.gz", tmp_path / "capture"
    _, messages, _ = machinery.while_asked(target, ["throw 400", "pin 50", "collect 200"], "--event",
                                           "alloc,exception,gc", "-o", saved, "--record", capture, has_events=True)
    assert "of 400 total" in go_pprof("-top", "-sample_index=exceptions", saved)
    assert re.search(r"total +400 exceptions over .* a second", profiles.output("report", saved, "--format", "text"))
    for kind in ("alloc", "exception", "gc"):
        assert profiles.output("report", saved, "--event", kind) == profiles.output("report", capture, "--event", kind)
    allocations = profiles.Stacks(profiles.output("report", saved, "--event", "alloc"), "")
    assert allocations.matching(r"Machinery\.Pin;.*Int64\[\] \(pinned\)$") == allocations.matching(r"\(pinned\)") > 0
    assert allocations.matching(r"Machinery\.Plant;System\.Byte\[\] \(large\)$") > 0
    assert not allocations.matching(r"Node \(")
    pauses = profiles.Stacks(profiles.output("report", saved, "--event", "gc"), "")
    assert pauses.matching(r"Machinery\.Collect;.*\[collection\] gen\d, induced$") > 0
    summary = re.search(r"(\d+) gen0, (\d+) gen1 and (\d+) gen2 collections paused it for (\S+) ms", messages)
    *counts, total = summary.groups()
    assert pauses.total / 1e6 == pytest.approx(float(total), abs=0.1)
    assert f"gc: {sum(map(int, counts))} collections in" in messages


@pytest.mark.matrix
def test_the_incident_of_the_large_arrays(targets, tmp_path):
    orders, saved = Orders(targets, "9"), tmp_path / "alloc.pb.gz"
    orders.load("/export", 2)
    orders.load("/tiny", 2)
    orders.get("/export")
    status, _, messages = profiles.wait(profiles.start("profile", "--pid", orders.target.pid, "--event", "alloc",
                                                       "--seconds", 1, "-o", saved))
    first = r"\d+ gen2[^:]*, large allocations: [\d.]+ ms of pauses; triggered \d+ by Acme\.Exporter\.Render\b"
    assert status == 0 and re.match(first, messages.partition("dnprof: collections: ")[2]), messages
    assert re.match(first, profiles.output("report", saved, "--format", "text").partition("  GC        ")[2])
