"""Programs that wait for locks, and what `--event lock` and `dnprof dump` say of them."""
import json
import re
import urllib.request

from harness import builds, profiles, programs
from harness.targets import wait_until

HELD_BY = "[held by]"
UNKNOWN = re.compile(r"holder is unknown in (\d+) of (\d+) samples")


def assembly(version, name="Locks"):
    """System.Threading.Lock came with .NET 9."""
    has_lock = int(version) >= 9
    return builds.csharp(name, is_web=name != "Locks", against="9" if has_lock else "6",
                         flags=() if has_lock else ("-d:NET8",))


def start(targets, version, *arguments):
    return targets.start(builds.dotnet(version), assembly(version), *arguments)


class Waits:
    """A profile of waits for locks, whose stacks are rooted at `roots` labels."""

    def __init__(self, folded, messages, roots=1):
        self.messages = messages
        self.rows = []
        for stack, nanoseconds in profiles.parse_folded(folded).items():
            assert stack.count(HELD_BY) == 1, stack
            middle = stack.index(HELD_BY)
            self.rows.append((";".join(stack[:roots]), stack[roots:middle], stack[middle + 1:], nanoseconds / 1e9))

    def seconds(self, condition=lambda root, waiter, holder: True):
        return sum(seconds for *parts, seconds in self.rows if condition(*parts))

    def roots(self):
        return {root for root, *_ in self.rows}


def profile(target, *options, by="thread", seconds=0.5, hz=199, **how):
    options = "--event", "lock", "--by", by, "--perf-map", "never", *options
    status, folded, messages = profiles.wait(profiles.begin(target, *options, seconds=seconds, hz=hz, **how))
    assert status == 0, messages
    return Waits(folded, messages)


class Dump:
    def __init__(self, target, **how):
        (process,) = json.loads(profiles.output("dump", "--pid", target.pid, "--format", "json", **how))["processes"]
        self.__dict__.update(process)
        self.threads = {thread["tid"]: {**group, **thread, "methods": [frame["name"] for frame in group["frames"]]}
                        for group in self.groups for thread in group["threads"]}

    def name(self, tid):
        return self.threads[tid]["name"] if tid else None

    def holders(self):
        return {self.name(wait["tid"]): self.name(wait["holder"]) for wait in self.lock_waits}


def orders_command(version, is_second_release=False):
    flags = ("-nowarn:67", *["-d:V2"] * is_second_release)
    return builds.dotnet(version), builds.csharp("Incidents", is_web=True, against="9", flags=flags, debug="embedded")


class Orders:
    """Incidents.cs, and the service that it calls."""

    def __init__(self, targets, version, has_downstream=False, env=None, is_second_release=False):
        self.targets, self.port = targets, programs.free_port_pair()
        command = orders_command(version, is_second_release)
        if has_downstream:
            targets.start(*command, "downstream", self.port + 1, is_ready=False)
        self.target = targets.start(*command, "serve", self.port, self.port + 1, is_ready=False, env=env)
        for port in range(self.port, self.port + 1 + has_downstream):
            wait_until(lambda: programs.is_listening(port), "the service listens")

    def get(self, path):
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(self.url(path), timeout=60) as reply:
            return reply.read().decode()

    def url(self, path):
        return f"http://127.0.0.1:{self.port}{path}"

    def contentions(self):
        return json.loads(self.get("/admin/truth"))["contentions"]

    def load(self, path, connections):
        self.targets.start("wrk", "-t1", f"-c{connections}", "-d600s", self.url(path), is_ready=False)
