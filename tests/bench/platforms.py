"""Stacks and names on every way of shipping .NET for x86-64, and in a service that the SDK itself has published."""
import sys
import tempfile
import time
from pathlib import Path

from measure import MISSES, conclude

from harness import judges, platforms, profiles, programs, publishing
from harness.targets import Targets


def judge_store(targets, _platform, _event, _folder):
    folder = publishing.by_sdk("Store", "SelfContained=true", "PublishSingleFile=true", "PublishReadyToRun=true")
    port = programs.free_port()
    target = targets.start(folder / "Store", port, env={"DOTNET_PerfMapEnabled": "2"})
    targets.start("wrk", "-t1", "-c8", "-d600s", f"http://127.0.0.1:{port}/checkout/7", is_ready=False)
    time.sleep(1)
    result = platforms.sample(target, "cpu", 999, 6)
    share = result.assert_share(lambda stack: profiles.reaches_entry(stack) and profiles.is_named(stack),
                                platforms.WHOLE_AND_NAMED_SHARE)
    assert result.under("Store.Work.Burn") > 0
    return f"{share:.2%} of {result.total} stacks whole and named; the jitdump agrees on {judges.by_jitdump(target)}"


def main():
    cases = [(judge, platform, event) for platform in platforms.ALL
             for judge in (platforms.judge_graph, platforms.judge_library) for event in ("cpu", "wall")]
    for judge, platform, event in [*cases, (judge_store, "Store, a composite single file", "cpu")]:
        if not all(word in f"{platform} {event} {judge.__name__}" for word in sys.argv[1:]):
            continue
        with Targets() as targets, tempfile.TemporaryDirectory() as folder:
            try:
                print(f"{platform:32} {event:5} {judge(targets, platform, event, Path(folder))}", flush=True)
            except AssertionError as shortfall:
                print(f"{platform:32} {event:5} MISSED in {judge.__name__}: {shortfall}", flush=True)
                MISSES.append(f"{platform}, {event}")
    return conclude()


if __name__ == "__main__":
    sys.exit(main())
