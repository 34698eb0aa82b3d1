"""`--event lock`: the time that threads are blocked on locks, and who holds them meanwhile."""
import pytest

from harness import builds, locks, profiles, publishing
from harness.daemons import go_pprof
from harness.targets import wait_until

IN_PID_NAMESPACE = ["unshare", "-pf", "--mount-proc", "--kill-child"]
HOLDERS = {"re-entry": "Locks.PulseAndStay", "moving": "System.Threading.Thread.Sleep",
           "behind spinner": "Locks.Inside"}


def assert_ways(target, seconds=1.5):
    """The other threads wait for a pulse, an event, a semaphore, a ReaderWriterLockSlim or a collection. A look that
    comes late counts for all the time since the last, so in a shorter profile a few looks could decide."""
    result = locks.profile(target, seconds=seconds)
    assert result.roots() == {*HOLDERS, "orphan"}, result.rows
    for name, method in HOLDERS.items():
        rows = [row for row in result.rows if row[0] == name]
        assert all(method in holder or holder == ("[unknown]",) for _, _, holder, _ in rows), rows
        assert sum(row[3] for row in rows) == pytest.approx(seconds, rel=0.2)
        assert sum(row[3] for row in rows if method in row[2]) > 0.6 * seconds, rows
    assert {holder[-1] for thread, _, holder, _ in result.rows if thread == "re-entry"} == {"[wait] sleep"}
    assert {holder for thread, _, holder, _ in result.rows if thread == "orphan"} == {("[unknown]",)}
    unknown, total = map(int, locks.UNKNOWN.search(result.messages).groups())
    assert unknown / total == pytest.approx(result.seconds(lambda *row: row[2] == ("[unknown]",)) / result.seconds())


@pytest.mark.parametrize("version", ["8", "11"])
def test_only_locks_count_and_each_has_its_holder(targets, version):
    assert_ways(locks.start(targets, version, "ways"))


def test_a_lock_that_is_being_moved_never_has_its_neighbours_holder(targets):
    """This collector closes every gap, however small."""
    target = targets.start(builds.dotnet("10"), locks.assembly("10"), "sliding", env={"DOTNET_GCName": "libclrgc.so"})
    result = locks.profile(target, seconds=1.5)
    known = [row for row in result.rows if row[2] != ("[unknown]",)]
    assert result.roots() == {"Even", "Odd"}
    assert not [row for row in known if f"Locks.Hold{row[0]}" not in row[2]]
    assert sum(row[3] for row in known) == pytest.approx(8 * 1.5, rel=0.2)


def test_in_a_pid_namespace(targets):
    target = targets.start(*IN_PID_NAMESPACE, builds.dotnet("9"), locks.assembly("9"), "ways", is_wrapped=True,
                           env={"DOTNET_EnableDiagnostics": "0"})
    assert_ways(target)


def test_on_musl(targets, tmp_path):
    program, environment = publishing.on_musl(locks.assembly("8"), "8", tmp_path)
    assert_ways(targets.start(program, "ways", env=environment))


def test_as_a_single_file(targets, tmp_path):
    program = publishing.single_file(locks.assembly("11"), "11", False, tmp_path)
    assert_ways(targets.start(program, "ways"))


def test_an_old_runtime_has_waits_without_holders(targets):
    result = locks.profile(locks.start(targets, "6", "ways"))
    assert result.roots() == {*HOLDERS, "orphan"} and {row[2] for row in result.rows} == {("[unknown]",)}
    assert "the holders of locks cannot be read: that takes .NET 8 or later" in result.messages


@pytest.mark.parametrize("version, kind, microseconds", [("8", "Monitor", 20), ("10", "Lock", 200)])
def test_a_brief_holder_is_never_blamed_for_its_work_outside(targets, figure, version, kind, microseconds):
    result = locks.profile(locks.start(targets, version, "brief", microseconds, kind), seconds=1, hz=499,
                           program=profiles.RELEASE)
    wrong = [row for row in result.rows if f"Locks.Take{kind}" not in row[2] and row[2] != ("[unknown]",)]
    assert not wrong
    inside = result.seconds(lambda _, waiter, holder: "Locks.Inside" in holder) / result.seconds()
    assert result.seconds() > 0.1 and inside > 0.1
    figure(f"{inside:.0%} with the holder inside the lock")


