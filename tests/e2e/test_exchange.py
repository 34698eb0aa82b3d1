"""Files for speedscope and the Firefox Profiler, and those of dotnet-trace."""
import json
import subprocess

import pytest

from harness import builds, machinery, microsoft_tools, profiles
from harness.browser import chromium, speedscope_rows
from harness.pprof_files import steady, timed
from harness.profiles import output

HOSTILE = 'App."</script>\\'


@pytest.fixture
def threads(tmp_path):
    return timed(tmp_path / "a.pb.gz", "cpu", [
        steady("App.Main;App.Early", 30, end=300, thread="first", tid="8"),
        steady(f"App.Main;App.Main;{HOSTILE}", 50, start=1000, end=1500, thread="first", tid="8"),
        steady("App.Run", 20, start=500, end=700, thread="second", tid="9")])


@pytest.mark.no_root
def test_speedscope_opens_both_exports_with_our_totals(threads, tmp_path):
    with chromium() as browser:
        for name in ("a.speedscope.json", "a.firefox.json"):
            output("report", threads, "-o", tmp_path / name)
            assert speedscope_rows(browser, tmp_path / name) == {
                "App.Main": ["800.00ms", "0.00ns"], "App.Early": ["300.00ms"] * 2, HOSTILE: ["500.00ms"] * 2,
                "800.00ms": ["1", "first"], "200.00ms": ["2", "second"]}  # its list of threads
    first, second = json.loads((tmp_path / "a.speedscope.json").read_text())["profiles"]
    assert (first["name"], second["name"]) == ("first (8)", "second (9)")
    assert [event["at"] // 10**6 for event in second["events"]] == [500, 700]


@pytest.mark.no_root
def test_the_firefox_profiler_reads_its_export(threads, tmp_path):
    def ask(*arguments):
        return subprocess.run([builds.TOOLS_DIR / "node/node_modules/.bin/profiler-cli", *arguments], check=True,
                              env={**builds.ENVIRONMENT, "HOME": tmp_path, "PROFILER_CLI_SESSION_DIR": tmp_path},
                              capture_output=True, text=True).stdout

    output("report", threads, "-o", tmp_path / "a.firefox.json")
    ask("load", tmp_path / "a.firefox.json")
    try:
        answer = json.loads(ask("thread", "functions", "--thread", "t-0", "--json"))
    finally:
        ask("stop")
    assert answer["friendlyThreadName"] == "first (8)" and answer["context"]["rootRange"] == {"start": 0, "end": 1500}
    assert {row["name"]: (row["selfSamples"], row["totalSamples"]) for row in answer["functions"]} == {
        "App.Main": (0, 80), "App.Early": (30, 30), HOSTILE: (50, 50)}


@pytest.mark.side_by_side
@pytest.mark.parametrize("version", ["8", "11"])
def test_our_totals_of_a_trace_are_those_of_trace_event(targets, tmp_path, figure, version):
    target, path = machinery.start(targets, version), tmp_path / "a.nettrace"
    tracer = microsoft_tools.begin_trace(targets, target, path,
                                         f"{microsoft_tools.SAMPLES},Microsoft-Windows-DotNETRuntime:0x8019:5")
    for line in ("throw 400", "allocate 100", "compute 300"):
        target.ask(line)
    target.process.stdin.close()
    assert tracer.process.wait(60) == 0
    theirs = microsoft_tools.read_trace(path)

    def ours(kind, *options):
        return profiles.Stacks(output("report", path, "--event", kind, *options), "")

    wall, allocated, thrown = ours("wall", "--by", "tid"), ours("alloc"), ours("exception")
    assert {tid: wall.count(lambda stack: stack[0] == tid) for tid in wall.roots()} == theirs["thread"]
    for method in ("Machinery.Compute", "Machinery.Allocate", "Machinery.Main", "System.Threading.Thread.Join"):
        assert wall.under(method) == theirs["method"][method] > 0
    assert allocated.total == theirs["alloc"].total() and allocated.under("Node") == theirs["alloc"]["Node"] > 0
    assert thrown.total == theirs["exception"].total() == 400 and thrown.matching("Often;.*Refusal$") == 300
    wall.assert_share(profiles.is_named, 0.99)
    figure(f"{wall.total} samples, {allocated.total} bytes and {thrown.total} exceptions, as TraceEvent counts them")

    path.write_bytes(path.read_bytes()[:path.stat().st_size // 2])
    assert "is cut short" in profiles.wait(profiles.start("report", path))[2]
