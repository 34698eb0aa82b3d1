"""A server that holds its clients to Pyroscope's documented /ingest API and its default limits."""
import base64
import gzip
import http.server
import re
import ssl
import threading
import time
import urllib.parse
from collections import namedtuple

Push = namedtuple("Push", "service labels start end count strings tenant")
NAME = re.compile(r"([A-Za-z0-9_.-]+)\{((?:[A-Za-z_]\w*=[^,{}=]+,?)*)\}")


def read_number(data, at):
    value = shift = 0
    while True:
        value |= (data[at] & 127) << shift
        at, shift = at + 1, shift + 7
        if data[at - 1] < 128:
            return value, at


def numbers(data):
    found, at = [], 0
    while at < len(data):
        value, at = read_number(data, at)
        found.append(value)
    return found


def fields(data):
    """A protobuf message as a list of values for each field number."""
    found, at = {}, 0
    while at < len(data):
        key, at = read_number(data, at)
        value, at = read_number(data, at)
        if key & 7 == 2:
            value, at = data[at:at + value], at + value
        found.setdefault(key >> 3, []).append(value)
    return found


def judge(path, body, tenant):
    url = urllib.parse.urlsplit(path)
    query = dict(urllib.parse.parse_qsl(url.query))
    name = NAME.fullmatch(query["name"])
    assert url.path == "/ingest" and query["format"] == "pprof" and name, "not the API"
    assert time.time() - 3600 < int(query["from"]) < int(query["until"]) < time.time() + 600, "outside the time window"
    message = gzip.decompress(body)
    assert len(message) <= 2_000_000, "larger than a burst"
    profile = fields(message)
    strings = [string.decode() for string in profile[6]]
    types = [(strings[fields(kind)[1][0]], strings[fields(kind)[2][0]]) for kind in profile[1]]
    assert ("cpu", "nanoseconds") in types, "no CPU profile"
    samples = [fields(sample) for sample in profile[2]]
    assert len(samples) <= 16000, "too many samples"
    assert all(len(numbers(sample[1][0])) <= 1000 for sample in samples), "a stack is too deep"
    count = sum(numbers(sample[2][0])[types.index(("samples", "count"))] for sample in samples)
    labels = dict(pair.split("=") for pair in name[2].split(",") if pair)
    return Push(name[1], labels, int(query["from"]), int(query["until"]), count, strings, tenant)


class Handler(http.server.BaseHTTPRequestHandler):
    def do_POST(self):
        server = self.server
        body = self.rfile.read(int(self.headers["Content-Length"]))
        server.is_answering.wait()
        status = server.forced_status or (200 if self.headers["Authorization"] == server.authorization else 401)
        try:
            push = judge(self.path, body, self.headers["X-Scope-OrgID"])
            server.pushes += [push] * (status == 200)
        except (AssertionError, KeyError) as error:
            server.violations.append(repr(error))
            status = 400
        server.statuses.append(status)
        self.send_response(status)
        self.send_header("Content-Length", "0")
        self.end_headers()

    def log_message(self, *_):
        pass


class Pyroscope(http.server.ThreadingHTTPServer):
    def __init__(self, certificate=None):
        super().__init__(("127.0.0.1", 0), Handler)
        self.pushes, self.violations, self.statuses = [], [], []
        self.authorization = self.forced_status = None
        self.is_answering = threading.Event()
        self.is_answering.set()
        self.url = f"http{'s' if certificate else ''}://127.0.0.1:{self.server_port}"
        if certificate:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(certificate)
            self.socket = context.wrap_socket(self.socket, server_side=True)
        threading.Thread(target=self.serve_forever).start()

    def __exit__(self, *_):
        self.is_answering.set()
        self.shutdown()
        self.server_close()

    def require_password(self, user_and_password):
        self.authorization = "Basic " + base64.b64encode(user_and_password.encode()).decode()

    def total(self):
        return sum(push.count for push in self.pushes)
