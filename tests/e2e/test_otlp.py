"""Windows reach a receiver of OpenTelemetry profiles, once each."""
import socket
import time
from collections import Counter

import pytest

from harness import awaits, builds
from harness.history import History, Sample
from harness.otlp import Receiver
from harness.pprof_files import protobuf
from harness.pyroscope import Pyroscope
from harness.targets import wait_until

pytestmark = pytest.mark.side_by_side

LABELS = (("service", "shop"),)


@pytest.fixture
def server():
    with Receiver() as started:
        yield started


def wait_until_sent(daemon):
    position = daemon.store / "v1/pushed-otlp"
    wait_until(lambda: position.exists() and int(position.read_text().split()[0]) > int(daemon.windows()[-1].name[:10]),
               "all has been sent")


def test_a_service_arrives_as_the_store_has_it(targets, daemon, server, tmp_path):
    env = {**daemon.env("awaits"), "OTEL_RESOURCE_ATTRIBUTES": "service.version=1.4"}
    service = awaits.Service(targets, [builds.dotnet("10"), awaits.assembly()], env=env)
    service.load()
    (tmp_path / "headers").write_bytes("\ufeff# ours\r\n Authorization: Bearer a=b \r\n\r\nx-team = shop\r\n".encode())
    with Pyroscope() as other:
        other.forced_status = 503  # which must hold up nothing
        daemon.start("--otlp-url", f"{server.url}/", "--otlp-headers", tmp_path / "headers", "--hz", 499,
                     "--pyroscope-url", other.url)
        service.target.wait_for_work(2)
        targets.end_all()
        daemon.wait_for_windows(0)
        stored = daemon.query("--by", "endpoint,trace")
        wait_until_sent(daemon)
    daemon.stop()
    assert {(headers["Authorization"].strip(), headers["X-Team"]) for _, headers, _ in server.requests} == {
        ("Bearer a=b", "shop")}

    samples, sent = server.samples(tmp_path), Counter()
    for sample in samples:
        endpoint = " ".join(sample.attributes[key] for key in ("http.request.method", "http.route")
                            if key in sample.attributes)
        sent[(endpoint or "[no endpoint]", sample.trace if int(sample.trace, 16) else "[no trace]",
              *sample.stack)] += sample.count
    assert sent == stored.stacks and any(int(sample.span, 16) for sample in samples)
    assert all(sample.resource.items() >= {"service.name": daemon.prefix + "awaits", "service.version": "1.4",
                                           "host.name": socket.gethostname(), "process.pid": str(service.target.pid),
                                           "process.runtime.version": builds.patch("10")}.items() for sample in samples)
    types = {name: kind for sample in samples for name, kind in sample.frame_types.items()}
    assert [types[name] for name in ("Awaits.Hot.Work", "[libcoreclr.so]", "do_syscall_64_[k]")] == [
        "dotnet", "native", "kernel"]
    assert ".NET Sockets" in {sample.attributes["thread.name"] for sample in samples}
    middle = sorted(sample.time for sample in samples)[len(samples) // 2] // 10**6
    assert daemon.query("--until", f"{middle / 1000:.3f}").total == sum(
        sample.count for sample in samples if sample.time < middle * 10**6)


def test_faults_of_the_server_lose_nothing_and_a_rejection_is_counted(daemon, server, tmp_path):
    made, now = History(daemon.store), int(time.time())
    for number in range(3):
        made.add(now - 300 + 60 * number, 60, [Sample(5, f"App.Window{number}", LABELS)], has_times=number < 2)
    server.replies = [(200, {}, protobuf((1, protobuf((1, 1), (2, b"too old"))))), (429, {"Retry-After": "3"}, b""),
                      (200, {}, b""), (500, {}, b"")]
    daemon.start("--otlp-url", f"{server.url}/v1development/profiles")
    wait_until_sent(daemon)
    daemon.stop()
    assert server.requests[2][0] - server.requests[1][0] >= 3 and server.requests[2][2] == server.requests[1][2]
    assert [(sample.stack, sample.time) for sample in server.samples(tmp_path)] == [
        (("App.Window1",), (now - 240) * 10**9 + 5 * 10**6), (("App.Window2",), (now - 180) * 10**9)]
    assert "rejected 1 of its profiles: too old" in daemon.log() and daemon.metrics()["pushes_dropped_total"] == 1


def test_a_large_window_is_cut_into_requests(daemon, server, tmp_path):
    samples = [Sample(number, f"App.Method{number}" + "x" * 1000, LABELS) for number in range(2000)]
    History(daemon.store).add(int(time.time()) - 100, 60, samples)
    daemon.start("--otlp-url", server.url)
    wait_until_sent(daemon)
    assert len(server.accepted) == 2 and max(map(len, server.accepted)) < 2_000_000
    assert [sample.stack for sample in server.samples(tmp_path)] == [(sample.stack,) for sample in samples]


@pytest.mark.parametrize("content", [b"Bearer secret", "a: secret".encode("utf-16")], ids=["no name", "UTF-16"])
def test_a_bad_file_of_headers_is_named_and_not_shown(daemon, server, tmp_path, content):
    History(daemon.store).add(int(time.time()) - 100, 60, [Sample(5, "App.Main", LABELS)])
    (tmp_path / "headers").write_bytes(content)
    daemon.start("--otlp-url", server.url, "--otlp-headers", tmp_path / "headers")
    wait_until(lambda: "cannot use the headers in" in daemon.log(), "it is refused")
    assert "secret" not in daemon.log() and not server.requests
    (tmp_path / "headers").write_text("a: b")
    wait_until(lambda: server.accepted, "the window has waited")
