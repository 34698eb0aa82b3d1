"""Methods read as their authors wrote them: in Visual Basic, in F#, and after a hot reload."""
import pytest

from harness import builds, languages, profiles

pytestmark = pytest.mark.side_by_side

# The first tier inlines nothing, and turns no call into a jump.
UNOPTIMISED = {"DOTNET_TC_CallCounting": "0"}


def sample(target, *options):
    process = profiles.begin(target, *options, seconds=600)
    profiles.wait_for_sampling(process)
    target.wait_for_work(0.4)
    return profiles.interrupt(process)


def callers(result, callee):
    return {stack[stack.index(callee) - 1] for stack in result.stacks if callee in stack}


@pytest.mark.parametrize("version, options, env", [("8", ["--perf-map", "never"], {}),
                                                   ("10", [], {"DOTNET_PerfMapEnabled": "3"})])
def test_visual_basic(targets, version, options, env):
    target = targets.start(builds.dotnet(version), languages.visual_basic("Mill"), env={**UNOPTIMISED, **env})
    assert callers(sample(target, *options), "Mill.Burn") == {
        "Mill.GrindAsync", "Mill.GrindAsync.lambda#0", "Mill.Sacks", "Mill.Sieve.lambda#0", "Mill.Sieve.lambda#1",
        "Mill.Sieve.lambda#2", "Bin<>.Pour.lambda#0", "Bin<>.Tip.lambda#0"}


def test_fsharp(targets):
    result = sample(targets.start(builds.dotnet("10"), languages.fsharp("Till"), env=UNOPTIMISED))
    assert callers(result, "Till.burn") == {"Till.totalTask", "Till.receipts", "Till.discount.lambda#0",
                                            "Till.discount.lambda#1", "Till.loop", "Till.Drawer.IDisposable.Dispose"}


@pytest.mark.parametrize("version", builds.CURRENT)
def test_hot_reload(targets, version):
    target = targets.start(builds.dotnet(version), builds.csharp("Reload"), languages.hot_reload(),
                           env={"DOTNET_MODIFIABLE_ASSEMBLIES": "debug"})
    result = sample(target, "--perf-map", "never", "--lines")
    assert {frame for stack in result.stacks for frame in stack if frame.startswith("Oven.")} - {"Oven.Heat"} == {
        "Oven.Step", "Oven.Heat (Live.cs:2)", "Oven.Bake", "Oven.Tray.Turn"}
    assert result.summary["unnamed"] == 0
    assert ";Oven.Tray 24\n" in profiles.output("heap", "--pid", target.pid, "--format", "folded")
