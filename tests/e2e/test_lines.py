"""`--lines`: source lines from portable PDBs."""
import itertools
import re
import shutil

import pytest

from harness import builds, matrix, profiles, publishing
from harness.daemons import go_pprof

pytestmark = pytest.mark.side_by_side

SOURCE = (builds.SOURCES / "Lines.cs").read_text()
LINE = {mark: SOURCE[:SOURCE.index(f"// {mark}")].count("\n") + 1 for mark in ("hot", "caller")}
HOT = (f"Lines.RunAsync (Lines.cs:{LINE['caller']})", f"Lines.Loop (Lines.cs:{LINE['hot']})")
TIERS = {
    "untiered": {"DOTNET_TieredCompilation": "0"},
    "tiered": {"DOTNET_TC_BackgroundWorkerTimeoutMs": "0"},
    # Tier-0 code's debug data opens with its patchpoints.
    "tier 0": {"DOTNET_TC_OnStackReplacement_InitialCounter": "7fffffff", "DOTNET_TC_CallCounting": "0"},
}


def hot_share(result):
    return result.under(*HOT) / result.matching(r"Lines\.Loop")


@pytest.fixture
def app(tmp_path):
    """A copy that the test may change, whose PDB is no longer where the compiler wrote it."""
    return shutil.copytree(builds.csharp("Lines", debug="portable").parent, tmp_path / "app") / "Lines.dll"


def run(targets, assembly, *options, version="8", arguments=(), env=None):
    target = targets.start(builds.dotnet(version), assembly, *arguments, env=env)
    result = profiles.profile(target, *(options or ["--lines"]), seconds=0.5)
    targets.end_all()
    return result


@pytest.mark.parametrize("tiers, version", matrix.spread(
    itertools.product(TIERS, ["6", "7", *builds.CURRENT]),
    ("untiered", "6"), ("untiered", "10"), ("tiered", "8"), ("tiered", "11"), ("tier 0", "7"), ("tier 0", "9"),
    ("tier 0", "10"), ("tier 0", "11")))
def test_the_hot_line_is_the_right_one(targets, app, version, tiers, figure):
    share = hot_share(run(targets, app, version=version, env=TIERS[tiers]))
    assert share >= 0.9
    figure(f"{share:.1%}")


def test_an_embedded_pdb_and_a_collectible_assembly(targets):
    assembly = builds.csharp("Lines", debug="embedded")
    assert hot_share(run(targets, assembly)) >= 0.9
    assert hot_share(run(targets, assembly, arguments=["collectible"])) >= 0.9


def test_a_pdb_that_is_missing_elsewhere_or_of_another_build(targets, app, tmp_path):
    pdb = app.with_suffix(".pdb")
    shutil.move(pdb, tmp_path)
    result = run(targets, app)
    assert "Lines.pdb was not found" in result.messages and result.under("Lines.RunAsync", "Lines.Loop") > 0

    shutil.copy(builds.csharp("Lines", "\n" + SOURCE, debug="portable").with_suffix(".pdb"), pdb)
    result = run(targets, app)
    assert f"{pdb} does not match" in result.messages and result.matching(r"\.cs:") == 0
    assert hot_share(run(targets, app, "--pdb-dir", tmp_path)) >= 0.9
    assert "Lines was built without a portable PDB" in run(targets, builds.csharp("Lines")).messages


def test_pprof_carries_file_and_line(targets, app, tmp_path):
    target = targets.start(builds.dotnet("8"), app)
    assert profiles.wait(profiles.begin(target, "--lines", "-o", tmp_path / "a.pb.gz", seconds=0.5))[0] == 0
    assert re.search(rf"Lines\.Loop /.*/Lines\.cs:{LINE['hot']}\n", go_pprof("-top", "-lines", tmp_path / "a.pb.gz"))
    assert hot_share(profiles.Stacks(profiles.output("report", "--lines", tmp_path / "a.pb.gz"), "")) >= 0.9
    assert ".cs:" not in profiles.output("report", tmp_path / "a.pb.gz")


@pytest.mark.parametrize("version", ["6", *builds.CURRENT])
def test_precompiled_lines_are_those_of_the_runtimes_own_stack_trace(targets, version, tmp_path, figure):
    app = builds.csharp("Traced", debug="embedded")
    shutil.copytree(app.parent, tmp_path, dirs_exist_ok=True)
    shutil.copy(publishing.precompiled(app, version), tmp_path)
    target = targets.start(builds.dotnet(version), tmp_path / app.name)
    expected = target.read_line().split()
    result = profiles.profile(target, "--lines", "--raw-names", seconds=0.3)
    stack = max(result.stacks, key=result.stacks.get)
    ours = re.findall(r" \((\S+:\d+)\)(?:;|$)", ";".join(stack[:-1]))
    # For code that belongs to no IL the runtime gives the method's first line, and dnprof none.
    assert any(ours == expected[:left_out] + expected[left_out + 1:] for left_out in range(len(expected) + 1))
    precompiled = sum("[PreJIT] (" in frame for frame in stack)
    assert precompiled >= 5
    figure(f"{len(ours)} of {len(expected)} lines, {precompiled} of them precompiled")
