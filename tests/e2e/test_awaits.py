"""Logical stacks, the labels of requests, and `--event await`. tests/bench/awaits.py has the whole matrix."""
import contextlib
import http.client
import json
import re
import socket

import pytest

from harness import awaits, builds, matrix, platforms, profiles, programs, publishing
from harness.await_chains import AwaitChains
from harness.locks import Dump, Orders

LOGICAL = ("--stacks", "logical")
SECOND = 10**9


def logical(target, *options, cpu_seconds=1, hz=1999, kind=profiles.Profile):
    process = profiles.begin(target, *LOGICAL, *options, seconds=600, hz=hz)
    profiles.wait_for_sampling(process)
    profiles.wait_for_turns(process)
    target.wait_for_work(cpu_seconds)
    process.terminate()
    status, folded, messages = profiles.wait(process)
    assert status == 0, messages
    return kind(folded, messages)


def pending(target, *options, seconds=1):
    """The average number of chains for each stack."""
    status, folded, messages = profiles.wait(profiles.start("profile", "--pid", target.pid, "--event", "await",
                                                            "--seconds", seconds, *LOGICAL, *options))
    assert status == 0, messages
    result = profiles.Stacks(folded, messages)
    result.average = lambda pattern: result.matching(pattern) / (seconds * SECOND)
    return result


def loaded_service(targets, case, **how):
    version, *options = case.split()
    assembly = awaits.assembly(awaits.RUNTIME_ASYNC if "runtime-async" in options else ())
    service = awaits.Service(targets, [builds.dotnet(version), assembly], *options, **how)
    service.load(*options)
    return service


@contextlib.contextmanager
def parked_requests(port):
    with contextlib.ExitStack() as connections:
        for kind in [0] * 25 + [1] * 15 + [2] * 10:
            connection = connections.enter_context(socket.create_connection(("127.0.0.1", port)))
            connection.sendall(b"%s /park/%d?secret=1 HTTP/1.1\r\nHost: x\r\nContent-Length: 0\r\n\r\n"
                               % ((b"GET", b"POST", b"PUT")[kind], kind))
        connections.enter_context(socket.create_connection(("127.0.0.1", port))).sendall(
            b"GET /old/shelf/wait HTTP/1.1\r\nHost: x\r\n\r\n")
        yield


@pytest.mark.parametrize("case", ["8 h2", "11 runtime-async", *matrix.rest("9 nolog locals", "11 close")])
def test_chains_endpoints_and_traces_are_those_of_the_programs_table(targets, case, figure):
    service = loaded_service(targets, case)
    with parked_requests(service.port):
        result = service.profile(cpu_seconds=6 if "close" in case else 4)  # there, most go to the connections
        waiting = pending(service.target, "--by", "endpoint")
    figure(awaits.assert_promise_holds(result.stacks, service.table))
    assert re.search(r"\d+\.\d% of the samples have awaiting callers, and \d+\.\d% an endpoint", result.messages)

    for method, chain, count in [("GET", r"ParkDelay;\[await\] timer", 25), ("PUT", r"ParkSocket;\[await\] socket", 10),
                                 ("POST", r"ParkSemaphore;.*\[await\] SemaphoreSlim", 15)]:
        pattern = rf"^{method} /park/\{{kind\}};[\w.]+\.ProcessRequests;.*Flows\.Park;Awaits\.Flows\.{chain}$"
        assert 0.6 * count < waiting.average(pattern) < 1.1 * count, waiting.stacks  # collections may hide some
    assert waiting.matching(r"^GET /old/\{controller\}/\{action\} \(ShelfController\.Wait\);.*ShelfController\.Wait;")
    assert waiting.matching(r"Flows\.Park;") == waiting.matching(r"^\w+ /park/\{kind\};.*Flows\.Park;")
    assert re.search(r"looked for pending awaits \d+ times?, every \d+ ms", waiting.messages)
    assert "secret" not in str(waiting.stacks)


def test_no_chain_is_wrong_on_all_cores(targets, figure):
    """Here a box is often running on another thread, and the collector moves the heap during a sample."""
    service = awaits.Service(targets, [builds.dotnet("10"), awaits.assembly()], scheduling=[],
                             env={"DOTNET_gcServer": "1", "DOTNET_EnableWriteXorExecute": "0"})
    service.load()
    figure(awaits.assert_promise_holds(service.profile().stacks, service.table, least_right=0.9))