@pytest.mark.matrix
def test_the_incident_of_the_ledger(targets):
    orders = locks.Orders(targets, "10")
    orders.get("/ledger/read")
    orders.load("/ledger/read", 8)
    orders.load("/ledger/audit", 1)
    wait_until(lambda: orders.contentions() > 10, "readers wait")
    result = locks.profile(orders.target, "--stacks", "logical", by="endpoint", seconds=1)
    assert not result.seconds(lambda _, waiter, holder: "Acme.Reporter.Flush" in waiter + holder)
    assert result.seconds(lambda endpoint, waiter, holder: endpoint == "GET /ledger/read" and
                          "Acme.Ledger.Read" in waiter and "Acme.Ledger.Audit" in holder and
                          holder[-1] == "[wait] sleep") > 0.9 * result.seconds() > 0.5, result.rows


def test_waiter_and_holder_keep_their_awaiting_callers(targets):
    result = locks.profile(locks.start(targets, "11", "awaited"), "--stacks", "logical")
    ((_, waiter, holder, _),) = result.rows
    assert [frame for frame in waiter if "Async" in frame] == ["Locks.WaiterAsync", "Locks.StepAsync"]
    assert [frame for frame in holder if "Async" in frame] == ["Locks.HolderAsync", "Locks.StepAsync"]


def test_beside_other_kinds_and_in_a_capture(targets, tmp_path):
    target = locks.start(targets, "10", "cycles")
    capture, saved = tmp_path / "capture", tmp_path / "all.pb.gz"
    profiles.output("profile", "--pid", target.pid, "--event", "cpu,wall,lock", "--seconds", 0.5, "--record", capture,
                    "-o", saved)
    targets.end_all()
    folded = {(path, kind): profiles.output("report", path, "--event", kind, "--by", "thread")
              for path in (capture, saved) for kind in ("wall", "lock")}
    assert folded[capture, "lock"] == folded[saved, "lock"] and folded[capture, "wall"] == folded[saved, "wall"]
    waits, wall = locks.Waits(folded[capture, "lock"], ""), profiles.Stacks(folded[capture, "wall"], "")
    for name in ("first of a ring of three", "second of a ring of three", "bystander", "impatient"):
        assert waits.seconds(lambda thread, _, holder: thread == name and holder[-1] == "[wait] lock") == \
            pytest.approx(wall.under(name) / 99, abs=0.03) != 0
    assert "Type: lock" in go_pprof("-top", "-sample_index=lock", saved)


def test_a_renamed_thread_has_each_whole_name_in_its_time(targets):
    target = locks.start(targets, "9", "names")
    process = profiles.begin(target, "--by", "thread", "--perf-map", "never", seconds=600)
    profiles.wait_for_sampling(process)
    target.wait_for_work(0.4)
    assert target.ask("order processor number 2") == "done"
    target.wait_for_work(0.4)
    assert target.ask("short") == "done"
    target.wait_for_work(0.1)
    result = profiles.interrupt(process)
    # The thread works in a method that tells which name it has. In folded text, no frame ends in a space and a number.
    for name, method in [("order processor number_1", "Locks.AsFirst"), ("order processor number_2", "Locks.AsSecond")]:
        assert result.matching(f"^{name};.*Locks.As") == result.matching(f"^{name};.*{method}") > 100, result.roots()
    assert result.under("short") > 30


@pytest.mark.parametrize("version", ["8", "11"])
def test_allocations_have_whole_thread_names(targets, version):
    folded = profiles.output("profile", "--pid", locks.start(targets, version, "names").pid, "--event", "alloc", "--by",
                             "thread", "--seconds", 0.3)
    assert {stack[0] for stack in profiles.parse_folded(folded) if "Locks.AsFirst" in stack} == {
        "order processor number_1"}
