"""`--event alloc` and `heap`, on programs whose answer is known."""
import re
import signal

import pytest

from harness import builds, matrix, profiles, seeds
from harness.daemons import go_pprof
from harness.targets import PROCESS_INFO, wait_until

pytestmark = pytest.mark.side_by_side


def memory(targets, version="8", env=None):
    return targets.start(builds.dotnet(version), builds.csharp("Memory"), env=env)


def ask(target, line):
    target.tell(line)
    return [int(word) for word in target.read_line().split()]


def has_session(target):
    return sum("socket:" in fd.resolve().name for fd in (target.proc / "fd").iterdir()) > 1


def begin_allocations(target, *options):
    process = profiles.start("profile", "--pid", target.pid, "--event", "alloc", "--seconds", 100, "--perf-map",
                             "never", *options)
    wait_until(lambda: has_session(target), "dnprof has connected")
    target.command(PROCESS_INFO)  # the runtime takes one command at a time, so the session has begun by the answer
    return process


def while_allocating(target, *lines, options=(), how=signal.SIGINT):
    process = begin_allocations(target, *options)
    answers = [ask(target, line) for line in lines]
    process.send_signal(how)
    status, folded, messages = profiles.wait(process)
    assert status == (-how if how == signal.SIGKILL else 0), messages
    return profiles.Stacks(folded, messages), answers


@pytest.mark.parametrize("version", ["6", *builds.CURRENT])
def test_allocations_by_stack_and_type(targets, version, figure):
    target = memory(targets, version)
    result, (before, (allocated,), after) = while_allocating(target, "collections", "allocate 8000000", "collections")
    apples = result.under("Memory.Allocate", "Memory.MakeApple", "Apple") / result.total
    assert apples == pytest.approx(0.75, abs=0.05) and result.total == pytest.approx(allocated, rel=0.1)
    assert result.under("Memory.Allocate", "Memory.MakePear", "Pear") / result.total == pytest.approx(0.25, abs=0.05)
    roots = ("System.Environment.CallEntryPoint",) * (version == "11") + ("Memory.Main",)
    result.assert_share(lambda stack: stack[:len(roots)] == roots and profiles.is_named(stack), 0.995)
    *counts, total, longest = map(float, re.search(
        r"(\d+) gen0, (\d+) gen1 and (\d+) gen2 collections paused it for (\S+) ms in all, and (\S+) ms",
        result.messages).groups())
    assert (sum(counts), counts[2]) == (after[0] - before[0], after[1] - before[1]) and 0 < longest <= total
    assert not has_session(target)
    figure(f"apples {apples:.1%}, {result.total / allocated:.1%} of the runtime's count")


@pytest.mark.alone
def test_a_stack_that_just_fits_is_whole_if_its_event_is_read_after_the_end(targets):
    target = memory(targets, "8")
    process = begin_allocations(target)
    with profiles.starved(process):
        for depth in range(94, 102):
            ask(target, f"deep {depth}")
        process.terminate()
    status, folded, messages = profiles.wait(process)
    assert status == 0, messages
    result = profiles.Stacks(folded, messages)
    assert {stack.count("Memory.Recurse") - 1 for stack in result.stacks} >= set(range(94, 102))
    assert not result.matching(r"\[truncated\]"), messages


@pytest.mark.alone
@pytest.mark.parametrize("version", matrix.spread(builds.CURRENT, "8", "11"))
def test_a_stack_that_the_runtime_cuts_is_completed(targets, tmp_path, version):
    depths = [*range(92, 112), 150]
    result, _ = while_allocating(memory(targets, version), *(f"deep {depth}" for depth in depths),
                                 options=["--record", tmp_path / "capture"])
    roots = ("System.Environment.CallEntryPoint",) * (version == "11") + ("Memory.Main",)
    whole = [stack for stack in result.stacks if "Memory.Recurse" in stack]
    assert {stack.count("Memory.Recurse") - 1 for stack in whole} == set(depths)
    assert all(stack[:len(roots) + 1] == (*roots, "Memory.Recurse") for stack in whole), result.messages
    assert {stack[-3:] for stack in whole if stack.count("Memory.Recurse") > 150 and stack[-1] == "Apple"} == {
        ("Memory.Allocate", "Memory.MakeApple", "Apple")}
    assert profiles.parse_folded(profiles.output("report", tmp_path / "capture")) == result.stacks


