"""`--event calls`: exact counts of a method's calls."""
import re
import shutil

import pytest

from harness import builds, calls, locks, machinery, profiles, publishing
from harness.daemons import go_pprof

pytestmark = pytest.mark.alone  # a profile of allocations would take one of the breakpoints
RELEASE = {"program": profiles.RELEASE}  # which searches the framework's methods several times as fast


@pytest.fixture
def targets(targets):
    with calls.breakpoints():
        yield targets


def fail(*arguments, **how):
    status, output, messages = profiles.wait(profiles.start("profile", *arguments, **how))
    assert output == ""
    return status, messages


# tests/bench/calls.py has the other half of the combinations.
@pytest.mark.parametrize("version, gc", [("8", calls.SERVER_GC), ("9", {}), ("10", calls.SERVER_GC), ("11", {})],
                         ids=["8 server", "9", "10 server", "11"])
def test_100_000_calls_count_as_100_000(targets, version, gc):
    result = calls.count_100_000(targets, version, gc, **RELEASE)
    assert "may be too low: 2 new bodies of code had no breakpoint" in result.messages
    assert "inlined are not seen" in result.messages


def test_precompiled_code_is_followed_into_the_jit(targets, tmp_path):
    assembly = builds.csharp("Calls")
    shutil.copytree(assembly.parent, tmp_path / "app")
    copy = shutil.copy(publishing.precompiled(assembly, "10"), tmp_path / "app")
    target = calls.start(targets, "10", assembly=copy, env=calls.QUICK_TIERS)
    count = calls.Count(target, r"Calls::Counted\(", "--raw-names", **RELEASE)
    made = calls.climb_tiers(count, "once 1")
    count.drive("once", 100)
    result = count.finish()
    assert result.total == made + 100 and 0 < result.count(lambda stack: stack[-1].endswith("[PreJIT]")) < made


def test_an_on_stack_replacement_is_no_call(targets):
    env = {"DOTNET_TC_CallCounting": "0", "DOTNET_PerfMapEnabled": "3"}
    target = calls.start(targets, "9", "loop", 1, env=env)
    count = calls.Count(target, r"^Calls\.Loop$", **RELEASE)
    assert target.ask("loop 1000000 loop 1000000 loops 5") == "done"
    result = count.finish()
    assert re.search(r"Calls::Loop.*OSR", target.name_files()[0].read_text())
    assert result.total == 7 and result.is_exact, result.messages


def test_loops_awaits_boxes_and_forks_add_no_calls(targets):
    target = calls.start(targets, "8", *"loops 1 await 1 boxed 1 spawn 1".split(), env=calls.WITHOUT_TIERS)
    count = calls.Count(target, r"^(Calls\.(Loop|Awaiting)|Square\.Area)$", **RELEASE)
    assert target.ask("loops 7 spawn 2 await 11 boxed 13") == "done"
    result = count.finish()
    assert [result.under(name) for name in ("Calls.Loop", "Calls.Awaiting", "Square.Area")] == [7, 11, 13]
    assert result.total == 31 and result.is_exact, result.messages


def test_beside_cpu_time_in_pprof_and_in_a_capture(targets, tmp_path):
    target = calls.start(targets, "11", "overloads", 1)
    capture, saved, replayed = tmp_path / "capture", tmp_path / "saved.pb.gz", tmp_path / "replayed.pb.gz"
    count = calls.Count(target, r"Calls::Overloaded\(string", "--event", "cpu,calls", "--hz", 999, "--record", capture,
                        "-o", saved)
    assert target.ask("overloads 150 race 100") == "done"
    assert count.finish().calls == 300
    profiles.output("report", capture, "-o", replayed)
    for path in saved, replayed:
        counted, timed = (profiles.Stacks(profiles.output("report", path, "--event", kind, "--format", "folded"), "")
                          for kind in ("calls", "cpu"))
        assert counted.total == counted.under("Calls.Overloaded") == 300
        assert timed.under("Calls.Race") > 10 and timed.under("Calls.Overloaded") < 100
        assert "calls of Calls.Overloaded: those that the compiler has inlined" in go_pprof("-comments", path)
    assert len({profiles.output("report", path, "--event", "calls") for path in (saved, capture)}) == 1


def test_by_endpoint(targets):
    orders = locks.Orders(targets, "10")
    orders.get("/ledger/read")
    count = calls.Count(orders.target, r"^Acme\.Ledger\.Read$", "--by", "endpoint", **RELEASE)
    for _ in range(20):
        orders.get("/ledger/read")
    result = count.finish()
    assert result.total == 20 and result.roots() == {"GET /ledger/read"}, result.stacks


