"""Profiles programs in the arm64 guest, and judges their stacks."""
import base64
import gzip
import re
import shutil
import tempfile
from collections import Counter
from pathlib import Path

from harness import builds, call_graph, guests, profiles, publishing

PLATFORM = "linux-arm64"
WHOLE_SHARE = 0.999
CROSS_LIBRARIES = Path("/usr/aarch64-linux-gnu/lib")
NEEDED_LIBRARIES = ["ld-linux-aarch64.so.1", "libc.so.6", "libm.so.6", "libdl.so.2", "libpthread.so.0", "librt.so.1",
                    "libgcc_s.so.1", "libstdc++.so.6"]
X86_64_NAMES = {"[ld-linux-aarch64.so.1]": "[ld-linux-x86-64.so.2]", "invoke_syscall_[k]": "do_syscall_64_[k]",
                "__kernel_clock_gettime": "__vdso_clock_gettime", "__kernel_rt_sigreturn": "__restore_rt"}


class Guest:
    """Collects files and the lines of a job for tests/guest/arm64, and then boots once."""

    def __init__(self):
        self.folder = tempfile.TemporaryDirectory()
        self.root = Path(self.folder.name)
        self.job = []
        self.sections = {}
        shutil.copy(builds.BUILD / "arm64" / "dnprof", self.root)
        (self.root / "lib").mkdir()
        for name in NEEDED_LIBRARIES:
            shutil.copy(CROSS_LIBRARIES / name, self.root / "lib")
        shutil.copy(builds.native("shapes.c", "libshapes.so", "-shared", "-fPIC", platform=PLATFORM), self.root / "lib")

    def start_managed(self, assembly, version, *arguments, env=None):
        """The JIT signs return addresses if it can, which is from .NET 11 on."""
        if not (self.root / version).exists():
            shutil.copytree(builds.home(version, PLATFORM), self.root / version)
        folder = self.root / assembly.parent.name
        shutil.copytree(assembly.parent, folder, dirs_exist_ok=True)
        program = publishing.bind_host(publishing.host("apphost", "10", PLATFORM), assembly, folder)
        settings = " ".join(f"{name}={value}" for name, value in (env or {}).items())
        self.job.append(f"start env DOTNET_ROOT=/{version} DOTNET_JitPacEnabled=1 {settings} "
                        f"/{program.relative_to(self.root)} {' '.join(arguments)}")

    def profile(self, name, event, seconds, hz, *options):
        self.job.append(f"profile '{name}' --event {event} --seconds {seconds} --hz {hz} {' '.join(options)}")

    def profile_graph(self, graph, version, event, scale=1):
        """At least 10,000 stacks of the main thread, times `scale`."""
        self.start_managed(graph.assembly(), version)
        seconds, hz = {"cpu": (1.5, 9999), "wall": (2.4, 4999)}[event]
        self.profile(f"graph {version} {event}", event, seconds * scale, hz)
        self.stop()

    def profile_library(self, version, event, scale=1):
        self.start_managed(builds.csharp("Library"), version)
        seconds, hz = {"cpu": (1.4, 9999), "wall": (0.5, 1999)}[event]
        self.profile(f"library {version} {event}", event, seconds * scale, hz)
        self.stop()

    def stop(self):
        self.job.append("stop")

    def run(self):
        with self.folder:
            (self.root / "job").write_text("\n".join(self.job) + "\n")
            self.sections = guests.run_arm64("arm64", self.root)
        return self

    def text(self, name):
        return gzip.decompress(base64.b64decode(self.sections[name])).decode()

    def result(self, name):
        return profiles.Profile(self.text(name), self.text(f"{name} messages"))


def in_names_of_x86_64(stack):
    """The judge knows the frames of the system by their names on x86-64. On arm64 a signal handler returns to the vDSO.
    Why a thread waits is no frame."""
    text = ";".join(X86_64_NAMES.get(frame, frame) for frame in stack if not frame.startswith("[wait] "))
    return re.sub(r"(?<!clock_gettime);\[vdso\]|;\[vdso\](?=;on_timer|;\[libcoreclr)", ";__restore_rt", text)


def stacks_of_graph(profile):
    """Those that the call graph says something of."""
    counts = Counter()
    for stack, count in profile.without(call_graph.is_of_another_thread).stacks.items():
        counts[in_names_of_x86_64(stack)] += count
    return profiles.Stacks("".join(f"{stack} {counts[stack]}\n" for stack in sorted(counts)), profile.messages)


def is_whole_and_named(stack):
    return profiles.reaches_entry(stack) and profiles.is_named(stack)
