"""Each rule of findings, on a made-up profile in which it must fire, and on a like one in which it must not."""
import json
import shlex
import subprocess

import pytest

from harness.pprof_files import steady, timed
from harness.profiles import output

pytestmark = pytest.mark.no_root

POOL = {"thread": ".NET TP Worker"}
REST = [steady(f"App.Main;App.Part{index}", 20) for index in range(5)]
REGEX = "App.Main;App.Match;System.Text.RegularExpressions.Regex.ctor;System.String.Concat"
OPTIONS = "App.Main;App.Send;System.Text.Json.JsonSerializerOptions.GetTypeInfoNoCaching"
SUBSCRIBER = "[root] static App.Bus.Changed;System.Action;System.Object[];System.Action;App.Session"
JOB = "# job: a command, from its start to its exit"


def requests(*counts):
    return [steady(f"App.Handle{index};System.String.Concat", count, endpoint=f"GET /{index}")
            for index, count in enumerate(counts)]


def bursts(*starts):
    return [("App.Timer;App.Rebuild", [start + 10 * step for start in starts for step in range(15)], {}), *REST]


# The rule, the event, the share and the method; the rows for which it fires; and some for which it does not.
CASES = [
    ("collector", "cpu", 0.25, "App.Render",
     [steady("App.Render;[runtime] allocation;[runtime] GC", 40), steady("App.Render", 20), *REST],
     [steady("App.Render;[runtime] allocation;[runtime] GC", 20), steady("App.Render", 40), *REST]),
    ("collector", "gc", 0.15, "App.Render",
     [steady("App.Render;[collection] gen2", 10), steady("App.Tiny;[collection] gen0", 20)],
     [steady("App.Render;[collection] gen2", 15)]),
    ("exceptions", "cpu", 0.2, "App.Parse", [steady("App.Parse;System.Int32.Parse;[runtime] exception", 25), *REST],
     [steady("App.Parse;[runtime] exception;App.Filter", 25), *REST]),
    ("exceptions", "exception", 0.75, "App.Parse", [steady("App.Parse;E", 300), steady("App.Find;E", 100)],
     [steady("App.Parse;E", 150)]),
    ("blocked-pool", "wall", 0.8, "App.Bridge", [steady("App.Bridge;[wait] event", 400, **POOL), *REST],
     [steady("App.Bridge;[wait] event", 400, thread="own"), steady("App.Bridge;[wait] sleep", 200, **POOL), *REST]),
    ("lock-convoy", "wall", 2 / 3, "App.Read", [steady("App.Read;[wait] lock", 200), *REST],
     [steady("App.Read;[wait] lock", 80), *REST]),
    ("lock-convoy", "lock", 1, "App.Audit", [steady("App.Read;[held by];App.Audit;[wait] sleep", 200)],
     [steady("App.Read;[held by];App.Audit;[wait] sleep", 50)]),
    ("queue", "await", 0.75, "App.Quote",
     [steady("App.Quote;[await] SemaphoreSlim", 600, endpoint="GET /"),
      steady("App.Call;[await] socket", 200, endpoint="GET /")],
     [steady("App.Consume;[await] SemaphoreSlim", 600), steady("App.Call;[await] socket", 200, endpoint="GET /")]),
    ("warm-up", "cpu", 0.2, "App.Start", [steady("App.Start;[runtime] JIT", 25), *REST],
     [steady("App.Start;[runtime] JIT", 15), *REST]),
    ("spike", "cpu", 45 / 145, "App.Rebuild", bursts(100, 800, 1500), [steady("App.Timer;App.Rebuild", 45), *REST]),
    ("spike", "cpu", 30 / 130, "App.Rebuild", bursts(100, 1500), bursts(800)),
    ("dominant-endpoint", "cpu", 0.8, "App.Handle1", requests(10, 80, 10), requests(25, 50, 25)),
    ("dominant-endpoint", "cpu", 0.8, "App.Handle1", requests(10, 80, 10), requests(20, 80)),
    ("dominant-method", "cpu", 0.5, "App.Rank", [steady("App.Rank", 100, endpoint="GET /"), *REST],
     [steady("App.Rank", 100), *REST]),
    ("regex-per-call", "cpu", 0.2, "App.Match", [steady(REGEX, 25), *REST], [steady(REGEX, 25, end=400), *REST]),
    ("serializer-per-call", "cpu", 0.2, "App.Send", [steady(OPTIONS, 25), *REST], [steady(OPTIONS, 5), *REST]),
    ("static-event", "heap", 0.5, None, [steady(SUBSCRIBER, 10), steady("[root] stack;App.Cache", 10)],
     [steady("[root] static App.All;App.List;System.Object[];App.Session", 10)]),
]


