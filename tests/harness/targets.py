"""Programs to profile, and a client of their diagnostics socket that owes nothing to dnprof's."""
import contextlib
import os
import select
import signal
import socket
import struct
import subprocess
import time
from pathlib import Path

from harness import builds

PROCESS_INFO, RESUME_RUNTIME, ENABLE_PERF_MAP, DISABLE_PERF_MAP = 0, 1, 5, 6
NOTES = Path("/run/dnprof")


def wait_until(condition, what, seconds=60):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"timed out waiting until {what}"
        time.sleep(0.02)
    return value


def open_paths(proc):
    """What the descriptors under a folder of /proc lead to, less those that are closed while they are listed."""
    paths = []
    for descriptor in Path(proc, "fd").iterdir():
        with contextlib.suppress(FileNotFoundError):
            paths.append(os.readlink(descriptor))
    return paths


def state_of(pid):
    return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0]


def in_mount_namespace(script):
    """What goes before a command, to run it after `script` in a mount namespace of its own."""
    return ["unshare", "-m", "sh", "-c", f'{script} && exec "$@"', "-"]


class Target:
    def __init__(self, command, environment, is_wrapped):
        self.process = subprocess.Popen(list(map(str, command)), env={**builds.ENVIRONMENT, **environment},
                                        stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0)
        self.pid = self.process.pid
        if is_wrapped:
            children = Path(f"/proc/{self.pid}/task/{self.pid}/children")
            self.pid = int(wait_until(children.read_text, "the wrapper has a child"))
        self.proc = Path(f"/proc/{self.pid}")

    def read_line(self, seconds=60):
        assert select.select([self.process.stdout], [], [], seconds)[0], "the target prints nothing"
        return self.process.stdout.readline().decode().strip()

    def tell(self, line):
        self.process.stdin.write(f"{line}\n".encode())

    def ask(self, line):
        self.tell(line)
        return self.read_line()

    def assert_responsive(self):
        """For a Workloads program, which echoes its input by way of the JIT and the collector."""
        self.tell("ping")
        assert self.read_line() == "ping"

    def stat(self):
        """The fields of /proc/PID/stat, by their numbers in proc(5)."""
        return dict(enumerate((self.proc / "stat").read_text().rpartition(") ")[2].split(), 3))

    def cpu_seconds(self):
        return (int(self.stat()[14]) + int(self.stat()[15])) / os.sysconf("SC_CLK_TCK")

    def wait_for_work(self, cpu_seconds):
        """Samples come with CPU time, so this gives a profile as many on a busy machine as on an idle one."""
        wanted = self.cpu_seconds() + cpu_seconds
        wait_until(lambda: self.cpu_seconds() >= wanted, f"the target has run for {cpu_seconds} s")

    def age_seconds(self):
        return time.clock_gettime(time.CLOCK_BOOTTIME) - int(self.stat()[22]) / os.sysconf("SC_CLK_TCK")

    def of_each_thread(self, file_name):
        texts = []
        for thread in (self.proc / "task").iterdir():
            try:
                texts.append((thread / file_name).read_text())
            except OSError:  # it has just ended
                pass
        return texts

    def open_files(self):
        thread = next((thread for thread in (self.proc / "task").iterdir() if (thread / "exe").exists()), self.proc)
        return [Path(path).name for path in open_paths(thread)]

    def open_name_files(self):
        return sorted(name for name in self.open_files() if name.startswith(("perf-", "jit-")))

    def has_event_session(self):
        """Each has a thread, with the name of the one that takes commands."""
        return self.of_each_thread("comm").count(".NET EventPipe\n") > 1

    def name_files(self, folder=Path("/tmp")):
        return sorted(path for pattern in ("perf-{}.map", "perfinfo-{}.map", "jit-{}.dump")
                      for path in folder.glob(pattern.format(self.pid)))

    def notes(self):
        return list(NOTES.glob(f"*-{self.pid}-*"))

    def wait_for_map(self):
        wait_until(self.open_name_files, "the perf map is on")

    def socket_path(self):
        return Path(f"/tmp/dotnet-diagnostic-{self.pid}-{self.stat()[22]}-socket")

    def connect(self):
        connection = socket.socket(socket.AF_UNIX)
        connection.settimeout(60)
        connection.connect(str(self.socket_path()))
        return connection

    def command(self, number, payload=b"", command_set=4):
        with self.connect() as connection:
            header = struct.pack("<HBBH", 20 + len(payload), command_set, number, 0)
            connection.sendall(b"DOTNET_IPC_V1\0" + header + payload)
            assert connection.recv(4096)[16:18] == b"\xff\x00"

    def enable_perf_map(self, kind):
        self.command(ENABLE_PERF_MAP, struct.pack("<I", kind))

    def stop(self):
        os.kill(self.pid, signal.SIGSTOP)
        wait_until(lambda: self.stat()[3] == "T", "the target has stopped")

    def resume(self):
        os.kill(self.pid, signal.SIGCONT)

    def end(self):
        self.process.kill()
        self.process.wait()
        self.process.stdin.close()
        self.process.stdout.close()
        for pattern in ("dotnet-diagnostic-{}-*", "clr-debug-pipe-{}-*", "CoreFxPipe_*.{}.*"):
            for path in Path("/tmp").glob(pattern.format(self.pid)):
                path.unlink()
        for path in self.name_files() + self.notes():
            path.unlink(missing_ok=True)  # a daemon may be quicker


class Targets:
    def __init__(self):
        self.started = []

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.end_all()

    def end_all(self):
        while self.started:
            self.started.pop().end()

    def start(self, *command, env=None, is_ready=True, is_wrapped=False):
        """With `is_ready`, waits for the program's first line. With `is_wrapped`, the target is the command's child."""
        target = Target(command, env or {}, is_wrapped)
        self.started.append(target)
        if is_ready:
            assert target.read_line() in ("ready", "alive")
        return target

    def workload(self, *arguments, version="8", **options):
        return self.start(builds.dotnet(version), builds.csharp("Workloads"), *arguments, **options)

    def strained(self, *arguments, version="8", wrapper=(), **options):
        return self.start(*wrapper, builds.dotnet(version), builds.csharp("Strained"), *arguments, **options)

    def in_container(self, *arguments, version="8", **options):
        """Pid 1 of its own namespaces, as another user, with its own /tmp and with paths that only it has."""
        script = (f"mount --bind {builds.csharp('Workloads').parent} /mnt && mount --bind {builds.home(version)} /media"
                  ' && mount -t tmpfs none /tmp && exec "$@"')
        return self.start("unshare", "-pfm", "--mount-proc", "--kill-child", "sh", "-c", script, "-",
                          "setpriv", "--reuid=4321", "--regid=4321", "--clear-groups", "--pdeathsig=keep",
                          "/media/dotnet", "/mnt/Workloads.dll", *arguments, is_wrapped=True, **options)
