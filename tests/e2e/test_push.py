"""Windows reach Pyroscope once each, whatever happens in between."""
import gzip
import signal
import socket
import time

import pytest

from harness import builds
from harness.daemons import Daemon
from harness.pyroscope import Pyroscope
from harness.targets import wait_until

pytestmark = pytest.mark.side_by_side


@pytest.fixture
def server():
    with Pyroscope() as started:
        yield started
    assert started.violations == []


def assert_all_arrives_once(daemon, targets, server, *options):
    targets.end_all()
    daemon.stop()
    daemon.start(*options)
    stored = daemon.query().total
    wait_until(lambda: server.total() >= stored, "all has been pushed")
    daemon.stop()
    assert server.total() == stored


def test_tls_tenant_and_credentials(targets, daemon, tmp_path):
    certificate, secret = tmp_path / "server.pem", tmp_path / "secret"
    builds.run("openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", "/CN=test", "-addext",
               "subjectAltName=IP:127.0.0.1", "-keyout", certificate, "-out", certificate)
    targets.workload("part-time", env=daemon.env("shop {x=1}&y"))
    targets.workload("deep", 1500, version="9", env=daemon.env("deep"))
    with Pyroscope(certificate) as server:
        server.require_password("ada:pass word")
        secret.write_text("ada:pass word\r\n")
        settings = [f"pyroscope-url = {server.url}/", "pyroscope-tenant = team-1", f"pyroscope-credentials = {secret}"]
        daemon.configure(*settings)
        daemon.start()
        wait_until(lambda: "cannot push" in daemon.log(), "the certificate is refused")
        assert server.statuses == []

        daemon.configure(*settings, f"pyroscope-ca-file = {certificate}")
        daemon.reload()
        wait_until(lambda: len(server.pushes) >= 4, "both services are pushed")
        server.authorization = "Bearer token-2"
        wait_until(lambda: 401 in server.statuses, "the old password is refused")
        secret.write_text("token-2\n")
        wait_until(lambda: "works again" in daemon.log(), "the new token is used")
        assert "pass word" not in daemon.log()
        assert_all_arrives_once(daemon, targets, server)
    assert server.violations == [] and {push.tenant for push in server.pushes} == {"team-1"}
    assert {(push.service, push.labels["runtime"], push.labels["host"]) for push in server.pushes} == {
        (daemon.prefix + "shop {x=1}&y", builds.patch("8"), socket.gethostname()),
        (daemon.prefix + "deep", builds.patch("9"), socket.gethostname())}
    assert any("Workloads.Burn" in push.strings for push in server.pushes)


def test_outage_and_restart(targets, daemon, server):
    targets.workload("split", env=daemon.env("a"))
    daemon.configure(f"pyroscope-url = {server.url}")
    daemon.start()
    wait_until(lambda: server.pushes, "pushing works")
    server.forced_status = 503
    daemon.wait_for_windows(6)
    assert 2 <= server.statuses.count(503) <= 5, "it does not back off"
    assert daemon.log().count("cannot push") == 1 and daemon.metrics()["push_failures_total"] >= 2
    daemon.kill()
    server.forced_status = 429
    daemon.start()
    wait_until(lambda: 429 in server.statuses, "it tries again")
    server.forced_status = None
    wait_until(lambda: "works again" in daemon.log(), "it recovers")
    assert_all_arrives_once(daemon, targets, server)
    starts = [push.start for push in server.pushes]
    assert starts == sorted(starts)


def test_server_that_hangs_holds_nothing_up(targets, daemon, server):
    targets.workload("split", env=daemon.env("a"))
    server.is_answering.clear()
    daemon.start("--pyroscope-url", server.url, "--hz", 499)
    daemon.wait_for_windows(1)
    assert "read again" in daemon.reload()
    daemon.wait_for_windows(2)
    assert daemon.metrics()["samples_lost_total"] == 0

    daemon.process.send_signal(signal.SIGHUP)
    daemon.process.terminate()
    assert daemon.process.wait(20) == 0
    assert daemon.query().total == daemon.metrics()["samples_total"] > 0


