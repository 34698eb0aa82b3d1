"""The portable program's own HTTP client, on machines that are set up in other ways than the one that built it."""
import contextlib
import http.server
import re
import select
import socket
import socketserver
import threading
import time
from pathlib import Path

import pytest

from e2e.test_native import HOT, Stripped
from e2e.test_push import write_window
from harness import builds, profiles
from harness.daemons import Daemon
from harness.pyroscope import Pyroscope
from harness.targets import in_mount_namespace, wait_until

pytestmark = pytest.mark.side_by_side

PORTABLE = builds.BUILD / "static" / "dnprof"
HOST = "pyroscope.test"
NAME_SERVER = "127.0.53.53"
# With this, an OpenSSL that lacks the provider could do nothing.
OPENSSL_CONFIGURATION = """openssl_conf = start
[start]
providers = providers
alg_section = algorithms
[providers]
legacy = active
[active]
activate = 1
[algorithms]
default_properties = fips=yes
"""


@contextlib.contextmanager
def serving(server):
    with server:
        threading.Thread(target=server.serve_forever, args=[0.02]).start()
        try:
            yield server
        finally:
            server.shutdown()


def make_certificate(path):
    builds.run("openssl", "req", "-x509", "-newkey", "ed25519", "-nodes", "-subj", f"/CN={path.stem}", "-addext",
               f"subjectAltName=DNS:{HOST}", "-keyout", path, "-out", path)
    return path


@pytest.fixture(scope="module")
def certificate(tmp_path_factory):
    return make_certificate(tmp_path_factory.mktemp("tls") / "server.pem")


@pytest.fixture
def server(certificate):
    with Pyroscope(certificate) as started:
        started.option = f"--pyroscope-url=https://{HOST}:{started.server_port}"
        yield started
    assert started.violations == []


@pytest.fixture
def daemon(tmp_path):
    """With a window that waits to be pushed."""
    with Daemon(tmp_path, PORTABLE) as made:
        write_window(made, 1, int(time.time()) - 60, 5)
        yield made


def with_etc(folder, files):
    """What goes before a command, to run it where /etc has these files, and asks for modules of glibc and OpenSSL."""
    usual = {"nsswitch.conf": "hosts: systemd compat hesiod\n", "ssl/openssl.cnf": OPENSSL_CONFIGURATION,
             "hosts": f"127.0.0.1 {HOST}\n"}
    for name, text in {**usual, **files}.items():
        (folder / "etc" / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / "etc" / name).write_text(text)
    return in_mount_namespace(f"mount --bind {folder}/etc /etc")


def assert_is_pushed(daemon, server):
    wait_until(lambda: server.pushes or "cannot push" in daemon.log() or daemon.process.poll(), "it has tried")
    assert server.total() == 5, daemon.log()
    assert not re.findall(r"/\S+\.so\b", Path(f"/proc/{daemon.process.pid}/maps").read_text())
    daemon.stop()


@pytest.mark.parametrize("place", ["ssl/certs/ca-certificates.crt", "pki/tls/certs/ca-bundle.crt", "ssl/ca-bundle.pem"])
def test_the_machines_certificates_are_found(daemon, server, certificate, tmp_path, place):
    daemon.start(server.option, wrapper=with_etc(tmp_path, {place: certificate.read_text()}))
    assert_is_pushed(daemon, server)


@pytest.mark.parametrize("program", [PORTABLE, profiles.RELEASE], ids=["portable", "normal"])
def test_ca_file_replaces_the_machines_certificates(daemon, server, certificate, tmp_path, program):
    digest = builds.run("openssl", "x509", "-noout", "-hash", "-in", certificate).strip()
    trusted = {f"ssl/certs/{name}": certificate.read_text() for name in ("ca-certificates.crt", f"{digest}.0")}
    daemon.program = program
    daemon.start(server.option, "--pyroscope-ca-file", make_certificate(tmp_path / "other.pem"),
                 wrapper=with_etc(tmp_path, {**trusted, "nsswitch.conf": "hosts: files\n", "ssl/openssl.cnf": ""}))
    wait_until(lambda: server.pushes or "cannot push" in daemon.log(), "it has tried")
    assert server.statuses == [] and "certificate" in daemon.log()


class NameServer(socketserver.BaseRequestHandler):
    """Every name has the address 127.0.0.1."""

    def handle(self):
        query, connection = self.request
        question = query[12:query.index(0, 12) + 5]
        answers = [b"\xc0\x0c\0\1\0\1\0\0\0\0\0\4\x7f\0\0\1"] * question.endswith(b"\0\1\0\1")
        header = query[:2] + b"\x81\x80\0\1" + len(answers).to_bytes(2, "big") + bytes(4)
        connection.sendto(b"".join([header, question, *answers]), self.client_address)