def test_more_bodies_than_breakpoints(targets):
    target = calls.start(targets, "10")
    count = calls.Count(target, r"^Calls\.Generic$", **RELEASE)
    status, messages = fail("--pid", target.pid, "--event", "calls", "--method", "x", **RELEASE)
    assert status == 1 and "breakpoints are all in use" in messages
    assert target.ask("generics 1") == "done"
    excess = "matches 5 bodies of code, and the CPU has 4 breakpoints free (Calls.Generic has 5)"
    assert re.search(r"the count stopped after .*" + re.escape(excess), count.wait().messages)
    status, messages = fail("--pid", target.pid, "--event", "calls", "--method", r"^Calls\.Generic$", **RELEASE)
    assert status == 1 and excess in messages


def test_it_stops_before_it_slows_the_target(targets):
    target = calls.start(targets, "8", "hot", 1)
    count = calls.Count(target, r"^Calls\.Hot$", "--max-slowdown", 1, **RELEASE)
    while count.process.poll() is None:
        assert target.ask("hot 1000") == "done"
    result = count.wait()
    assert "about to take 1% of 10 s" in result.messages
    assert 50 <= int(re.search(r"and (\d+) ms in all", result.messages)[1]) <= 100


def test_the_kernel_stops_it_if_dnprof_stands_still(targets):
    target = calls.start(targets, "9", "hot", 1)
    count = calls.Count(target, r"^Calls\.Hot$", "--max-slowdown", 1, **RELEASE)
    with profiles.starved(count.process):
        assert target.ask("hot 100000000") == "done"
    result = count.wait()
    assert "the kernel switched a breakpoint off" in result.messages and 0 < result.total + result.lost < 200_000


def test_lost_calls_are_counted(targets):
    target = calls.start(targets, "11", "hot", 1)
    count = calls.Count(target, r"^Calls\.Hot$", **RELEASE)
    with profiles.starved(count.process):
        assert target.ask("hot 30000") == "done"
    result = count.finish()
    assert result.lost > 0 and result.total + result.lost == 30_000
    assert f"too low: the stacks of {result.lost} of 30000 calls were lost" in result.messages


def test_a_method_without_code_that_lasts(targets):
    target = calls.start(targets, "10", "generate", 1)
    status, messages = fail("--pid", target.pid, "--event", "calls", "--method", "dynamic. Generated", "--seconds", 0.1,
                            **RELEASE)
    assert status == 1 and "no method with code of its own matches" in messages
    assert "leaves out dynamic methods" in messages and "no calls could be counted" in messages


@pytest.mark.no_root
@pytest.mark.parametrize("options, text", [
    ("--event calls", "give --method"), ("--method a", "add --event calls"), ("--max-slowdown 5", "add --event calls"),
    ("--event calls --method (", "takes a regular expression"), ("--event calls --method a --hz 9", "drop --hz"),
    ("--event calls --method a --max-slowdown 101", "--max-slowdown takes")])
def test_wrong_usage(options, text):
    status, messages = fail("--pid", 1, *options.split())
    assert status == 2 and text in messages


@pytest.mark.parametrize("version", ["9", "11"])
def test_exceptions_by_endpoint(targets, tmp_path, version):
    orders, capture = locks.Orders(targets, version, env={"DOTNET_TC_CallCounting": "0"}), tmp_path / "capture"
    orders.get("/validate")
    process = profiles.start("profile", "--pid", orders.target.pid, "--event", "exception", "--by", "endpoint",
                             "--seconds", 600, "--perf-map", "never", "--record", capture)
    machinery.wait_for_events(orders.target, process)
    for _ in range(20):
        orders.get("/tiny")  # in turn, as a request that runs at the same time may cost a throw its endpoint
        orders.get("/validate")
    process.terminate()
    status, folded, messages = profiles.wait(process)
    result = profiles.Stacks(folded, messages)
    assert status == 0 and result.roots() == {"GET /validate"} and result.total == 440, messages
    assert result.matching(r"Validator\.ParseQuantity;.*ThrowFormatException;System\.FormatException$") == 400
    assert profiles.output("report", capture, "--by", "endpoint") == folded


def test_exceptions_of_an_older_runtime_have_no_request_and_say_so(targets):
    output, messages, _ = machinery.while_asked(machinery.start(targets, "8"), ["throw 100"], "--event", "exception",
                                                "--by", "endpoint", has_events=True)
    assert profiles.Stacks(output, messages).under("[no endpoint]") == 100
    assert "the request of 100 of its 100 exceptions is not known: that needs .NET 9" in messages