def encode(*fields):
    """A protobuf message of (field number, integer or bytes) pairs."""
    def number(value):
        return bytes([value]) if value < 128 else bytes([value & 127 | 128]) + number(value >> 7)
    return b"".join(number(key << 3) + number(value) if isinstance(value, int) else
                    number(key << 3 | 2) + number(len(value)) + value for key, value in fields)


def write_window(daemon, serial, start, stack_count):
    """Each sample is in a function of its own, with a long name."""
    names = [b"", b"samples", b"count", b"cpu", b"nanoseconds", b"service", b"large"]
    names += [b"Function%d" % i + b"x" * 200 for i in range(stack_count)]
    message = [(1, encode((1, 1), (2, 2))), (1, encode((1, 3), (2, 4))), (9, start * 10**9), (10, 10**9), (12, 1000)]
    for i in range(1, stack_count + 1):
        message += [(2, encode((1, i), (2, 1), (2, 1000), (3, encode((1, 5), (2, 6))))),
                    (4, encode((1, i), (4, encode((1, i))))), (5, encode((1, i), (2, 6 + i)))]
    path = daemon.store / "v1" / f"{serial:010}_{time.strftime('%Y%m%dT%H%M%S', time.gmtime(start))}.000Z_1000ms.pb.gz"
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(gzip.compress(encode(*message, *((6, name) for name in names))))
    return path


def test_large_old_and_damaged_windows(daemon, server):
    now = int(time.time())
    write_window(daemon, 1, now - 7200, 5)
    write_window(daemon, 2, now - 7000, 5)
    write_window(daemon, 3, now - 90, 5).write_bytes(b"damaged")
    write_window(daemon, 4, now - 60, 20000)
    daemon.start("--pyroscope-url", server.url)
    wait_until(lambda: server.total() >= 20000, "the large window is pushed")
    daemon.stop()
    assert server.total() == 20000 and len(server.pushes) > 2
    assert daemon.log().count("is not pushed") == 1 and daemon.metrics()["pushes_dropped_total"] == 3


def test_no_two_profiles_are_taken_for_duplicates(daemon, server, tmp_path):
    """Two hosts of one name, each with a window that is cut into two files."""
    (tmp_path / "other").mkdir()
    start = int(time.time()) - 60
    with Daemon(tmp_path / "other") as other:
        for host in (daemon, other):
            for serial in (1, 2):
                write_window(host, serial, start, 5)
            host.start("--pyroscope-url", f"{server.url}/ingest")
        wait_until(lambda: len(server.statuses) == 4, "all is pushed")
    assert server.total() == 20

    daemon.stop()
    (daemon.store / "v1/pushed").unlink()  # as if the replies had been lost
    daemon.start("--pyroscope-url", server.url)
    wait_until(lambda: len(server.statuses) == 6, "they are sent again")
    assert server.total() == 20


@pytest.mark.parametrize("status", [404, 415, 422, 500])
def test_no_window_is_dropped_for_a_fault_of_the_server(daemon, server, status):
    write_window(daemon, 1, int(time.time()) - 60, 5)
    server.forced_status = status
    daemon.start("--pyroscope-url", server.url)
    wait_until(lambda: server.statuses, "it has failed")
    server.forced_status = None
    wait_until(lambda: server.total() == 5, "it is sent again")


def test_refused_window_does_not_block_the_next(daemon, server):
    for serial in (1, 2):
        write_window(daemon, serial, int(time.time()) - 60 + serial, 5)
    server.forced_status = 400
    daemon.start("--pyroscope-url", server.url)
    wait_until(lambda: daemon.metrics()["pushes_dropped_total"] == 2, "both are given up")
    assert server.statuses == [400, 400]
