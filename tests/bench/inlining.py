"""Inlined frames on every runtime, and what DOTNET_RichDebugInfo=1 costs a target and dnprof."""
import re
import statistics
import sys

from measure import conclude, report, run

from harness import builds, inlining, profiles, programs
from harness.inlining import EAGER, UNTIERED, WITH_TREES, InlinedCalls
from harness.targets import Targets


def check_frames(version):
    for server_gc in "01":
        with Targets() as targets:
            target = inlining.start(targets, version, "loops", env={**WITH_TREES, "DOTNET_gcServer": server_gc})
            shares = inlining.assert_loops_read_right(inlining.sample(target, cpu_seconds=1))
            print(f".NET {version}, {'server' if server_gc == '1' else 'workstation'} GC: the loops read {shares}")
    for seed, (tiers, env) in enumerate([("tiered", EAGER), ("untiered", UNTIERED)] * 2):
        calls = InlinedCalls(seed)
        with Targets() as targets:
            wrong, shown, _ = calls.judge(inlining.sample(calls.start(targets, version, env), cpu_seconds=1))
        report(f"  program {seed}, {tiers}: {shown:.1%} of the inlined frames shown; wrong stacks",
               100 * wrong, 0.2, "%")


def compare_start_up(rounds=7):
    """With no tiers and no precompiled code, all that the compiler runs is optimised, which is the dearest case."""
    command = [builds.dotnet("10"), builds.compiler(), "-nologo", "-target:library", "-unsafe", "-out:/dev/null",
               *builds.references("6"), builds.SOURCES / "Inlined.cs"]
    runs = [[run(command, env={**builds.ENVIRONMENT, **UNTIERED, "DOTNET_ReadyToRun": "0", **env})
             for env in ({}, WITH_TREES)] for _ in range(rounds)]
    for side, name in enumerate(["without", "with"]):
        print(f"The C# compiler, all of it compiled by the JIT, {name} trees: "
              f"{statistics.median(pair[side].cpu for pair in runs):.2f} s of CPU, "
              f"{statistics.median(pair[side].megabytes for pair in runs):.1f} MB")


def compare_service():
    for name, env in {"without": {}, "with": WITH_TREES}.items():
        with Targets() as targets:
            target = programs.shop(targets, "10", env, warm_up=15)
            megabytes = int(re.search(r"RssAnon:\s+(\d+)", (target.proc / "status").read_text())[1]) / 1024
            cost = run([profiles.RELEASE, "profile", "--pid", target.pid, "--seconds", 10, "--hz", 999])
        print(f"The shop {name} trees: {megabytes:.1f} MB of its own; dnprof takes {cost.cpu:.2f} s of CPU and "
              f"{cost.megabytes:.1f} MB for 10 s at 999 Hz")


def main():
    for version in ["7", *builds.CURRENT]:
        check_frames(version)
    compare_start_up()
    compare_service()
    return conclude()


if __name__ == "__main__":
    sys.exit(main())
