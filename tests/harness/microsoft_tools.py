"""Microsoft's diagnostic tools and libraries, which judge dnprof's answers, and their names turned into ours."""
import json
import re
from collections import Counter, defaultdict

from harness import builds
from harness.targets import PROCESS_INFO, wait_until

SAMPLES = "Microsoft-DotNETCore-SampleProfiler"


def folder(tool):
    return builds.only(builds.PACKAGES, f"{tool}/*/tools/*/any")


def command(tool):
    return builds.dotnet("10"), folder(tool) / f"{tool}.dll"


def begin_trace(targets, target, path, providers, *options):
    tracer = targets.start(*command("dotnet-trace"), "collect", "-p", target.pid, "-o", path, "--providers", providers,
                           *options, is_ready=False)
    wait_until(target.has_event_session, "the session is open")
    target.command(PROCESS_INFO)
    return tracer


def read_trace(path):
    """By TraceEvent: for each of the first words of TraceJudge.cs, the amounts by the rest."""
    libraries = [folder("dotnet-trace") / f"Microsoft.Diagnostics.{name}.dll"
                 for name in ("Tracing.TraceEvent", "FastSerialization")]
    judge = builds.csharp("TraceJudge", against="9", libraries=libraries, flags=("-nowarn:1701",))
    totals = defaultdict(Counter)
    for line in builds.run(builds.dotnet("10"), judge, path).splitlines():
        kind, key, amount = re.fullmatch(r"(\w+) (.*) (\d+)", line).groups()
        totals[kind][key] = int(amount)
    return totals


def read_core(target, version, path):
    """By ClrMD, from a dump that the runtime's own program takes: what DumpJudge.cs prints."""
    libraries = sorted([*folder("dotnet-dump").glob("Microsoft.Diagnostics.*.dll"),
                        *folder("dotnet-dump").glob("Azure.*.dll")])
    judge = builds.csharp("DumpJudge", against="10", libraries=libraries, flags=("-nowarn:1701,1702",))
    builds.run(builds.framework(version) / "createdump", "--full", "-f", path, target.pid)
    return json.loads(builds.run(builds.dotnet("10"), judge, path))


def read_stacks(target):
    """By dotnet-stack: each thread's methods, innermost first."""
    report = builds.run(*command("dotnet-stack"), "report", "-p", target.pid)
    return {int(tid, 16): re.findall(r"^  \S+?!(.*?)\(", frames, re.M)
            for tid, frames in re.findall(r"^Thread \(0x(\w+)\):\n((?:  .*\n)*)", report, re.M)}


def without_arguments(name):
    """Generic ones. The brackets of a name that a compiler has made never follow a letter."""
    kept, depth = "", 0
    for letter in re.sub(r"`\d+", "", name):
        is_opening = letter == "[" or (letter == "<" and (depth or kept[-1:].isalnum()))
        kept += "" if depth or is_opening else letter
        depth += 1 if is_opening else -1 if depth and letter in ">]" else 0
    return kept


def our_name(name):
    """Less what the tools do not show: a lambda's number, and the interface of an explicit implementation."""
    return re.sub(r"#\d+|<,*>|(\.I[A-Z]\w+(<[^.]*>)?)+(?=\.\w+$)", "", name)


def their_name(type_name, method):
    """The rules of docs/names.md, for C#."""
    parts, method = without_arguments(type_name).split("+"), without_arguments(method)
    if method == "MoveNext" and (machine := re.fullmatch(r"<(.+)>d(?:__\d+)?", parts[-1])):
        method, parts = machine[1].replace("-", "."), parts[:-1]
    words = []
    while made := re.fullmatch(r"<(.+)>(?:b__[\w-]+|g__(.+)\|[\d_]+|\$?)", method):
        words[:0] = [] if method[-1] in ">$" else [made[2] or "lambda"]
        method = made[1]
    own = method.split(".")[-1:]
    return our_name(".".join([part for part in parts if not part.startswith("<>c")] + own + words))


def their_full_name(name):
    """TraceEvent joins a type and its method by a dot, which the name of an explicit implementation has too."""
    parts = re.fullmatch(r"(.*?)\.((?:System|Microsoft)\..*|\.?[^.]*|<.*)", without_arguments(name))
    return their_name(*parts.groups())
