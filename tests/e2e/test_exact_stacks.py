"""Stacks are compared, frame by frame, with the call graph of a generated program."""
import itertools
import os
import re
import shutil

import pytest

from harness import builds, call_graph, matrix, platforms, profiles, publishing
from harness.call_graph import CallGraph
from harness.profiles import begin, begin_with_map, finish, interrupt, profile

pytestmark = pytest.mark.side_by_side

# Set DNPROF_SEED to try other programs.
FIRST_SEED = int(os.environ.get("DNPROF_SEED", "1"))
TIERING = {
    "tiered": {},
    "optimised": {"DOTNET_TieredCompilation": "0"},
    "unpromoted": platforms.UNPROMOTED,
}


def start(targets, graph, version, env=None):
    return targets.start(builds.dotnet(version), graph.assembly(), env={**graph.environment(), **(env or {})})


def sample(target, *options, has_map=False):
    process = begin(target, *options, seconds=600, hz=call_graph.HZ)
    profiles.wait_for_map(process) if has_map else profiles.wait_for_sampling(process)
    target.wait_for_work(call_graph.CPU_SECONDS)
    return interrupt(process)


def assert_exact(graph, target, figure, *options, has_map=False):
    result = sample(target, *options, has_map=has_map)
    assert "exited" not in result.messages
    figure(graph.assert_promise_holds(result))
    assert not graph.shapes_not_seen(result)
    return result


@pytest.mark.parametrize("version, tiering", matrix.spread(
    itertools.product(builds.CURRENT, TIERING),
    ("8", "unpromoted"), ("9", "optimised"), ("10", "tiered"), ("11", "tiered"), ("11", "unpromoted")))
def test_current_runtimes(targets, figure, version, tiering):
    graph = CallGraph(FIRST_SEED + builds.CURRENT.index(version) * len(TIERING) + list(TIERING).index(tiering))
    target = start(targets, graph, version, TIERING[tiering])
    result = assert_exact(graph, target, figure, has_map=True)
    assert "perf map switched on" in result.messages and result.under("[stub] VirtualDispatch")
    if tiering == "unpromoted":
        tiers = profiles.profile_with_map(target, "--raw-names", cpu_seconds=1)
        assert tiers.matching(r"Graph::N\d+\(int32\)\[OptimizedTier1OSR\]") and tiers.matching(r"\[PreJIT\]")


@pytest.mark.parametrize("version, env, options, reason", [
    ("6", {}, [], "before .NET 8"),
    *matrix.rest(("7", {}, [], "before .NET 8")),
    ("10.0.0", {}, [], "can hang"),
    ("8", {"DOTNET_EnableDiagnostics": "0"}, [], "no diagnostics socket"),
    *matrix.rest(("9", {}, ["--perf-map", "never"], "--perf-map never")),
    ("10", {"DOTNET_EnableWriteXorExecute": "0"}, ["--perf-map", "never"], "--perf-map never"),
], ids=["6", "7", "10.0.0", "no diagnostics", "never", "never, without W^X"])
def test_without_a_perf_map(targets, figure, version, env, options, reason):
    graph = CallGraph(FIRST_SEED + builds.ALL.index(version))
    result = assert_exact(graph, start(targets, graph, version, env), figure, *options)
    assert re.search(f"no perf map: .*{reason}", result.messages)


@pytest.mark.parametrize("version, is_compressed", [("8", True), ("11", False), *matrix.rest(("6", False))])
def test_single_file(targets, figure, tmp_path, version, is_compressed):
    graph = CallGraph(FIRST_SEED)
    program = publishing.single_file(graph.assembly(), version, is_compressed, tmp_path)
    target = targets.start(program, env={**graph.environment(), **TIERING["unpromoted"]})
    program.unlink()
    result = assert_exact(graph, target, figure, "--perf-map", "never")
    result.assert_share(profiles.is_named, 1)
    assert result.summary["unnamed"] == 0


def test_names_outlive_a_compressed_single_file(targets, tmp_path):
    graph = CallGraph(FIRST_SEED)
    target = targets.start(publishing.single_file(graph.assembly(), "8", True, tmp_path),
                           env={**graph.environment(), **TIERING["unpromoted"]})
    process = begin_with_map(target)
    target.wait_for_work(2)
    target.process.kill()
    result = finish(process)
    assert result.matching(r"System\.Array\.Sort") and result.summary["unnamed"] < 0.01 * result.total


def test_self_contained_and_replaced_by_a_deployment(targets, figure, tmp_path):
    graph = CallGraph(FIRST_SEED)
    folder = tmp_path / "app"
    target = targets.start(publishing.self_contained(graph.assembly(), "9", folder),
                           env={**graph.environment(), **TIERING["unpromoted"]})
    shutil.rmtree(folder)
    publishing.self_contained(CallGraph(FIRST_SEED + 1).assembly(), "8", folder)
    result = assert_exact(graph, target, figure, "--perf-map", "never")
    assert f".NET {builds.patch('9')}" in result.messages and result.summary["unnamed"] == 0


