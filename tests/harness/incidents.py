"""Runs Incidents.cs: the service with planted incidents, and the one that it calls."""
import json
import urllib.request

from harness import builds, programs
from harness.targets import wait_until


class Incidents:
    def __init__(self, targets, version):
        self.targets, self.port, downstream = targets, programs.free_port(), programs.free_port()
        command = [builds.dotnet(version), builds.csharp("Incidents", is_web=True, against="9", flags=("-nowarn:67",))]
        targets.start(*command, "downstream", downstream, is_ready=False)
        self.target = targets.start(*command, "serve", self.port, downstream, is_ready=False)
        wait_until(lambda: programs.is_listening(self.port) and programs.is_listening(downstream), "both listen")

    def get(self, path):
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with opener.open(f"http://127.0.0.1:{self.port}{path}", timeout=60) as reply:
            return reply.read().decode()

    def truth(self):
        return json.loads(self.get("/admin/truth"))
