"""Code that is made, and freed, while the program runs."""
import re
from pathlib import Path

import pytest

from harness import builds, matrix
from harness.profiles import is_named, profile, reaches_entry
from harness.targets import in_mount_namespace

NEVER = ["--perf-map", "never"]
OWN_MAP = {"DOTNET_PerfMapEnabled": "3"}


def check_churn(result, figure):
    """Code named `Long3_17` calls `Marks.Long3` and nothing else."""
    named = {"Long": 0, "Short": 0}
    total = dict(named)
    for stack, count in result.stacks.items():
        for caller, callee in zip(stack, stack[1:]):
            if mark := re.fullmatch(r"Marks\.((Long|Short)\d)", callee):
                total[mark[2]] += count
                if caller not in ("[dynamic]", "[cut] no unwind table", "[cut] no valid caller"):
                    assert re.fullmatch(rf"(\[dynamic\] |Made\.Outer\.Inner\.){mark[1]}_\d+", caller), stack
                    named[mark[2]] += count
    assert total["Long"] > 1000 and total["Short"] > 100
    assert named["Long"] >= 0.95 * total["Long"]
    figure(f"{named['Long'] / total['Long']:.1%} named of those that live a second, "
           f"{named['Short'] / total['Short']:.1%} of those that live 1 to 19 ms")


@pytest.mark.parametrize("version, options", [("9", ["--jitdump"]), ("10", NEVER),
                                              *matrix.rest(("6", []), ("8", []), ("11", []))])
def test_dynamic_methods_never_get_each_others_names(targets, figure, version, options):
    check_churn(profile(targets.workload("churn", version=version), *options, seconds=5), figure)


def test_the_churn_does_reuse_addresses(targets, figure):
    target = targets.workload("churn", env=OWN_MAP)
    check_churn(profile(target, seconds=4), figure)
    starts = re.findall(r"^(\S+) .*dynamicClass::(?:Long|Short)", Path(f"/tmp/perf-{target.pid}.map").read_text(), re.M)
    assert len(set(starts)) < len(starts) / 4


@pytest.mark.parametrize("load, version", [("assembly-churn", "10"), ("heap-churn", "8"),
                                           *matrix.rest(("assembly-churn", "6"))])
def test_no_wrong_name_when_whole_heaps_are_freed(targets, figure, load, version):
    check_churn(profile(targets.workload(load, version=version), *NEVER, seconds=5), figure)


def test_no_wrong_name_when_the_map_stops_on_a_full_disk(targets, figure):
    target = targets.start(*in_mount_namespace("mount -t tmpfs -o size=1m none /mnt"),
                           builds.dotnet("8"), builds.csharp("Workloads"), "churn",
                           env={**OWN_MAP, "DOTNET_PerfMapJitDumpPath": "/mnt"})
    with pytest.raises(OSError):
        (target.proc / "root/mnt/filler").write_bytes(bytes(2 << 20))
    result = profile(target, seconds=6)
    check_churn(result, figure)
    assert "its disk is full" in result.messages


@pytest.mark.side_by_side
@pytest.mark.parametrize("version, options", [("8", []), ("9", ["--jitdump"]), ("10", []), ("10", NEVER), ("11", []),
                                              ("11", ["--jitdump"])])
def test_odd_names_stay_one_frame(targets, version, options):
    result = profile(targets.workload("odd-names", version=version), *options, seconds=1)
    callers = {stack[stack.index("Workloads.Burn") - 1] for stack in result.stacks if "Workloads.Burn" in stack}
    assert callers == {"[dynamic] Semi:colon", "[dynamic] Two 7f0000001000 10 lines", "[dynamic] Größe_计算",
                       "[dynamic] After", "[dynamic] Ends in_42", "[dynamic] Red [31m", "Workloads.Größe_计算"}


@pytest.mark.parametrize("load, caller", [
    (["emitted", 0], "Made.Outer.Inner.Work"), (["emitted", 4000], "Made.Outer.Inner.Work"),
    (["bytes"], "Workloads.Plugin"), (["collectible"], "Workloads.Plugin"),
], ids=["emitted", "large emitted", "bytes", "collectible"])
@pytest.mark.parametrize("version", matrix.spread(builds.ALL, "6", "9", "11"))
def test_assemblies_without_a_file(targets, version, load, caller):
    result = profile(targets.workload(*load, version=version), *NEVER, seconds=0.4)
    assert result.under(caller, "Workloads.Burn") == result.under("Workloads.Burn") > 100
    result.assert_share(is_named, 1)


def test_mono(targets):
    target = targets.start("mono", "--jitmap", builds.for_mono("OnMono"))
    result = profile(target, seconds=1)
    expected = ("Sample.OnMono.Main", "Sample.Outer<>.Inner.Work", "Sample.OnMono.Guarded", "Sample.OnMono.Spin")
    assert result.under(*expected) > 0.95 * result.total
    result.assert_share(reaches_entry, 0.95)
    assert result.summary["inexact"] > 0.95 * result.total and "named from its perf map" in result.messages
    assert target.name_files()


@pytest.mark.parametrize("version", builds.ALL)
def test_generic_code_over_a_collectible_type_is_named_from_its_own_assembly(targets, version):
    target = targets.workload("collectible-generics", version=version, env={"DOTNET_TC_CallCounting": "0"})
    result = profile(target, "--perf-map", "never", seconds=0.4)
    between = {frame for stack in result.stacks if "Workloads.Item.CompareTo" in stack
               for frame in stack[stack.index("Workloads.SortItems") + 1:stack.index("Workloads.Item.CompareTo")]}
    assert "System.Collections.Generic.GenericArraySortHelper<>.Sort" in between
    assert all(frame.startswith("System.") for frame in between), between
