"""A receiver of OTLP profiles. OpenTelemetry's own decoder reads what it gets."""
import base64
import gzip
import http.server
import json
import threading
import time
from collections import namedtuple

from harness import builds

Sample = namedtuple("Sample", "resource time count stack frame_types attributes trace span")
ZERO_LINK = {"trace_id": base64.b64encode(bytes(16)).decode(), "span_id": base64.b64encode(bytes(8)).decode()}


class Handler(http.server.BaseHTTPRequestHandler):
    def do_POST(self):
        server = self.server
        body = gzip.decompress(self.rfile.read(int(self.headers["Content-Length"])))
        status, headers, reply = server.replies.pop(0) if server.replies else (200, {}, b"")
        if (self.path, self.headers["Content-Type"], self.headers["Content-Encoding"]) != (
                "/v1development/profiles", "application/x-protobuf", "gzip"):
            status = 415
        server.requests.append((time.monotonic(), self.headers, body))
        server.accepted += [body] * (status == 200 and not reply)
        self.send_response(status)
        for header in {**headers, "Content-Length": len(reply)}.items():
            self.send_header(*header)
        self.end_headers()
        self.wfile.write(reply)

    def log_message(self, *_):
        pass


def samples_of(request):
    tables = request["dictionary"]
    strings = tables["string_table"]
    assert len(set(strings)) == len(strings) and strings[0] == "" and tables["link_table"][0] == ZERO_LINK
    assert all(tables[f"{name}_table"][0] == {} for name in ("mapping", "location", "function", "attribute", "stack"))

    def attributes(owner):
        found = [tables["attribute_table"][index] for index in owner.get("attribute_indices", [])]
        return {strings[one["key_strindex"]]: one["value"]["string_value"] for one in found}

    for process in request["resource_profiles"]:
        resource = {pair["key"]: next(iter(pair["value"].values())) for pair in process["resource"]["attributes"]}
        ((profile,),) = (scope["profiles"] for scope in process["scope_profiles"])
        assert [strings[profile[kind][part]] for kind in ("sample_type", "period_type")
                for part in ("type_strindex", "unit_strindex")] == ["samples", "count", "cpu", "nanoseconds"]
        assert int(profile["period"]) > 0 and len(base64.b64decode(profile["profile_id"])) == 16
        for sample in profile["samples"]:
            (moment,), (count,) = map(int, sample["timestamps_unix_nano"]), map(int, sample["values"])
            assert 0 <= moment - int(profile["time_unix_nano"]) < int(profile["duration_nano"])
            locations = [tables["location_table"][index]
                         for index in reversed(tables["stack_table"][sample["stack_index"]]["location_indices"])]
            names = [strings[tables["function_table"][one["lines"][0]["function_index"]]["name_strindex"]]
                     for one in locations]
            link = tables["link_table"][sample.get("link_index", 0)]
            yield Sample(resource, moment, count, tuple(names),
                         {name: attributes(one)["profile.frame.type"] for name, one in zip(names, locations)},
                         attributes(sample), *(base64.b64decode(link[key]).hex() for key in ZERO_LINK))


class Receiver(http.server.ThreadingHTTPServer):
    """`replies` has the status, headers and body for each of the next requests."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.requests, self.accepted, self.replies = [], [], []
        self.url = f"http://127.0.0.1:{self.server_port}"
        threading.Thread(target=self.serve_forever).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def samples(self, folder):
        paths = [folder / f"request-{index}" for index in range(len(self.accepted))]
        for path, body in zip(paths, self.accepted):
            path.write_bytes(body)
        decoder = builds.REPOSITORY / "tests/tools/decode_otlp.py"
        lines = builds.run(builds.TOOLS_DIR / "otlp/bin/python", decoder, *paths)
        return [sample for line in lines.splitlines() for sample in samples_of(json.loads(line))]