def test_names_are_looked_up_in_dns(daemon, server, certificate, tmp_path):
    with serving(socketserver.UDPServer((NAME_SERVER, 53), NameServer)):
        daemon.start(server.option, "--pyroscope-ca-file", certificate,
                     wrapper=with_etc(tmp_path, {"hosts": "", "resolv.conf": f"nameserver {NAME_SERVER}\n"}))
        assert_is_pushed(daemon, server)


class Proxy(socketserver.BaseRequestHandler):
    """HTTP or SOCKS5. It notes the first message, and leads to one port of this machine whatever is asked for."""

    def handle(self):
        client = self.request
        self.server.greeting = client.recv(4096)
        if self.server.greeting.startswith(b"CONNECT"):
            client.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
        else:
            client.sendall(b"\5\0")
            client.recv(4096)
            client.sendall(b"\5\0\0\1" + bytes(6))
        with socket.create_connection(("127.0.0.1", self.server.destination)) as origin:
            while data := (source := select.select([client, origin], [], [])[0][0]).recv(1 << 16):
                (origin if source is client else client).sendall(data)


@pytest.mark.parametrize("scheme, greeting", [("http", f"CONNECT {HOST}:".encode()), ("socks5h", b"\5\1\0")],
                         ids=["http", "socks5 without Kerberos"])
def test_proxy(daemon, server, certificate, scheme, greeting):
    with serving(socketserver.TCPServer(("127.0.0.1", 0), Proxy)) as proxy:
        proxy.destination = server.server_port
        daemon.start(server.option, "--pyroscope-ca-file", certificate,
                     env={"https_proxy": f"{scheme}://127.0.0.1:{proxy.server_address[1]}"})
        assert_is_pushed(daemon, server)
    assert proxy.greeting.startswith(greeting)


class SymbolServer(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        status, headers, body = self.server.reply_to(self.path)
        self.server.requests += 1
        self.send_response(status)
        for header in {"Content-Length": len(body), **headers}.items():
            self.send_header(*header)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@pytest.fixture
def symbol_server():
    with serving(http.server.HTTPServer(("127.0.0.1", 0), SymbolServer)) as started:
        started.requests, started.address = 0, f"127.0.0.1:{started.server_port}"
        yield started


def profile_with_symbols(target, url, folder):
    return profiles.profile(target, f"--symbol-server={url}", seconds=0.2, program=PORTABLE,
                            env={"XDG_CACHE_HOME": str(folder)})


def test_symbol_server(targets, symbol_server, tmp_path):
    stripped = Stripped(tmp_path)
    symbol_server.reply_to = lambda path: (
        (200, {}, stripped.debug_file.read_bytes()) if path == "/moved" else
        (302, {"Location": "/moved"}, b"") if stripped.build_id in path else (404, {}, b""))
    result = profile_with_symbols(targets.start(stripped.program), f"http://{symbol_server.address}", tmp_path)
    assert result.under(*HOT) > result.total / 2


def test_no_reply_leads_into_what_is_left_out(targets, symbol_server, tmp_path):
    """packaging/portable.ld would end the program there."""
    target = targets.start(Stripped(tmp_path).program)
    places = [*(f"{scheme}://127.0.0.1" for scheme in ("ldap", "rtmp", "sftp", "ftp")), "http://bücher.localhost"]
    replies = [*((302, {"Location": f"{place}:{symbol_server.server_port}/a"}, b"") for place in places),
               (401, {"WWW-Authenticate": "Negotiate", "Set-Cookie": "a=b; Domain=example.com"}, b""),
               (500, {"Transfer-Encoding": "br"}, b"not Brotli")]
    for reply in replies:
        symbol_server.reply_to, symbol_server.requests = lambda _: reply, 0
        result = profile_with_symbols(target, f"http://ada:password@{symbol_server.address}", tmp_path)
        assert symbol_server.requests > 0 and "the symbol server gave no symbols" in result.messages, reply


@pytest.mark.parametrize("is_abstract", [False, True])
def test_watchdog_is_fed_until_the_end(daemon, tmp_path, is_abstract):
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
        manager.bind("\0" * is_abstract + f"{tmp_path}/n")
        manager.settimeout(60)
        daemon.start(env={"NOTIFY_SOCKET": "@" * is_abstract + f"{tmp_path}/n", "WATCHDOG_USEC": "300000"})
        for _ in range(3):
            assert manager.recv(4096).startswith(b"READY=1\nWATCHDOG=1\nSTATUS=Profiling 0 ")
        daemon.process.terminate()
        wait_until(lambda: manager.recv(4096) == b"STOPPING=1", "it says that it stops")
        assert daemon.process.wait(60) == 0
