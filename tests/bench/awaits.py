"""Logical stacks and endpoints: the whole matrix on Awaits.cs, real libraries, and what the chase costs. Words on the
command line choose the cases that have them all in their names."""
import statistics
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

from measure import MISSES, bpf_seconds, conclude, count_bpf_time, report

from harness import arm64, awaits, builds, profiles, programs, publishing, store
from harness.targets import Targets

MAX_CHASE_MICROSECONDS = 15
LOGICAL = ["--stacks", "logical", "--by", "endpoint"]
VARIANTS = [(version, "") for version in builds.CURRENT] + [
    ("11", "runtime-async"), ("11", "runtime-async h2"), ("8", "h2"), ("9", "close"), ("10", "nolog"), ("11", "locals"),
    ("10", "debug"), ("10", "server-gc"), ("9", "no-wx"), ("11", "untiered")]
SETTINGS = {"server-gc": {"DOTNET_gcServer": "1"}, "no-wx": {"DOTNET_EnableWriteXorExecute": "0"},
            "untiered": {"DOTNET_TieredCompilation": "0"}}


def judge_awaits(targets, _folder, version, variant):
    words = variant.split()
    flags = awaits.RUNTIME_ASYNC if "runtime-async" in words else ("-optimize-",) if "debug" in words else ()
    service = awaits.Service(targets, [builds.dotnet(version), awaits.assembly(flags)], *words,
                             env=SETTINGS.get(variant), scheduling=awaits.BATCH)
    service.load(*words)
    result = service.profile(cpu_seconds=14, program=profiles.RELEASE)
    return awaits.assert_promise_holds(result.stacks, service.table, 8000)


def judge_packed(targets, folder, platform):
    if platform == "musl":
        program, environment = publishing.on_musl(awaits.assembly(), "10", folder)
    else:
        web = builds.framework("10", name="Microsoft.AspNetCore.App").glob("*.dll")
        program, environment = publishing.single_file(awaits.assembly(), "10", False, folder, web), {}
    service = awaits.Service(targets, [program], env=environment, scheduling=awaits.BATCH)
    service.load()
    result = service.profile(cpu_seconds=14, program=profiles.RELEASE)
    return awaits.assert_promise_holds(result.stacks, service.table, 8000)


def judge_arm64(targets, _folder):
    """The guest's one CPU runs the load too."""
    table = awaits.Service(targets, [builds.dotnet("10"), awaits.assembly()]).table
    guest = arm64.Guest()
    guest.job.append("ifconfig lo up")
    guest.start_managed(awaits.assembly(), "10", "serve", "8000", env=awaits.ONE_WORKER)
    guest.job.append(guest.job[-1].removeprefix("start ").replace("serve 8000", "load 8000 600 2 &"))
    guest.job.append("sleep 9")
    guest.profile("awaits", "cpu", 5, 2999, "--stacks logical --by thread,endpoint,trace")
    return awaits.assert_promise_holds(guest.run().result("awaits").stacks, table)


def chase_cost(target, hz, seconds):
    """Microseconds in BPF for a sample, without the chase and with it. The two take turns."""
    costs = [[], []]
    for options in [[], LOGICAL] * 3:
        process = profiles.begin(target, "--perf-map", "never", *options, seconds=600, hz=hz, program=profiles.RELEASE)
        profiles.wait_for_sampling(process)
        time.sleep(seconds)
        spent = bpf_seconds(process.pid)
        costs[bool(options)].append(1e6 * spent / profiles.interrupt(process).total)
    return [statistics.median(cost) for cost in costs]


def report_cost(name, target):
    for hz, seconds in ((99, 4), (999, 2)):
        plain, chased = chase_cost(target, hz, seconds)
        what = f"{name} at {hz} Hz: the chase adds, to {plain:.1f} us in BPF"
        report(what, chased - plain, MAX_CHASE_MICROSECONDS, "us")


def measure_shop(targets, _folder, version):
    report_cost(f"Shop.cs on .NET {version}", programs.shop(targets, version, warm_up=6))
    return "measured"


def measure_awaits(targets, _folder, version):
    service = awaits.Service(targets, [builds.dotnet(version), awaits.assembly()], scheduling=[])
    service.load()
    report_cost(f"Awaits.cs on .NET {version}", service.target)
    return "measured"


def logical(target, seconds):
    return profiles.profile(target, *LOGICAL, seconds=seconds, hz=2999, program=profiles.RELEASE)


def judge_routes(targets, target, port, folder):
    """With one request at a time under load, the method that calls Work.Burn tells the route."""
    right, seen = Counter(), Counter()
    for path, endpoint in store.ROUTES.items():
        load = programs.load(targets, port, [path], folder)
        time.sleep(0.5)
        for stack, count in logical(target, 4).stacks.items():
            if stack[-1] == "Store.Work.Burn":
                wanted = next((route for method, route in store.INNER_ROUTES.items() if method in stack), endpoint)
                seen[wanted] += count
                right[wanted] += count * (stack[0] == wanted)
        load.process.kill()
    shares = {route: right[route] / count for route, count in seen.items()}
    worst = min(shares.values())
    assert len(seen) == len(store.ROUTES) + 1 and min(seen.values()) > 100 and worst >= 0.99, (shares, seen)
    return f"each of {len(seen)} routes is right in at least {worst:.2%} of Work.Burn ({seen.total()} samples)"


def largest_box(result, method):
    """Its share of the method's samples."""
    boxes = Counter()
    for stack, count in result.stacks.items():
        if method in stack:
            boxes[stack[1:stack.index(method)]] += count
    return max(boxes.values()) / boxes.total()


def judge_store(targets, folder, version):
    target, port = store.start(targets, version)
    load = programs.load(targets, port, store.ROUTES, folder)
    store.wait_until_warm(target)
    result = logical(target, 6)
    report_cost(f"Store on .NET {version}", target)
    load.process.kill()
    with_endpoint = result.count(lambda stack: stack[0] != "[no endpoint]") / result.total
    one_box = min(largest_box(result, handler) for handler in store.HANDLERS)
    figures = f"{with_endpoint:.1%} of {result.total} samples have an endpoint; " \
              f"each handler has at least {one_box:.1%} in one box; {judge_routes(targets, target, port, folder)}"
    assert with_endpoint >= 0.8 and one_box >= 0.95, figures
    return figures


def main():
    count_bpf_time()
    cases = [(judge_awaits, *variant) for variant in VARIANTS]
    cases += [(judge_packed, "musl"), (judge_packed, "single file"), (judge_arm64,)]
    cases += [(judge, version) for judge in (measure_awaits, measure_shop, judge_store) for version in ("10", "11")]
    for judge, *arguments in cases:
        name = " ".join([judge.__name__, *arguments])
        if not all(word in name for word in sys.argv[1:]):
            continue
        with Targets() as targets, tempfile.TemporaryDirectory() as folder:
            try:
                print(f"{name:36} {judge(targets, Path(folder), *arguments)}", flush=True)
            except AssertionError as shortfall:
                print(f"{name:36} MISSED: {shortfall}", flush=True)
                MISSES.append(name)
    return conclude()


if __name__ == "__main__":
    sys.exit(main())
