"""The installed runtimes, and the programs that are built for them. A build is kept under the hash of its inputs."""
import fcntl
import hashlib
import json
import os
import shutil
import subprocess
from pathlib import Path

REPOSITORY = Path(__file__).resolve().parents[2]
BUILD = REPOSITORY / "build"
SOURCES = REPOSITORY / "tests" / "targets"
DOTNET_DIR = Path(os.environ.get("DNPROF_DOTNET_DIR", "/var/cache/dnprof-dotnet"))
TOOLS_DIR = Path(os.environ.get("DNPROF_TOOLS_DIR", "/var/cache/dnprof-tools"))

CURRENT = ["8", "9", "10.0.12"]
ALL = ["6", "7", "8", "9", "10.0.0", "10.0.12"]
ENVIRONMENT = {"PATH": os.environ["PATH"], "HOME": str(BUILD), "DOTNET_SYSTEM_GLOBALIZATION_INVARIANT": "1",
               "POWERSHELL_TELEMETRY_OPTOUT": "1", "POWERSHELL_UPDATECHECK": "Off", "DOTNET_CLI_TELEMETRY_OPTOUT": "1"}


def home(version):
    path = DOTNET_DIR / version / "lib" / "dotnet"
    assert path.is_dir(), f".NET {version} is not installed: run `sudo make test-set-up`"
    return path


def dotnet(version):
    return home(version) / "dotnet"


def only(version, pattern):
    (path,) = home(version).glob(pattern)
    return path


def framework(version):
    return only(version, "shared/Microsoft.NETCore.App/*")


def compiler(version):
    return only("10.0.0" if version == "10.0.12" else version, "sdk/*/Roslyn/bincore/csc.dll")


def references(version):
    return [f"-r:{path}" for path in sorted(home(version).glob("packs/*.App.Ref/*/ref/*/*.dll"))]


def cached(name, inputs, make):
    """The folder that `make(folder)` has filled."""
    digest = hashlib.sha256(repr(inputs).encode() + Path(__file__).read_bytes()).hexdigest()[:12]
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
    done = subprocess.run(list(map(str, command)), env=ENVIRONMENT, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def csharp(name, source=None, is_web=False, against="6", libraries=(), debug=None):
    """An assembly that runs on version `against` and every later one."""
    source = source or (SOURCES / f"{name}.cs").read_text()

    def make(folder):
        (folder / f"{name}.cs").write_text(source)
        copies = [f"-r:{shutil.copy(library, folder)}" for library in libraries]
        run(dotnet("8"), compiler("8"), "-nologo", "-optimize", "-unsafe", "-warnaserror", *references(against),
            *copies, *([f"-debug:{debug}", f"-pathmap:{folder}=/source"] if debug else []),
            f"-out:{folder / name}.dll", folder / f"{name}.cs")
        needed = {"name": "Microsoft.AspNetCore.App" if is_web else "Microsoft.NETCore.App", "version": "6.0.0"}
        options = {"runtimeOptions": {"rollForward": "Major", "framework": needed}}
        (folder / f"{name}.runtimeconfig.json").write_text(json.dumps(options))

    return cached(name, (source, is_web, against, debug), make) / f"{name}.dll"


def native(file_name, output, *flags):
    source = SOURCES / file_name

    def make(folder):
        run("g++" if source.suffix == ".cpp" else "gcc", "-O2", "-g", "-Wall", "-Wextra", "-Werror", "-D_GNU_SOURCE",
            "-fomit-frame-pointer", "-fno-optimize-sibling-calls", "-fno-ipa-icf",
            f"-ffile-prefix-map={REPOSITORY}=.", *flags, source,
            "-o", folder / output)

    return cached(source.stem, (source.read_text(), output, flags), make) / output


def go(file_name):
    source = SOURCES / file_name

    def make(folder):
        run("env", f"GOCACHE={BUILD}/go-cache", "GO111MODULE=off", "go", "build", "-o", folder / source.stem, source)

    return cached(source.stem, source.read_text(), make) / source.stem


def lay_out_with_runtime(assembly, version, host_name, folder):
    """Puts an application, the framework and a host that starts the application into one folder."""
    shutil.copytree(framework(version), folder, dirs_exist_ok=True, ignore=shutil.ignore_patterns("*.json"))
    shutil.copy(only(version, "host/fxr/*/libhostfxr.so"), folder)
    shutil.copy(assembly, folder)
    included = [{"name": "Microsoft.NETCore.App", "version": framework(version).name}]
    (folder / f"{assembly.stem}.runtimeconfig.json").write_text(
        json.dumps({"runtimeOptions": {"includedFrameworks": included}}))

    placeholder = hashlib.sha256(b"foobar").hexdigest().encode()
    host = only(version, f"packs/Microsoft.NETCore.App.Host.*/*/runtimes/*/native/{host_name}").read_bytes()
    program = folder / assembly.stem
    program.write_bytes(host.replace(placeholder, assembly.name.encode().ljust(len(placeholder), b"\0")))
    program.chmod(0o755)
    return program


def self_contained(assembly, version, folder):
    return lay_out_with_runtime(assembly, version, "apphost", folder)


def single_file(assembly, version, is_compressed, folder):
    bundler = csharp("Bundle", against="8", libraries=[only("8", "sdk/*/Microsoft.NET.HostModel.dll")])
    parts = folder / "parts"
    lay_out_with_runtime(assembly, version, "singlefilehost", parts)
    run(dotnet("8"), bundler, parts, assembly.stem, folder, framework(version).name, is_compressed)
    shutil.rmtree(parts)
    return folder / assembly.stem


def for_mono(name):
    source = SOURCES / f"{name}.cs"

    def make(folder):
        run(dotnet("8"), compiler("8"), "-nologo", "-optimize", "-r:/usr/lib/mono/4.5/mscorlib.dll",
            f"-out:{folder / name}.exe", source)

    return cached(name, source.read_text(), make) / f"{name}.exe"
