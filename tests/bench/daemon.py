"""Measures the daemon with nothing to do, under load, and through a soak with churn."""
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from measure import conclude, report

from harness import builds, profiles, programs
from harness.daemons import Daemon
from harness.targets import Targets

SOAK_MINUTES = int(os.environ.get("DNPROF_SOAK_MINUTES", "20"))


class Meter:
    def __init__(self, daemon):
        self.proc = Path(f"/proc/{daemon.process.pid}")

    def cpu_seconds(self):
        return sum(int(path.read_text().split()[0]) for path in self.proc.glob("task/*/schedstat")) / 1e9

    def percent_of_a_core(self, work):
        cpu, wall = self.cpu_seconds(), time.monotonic()
        work()
        return 100 * (self.cpu_seconds() - cpu) / (time.monotonic() - wall)

    def megabytes(self, field):
        """As the kernel counts them, so with the ring buffer twice."""
        return int((self.proc / "status").read_text().split(f"{field}:")[1].split()[0]) / 1024

    def descriptors(self):
        return len(os.listdir(self.proc / "fd"))


def soak(daemon, meter, readings):
    """A new process every three seconds, which lives long enough to have its perf map switched on."""
    command = [builds.dotnet("8"), builds.csharp("Workloads"), "brief", "3000"]
    deadline = time.monotonic() + 60 * SOAK_MINUTES
    while time.monotonic() < deadline:
        subprocess.run(command, env={**builds.ENVIRONMENT, **daemon.env("brief")}, check=True)
        readings.append((meter.megabytes("VmRSS"), meter.descriptors()))


def measure_crowd():
    with Targets() as targets, tempfile.TemporaryDirectory() as name, Daemon(Path(name), profiles.RELEASE) as daemon:
        daemon.start("--hz", 19, "--window", 10)
        for number in range(100):
            targets.start(builds.dotnet(builds.CURRENT[number % 4]), builds.csharp("Crowd"), "threads", 8,
                          env=daemon.env(f"crowd-{number}"))
        meter = Meter(daemon)
        time.sleep(20)
        print(f"100 processes take {meter.percent_of_a_core(lambda: time.sleep(20)):.2f}% of a core")
        assert daemon.metrics()["processes"] == 100
        report("Peak memory with 100 processes", meter.megabytes("VmHWM"), 96, "MB")


def main():
    measure_crowd()
    with Targets() as targets, tempfile.TemporaryDirectory() as name, Daemon(Path(name), profiles.RELEASE) as daemon:
        daemon.start("--hz", 19, "--window", 60)
        meter = Meter(daemon)
        time.sleep(1)
        report("CPU with no .NET process", meter.percent_of_a_core(lambda: time.sleep(20)), 0.05, "%")

        for version in builds.CURRENT:
            programs.shop(targets, version, daemon.env(f"shop-{version}"), warm_up=0)
        others = [targets.workload("part-time", version=version, env=daemon.env(f"worker-{version}"))
                  for version in builds.ALL[:6]]
        time.sleep(60)
        report("CPU with ten processes and every core busy", meter.percent_of_a_core(lambda: time.sleep(60)), 0.2, "%")

        for other, load, version in zip(others, ["churn", "compile", "assembly-churn"], builds.CURRENT):
            other.process.kill()
            targets.workload(load, version=version, env=daemon.env(load))
        others[3].process.kill()
        readings = []
        report(f"CPU through {SOAK_MINUTES} minutes with process and dynamic-method churn",
               meter.percent_of_a_core(lambda: soak(daemon, meter, readings)), 0.4, "%")
        report("Peak memory", meter.megabytes("VmHWM"), 48, "MB")
        size = len(readings) // 4
        quarters = [[statistics.mean(column) for column in zip(*readings[i * size:][:size])] for i in range(4)]
        print("Mean MB and descriptors by quarter of the soak:", *(f"{mb:.1f}/{fds:.0f}" for mb, fds in quarters))
        report("Memory, last quarter over third", quarters[3][0] / quarters[2][0], 1.05, "x")
        report("Descriptors, last quarter over second", quarters[3][1] / quarters[1][1], 1.05, "x")
        daemon.stop()
        print("Samples:", *(f"{daemon.metrics()[f'samples{kind}_total']:.0f} {kind[1:] or 'taken'}"
                            for kind in ("", "_lost", "_truncated", "_unnamed")))
    return conclude()


if __name__ == "__main__":
    sys.exit(main())