def request_in_turn(port, paths):
    with contextlib.closing(http.client.HTTPConnection("127.0.0.1", port)) as connection:
        for path in paths:
            connection.request("GET", path)
            response = connection.getresponse()
            assert response.status == 200, response.read()
            response.read()


@pytest.mark.parametrize("version", ["9", *matrix.rest("8", "10", "11")])
def test_the_copy_that_a_moved_connection_leaves_lends_no_endpoint(targets, version, figure):
    """That copy still leads to each later request's Activity, and has the endpoint under which it was moved."""
    service = awaits.Service(targets, [builds.dotnet(version), awaits.assembly()], scheduling=awaits.BATCH)
    scenario = [name for name, _ in service.table["scenarios"]].index("foreach")
    paths = ["/move"] + [f"/orders/{scenario}", f"/search/{scenario}"] * 30
    request_in_turn(service.port, paths)
    process = service.begin_profile()
    for _ in range(20):
        request_in_turn(service.port, paths)
    figure(awaits.assert_labels_hold(profiles.interrupt(process).stacks, service.table, 300, 0.9))


@pytest.mark.parametrize("case", ["10 h2", *matrix.rest("8", "9 nolog", "11 runtime-async")])
def test_no_label_is_wrong_while_the_collector_moves_objects(targets, case, figure):
    """For a while, pointers lead to where their objects will be, and another request's are still there."""
    service = loaded_service(targets, f"{case} collect", scheduling=awaits.BATCH)
    result = service.profile(cpu_seconds=3, hz=4999)
    assert result.matching(r"Hot\.Work;System\.GC\.Collect") > 0.5 * result.total
    figure(awaits.assert_labels_hold(result.stacks, service.table, 5000, 0.25))


def test_a_look_for_pending_awaits_sits_out_the_moves_of_the_collector(targets):
    service = loaded_service(targets, "10 collect", scheduling=awaits.BATCH)
    with parked_requests(service.port):
        service.target.wait_for_work(0.5)
        waiting = pending(service.target, "--by", "endpoint", seconds=2)
        dump = Dump(service.target)
    assert waiting.average(r"^\w+ /park/\{kind\};.*Flows\.Park;") == pytest.approx(50, rel=0.2), waiting.stacks
    assert "left out chains" not in waiting.messages and not dump.gaps


@pytest.mark.parametrize("case, least_right", [("11 runtime-async", 0.95), ("8 nolog", 0),
                                               *matrix.rest(("10", 0.95), ("11 runtime-async nolog", 0))])
def test_old_words_on_the_stack_lend_no_endpoint(targets, case, least_right, figure):
    """Before its first await, a request's connection is found on the stack. Of two there, only an Activity can tell."""
    service = loaded_service(targets, f"{case} litter close sync", scheduling=awaits.BATCH)
    with socket.create_connection(("127.0.0.1", service.port)) as stranger:
        stranger.sendall(b"GET /stranger HTTP/1.1\r\nHost: x\r\n\r\n")
        result = service.profile(cpu_seconds=2)
    figure(awaits.assert_labels_hold(result.stacks, service.table, 500, least_right))


@pytest.mark.parametrize("platform, is_runtime_async", [("installed 11", True), ("musl 8", False),
                                                        *matrix.rest(("file 9", False))])
def test_generated_chains(targets, platform, is_runtime_async, tmp_path, figure):
    chains = AwaitChains()
    assembly, version = chains.assembly(is_runtime_async), platform.split()[-1]
    command, environment = [builds.dotnet(version), assembly], {}
    if platform.startswith("musl"):
        program, environment = publishing.on_musl(assembly, version, tmp_path)
        command = [program]
    elif platform.startswith("file"):
        command = [publishing.single_file(assembly, version, True, tmp_path)]
    target = targets.start(*command, env={**environment, **awaits.ONE_WORKER})
    target.wait_for_work(0.5)
    figure(chains.assert_promise_holds(logical(target, cpu_seconds=1.2, hz=2999).stacks))
    waiting = pending(target, seconds=1.5)  # of fewer looks, one could decide
    assert waiting.matching(r"^Chains\.Loop\d+;") > 0.9 * waiting.matching(r"Chains\.") > 0


