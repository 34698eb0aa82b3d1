"""`events =` adds other kinds to CPU time, for the processes that it names, and within their budgets."""
import re
import time

import pytest

from harness import builds, locks, machinery, profiles
from harness.daemons import go_total
from harness.targets import wait_until

pytestmark = pytest.mark.side_by_side


def wait_for_stream(target, daemon):
    machinery.wait_for_events(target, daemon.process)


def test_each_kind_reaches_the_store_for_the_services_that_are_named(targets, daemon):
    thrower = machinery.start(targets, "10", daemon.env("thrower"))
    locker, _ = (targets.start(builds.dotnet("8"), locks.assembly("8"), "ways", env=daemon.env(name))
                 for name in ("locker", "plain"))
    settings = ["hz = 49", "events = Wall, lock for service=*locker", "events = alloc,exception for *thrower"]
    daemon.configure(*settings)
    daemon.start()
    wait_for_stream(thrower, daemon)
    since = time.time()
    assert thrower.ask("throw 400") == "400" and not locker.has_event_session()
    daemon.configure("hz = 99")
    said = daemon.reload()
    assert "a change of events takes effect" in said and "a change of hz takes effect" in said
    daemon.wait_for_windows(3)
    daemon.stop()
    assert not thrower.has_event_session()

    def query(kind, *options):
        return daemon.query("--event", kind, *options)

    thrown = query("exception")
    assert (thrown.matching(r"Often;Refusal$"), thrown.total) == (300, 400)
    assert query("alloc").roots() == {daemon.prefix + "thrower"}
    assert query("wall").roots() == query("lock").roots() == {daemon.prefix + "locker"}
    assert query("lock").under("[held by]") and query("wall").matching(r"\[wait\] lock$")
    whole = query("wall", "--by", "thread", "--since", f"{since:.3f}", "--until", f"{since + 1.5:.3f}")
    assert whole.count(lambda stack: stack[0] == ".NET Finalizer") == pytest.approx(1.5 * 49, rel=0.3)
    assert go_total(*daemon.store.glob("v1/*.exception.pb.gz")) == 400
    assert daemon.query().total == go_total(*daemon.windows()) == daemon.metrics()["samples_total"]
    assert {"[wall]", "[exception]"} == query("wall,exception").roots()


def test_a_kind_that_has_used_its_budget_rests_and_the_other_goes_on(targets, daemon):
    target = machinery.start(targets, "11", daemon.env("a"))
    daemon.start("--events", "alloc,exception", "--hz", 19)
    wait_for_stream(target, daemon)

    def allocations():
        return int(re.search(r"(\d+) samples in", daemon.run_query("--event", "alloc")[2] + "0 samples in")[1])

    wait_until(lambda: target.ask("allocate 300") and allocations() > 0 and
               daemon.run_query("--event", "alloc", "--since", "1s")[0] == 1, "allocations are no longer taken")
    taken = allocations()
    wait_for_stream(target, daemon)
    assert target.ask("throw 200") == "200" and target.ask("allocate 300")
    daemon.stop()
    assert allocations() == taken and daemon.query("--event", "exception").total == 200
    shares = [float(re.search(r"taken in ([\d.]+)% of the time", daemon.query("--event", kind).messages)[1])
              for kind in ("alloc", "exception")]
    assert 0 < shares[0] < shares[1] < 100


@pytest.mark.no_root
@pytest.mark.parametrize("value, text", [("gc", "not 'gc'"), ("wall service=a", "not 'service=a'"),
                                         ("wall for colour=red", "takes LABEL=PATTERN")])
def test_bad_lists(tmp_path, value, text):
    status, _, messages = profiles.wait(profiles.start("daemon", "--store", tmp_path, "--events", value))
    assert status == 2 and text in messages