@pytest.mark.alone
def test_stacks_that_cost_too_much_to_complete_are_marked(targets):
    result, _ = while_allocating(memory(targets), *["deep 5000"] * 3, options=["--by", "thread"])
    marked = result.under("dotnet", "[truncated]", "[cut] runtime's limit of frames", "Memory.Recurse")
    assert marked > result.under("Memory.Recurse") / 2
    assert "limit of 100 frames: to complete so many would have slowed it down" in result.messages


def test_the_session_of_a_killed_run_ends(targets):
    target = memory(targets)
    while_allocating(target, "allocate 100000", how=signal.SIGKILL)
    wait_until(lambda: ask(target, "allocate 100000") and not has_session(target), "the runtime has closed it")


def test_a_target_that_is_killed_gives_what_was_read(targets, tmp_path):
    target, capture = memory(targets), tmp_path / "capture"
    process = profiles.start("profile", "--pid", target.pid, "--event", "alloc", "--seconds", 100, "--record", capture)
    wait_until(target.has_event_session, "the session is open")
    # The name is in the capture once for each event, and may also be there as a part of the assembly.
    wait_until(lambda: ask(target, "allocate 1000000") and capture.read_bytes().count(b"Apple\0") > 10,
               "events have been read")
    target.process.kill()
    status, folded, messages = profiles.wait(process)
    assert status == 0 and "Memory.MakeApple;Apple " in folded and "the event stream was cut short" in messages


@pytest.mark.parametrize("version", builds.CURRENT)
def test_allocations_of_a_launched_command(version, tmp_path):
    (tmp_path / "input").write_text("allocate 8000000\n")
    with open(tmp_path / "input") as lines:
        profiles.output("profile", "--event", "alloc", "-o", tmp_path / "a.pb.gz", "--", builds.dotnet(version),
                        builds.csharp("Memory"), env=builds.ENVIRONMENT, stdin=lines)
    assert re.search(r"Type: alloc_space(?s:.*)7\d\.\d+%.* Apple\n", go_pprof("-top", tmp_path / "a.pb.gz"))


def heap_rows(text):
    return {name: (int(count), int(size)) for count, size,
            name in re.findall(r"^ +(\d+) +(\d+) +[\d.]+%  (.*)$", text, re.M)}


@pytest.mark.parametrize("version, env",
                         [*((version, {}) for version in ["6", *builds.CURRENT]), ("8", {"DOTNET_gcServer": "1"})])
def test_live_objects_and_a_leak(targets, version, env, tmp_path):
    target = memory(targets, version, env)
    before = ask(target, "collections")
    status, text, messages = profiles.wait(profiles.start("heap", "--pid", target.pid))
    assert status == 0 and float(re.search(r"paused it for (\S+) ms", messages)[1]) > 0
    assert heap_rows(text)["Order"] == (50000, 50000 * 24) and heap_rows(text)["Link"][0] == 3000
    assert ask(target, "collections")[1] == before[1] + int(re.search(r"(\d) gen2", messages)[1])

    profiles.output("heap", "--pid", target.pid, "-o", tmp_path / "before.pb.gz")
    ask(target, "leak 4000")
    profiles.output("heap", "--pid", target.pid, "-o", tmp_path / "after.folded")
    heap = profiles.Stacks((tmp_path / "after.folded").read_text(), "")
    owner = "" if version == "6" else "Memory."
    assert heap.stacks[f"[root] static {owner}Orders", "System.Collections.Generic.List<Order>", "Order[]",
                       "Order"] == 50000 * 24
    assert heap.stacks[f"[root] static {owner}Chain", "Link"] == 3000 * 24 and heap.under("Key", "Attached") == 24
    assert heap.under("Garbage") == heap.under("[unnamed type]") == 0
    first, holders = profiles.output("diff", tmp_path / "before.pb.gz",
                                     tmp_path / "after.folded").split("change\n")[1].split("\n")[:2]
    assert first.endswith("+484.4 KB  System.Byte[]")
    assert re.search(rf"held by Session <- .*Dictionary<int,Session> <- \[root\] static {owner}Sessions$", holders)
    assert not has_session(target)


@pytest.mark.parametrize("tail, trouble", [(b"\5\5", "was cut short"), (b"\xff" * 99, "is malformed")],
                         ids=["cut", "malformed"])