@pytest.mark.side_by_side
def test_runtime_async_callers_read_3_to_1_and_are_replayed(targets, tmp_path, figure):
    assembly = builds.csharp("Rounds", is_web=True, against="11", flags=awaits.RUNTIME_ASYNC)
    target = targets.start(builds.dotnet("11"), assembly)
    result = logical(target, "--record", tmp_path / "capture", cpu_seconds=1.5)
    heavy = result.under(*(f"Program.{name}" for name in "RoundAsync HeavyAsync MiddleAsync HelperAsync Spin".split()))
    light = result.under(*(f"Program.{name}" for name in "RoundAsync LightAsync MachineAsync HelperAsync Spin".split()))
    assert heavy + light > 0.99 * result.under("Program.Spin") > 1000
    assert heavy / (heavy + light) == pytest.approx(0.75, abs=0.04)
    figure(f"{heavy} to {light}")

    replay = ["report", tmp_path / "capture", "--format", "folded"]
    assert profiles.parse_folded(profiles.output(*replay, *LOGICAL)) == result.stacks
    physical = profiles.Stacks(profiles.output(*replay), "")
    assert physical.total == result.total and not physical.matching(r"HeavyAsync;.*Program\.Spin|\[resumed\]")
    physical.assert_share(profiles.reaches_entry, 0.995)


def suspended(targets, mode, version):
    return targets.start(builds.dotnet(version), builds.csharp("Suspended"), mode)


@pytest.mark.side_by_side
def test_types_that_are_loaded_during_the_profile(targets):
    target = suspended(targets, "late", "10")
    process = profiles.begin(target, *LOGICAL, seconds=600)
    profiles.wait_for_sampling(process)
    target.wait_for_work(0.2)
    target.tell("late")
    target.wait_for_work(2.5)
    result = profiles.interrupt(process)
    whole = result.under("Suspended.Late", "Suspended.LateMiddle", "Suspended.LateLeaf", "Suspended.Burn")
    assert whole > 0.6 * result.under("Suspended.LateLeaf", "Suspended.Burn") > 100
    assert whole + result.matching(r"^\[unknown awaiter\];.*LateLeaf;Suspended\.Burn") > \
        0.99 * result.under("Suspended.LateLeaf", "Suspended.Burn")


@pytest.mark.side_by_side
@pytest.mark.parametrize("version", ["8", "11"])
def test_unloaded_types_never_lend_their_names(targets, version):
    result = logical(suspended(targets, "plugin", version), cpu_seconds=2.5, hz=999)
    assert not result.matching(r"Odd;.*EvenLeaf|Even;.*OddLeaf")
    assert result.matching(r"Suspended\.(Odd|Even);Suspended\.\1Leaf") > 100


@pytest.mark.side_by_side
def test_a_chain_past_the_limit_says_so(targets):
    result = logical(suspended(targets, "deep", "9"), cpu_seconds=0.3)
    wanted = ("[unknown awaiter]", *["Suspended.Deep"] * 126, "Suspended.Early", "Suspended.Leaf", "Suspended.Burn")
    assert result.stacks[wanted] > 0.95 * result.under("Suspended.Burn") > 100


def test_a_hostile_heap_costs_only_its_own_chains(targets):
    """Its threads take turns, since any box that runs at the same time may cost a chain, whether hostile or not."""
    target = targets.start(*awaits.IN_TURN, builds.dotnet("10"), builds.csharp("Suspended"), "hostile")
    process = profiles.start("profile", "--pid", target.pid, "--event", "cpu,await", "--seconds", 3, "--hz", 499,
                             *LOGICAL, program=profiles.RELEASE)
    status, folded, messages = profiles.wait(process)
    result = profiles.Stacks(folded, messages)
    assert status == 0 and re.search(r"cpu: \d+ samples .*: 0 lost", messages), messages
    assert result.under("Suspended.Early", "Suspended.Leaf", "Suspended.Burn") > \
        0.98 * result.matching(r"^\[cpu\].*Leaf;Suspended\.Burn") > 100
    assert result.matching(r"^\[cpu\];\[unknown awaiter\];(Suspended\.Circle;)+Suspended\.Burn") > 100
    parked = result.matching(r"^\[await\];Suspended\.Parked;\[await\] TaskCompletionSource$")
    assert parked / (3 * SECOND) == pytest.approx(300000, rel=0.2)