def findings(path, *options):
    return json.loads(output("report", path, "--format", "json", *options))["findings"]


@pytest.mark.parametrize("rule, event, share, method, loud, quiet", CASES, ids=[" ".join(case[:2]) for case in CASES])
def test_a_rule_fires_and_stays_quiet(tmp_path, rule, event, share, method, loud, quiet):
    (found,) = findings(timed(tmp_path / "loud.pb.gz", event, loud))
    assert (found["rule"], found["event"], found["method"]) == (rule, event, method)
    assert found["share"] == pytest.approx(share) and f"{share:.0%}" in found["text"].replace(".0%", "%")
    assert output("report", tmp_path / "loud.pb.gz", "--format", "text").startswith(
        f"Findings\n  1. {found['text']}\n     $ {found['command']}\n\n")
    words = shlex.split(found["command"])
    if words[0] == "dnprof":
        assert (method or "App.Session") in output(*words[1:])
    else:
        assert words[:2] == ["sudo", "dnprof"] and words[3:5] == ["--pid", "7"]
    assert findings(timed(tmp_path / "quiet.pb.gz", event, quiet)) == []


def test_throttling(tmp_path):
    def after(throttled, **labels):
        return findings(timed(tmp_path / "a.pb.gz", "cpu", [*REST, steady("App.Busy", 30, **labels)],
                              [f"# throttled in {throttled} of 20 periods, for 900 ms"]))

    assert [(found["rule"], found["share"], found["method"]) for found in after(15)] == [
        ("throttling", 0.75, "App.Busy")]
    assert after(1) == [] and after(15, pid="8")[0]["method"] is None


def test_a_large_share_of_next_to_nothing_is_no_finding(tmp_path):
    assert findings(timed(tmp_path / "a.pb.gz", "cpu", [steady("App.Start;[runtime] JIT", 9)])) == []


def test_a_job_may_build_what_it_needs_and_is_launched_again(tmp_path):
    (found,) = findings(timed(tmp_path / "a.pb.gz", "cpu",
                              [steady(REGEX, 25), steady("App.Parse;[runtime] exception", 25), *REST], [JOB]))
    assert found["command"] == "sudo dnprof profile --event exception -- COMMAND"


def test_a_middleware_does_not_answer_for_a_handler_that_is_inlined_into_glue(tmp_path):
    stack = "App.Middleware;Microsoft.AspNetCore.Routing.EndpointMiddleware.Invoke;[dynamic] lambda_method;[wait] event"
    (found,) = findings(timed(tmp_path / "a.pb.gz", "wall", [steady(stack, 400, endpoint="GET /old", **POOL)]),
                        "--stacks", "physical")
    assert found["method"] is None and found["text"].endswith("100% of it for GET /old.")


def test_they_do_not_depend_on_how_the_stacks_are_shown(tmp_path):
    path = timed(tmp_path / "a.pb.gz", "cpu", bursts(100, 800, 1500))
    assert findings(path) == findings(path, "--by", "pid", "--hide", "App", "--raw-names", "--stacks", "physical") != []
    assert findings(path, "--focus", "Rebuild") == findings(path, "--until", "+0.5") == []


def test_a_name_stays_one_word_of_the_command(tmp_path):
    name = "GET /'; touch made; '$(touch made)`touch made`"
    rows = [steady("App.Handle;System.String.Concat", 80, endpoint=name), *requests(10, 10)]
    (found,) = findings(timed(tmp_path / "it's.pb.gz", "cpu", rows))
    words = subprocess.run(["sh", "-c", f"printf '%s\\n' {found['command']}"], cwd=tmp_path, capture_output=True,
                           text=True).stdout.splitlines()
    assert words[2] == str(tmp_path / "it's.pb.gz") and words[-1] == f"endpoint={name}"
    assert not (tmp_path / "made").exists()
