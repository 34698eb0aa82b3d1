"""PowerShell, the compilers of C# and F#, Garnet and two ASP.NET Core services, each attached to late."""
import re

import pytest

from harness import judges, machinery, matrix, profiles, programs, store
from harness.profiles import UNNAMED_MANAGED, is_named, profile, reaches_entry

CASES = [(programs.powershell, "10", "System.Management.Automation.")]
CASES += [(programs.compiler, "9", "Microsoft.CodeAnalysis.CSharp.")]
CASES += [(programs.shop, "11", "Shop.Catalog.Search")]
CASES += matrix.rest((programs.shop, "8", "Shop.Catalog.Search"))
MANAGED = re.compile(r"\[dynamic\] .*|[A-Z][\w<>,]*\.[^:]*[^\]]")


def judge(target, figure):
    counts = judges.by_jitdump(target, 1000)
    assert counts["compiled"] > 100
    figure(f"the runtime agrees on {counts['precompiled']} precompiled, {counts['compiled']} JIT and "
           f"{counts['dynamic']} dynamic methods; {counts['freed']} were freed")


def assert_whole_and_named(result, prefix, figure):
    assert result.total > 1500 and result.summary["lost"] == 0
    assert result.summary["inexact"] <= 0.005 * result.total
    assert result.matching(re.escape(prefix)) > result.total / 20
    whole = result.assert_share(reaches_entry, 0.995)
    named = result.assert_share(is_named, 0.995)
    assert result.summary["unnamed"] == result.total - result.count(is_named)

    def count_frames(pattern):
        return sum(count for stack, count in result.stacks.items() for frame in stack if pattern.fullmatch(frame))

    named_frames = count_frames(MANAGED) / (count_frames(MANAGED) + count_frames(UNNAMED_MANAGED))
    assert named_frames >= 0.999
    figure(f"of {result.total} samples {whole:.2%} whole, {named:.2%} named, {result.summary['inexact']:.0f} inexact; "
           f"{named_frames:.3%} of managed frames named")


@pytest.mark.parametrize("start, version, prefix", CASES, ids=["powershell 10", "compiler 9", "shop 11", "shop 8"])
def test_stacks_are_whole_and_names_are_the_runtimes(targets, figure, start, version, prefix):
    target = start(targets, version)
    assert_whole_and_named(profile(target, seconds=4, hz=799), prefix, figure)
    target.enable_perf_map(2)
    judge(target, figure)


@pytest.mark.parametrize("start, prefix", [(programs.shop, "Shop."), *matrix.rest((programs.compiler, "Microsoft."))],
                         ids=["shop", "compiler"])
def test_net_6(targets, figure, start, prefix):
    assert_whole_and_named(profile(start(targets, "6"), seconds=4, hz=799), prefix, figure)
    judge(start(targets, "6", env={"DOTNET_PerfMapEnabled": "2"}), figure)


@pytest.mark.matrix
def test_powershell_without_a_perf_map(targets, figure):
    result = profile(programs.powershell(targets), "--perf-map", "never", seconds=4, hz=799)
    assert_whole_and_named(result, "System.Management.Automation.", figure)


def assert_nearly_all_are_whole_and_named(target, prefix, figure):
    """With sanitizers, dnprof falls behind while it meets so much code for the first time."""
    process = profiles.begin(target, seconds=600, hz=1999, program=profiles.RELEASE)
    profiles.wait_for_sampling(process)
    target.wait_for_work(4.5)
    result = profiles.interrupt(process)
    assert result.total > 6000 and result.summary["lost"] == 0
    assert result.matching(re.escape(prefix)) > result.total / 20
    share = result.assert_share(lambda stack: reaches_entry(stack) and is_named(stack), 0.999)
    figure(f"{share:.2%} of {result.total} samples are whole and named")


@pytest.mark.parametrize("start, prefix", [(programs.garnet, "Garnet.server."),
                                           (programs.fsharp_compiler, "FSharp.Compiler.")], ids=["Garnet", "fsc"])
def test_other_real_programs(targets, figure, start, prefix):
    assert_nearly_all_are_whole_and_named(start(targets, "10"), prefix, figure)


def test_a_service_on_real_libraries(targets, tmp_path, figure):
    target, port = store.start(targets, "10", programs.PROMOTES_AT_ONCE)
    programs.load(targets, port, store.ROUTES, tmp_path)
    target.wait_for_work(8)
    assert_nearly_all_are_whole_and_named(target, "Store.", figure)

    process = profiles.start("profile", "-p", target.pid, "--seconds", 600, "--event", "alloc")
    machinery.wait_for_events(target, process)
    target.wait_for_work(9)
    process.terminate()
    allocated = profiles.Stacks(*profiles.wait(process)[1:])
    share = allocated.assert_share(lambda stack: stack[0] != "[truncated]" and is_named(stack), 0.999)
    deep = allocated.count(lambda stack: len(stack) > 101) / allocated.total
    figure(f"{share:.2%} of {allocated.total >> 20} MB allocated are whole and named; {deep:.2%} are past 100 frames")
