"""Differences of jobs and of several runs, the gate for CI, stretches of time, and the JSON report."""
import json

import pytest

from harness import profiles
from harness.pprof_files import steady, timed
from harness.profiles import output

pytestmark = pytest.mark.no_root

JOB = ["# job: a command, from its start to its exit"]


def run(*arguments):
    return profiles.wait(profiles.start(*arguments))


def as_json(*arguments):
    (profile,) = json.loads(output(*arguments, "--format", "json"))["profiles"]
    return profile, {method["name"]: method for method in profile["methods"]}


@pytest.fixture
def job(tmp_path):
    def make(work, rest=400, name="App.Work"):
        return timed(tmp_path / f"{work}-{rest}.pb.gz", "cpu",
                     [steady(f"App.Main;{name}", work), steady("App.Main", rest)], JOB)

    return make


def test_jobs_are_compared_by_their_totals(job):
    text = output("diff", job(600), job(900, 1700))
    assert "+160.0% in all, or 2.6 times as much" in text and "neither is scaled" in text
    assert "     6.0 s     9.0 s    +3.0 s  App.Work\n" in text.split("Shrank")[0]


@pytest.mark.parametrize("options, status", [
    (["--fail-above", "19"], 3), (["--fail-above", "20.5%"], 0), (["--fail-above", "30", "--focus", "Work"], 3),
    (["--fail-above", "34", "--focus", "Work"], 0), (["--fail-above", "1", "--focus", "Typo"], 1),
    (["--fail-above", "1", "--scale", "total"], 2), (["--fail-above", "-5"], 2), (["--fail-above", "ten"], 2), ([], 0)])
def test_the_gate(job, options, status):
    found, printed, messages = run("diff", job(600), job(800), *options)
    assert found == status, messages
    assert ("App.Work" in printed) == (status in (0, 3)) and ("grew by" in messages) == (status == 3)


def test_a_renumbered_lambda_is_no_regression(job):
    files = job(600, name="App.Main.lambda#3"), job(601, name="App.Main.lambda#4")
    assert as_json("diff", *files)[1]["App.Main.lambda"]["noise"] == {"self": True, "total": True}


def test_several_runs_give_the_noise_between_them(job):
    def compare(before, after):
        return as_json("diff", "--before", *map(job, before), "--after", *map(job, after))

    profile, methods = compare([1000, 2000, 1500], [1400, 2400, 1900])
    assert profile["noise"] and methods["App.Work"]["noise"]["self"]
    profile, methods = compare([1490, 1510, 1500], [1890, 1910])
    assert not profile["noise"] and not methods["App.Work"]["noise"]["self"] and methods["App.Main"]["noise"]["self"]
    assert (methods["App.Work"]["before"]["self"], methods["App.Work"]["self"]) == (3000, 3800)


@pytest.mark.parametrize("arguments", [["a"], ["a", "b", "c"], ["--before", "a"],
                                       ["a", "--before", "b", "--after", "c"],
                                       ["a", "b", "--format", "firefox"], ["a", "b", "--top", "3", "-o", "a.html"]])
def test_mistakes(arguments):
    assert run("diff", *arguments)[0] == 2


def test_a_stretch_of_time(tmp_path):
    path = timed(tmp_path / "a.pb.gz", "cpu", [steady("App.Early", 50, end=500), steady("App.Always", 200)])
    assert output("report", path, "--since", "+0.25", "--until", "+1s") == "App.Always 75\nApp.Early 25\n"
    assert output("report", path, "--since", "2026-12-25T03:10:01Z") == "App.Always 100\n"
    for options in (["--since", "+3"], ["--since", "+1", "--until", "+0.5"], ["--until", "+x"], ["--until", "+0"]):
        assert run("report", path, *options)[0] == 2, options
    (tmp_path / "a.folded").write_text("a 1\n")
    assert "need the times" in run("report", tmp_path / "a.folded", "--since", "+1")[2]


def test_a_wait_is_charged_to_the_app_and_idle_threads_are_left_out(tmp_path):
    path = timed(tmp_path / "a.pb.gz", "wall", [
        steady("App.Run;App.Pause;System.Threading.Thread.Sleep;[wait] sleep", 150, endpoint="GET /"),
        steady("App.Run", 50), steady("System.Threading.PortableThreadPool.Wait;[wait] idle", 400),
        steady("App.Main;System.Threading.Tasks.Task.Wait;[wait] event", 200)])
    assert "     1.5 s     75.0%  App.Pause: sleep\n" in output("report", path, "--top", 1)
    report = json.loads(output("report", path, "--format", "json", "--top", 1))
    assert report["version"] == 1 and report["findings"] == []
    (profile,) = report["profiles"]
    assert {key: value for key, value in profile.items() if key not in ("facts", "code")} == {
        "event": "wall", "unit": "samples", "period_ns": 10**7, "start_ms": 1798168200000, "seconds": 2, "total": 200,
        "out_of_focus": 0, "idle": 600, "packages": [],
        "waits": [{"name": "App.Pause", "reason": "sleep", "weight": 150}],
        "endpoints": [{"name": "GET /", "weight": 150}, {"name": "[no endpoint]", "weight": 50}],
        "methods": [{"name": "App.Run", "module": None, "package": None, "code": "app", "self": 50, "total": 200}]}
    assert as_json("report", path, "--idle")[0]["total"] == profiles.Stacks(output("report", path), "").total == 800
