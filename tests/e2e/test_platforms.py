"""musl, composite images, Native AOT and runtime async. `make bench` tries every combination of them."""
import re
import shutil

import pytest

from harness import builds, judges, matrix, platforms, profiles, programs, publishing
from harness.profiles import profile

pytestmark = pytest.mark.side_by_side

SOURCE = (builds.SOURCES / "Library.cs").read_text()
COUNT_LINE = SOURCE[:SOURCE.index("return Count(")].count("\n") + 1


@pytest.mark.parametrize("platform, event", [
    ("musl 8", "cpu"), ("musl 11", "wall"), ("composite compressed 10", "wall"), ("AOT 8", "cpu"),
    *matrix.rest(("composite folder 10", "cpu"))])
def test_a_call_graph_is_exact(targets, tmp_path, figure, platform, event):
    figure(platforms.judge_graph(targets, platform, event, tmp_path))


@pytest.mark.parametrize("platform, event", [
    ("musl 10", "wall"), ("composite file 10", "cpu"), ("AOT 10", "wall"), ("AOT 11", "cpu")])
def test_framework_code_is_whole_and_named(targets, tmp_path, figure, platform, event):
    figure(platforms.judge_library(targets, platform, event, tmp_path))


def doctor(target):
    return profiles.output("doctor", "--pid", target.pid)


def has_lines(result):
    return result.matching(rf"Library\.RoundAsync \(Library\.cs:{COUNT_LINE}\);Library\.Count \(Library\.cs:\d+\)") > 10


@pytest.mark.parametrize("version, packing", [("6", "folder"), ("8", "compressed"), ("9", "file"), ("11", "folder")])
def test_composite_images_of_each_version(targets, tmp_path, version, packing):
    """A folder is deleted, as by a deployment. The PDB is then only where the compiler says, or where the user does."""
    library = platforms.library()
    parts = publishing.composite([library], version, ["System.Linq"])
    folder = tmp_path / "app"
    folder.mkdir()
    program = (publishing.self_contained(library, version, folder, parts) if packing == "folder" else
               publishing.single_file(library, version, packing == "compressed", folder, parts))
    target = targets.start(program, env={**platforms.UNPROMOTED, "DOTNET_PerfMapEnabled": "2"})
    shutil.copy(library.with_suffix(".pdb"), tmp_path if packing == "folder" else folder)
    if packing == "folder":
        shutil.rmtree(folder)
    result = profile(target, "--lines", *["--pdb-dir", tmp_path] * (packing == "folder"), "--perf-map", "never",
                     seconds=0.5)
    assert has_lines(result) and result.summary["unnamed"] == 0, result.messages
    assert profile(target, "--raw-names", seconds=0.3).matching(r"Library::Write\(.*\[PreJIT\]")
    assert re.search("^ok +names", doctor(target), re.M)
    judges.by_jitdump(target, 500)


def test_the_runtime_agrees_with_every_name_in_a_composite_image(targets, tmp_path, figure):
    target = platforms.start(targets, "composite compressed 10", platforms.library(), tmp_path)
    target.enable_perf_map(2)
    counts = judges.by_jitdump(target, 900)
    figure(f"{counts['precompiled']} precompiled methods")


def test_an_image_that_cannot_be_named_is_counted_and_named_itself(targets, tmp_path):
    """The runtime does without the list of the components' ids."""
    parts = publishing.composite([platforms.library()], "9", ["System.Linq"])
    program = publishing.self_contained(platforms.library(), "9", tmp_path, parts)
    image = (tmp_path / "App.r2r.dll").read_bytes()
    row = re.compile(rb"RTR\0.{12}(?:.{12})*?(\x76\0\0\0)", re.S).search(image).start(1)
    (tmp_path / "App.r2r.dll").write_bytes(image[:row] + b"\xf6" + image[row + 1:])
    target = targets.start(program, env=platforms.UNPROMOTED)
    result = profile(target, seconds=0.5)
    assert result.summary["unnamed"] == result.under("[App.r2r.dll]") > result.total / 2
    assert "could not be named is shown as [App.r2r.dll]" in result.messages
    assert result.under("[stub] ImportThunk") < result.total / 20 and not result.matching(r"Library\.")
    assert re.search(r"^warning +names: .*App\.r2r\.dll has \d+ precompiled methods that", doctor(target), re.M)


@pytest.mark.parametrize("version", matrix.spread(builds.CURRENT, "8", "10", "11"))
def test_the_compiler_agrees_with_every_name_of_native_aot(targets, tmp_path, version, figure):
    built = publishing.aot(platforms.library(), version)
    counts = judges.by_symbols(targets.start(shutil.copy(built, tmp_path)), built)
    assert counts["own"] > 10 and counts["named"] > 4000
    figure(str(dict(counts)))


