"""Runs `dnprof daemon`, confined by a rule to the programs of one test, and reads what it makes."""
import re
import signal
import subprocess
import uuid

from harness import builds, profiles
from harness.targets import wait_until


class Daemon:
    def __init__(self, folder, program=profiles.SANITIZED):
        self.store, self.config, self.log_file = folder / "store", folder / "dnprof.conf", folder / "log"
        self.prefix = f"t{uuid.uuid4().hex[:6]}-"
        self.program = program
        self.process = None
        self.configure()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        if self.process:
            self.process.kill()
            self.process.wait()

    def env(self, service):
        return {"OTEL_SERVICE_NAME": self.prefix + service}

    def configure(self, *lines):
        self.config.write_text("\n".join([f"include = service={self.prefix}*", "window = 1", "hz = 199", *lines, ""]))

    def log(self):
        return self.log_file.read_text()

    def start(self, *options, **how):
        with open(self.log_file, "w") as log:
            self.process = profiles.start("daemon", "--config", self.config, "--store", self.store, *options,
                                          stdout=subprocess.DEVNULL, stderr=log, program=self.program, **how)
        wait_until(lambda: "profiling at" in self.log() or self.process.poll() is not None, "the daemon has started")
        assert self.process.poll() is None, self.log()

    def reload(self):
        """Returns what it says."""
        before = len(self.log())
        self.process.send_signal(signal.SIGHUP)
        wait_until(lambda: re.search("read again|old one stays", self.log()[before:]), "the daemon has reloaded")
        return self.log()[before:]

    def stop(self):
        self.process.terminate()
        assert self.process.wait(60) == 0, self.log()

    def kill(self):
        self.process.kill()
        self.process.wait()

    def windows(self):
        """Those of CPU time."""
        return sorted(self.store.glob("v1/*ms.pb.gz"))

    def merged(self):
        return sorted(self.store.glob("v1/*.merged"))

    def forget_merges(self):
        """So that queries read the windows themselves."""
        for path in self.merged():
            path.unlink()

    def metrics(self):
        path = self.store / "dnprof.prom"
        wait_until(path.exists, "there are metrics")
        return {name: float(value) for name, value in re.findall(r"^dnprof_(\w+) (\S+)$", path.read_text(), re.M)}

    def wait_for_windows(self, count=2):
        """After two, a window has been written that began after the call."""
        wanted = self.metrics()["windows_written_total"] + count
        wait_until(lambda: self.metrics()["windows_written_total"] >= wanted, "windows are written")

    def run_query(self, *options, **how):
        return profiles.wait(profiles.start("query", "--store", self.store, *options, program=self.program, **how))

    def query(self, *options):
        status, output, messages = self.run_query(*options)
        assert status == 0, messages
        return profiles.Stacks(output, messages)


def go_pprof(*arguments):
    return builds.run("go", "tool", "pprof", *arguments)


def go_total(*files):
    """The samples that `go tool pprof` counts."""
    return int(re.search(r"of (\d+) total", go_pprof("-top", "-sample_index=samples", *files))[1])
