"""The installed runtimes, and the programs that are built for them. A build is kept under the hash of its inputs."""
import fcntl
import functools
import hashlib
import inspect
import json
import os
import re
import shutil
import subprocess
from pathlib import Path

REPOSITORY = Path(__file__).resolve().parents[2]
BUILD = REPOSITORY / "build"
SOURCES = REPOSITORY / "tests" / "targets"
DOTNET_DIR = Path(os.environ.get("DNPROF_DOTNET_DIR", "/var/cache/dnprof-dotnet"))
TOOLS_DIR = Path(os.environ.get("DNPROF_TOOLS_DIR", "/var/cache/dnprof-tools"))

PACKAGES = DOTNET_DIR / "packages"

# A major version stands for its newest patch.
CURRENT = ["8", "9", "10", "11"]
ALL = ["6", "7", "8", "9", "10.0.0", "10", "11"]
C_COMPILERS = {"linux-x64": "gcc", "linux-musl-x64": "musl-gcc", "linux-arm64": "aarch64-linux-gnu-gcc"}
ENVIRONMENT = {"PATH": os.environ["PATH"], "HOME": str(BUILD), "DOTNET_SYSTEM_GLOBALIZATION_INVARIANT": "1",
               "POWERSHELL_TELEMETRY_OPTOUT": "1", "POWERSHELL_UPDATECHECK": "Off", "DOTNET_CLI_TELEMETRY_OPTOUT": "1",
               "DOTNET_NOLOGO": "1", "DOTNET_GENERATE_ASPNET_CERTIFICATE": "false",
               "NUGET_CERT_REVOCATION_MODE": "offline"}


def home(version, platform="linux-x64"):
    path = DOTNET_DIR / platform / version
    assert path.is_dir(), f".NET {version} for {platform} is not installed: run `sudo make test-set-up`"
    return path


def dotnet(version):
    return home(version) / "dotnet"


def only(folder, pattern):
    (path,) = folder.glob(pattern)
    return path


def framework(version, platform="linux-x64", name="Microsoft.NETCore.App"):
    return only(home(version, platform), f"shared/{name}/*")


def patch(version):
    """Such as 8.0.34."""
    return framework(version).name


def package(name, version):
    """The folder of a NuGet package, of which `version` may be just the major number."""
    return only(PACKAGES / name, version if "." in version else f"{version}.*")


@functools.cache
def sdk():
    """The folder of the newest SDK of the `dotnet` by which the packages were installed."""
    program = Path(run(REPOSITORY / "scripts/install-dotnet", "sdk").strip())
    return max(program.parent.glob("sdk/*"), key=lambda path: [int(part) for part in re.findall(r"\d+", path.name)])


def compiler(version="10"):
    """The newest that runs on that version."""
    if int(version.split(".")[0]) >= 10:
        return DOTNET_DIR / "compiler/csc.dll"
    return only(package("microsoft.net.compilers.toolset", "4"), "tasks/*/bincore/csc.dll")


def references(version):
    """A runtime's own assemblies will do where there are no reference assemblies."""
    paths = [*PACKAGES.glob(f"microsoft.*.app.ref/{version}.*/ref/*/*.dll")] or home(version).glob("shared/*/*/*.dll")
    return [f"-r:{path}" for path in sorted(paths)]


def cached(name, inputs, make):
    """The folder that `make(folder)` has filled."""
    digest = hashlib.sha256(repr(inputs).encode() + inspect.getsource(make).encode()).hexdigest()[:12]
    folder = BUILD / "targets" / f"{name}-{digest}"
    if folder.is_dir():  # without the lock, which an ordinary user cannot take if root has made it
        return folder
    folder.parent.mkdir(parents=True, exist_ok=True)
    with open(f"{folder}.lock", "w") as lock:  # two runs of tests may want it at once
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not folder.is_dir():
            unfinished = Path(f"{folder}.unfinished")
            shutil.rmtree(unfinished, ignore_errors=True)
            unfinished.mkdir()
            make(unfinished)
            unfinished.rename(folder)
    return folder


def run(*command):
    environment = {**ENVIRONMENT, "DNPROF_DOTNET_DIR": str(DOTNET_DIR)}
    done = subprocess.run(list(map(str, command)), env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def write_runtime_config(stem, is_web=False):
    needed = {"name": "Microsoft.AspNetCore.App" if is_web else "Microsoft.NETCore.App", "version": "6.0.0"}
    options = {"runtimeOptions": {"rollForward": "Major", "framework": needed}}
    Path(f"{stem}.runtimeconfig.json").write_text(json.dumps(options))


def csharp(name, source=None, is_web=False, against="6", libraries=(), debug=None, flags=()):
    """An assembly that runs on version `against` and every later one."""
    source = source or (SOURCES / f"{name}.cs").read_text()

    def make(folder):
        (folder / f"{name}.cs").write_text(source)
        copies = [f"-r:{shutil.copy(library, folder)}" for library in libraries]
        run(dotnet("10"), compiler(), "-nologo", "-optimize", "-unsafe", "-warnaserror", *references(against), *flags,
            *copies, *([f"-debug:{debug}", f"-pathmap:{folder}=/source"] if debug else []),
            f"-out:{folder / name}.dll", folder / f"{name}.cs")
        write_runtime_config(folder / name, is_web)

    return cached(name, (source, is_web, against, debug, flags), make) / f"{name}.dll"


def native(file_name, output, *flags, platform="linux-x64"):
    source = SOURCES / file_name

    def make(folder):
        run("g++" if source.suffix == ".cpp" else C_COMPILERS[platform], "-O2", "-g", "-Wall", "-Wextra", "-Werror",
            "-D_GNU_SOURCE", "-fomit-frame-pointer", "-fno-optimize-sibling-calls", "-fno-ipa-icf",
            f"-ffile-prefix-map={REPOSITORY}=.", *flags, source, "-o", folder / output)

    return cached(source.stem, (source.read_text(), output, flags, platform), make) / output


def go(file_name):
    source = SOURCES / file_name

    def make(folder):
        run("env", f"GOCACHE={BUILD}/go-cache", "GO111MODULE=off", "go", "build", "-o", folder / source.stem, source)

    return cached(source.stem, source.read_text(), make) / source.stem


def for_mono(name):
    source = SOURCES / f"{name}.cs"

    def make(folder):
        run(dotnet("10"), compiler(), "-nologo", "-optimize", "-r:/usr/lib/mono/4.5/mscorlib.dll",
            f"-out:{folder / name}.exe", source)

    return cached(name, source.read_text(), make) / f"{name}.exe"