@pytest.mark.matrix
def test_a_web_service_as_native_aot(targets, tmp_path, daemon, figure):
    built = publishing.aot(builds.csharp("Service", is_web=True, against="10"), "10", has_events=True)
    daemon.start()
    target = programs.serve(targets, [shutil.copy(built, tmp_path)], env=daemon.env("service"), warm_up=0)
    counts = judges.by_symbols(target, built)
    assert counts["own"] > 20
    result = platforms.sample(target, "cpu", 1999, 2)
    share = result.assert_share(lambda stack: profiles.reaches_entry(stack) and profiles.is_named(stack), 0.999)
    assert result.matching(r"Orders\.Checkout\.RunAsync;.*Orders\.Stock\.Find;") > 100
    assert re.search(rf"^ *{target.pid} +\S+ +10\.0\.\d+ .*Native AOT", profiles.output("ps"), re.M)
    daemon.wait_for_windows()
    assert daemon.query().under("Orders.Stock.Find") > 0
    figure(f"{share:.2%} of {result.total} stacks whole and named; {dict(counts)}")

    _, allocations, messages = profiles.wait(profiles.start("profile", "--pid", target.pid, "--event", "alloc",
                                                            "--seconds", 0.5))
    assert "System.String " in allocations and "but not their stacks" in messages and "NULL" not in allocations
    heap = profiles.Stacks(profiles.output("heap", "--pid", target.pid, "--format", "folded"), "")
    assert heap.under("Orders.Stock", "System.Collections.Generic.List<>", "Orders.Article[]", "Orders.Article")


@pytest.mark.parametrize("version", ["8", "11"])
def test_native_aot_has_lines_with_its_dbg_file_and_says_what_else_it_lacks(targets, tmp_path, version):
    built = publishing.aot(platforms.library(), version)
    target = targets.start(shutil.copy(built, tmp_path))
    assert "no lines: the .dbg file of Library was not found" in profile(target, "--lines", seconds=0.1).messages
    assert has_lines(profile(target, "--lines", "--pdb-dir", built.parent, seconds=0.4))
    shutil.copy(f"{built}.dbg", tmp_path)
    assert has_lines(profile(target, "--lines", seconds=0.4))
    for command in (["heap"], ["profile", "--event", "alloc", "--seconds", 0.2]):
        status, _, messages = profiles.wait(profiles.start(*command, "--pid", target.pid))
        assert status == 1 and "<EventSourceSupport>true</EventSourceSupport>" in messages
    assert re.search("ok +names: .*Native AOT.*\nwarning +diagnostics socket: .*EventSourceSupport", doctor(target))


def test_native_aot_without_its_table_of_methods(targets, tmp_path):
    built = publishing.aot(builds.csharp("Workloads"), "9", has_stack_traces=False)
    target = targets.start(shutil.copy(built, tmp_path), "split")
    result = profile(target, seconds=0.3)
    assert result.summary["unnamed"] == result.under("[managed code in Workloads]") > 0.9 * result.total
    assert "<StackTraceSupport>" in result.messages
    assert re.search("warning +names: .*<StackTraceSupport>", doctor(target))
    shutil.copy(f"{built}.dbg", tmp_path)
    assert profile(target, seconds=0.3).matching("Workloads__Seventy;.*Workloads__Spin") > 50


@pytest.mark.parametrize("how", ["JIT", "precompiled", "AOT"])
def test_a_runtime_async_method_stands_once(targets, tmp_path, how):
    assembly = builds.csharp("RuntimeAsync", against="11", flags=["-features:runtime-async=on"])
    shutil.copytree(assembly.parent, tmp_path, dirs_exist_ok=True)
    if how == "precompiled":
        shutil.copy(publishing.precompiled(assembly, "11"), tmp_path)
    command = [publishing.aot(assembly, "11")] if how == "AOT" else [builds.dotnet("11"), tmp_path / assembly.name]
    target = targets.start(*command, env={"DOTNET_TieredCompilation": "0"})
    result = platforms.sample(target, "cpu", 999, 0.7)
    paths = {";".join(stack).partition("DispatchContinuations;")[2].partition(";RuntimeAsync.Spin")[0]
             .replace("RuntimeAsync.", "") for stack in result.stacks if "RuntimeAsync.Spin" in stack}
    # Native AOT keeps no name for the form of an ordinary method that an async one calls.
    assert paths == {"ResumedAsync", "RoundsAsync;CallsThroughThunk;NeverWaitsAsync",
                     "RoundsAsync;" + ("[stub]" if how == "AOT" else "ReturnsTask"),
                     "RoundsAsync;RecursiveAsync;RecursiveAsync;RecursiveAsync"}


def test_a_suspended_runtime_async_method_has_a_type(targets):
    assembly = builds.csharp("RuntimeAsync", against="11", flags=["-features:runtime-async=on"])
    target = targets.start(builds.dotnet("11"), assembly, "allocate")
    allocations = profiles.output("profile", "--pid", target.pid, "--event", "alloc", "--seconds", 0.5)
    assert re.search(r"ResumedAsync;.*CompilerServices\.Continuation \d", allocations)
    assert "[unnamed type]" not in allocations