@pytest.mark.side_by_side
@pytest.mark.parametrize("version", ["8", "11"])
def test_a_waiting_thread_has_its_callers_and_its_trace(targets, version):
    result = profiles.Stacks(profiles.output("profile", "--pid", suspended(targets, "blocked", version).pid, *LOGICAL,
                                             "--event", "wall", "--seconds", 0.5,
                                             "--where", "trace=0123456789abcdef0123456789abcdef"), "")
    assert result.matching(r"^Suspended\.Blocked;Suspended\.Sleeps;.*\[wait\] sleep$") > 0.9 * result.total > 30


def test_a_long_wait_that_is_first_seen_during_a_collection_gets_its_trace_afterwards(targets):
    """Many of the profiles begin while objects are being moved."""
    target = targets.start(builds.dotnet("10"), builds.csharp("Suspended"), "blocked", "collect")
    for _ in range(10):
        result = profiles.Stacks(profiles.output("profile", "--pid", target.pid, *LOGICAL, "--event", "wall", "--by",
                                                 "trace", "--seconds", 0.3, "--hz", 199), "")
        traced = result.matching(r"^0123456789abcdef0123456789abcdef;Suspended\.Blocked;Suspended\.Sleeps;")
        assert traced > 0.5 * result.matching(r"Suspended\.Sleeps;") > 0, result.stacks


@pytest.mark.side_by_side
def test_each_of_many_that_await_one_task_counts(targets):
    result = pending(suspended(targets, "shared", "8"), seconds=0.5)
    first = result.matching(r"^Suspended\.Shares;Suspended\.Fetch;\[await\] timer$")
    assert result.matching(r"^Suspended\.Shares;\[await\] task$") == 19 * first > 0


@pytest.mark.side_by_side
@pytest.mark.parametrize("platform, reason", [("installed 6", "takes .NET 8 or later"), ("AOT 10", "Native AOT")])
def test_without_chains_the_stacks_are_physical_and_a_line_says_why(targets, platform, reason, tmp_path):
    target = platforms.start(targets, platform, platforms.library(), tmp_path)
    result = logical(target, cpu_seconds=0.2)
    result.assert_share(profiles.reaches_entry, 0.99)
    assert [reason in line for line in result.messages.splitlines() if "no awaiting callers" in line] == [True]
    refused = profiles.start("profile", "--pid", target.pid, "--event", "await", "--seconds", 0.2)
    status, _, messages = profiles.wait(refused)
    assert status == 1 and reason in messages


def sign_ticks(service):
    """The time that each caller has spent in the shared helper, by the program's own clock."""
    return json.loads(service.get("/admin/truth"))["signTicks"]


def test_which_endpoint_causes_a_hot_helper_and_what_a_slow_one_waits_for(targets, tmp_path, figure):
    service = Orders(targets, "11", has_downstream=True)
    paths = ["/api/orders/1", "/api/customers/1", "/api/invoices/1", "/cart", "/search", "/stock"]
    load = programs.load(targets, service.port, paths, tmp_path, connections=4)
    service.target.wait_for_work(1.5)
    before = sign_ticks(service)
    result = logical(service.target, "--by", "endpoint", "--focus", r"Signer\.Digest", cpu_seconds=2,
                     kind=profiles.Stacks)
    ticks = {who: count - before.get(who, 0) for who, count in sign_ticks(service).items()}
    load.process.kill()
    blamed = result.matching(r"^GET /api/invoices/\{id\};.*InvoicesController\.Get;Acme\.Signer\.SignAsync;")
    blamed /= result.total
    assert blamed > 0.85 and blamed == pytest.approx(ticks["invoices"] / sum(ticks.values()), abs=0.08)

    programs.load(targets, service.port, ["/quote"], tmp_path, connections=16)
    service.get("/quote")
    waiting = pending(service.target, "--where", "endpoint=GET /quote", seconds=2)
    gate = waiting.matching(r"PricingClient\.QuoteAsync;.*\[await\] SemaphoreSlim$") / waiting.total
    downstream = waiting.matching(r"QuoteAsync;Acme\.PricingClient\.GetAsync;.*\[await\] socket$") / waiting.total
    assert waiting.average("") == pytest.approx(16, rel=0.15), waiting.stacks
    assert gate == pytest.approx(0.75, abs=0.06) and downstream == pytest.approx(0.25, abs=0.06), waiting.stacks
    figure(f"invoices {blamed:.0%} of the helper; /quote waits {gate:.0%} for the gate, {downstream:.0%} downstream")
