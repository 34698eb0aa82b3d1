"""`dnprof dump`: what a process is doing now."""
import json
import re
import uuid

import pytest

from harness import builds, locks, profiles
from harness.targets import wait_until

RING = [f"{place} of a ring of three" for place in ("first", "second", "third")]


def text_of(target):
    return profiles.output("dump", "--pid", target.pid)


def switches(target):
    return sorted(re.findall(r"ctxt_switches:\s(\d+)", status) for status in target.of_each_thread("status")
                  if "ring" in status.partition("\n")[0])


def test_every_owner_is_right(targets):
    """Each waiter is named for the owner of its lock, as in `w3>w1`."""
    target = targets.start(builds.dotnet("10"), locks.assembly("10", "Awaits"), "locks", is_ready=False)
    assert target.read_line() == "{}"
    dump = locks.Dump(target)
    assert len(dump.holders()) == 5 and not dump.deadlocks
    assert all(waiter.split(">")[1] == holder.split(">")[0] for waiter, holder in dump.holders().items())
    waits = locks.profile(target, seconds=0.2)
    assert {(thread, holder[-1]) for thread, _, holder, _ in waits.rows} == {
        (waiter, "[wait] lock" if ">w" in waiter else "[wait] sleep") for waiter in dump.holders()}


@pytest.mark.parametrize("version", ["8", "11"])
def test_a_deadlock_is_its_cycle_and_no_more(targets, version):
    """One thread only waits for the cycle, and two form another that a timeout will end."""
    target = locks.start(targets, version, "cycles")
    wait_until(lambda: switches(target) == switches(target) == switches(target), "the ring is at rest")
    dump = locks.Dump(target)
    before = switches(target)
    (cycle,) = dump.deadlocks
    assert [dump.name(wait["tid"]) for wait in cycle] == RING
    assert dump.holders() == {**dict(zip(RING, RING[1:] + RING)), "bystander": RING[0], "patient": "impatient",
                              "impatient": "patient"}
    assert [dump.name(wait["tid"]) for wait in dump.lock_waits if wait["timeout"]] == ["impatient"]
    text = text_of(target)
    assert text.startswith("Deadlock") and text.count("Deadlock") == 1
    assert switches(target) == before and not target.name_files()


def test_threads_that_take_turns_are_no_deadlock_and_all_have_stacks(targets):
    target = locks.start(targets, "9", "brief", 100, "Lock")
    for _ in range(3):
        dump = locks.Dump(target, program=profiles.RELEASE)
        turns = [thread for thread in dump.threads.values() if thread["name"] == "turns"]
        assert not dump.deadlocks and len(turns) == 3
        assert all("Locks.Brief.lambda#0" in thread["methods"] for thread in turns)
        assert all("Locks.TakeLock" in dump.threads[wait["holder"]]["methods"]
                   for wait in dump.lock_waits if wait["holder"])


@pytest.mark.parametrize("version", builds.CURRENT)
def test_the_pool_and_its_queues(targets, version):
    target = locks.start(targets, version, "queue")
    pool = wait_until(lambda: (pool := locks.Dump(target).pool)["working"] == 0 and pool, "the workers are blocked")
    assert pool == {"threads": 4, "working": 0, "blocked": 4, "idle": 0, "queued": {"shared": 1000, "local": 30},
                    "queue_error": None}


def test_names_are_whole_bounded_and_printable(targets):
    target = locks.start(targets, "8", "names")
    threads = {thread["name"]: thread for thread in locks.Dump(target).threads.values()}
    assert {"a name that is longer than the kernel's  [31m\"größer\"", "x" * 128, "fifteen letters"} <= set(threads)
    assert "Locks.AsFirst" in threads["order processor number 1"]["methods"]
    text = text_of(target)
    assert "\x1b" not in text and re.search(r'^3 threads blocked \(event\):.*"fifteen letters"', text, re.M)
    assert re.match(r"\d+ threads idle:", text.splitlines()[-1])


@pytest.mark.matrix
def test_the_incidents_of_the_deadlock_and_of_the_starved_pool(targets):
    """From .NET 10 on, the JIT inlines GetPrice into the code that is generated to call the handler."""
    orders = locks.Orders(targets, "9", has_downstream=True)
    orders.get("/legacy")
    assert "Deadlock" not in text_of(orders.target)

    before = orders.contentions()
    orders.get("/deadlock")
    wait_until(lambda: orders.contentions() >= before + 2, "both want the other's lock")
    lines = wait_until(lambda: (text := text_of(orders.target)).startswith("Deadlock") and text, "it shows").split("\n")
    assert {re.search(r" in (\S+) waits", line)[1] for line in lines[1:3]} == {"Acme.Bank.Debit", "Acme.Bank.Credit"}
    assert lines[3] == ""

    orders.load("/quote", 8)
    wait_until(lambda: sum(chains["count"] for chains in locks.Dump(orders.target).pending
                           if chains["endpoint"] == "GET /quote") == 8, "every request has its chain", seconds=20)
    # Before the pool starves, as a request that then ends has no thread to start its successor.
    text = wait_until(lambda: "\n  8 for GET /quote\n" in (text := text_of(orders.target)) and text, "all show", 20)
    assert re.search(r"^  8 for GET /quote\n(    .*\n)*    \d \[await\] SemaphoreSlim in Acme.PricingClient.QuoteAsync",
                     text, re.M), text
    orders.load("/legacy", 64)
    blocked = r"^  [1-9]\d* work items queued.*\n  \d+ blocked \(event\) in Acme.LegacyBridge.GetPrice, for GET /legacy"
    wait_until(lambda: re.search(blocked, text_of(orders.target), re.M), "it starves", 20)


def test_targets_and_mistakes(targets):
    service = f"dumped-{uuid.uuid4()}"
    pair = [targets.start(builds.dotnet(version), locks.assembly(version), "queue", env={"OTEL_SERVICE_NAME": service})
            for version in ("6", "10")]
    found = json.loads(profiles.output("dump", "--service", service, "--format", "json"))["processes"]
    old, new = sorted(found, key=lambda process: int(process["runtime"].split(".")[0]))
    assert [old["pid"], new["pid"]] == [target.pid for target in pair]
    assert old["pool"]["queued"] is None and old["pool"]["threads"] == 4 and old["pending"] is None
    assert old["pool"]["queue_error"] and old["gaps"] and not new["gaps"]
    for arguments, status, message in [((), 2, "say what to dump"), (("--pid", 1, "--format", "html"), 2, "--format"),
                                       (("--pid", 4194304), 1, "no process with pid"),
                                       (("--service", f"no-{service}"), 1, "no process of that service")]:
        result = profiles.wait(profiles.start("dump", *arguments))
        assert result[:2] == (status, "") and message in result[2]
