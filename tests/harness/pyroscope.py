"""A server that holds its clients to Pyroscope's push API and its default limits. Like Pyroscope, it keeps only the
first of the profiles that have the same labels and the same millisecond, and answers 200 to them all."""
import base64
import gzip
import http.server
import re
import ssl
import threading
import time
from collections import namedtuple

Push = namedtuple("Push", "service labels start end count strings tenant")
API_PATH = "/push.v1.PusherService/Push"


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


def judge(body, tenant):
    (series,) = map(fields, fields(gzip.decompress(body))[1])
    pairs = [(pair[1][0].decode(), pair[2][0].decode()) for pair in map(fields, series[1])]
    labels = dict(pairs)
    assert len(labels) == len(pairs) <= 30 and all(re.fullmatch(r"[A-Za-z_]\w*", name) for name in labels), "bad labels"
    assert labels.pop("__name__") == "process_cpu"
    ((message,),) = (fields(sample)[1] for sample in series[2])
    assert len(message) <= 2_000_000, "larger than a burst"
    profile = fields(message)
    start, end = profile[9][0] // 10**6, (profile[9][0] + profile[10][0]) // 10**6
    assert time.time() - 3600 < start / 1000 < time.time() + 600, "outside the time window"
    strings = [string.decode() for string in profile[6]]
    types = [(strings[fields(kind)[1][0]], strings[fields(kind)[2][0]]) for kind in profile[1]]
    assert ("cpu", "nanoseconds") in types, "no CPU profile"
    samples = [fields(sample) for sample in profile[2]]
    assert len(samples) <= 16000, "too many samples"
    assert all(len(numbers(sample[1][0])) <= 1000 for sample in samples), "a stack is too deep"
    count = sum(numbers(sample[2][0])[types.index(("samples", "count"))] for sample in samples)
    return Push(labels.pop("service_name"), labels, start, end, count, strings, tenant)


class Handler(http.server.BaseHTTPRequestHandler):
    def do_POST(self):
        server = self.server
        body = self.rfile.read(int(self.headers["Content-Length"]))
        server.is_answering.wait()
        status = server.forced_status or (200 if self.headers["Authorization"] == server.authorization else 401)
        try:
            assert (self.path, self.headers["Content-Type"], self.headers["Content-Encoding"]) == (
                API_PATH, "application/proto", "gzip"), "not the API"
            push = judge(body, self.headers["X-Scope-OrgID"])
            server.pushes += [push] * (status == 200 and all(push[:3] != other[:3] for other in server.pushes))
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