def test_a_broken_stream_gives_what_was_read(targets, tmp_path, tail, trouble):
    stream = seeds.diagnostics()[0]
    reply = b"DOTNET_IPC_V1\0\x1c\0\xff\0\0\0" + bytes(8) + stream[:stream.rindex(b"\5\5\1")] + tail
    (tmp_path / "reply").write_bytes(reply)
    target = memory(targets, env={"DOTNET_EnableDiagnostics": "0"})
    ask(target, f"impersonate 0 {target.socket_path()} {tmp_path / 'reply'}")
    status, folded, messages = profiles.wait(profiles.start(
        "profile", "--pid", target.pid, "--event", "alloc", "--seconds", 0.3, "--perf-map", "never"))
    assert (status, folded) == (0, "[truncated];[cut] unknown code;A 102421\n") and trouble in messages
    status, folded, messages = profiles.wait(profiles.start("heap", "--pid", target.pid, "--format", "folded"))
    assert status == 1 and "partial;List<A> 48\n" in folded and trouble in messages


def test_dropped_events_make_a_partial_snapshot(targets):
    target = memory(targets)
    ask(target, "objects 1000000")
    status, folded, messages = profiles.wait(profiles.start("heap", "--pid", target.pid, "--buffer-mb", 4, "--format",
                                                            "folded"))
    assert status == 1 and re.search("partial: the runtime dropped .* raise --buffer-mb", messages)
    assert profiles.Stacks(folded, messages).roots() == {"[root] unknown, as the snapshot is partial"}


def test_ctrl_c_during_a_snapshot_closes_the_session(targets, tmp_path):
    target = memory(targets)
    ask(target, "objects 5000000")
    idle = target.cpu_seconds()
    process = profiles.start("heap", "--pid", target.pid, "-o", tmp_path / "heap.folded")
    wait_until(lambda: target.cpu_seconds() > idle + 0.1, "the collection has begun")
    process.send_signal(signal.SIGINT)
    status, _, messages = profiles.wait(process)
    assert status == 1 and "interrupted" in messages and not (tmp_path / "heap.folded").exists()
    wait_until(lambda: ask(target, "collections") and not has_session(target), "the runtime has closed it")


@pytest.mark.parametrize("command", [["heap"], ["profile", "--event", "alloc", "--seconds", 0.3]])
def test_what_cannot_send_events(targets, command):
    def refusal(target):
        status, printed, messages = profiles.wait(profiles.start(*command, "--pid", target.pid))
        assert (status, printed) == (1, "")
        return messages

    assert "started with DOTNET_EnableDiagnostics=0" in refusal(memory(targets, env={"DOTNET_EnableDiagnostics": "0"}))
    assert "not a .NET process" in refusal(targets.start("sleep", 60, is_ready=False))
    paused = targets.start(builds.dotnet("8"), builds.csharp("Memory"), is_ready=False,
                           env={"DOTNET_DefaultDiagnosticPortSuspend": "1"})
    wait_until(paused.socket_path().exists, "the socket is there")
    assert "not finished starting" in refusal(paused) and paused.process.poll() is None


def test_a_process_that_unloads_assemblies_survives_both(targets):
    target = targets.start(builds.dotnet("8"), builds.csharp("Hazards"), "unload")
    for _ in range(5):
        profiles.output("heap", "--pid", target.pid)
        profiles.output("profile", "--pid", target.pid, "--event", "alloc", "--seconds", 0.2)
    assert target.process.poll() is None


@pytest.mark.parametrize("version", matrix.spread(builds.CURRENT, "8", "11"))
def test_dropped_allocation_events_are_counted_as_missing(targets, version, tmp_path, figure):
    target = targets.start(builds.dotnet(version), builds.csharp("Extremes"))
    process = profiles.start("profile", "--pid", target.pid, "--event", "alloc", "--seconds", 100, "--perf-map",
                             "never", "--record", tmp_path / "capture", "-o", tmp_path / "live.pb.gz",
                             program=profiles.RELEASE)
    wait_until(target.has_event_session, "the session is open")
    with profiles.starved(process):
        allocated, = ask(target, "flood 500000")
    process.send_signal(signal.SIGINT)
    status, _, messages = profiles.wait(process)
    quality, lost, missing = re.search(r": ((\d+) lost, .*, about ([\d.]+) MB missing)", messages).groups()
    assert status == 0 and f"dropped {lost} events" in messages and "--hz" not in messages
    for saved in ("capture", "live.pb.gz"):
        _, folded, said = profiles.wait(profiles.start("report", tmp_path / saved, program=profiles.RELEASE))
        assert f"lacks samples: {quality}" in said
    reported = profiles.Stacks(folded, "").total
    assert reported < 0.7 * allocated and reported + float(missing) * 2**20 == pytest.approx(allocated, rel=0.1)
    figure(f"{reported / allocated:.1%} reported, {float(missing) * 2**20 / allocated:.1%} counted as missing")
