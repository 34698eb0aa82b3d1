"""The daemon keeps awaiting callers and the labels of requests in its store, and pushes neither."""
import re

from harness import awaits, builds
from harness.daemons import go_total
from harness.pyroscope import Pyroscope
from harness.targets import wait_until

ORDERS = "GET /orders/{k}"
HOT = "Awaits.Hot.Work"


def test_a_query_gives_endpoints_traces_and_both_views(targets, daemon):
    service = awaits.Service(targets, [builds.dotnet("10"), awaits.assembly()], env=daemon.env("awaits"))
    service.load()
    with Pyroscope() as server:
        daemon.configure("hz = 999", f"pyroscope-url = {server.url}")
        daemon.start()
        service.target.wait_for_work(2)
        daemon.configure("hz = 999", f"pyroscope-url = {server.url}", "follow-awaits = no")
        assert "when the daemon is restarted" in daemon.reload()
        wait_until(lambda: len(server.pushes) >= 2, "windows are pushed")
        daemon.stop()
    assert server.violations == []
    for push in server.pushes:
        assert not {"endpoint", "trace", "span"} & {*push.labels, *push.strings} and "[resumed]" not in push.strings

    physical = daemon.query("--by", "endpoint")
    logical = daemon.query("--by", "endpoint", "--stacks", "logical")
    assert physical.total == logical.total == go_total(*daemon.windows())
    assert {route for route, _ in awaits.ENDPOINTS} | {"[no endpoint]"} <= set(physical.roots())

    def under_handler(stacks):
        return stacks.count(lambda stack: stack[0] == ORDERS and HOT in stack and "Awaits.Program.Orders" in stack)

    hot = logical.count(lambda stack: stack[0] == ORDERS and HOT in stack)
    assert hot > 100 and under_handler(logical) > 0.8 * hot and under_handler(physical) < 0.2 * hot
    assert daemon.query("--where", f"endpoint={ORDERS}").total == logical.count(lambda stack: stack[0] == ORDERS)

    by_trace = daemon.query("--by", "trace")
    traces = set(by_trace.roots()) - {"[no trace]"}
    assert 0 < len(traces) <= 100 * len(daemon.windows()) and all(re.fullmatch("[0-9a-f]{32}", one) for one in traces)
    one = min(traces)
    assert daemon.query("--where", f"trace={one}").total == by_trace.count(lambda stack: stack[0] == one)
    status, _, messages = daemon.run_query("--where", "endpoint=/orders")
    assert status == 1 and f"'{ORDERS}'" in messages

    for path in daemon.windows() + daemon.merged():
        path.unlink()
    daemon.start()
    service.target.wait_for_work(0.5)
    daemon.stop()
    assert set(daemon.query("--by", "endpoint").roots()) == {"[no endpoint]"}
