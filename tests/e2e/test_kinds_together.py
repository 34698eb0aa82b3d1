"""`--event cpu,wall,alloc` beside a profile of each kind alone, all of the same work in the same process."""
import gzip
import re

import pytest

from harness import builds, profiles
from harness.daemons import go_pprof
from harness.pyroscope import fields
from harness.targets import PROCESS_INFO, wait_until

HZ = 499
SAMPLES, TIMES = 2, 1000  # fields of a pprof file and of its samples


def begin(target, kinds, *options):
    rate = [] if kinds == "alloc" else ["--hz", HZ]
    process = profiles.start("profile", "--pid", target.pid, "--seconds", 600, "--event", kinds, *rate,
                             "--perf-map", "never", *options)
    profiles.wait_for_sampling(process)
    return process


def finish(process):
    status, folded, messages = profiles.wait(process)
    assert status == 0, messages
    return profiles.Stacks(folded, messages)


def of_the_work(stacks):
    return stacks.without(lambda stack: "Memory.Allocate" not in stack)


def test_each_kind_gives_what_it_gives_alone(targets, tmp_path, figure):
    target = targets.start(builds.dotnet("8"), builds.csharp("Memory"))
    saved, capture = tmp_path / "together.pb.gz", tmp_path / "capture"
    runs = {kind: begin(target, kind) for kind in ("cpu", "wall", "alloc")}
    runs["together"] = begin(target, "cpu,wall,alloc", "-o", saved, "--record", capture)
    # The runtime has a thread for commands, and one for each stream. So the three kinds share one stream.
    wait_until(lambda: target.of_each_thread("comm").count(".NET EventPipe\n") == 3, "both streams are open")
    target.command(PROCESS_INFO)
    enough = target.cpu_seconds() + 3
    while target.cpu_seconds() < enough:
        target.tell("allocate 4000000")
        target.read_line()
    for process in runs.values():
        process.terminate()
    alone = {name: finish(process) for name, process in runs.items()}
    assert re.findall(r"(\w+): \d+ samples in .*: 0 lost", alone["together"].messages) == ["cpu", "wall", "alloc"]
    together = {kind: profiles.Stacks(profiles.output("report", saved, "--event", kind), "")
                for kind in ("cpu", "wall", "alloc")}

    # Both streams get the very same events. Timers are each run's own, so their counts agree only closely.
    assert of_the_work(together["alloc"]).stacks == of_the_work(alone["alloc"]).stacks != {}
    for kind in ("cpu", "wall"):
        ours, theirs = of_the_work(together[kind]), of_the_work(alone[kind])
        assert theirs.total > HZ and ours.total == pytest.approx(theirs.total, rel=0.1)
        for method in ("Memory.MakeApple", "Memory.MakePear"):
            assert ours.under(method) / ours.total == pytest.approx(theirs.under(method) / theirs.total, abs=0.08)
        figure(f"{kind}: {ours.total} samples together, {theirs.total} alone")
    assert together["cpu"].matching(r"\[wait\]") == 0 < together["wall"].matching(r"\[wait\]")

    profiles.output("report", capture, "-o", tmp_path / "replayed.pb.gz")
    assert gzip.decompress((tmp_path / "replayed.pb.gz").read_bytes()) == gzip.decompress(saved.read_bytes())
    for kind in together:
        by_tid = of_the_work(profiles.Stacks(profiles.output("report", saved, "--event", kind, "--by", "tid"), ""))
        assert by_tid.roots() == {str(target.pid)}
    assert all(TIMES in fields(sample) for sample in fields(gzip.decompress(saved.read_bytes()))[SAMPLES])
    assert f"of {together['wall'].total} total" in go_pprof("-top", "-sample_index=wall_samples", saved)
