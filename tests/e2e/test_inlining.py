"""Inlined methods as frames. tests/bench/inlining.py has the whole matrix."""
import re

import pytest

from harness import builds, inlining, profiles
from harness.browser import Page, chromium
from harness.daemons import go_pprof
from harness.inlining import EAGER, THIRTY, UNTIERED, WITH_TREES, InlinedCalls, at, sample, start
from harness.locks import Orders

pytestmark = pytest.mark.side_by_side


@pytest.mark.parametrize("version, server_gc", [("8", "0"), ("9", "1"), ("10", "0"), ("11", "1")])
def test_two_inlined_loops_have_their_shares_and_lines(targets, tmp_path, version, server_gc, figure):
    target = start(targets, version, "loops", env={**WITH_TREES, "DOTNET_gcServer": server_gc})
    result = sample(target, "--lines", "--record", tmp_path / "capture")
    assert profiles.parse_folded(profiles.output("report", tmp_path / "capture")) == result.stacks
    outer = at("Inlined.Run", "run"), at("Inlined.Wrapper", "wrapper")
    seventy = result.under(*outer, at("Inlined.Loops", "first"), at("Inlined.Middle", "middle"),
                           at("Inlined.Seventy", "seventy"))
    thirty = result.under(*outer, at("Inlined.Loops", "second"), at(THIRTY[-1], "thirty"))
    assert seventy > 0.8 * result.matching("Seventy") and thirty > 0.8 * result.matching("Thirty"), result.stacks

    profiles.output("report", tmp_path / "capture", "-o", tmp_path / "a.pb.gz")
    figure(inlining.assert_loops_read_right(profiles.Stacks(profiles.output("report", tmp_path / "a.pb.gz"), "")))


@pytest.mark.parametrize("version, env", [("8", EAGER), ("11", UNTIERED)], ids=["8 tiered", "11 untiered"])
def test_no_frame_is_wrong_in_a_generated_program(targets, version, env, figure):
    calls = InlinedCalls(int(version))
    figure(calls.assert_none_is_wrong(sample(calls.start(targets, version, env))))


def test_collectible_code(targets):
    inlining.assert_loops_read_right(sample(start(targets, "9", "loops", "collectible")))


def test_raw_names_pprof_and_the_page_mark_an_inlined_method(targets, tmp_path):
    sample(start(targets, "10", "loops"), "--record", tmp_path / "capture", cpu_seconds=0.1)
    targets.end_all()
    raw = profiles.output("report", "--raw-names", tmp_path / "capture")
    marked = {name for name in re.findall(r"::(\w+)[^;\n]* \[inlined\]", raw)}
    assert marked >= {"Wrapper", "Middle", "Seventy", "Thirty"} and not marked & {"Run", "Loops"}

    profiles.output("report", tmp_path / "capture", "-o", tmp_path / "a.pb.gz")
    listing = go_pprof("-raw", tmp_path / "a.pb.gz")
    assert "Inlined.Seventy [inlined]" in listing and "Inlined.Loops [inlined]" not in listing
    profiles.output("report", tmp_path / "a.pb.gz", "-o", tmp_path / "a.html")
    with chromium() as browser:
        page = Page(browser, tmp_path / "a.html")
        page.click("Inlined.Loops")
        assert page["details"].text.endswith("Inlined.Loops")
        page.click("Inlined.Seventy")
        assert page["details"].text.endswith("Inlined.Seventy (100% of it inlined)")
        page.assert_quiet()


@pytest.mark.parametrize("version, env", [("8", {}), ("10", {}), ("9", WITH_TREES)], ids=["8", "10", "9 with trees"])
def test_a_division_is_blamed_and_not_the_line_behind_it(targets, version, env, figure):
    result = sample(start(targets, version, "division", env=env), "--lines", cpu_seconds=0.2)
    wanted = [at("Inlined.Rank", "division"), *([at("Inlined.Mix", "mix")] if env else [])]
    share = result.under(*wanted) / result.matching(r"Inlined\.Rank")
    assert share >= 0.8 and bool(result.matching(r"Inlined\.Mix")) == bool(env), result.stacks
    figure(f"{share:.1%}")


def test_allocations_and_waits(targets):
    def stacks(target, event):
        return profiles.Stacks(profiles.output("profile", "--pid", target.pid, "--seconds", 0.5, "--event", event), "")

    made = stacks(start(targets, "10", "allocation"), "alloc")
    targets.end_all()
    assert made.matching(r"Inlined\.Allocate;Inlined\.Make;.*Byte\[\]$") == made.matching(r"Allocate;.*Byte\[\]$") > 0
    assert made.matching(r"Allocate;.*Char\[\]$") > 0 == made.matching(r"(Make|ctor);.*Char\[\]$")
    waits = stacks(start(targets, "8", "sleep"), "wall")
    assert waits.matching(r"Inlined\.Run;Inlined\.Nap;System\.Threading\.Thread\.Sleep;.*\[wait\] sleep$") > 0


@pytest.mark.parametrize("env, setting", [({}, "1"), ({"DOTNET_RichDebugInfo": "0"}, "0"),
                                          ({"COMPlus_RichDebugInfo": "0"}, "none")], ids=str)
def test_a_command_is_asked_for_trees_unless_the_user_has_chosen(tmp_path, env, setting):
    assert profiles.output("profile", "-o", tmp_path / "out", "--", "sh", "-c", "echo ${DOTNET_RichDebugInfo-none}",
                           env={**builds.ENVIRONMENT, **env}) == setting + "\n"


def test_doctor_says_whether_inlined_methods_are_shown(targets):
    def finding(target):
        return re.search("^ok +inlined methods: (.*)", profiles.output("doctor", "--pid", target.pid), re.M)[1]

    assert "start it with DOTNET_RichDebugInfo=1" in finding(start(targets, "8", "sleep", env={}))
    assert finding(start(targets, "8", "sleep")).startswith("shown")


@pytest.mark.matrix
def test_the_incident_of_the_division(targets):
    orders = Orders(targets, "10")
    orders.load("/score", 1)
    orders.target.wait_for_work(1)
    result = sample(orders.target, "--lines", hz=999)
    line = 1 + (builds.SOURCES / "Incidents.cs").read_text().split("x = Mix(x, seed)")[0].count("\n")
    assert result.under(f"Acme.Scoring.Rank (Incidents.cs:{line})") > 0.8 * result.matching(r"Scoring\.Rank") > 0
