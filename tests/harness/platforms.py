"""The ways in which .NET runs on x86-64, each of which can run a generated call graph and a load of framework code."""
import shutil

from harness import builds, call_graph, profiles, publishing
from harness.call_graph import CallGraph

SEED = 1
WHOLE_AND_NAMED_SHARE = 0.999
WAITS = {"Library.Sleeps": "[wait] sleep", "Library.Locks": "[wait] lock", "Library.Waits": "[wait] event"}
# Nothing is promoted, so the framework stays precompiled and long loops are replaced on the stack.
UNPROMOTED = {"DOTNET_TC_BackgroundWorkerTimeoutMs": "FFFFFF", "DOTNET_TC_CallCountThreshold": "FFFF",
              "DOTNET_TC_CallCountingDelayMs": "FFFFFF"}
ALL = ["installed 11", "musl 8", "musl 10", "musl 11", "composite folder 10", "composite file 10",
       "composite compressed 10", "AOT 8", "AOT 9", "AOT 10", "AOT 11"]


def library():
    return builds.csharp("Library", debug="portable")


def composite(version="10"):
    """One image serves both programs."""
    return publishing.composite([CallGraph(SEED).assembly(), library()], version)


def start(targets, platform, assembly, folder, *arguments):
    kind, version = platform.rsplit(" ", 1)
    environment = CallGraph.environment()
    if kind == "installed":
        return targets.start(builds.dotnet(version), assembly, *arguments, env=environment)
    if kind == "musl":
        program, environment = publishing.on_musl(assembly, version, folder)
    elif kind == "AOT":
        program = shutil.copy(publishing.aot(assembly, version), folder)
    elif kind == "composite folder":
        program = publishing.self_contained(assembly, version, folder, composite(version))
    else:
        program = publishing.single_file(assembly, version, kind == "composite compressed", folder, composite(version))
    return targets.start(program, *arguments, env={**environment, **(UNPROMOTED if "composite" in kind else {})})


def sample(target, event, hz, cpu_seconds):
    process = profiles.begin(target, "--event", event, seconds=600, hz=hz)
    profiles.wait_for_sampling(process)
    target.wait_for_work(cpu_seconds)
    return profiles.interrupt(process)


def judge_graph(targets, platform, event, folder):
    """Gives the figures, as text."""
    graph = CallGraph(SEED, is_aot=platform.startswith("AOT"))
    result = sample(start(targets, platform, graph.assembly(), folder), event, call_graph.HZ, call_graph.CPU_SECONDS)
    figures = graph.assert_promise_holds(result)
    assert not graph.shapes_not_seen(result)
    return figures


def judge_library(targets, platform, event, folder):
    result = sample(start(targets, platform, library(), folder), event, 1999 if event == "cpu" else 499, 3)
    assert result.total > 4000 and result.matching(r"Library\.Count;.*System\.Text\.RegularExpressions\.") > 100
    share = result.assert_share(lambda stack: profiles.reaches_entry(stack) and profiles.is_named(stack),
                                WHOLE_AND_NAMED_SHARE)
    for method, reason in WAITS.items() if event == "wall" else ():
        waiting = result.count(lambda stack: method in stack and stack[-1] == reason)
        assert waiting > 0.98 * result.under(method) > 500, [stack for stack in result.stacks if method in stack]
    return f"{share:.2%} of {result.total} stacks whole and named"