def altered_runtime(targets, folder, graph, *changes):
    """.NET 11, with some of the text in which it describes itself replaced."""
    program = publishing.self_contained(graph.assembly(), "11", folder)
    content = (folder / "libcoreclr.so").read_bytes()
    for old, new in changes:
        assert old in content and len(old) == len(new)
        content = content.replace(old, new)
    (folder / "libcoreclr.so").write_bytes(content)
    return targets.start(program, env=graph.environment())


FUTURE = (b"@(#)Version 11.", b"@(#)Version 77.")


def test_a_later_version_that_keeps_its_contracts_needs_no_perf_map(targets, tmp_path):
    graph = CallGraph(FIRST_SEED)
    target = altered_runtime(targets, tmp_path, graph, FUTURE)
    result = profile(target, seconds=1)
    result.without(call_graph.is_of_another_thread).assert_share(graph.is_exact, 0.99)
    assert "no perf map: it is not known to be safe" in result.messages and "perf map alone" not in result.messages
    assert re.search(r"^ok +runtime: \.NET 77", profiles.output("doctor", "--pid", target.pid), re.M)


def test_a_version_with_other_contracts_falls_back_on_the_perf_map(targets, figure, tmp_path):
    graph = CallGraph(FIRST_SEED)
    target = altered_runtime(targets, tmp_path, graph, FUTURE, (b'"Loader":"c1"', b'"Loader":"c9"'))
    unhelped = profile(target, seconds=0.5)  # by default an unknown version is not asked
    assert unhelped.under("[jit]") and not unhelped.under("Graph.Main") and not unhelped.matching(r"\[stub\] ")
    result = sample(target, "--perf-map", "force", has_map=True)
    assert "unknown to dnprof: JIT code is named from the perf map alone" in result.messages
    figure(graph.assert_promise_holds(result))


def test_a_layout_that_fails_its_check_is_not_believed(targets, tmp_path):
    graph = CallGraph(FIRST_SEED)
    target = altered_runtime(targets, tmp_path, graph, (b'"FlagsAndTokenRange":18', b'"FlagsAndTokenRange":16'))
    assert not profile(target, "--perf-map", "never", seconds=0.3).matching(r"Graph\.")
    result = profiles.profile_with_map(target, cpu_seconds=1)
    assert result.messages.count("are not as it describes them: JIT code is named from the perf map alone") == 1
    result.without(call_graph.is_of_another_thread).assert_share(graph.is_exact, 0.98)


def test_the_judge_of_stacks_notices_any_lost_or_repeated_frame(targets):
    graph = CallGraph(FIRST_SEED)
    result = profile(start(targets, graph, "8"), seconds=0.5)
    checked = 0
    for stack in filter(graph.is_exact, result.stacks):
        assert not graph.is_exact(("[truncated]", *stack[1:]))
        nodes = [index for index, frame in enumerate(stack) if frame in graph.patterns]
        for part in (stack[:nodes[0]], stack[:nodes[0] - 1] + stack[nodes[-1] + 1:], ("clone3", *stack[nodes[-1]:])):
            assert not graph.is_exact(part) and not call_graph.is_of_another_thread(part), part
        for index in nodes[:-1]:
            assert not graph.is_exact(stack[:index] + stack[index:index + 1] + stack[index:]), stack
            if stack[index] != stack[nodes[-1]]:
                assert not graph.is_exact(stack[:index] + stack[index + 1:]), stack
                checked += 1
    assert checked > 100


@pytest.mark.parametrize("version, options", [
    ("6", []), ("8", ["--event", "wall"]), ("10", []), ("11", []), ("single file", []), ("musl 10", []),
    ("AOT 11", ["--event", "wall"]), *matrix.rest(("AOT 9", []))])
def test_return_addresses_that_a_collection_has_replaced(targets, tmp_path, figure, version, options):
    if version == "single file":
        target = targets.start(publishing.single_file(builds.csharp("Strained"), "8", False, tmp_path), "collect")
    elif " " in version:
        target = platforms.start(targets, version, builds.csharp("Strained"), tmp_path, "collect")
    else:
        target = targets.strained("collect", version=version)
    result = profile(target, *options, seconds=2, hz=1999)
    chain = ("Strained.Calls", "Strained.Outer", "Strained.Middle", "Strained.Inner")

    def is_exact(stack):
        ours = tuple(frame for frame in stack if frame in chain)
        has_caller = not ours or "Strained.Repeat" in str(stack)
        return profiles.reaches_entry(stack) and ours == chain[:len(ours)] and has_caller

    assert result.under(*chain) > 50
    figure(f"{result.assert_share(is_exact, 0.999):.2%} of {result.total} exact")
