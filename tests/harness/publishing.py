"""The ways in which a program is shipped. They run the tools that `dotnet publish` runs, with its options, so that any
version can be built whatever SDK is installed."""
import hashlib
import json
import shutil
from pathlib import Path

from harness import builds

# What the SDK sets for a Native AOT program.
AOT_FEATURES = {
    "System.ComponentModel.DefaultValueAttribute.IsSupported": "false",
    "System.ComponentModel.Design.IDesignerHost.IsSupported": "false",
    "System.Diagnostics.Debugger.IsSupported": "false",
    "System.Globalization.Invariant": "true",
    "System.Globalization.PredefinedCulturesOnly": "true",
    "System.Linq.Expressions.CanEmitObjectArrayDelegate": "false",
    "System.Net.SocketsHttpHandler.Http3Support": "false",
    "System.Resources.ResourceManager.AllowCustomResourceTypes": "false",
    "System.Runtime.CompilerServices.RuntimeFeature.IsDynamicCodeSupported": "false",
    "System.Runtime.InteropServices.BuiltInComInterop.IsSupported": "false",
    "System.StartupHookProvider.IsSupported": "false",
    "System.Text.Json.JsonSerializer.IsReflectionEnabledByDefault": "false",
}
AOT_OWN_ASSEMBLIES = ["CoreLib", "StackTraceMetadata", "TypeLoader", "Reflection.Execution"]
AOT_SHIMS = ["Native", "IO.Compression.Native", "Net.Security.Native", "Security.Cryptography.Native.OpenSsl"]
AOT_LIBRARIES = ["Runtime.WorkstationGC", "Runtime.VxsortDisabled", "standalonegc-disabled", "aotminipal",
                 "stdc++compat", "brotlienc", "brotlidec", "brotlicommon", "zstd"]
# Of these, a composite image is made in a minute. One of the whole framework takes five.
COMPOSITE_CORE = ["System.Private.CoreLib", "System.Linq", "System.Collections", "System.Text.RegularExpressions"]


def bind_host(host, assembly, folder):
    """A copy of one of the runtime's hosts that starts `assembly`, which is in `folder`."""
    placeholder = hashlib.sha256(b"foobar").hexdigest().encode()
    program = folder / assembly.stem
    program.write_bytes(host.read_bytes().replace(placeholder, assembly.name.encode().ljust(len(placeholder), b"\0")))
    program.chmod(0o755)
    return program


def host(name, version, platform="linux-x64"):
    exact = builds.framework(version, platform).name
    return builds.package(f"microsoft.netcore.app.host.{platform}", exact) / f"runtimes/{platform}/native/{name}"


def lay_out_with_runtime(assembly, version, host_name, folder, replacements):
    """Puts an application, the framework and a host that starts the application into one folder."""
    shutil.copytree(builds.framework(version), folder, dirs_exist_ok=True, ignore=shutil.ignore_patterns("*.json"))
    shutil.copy(builds.only(builds.home(version), "host/fxr/*/libhostfxr.so"), folder)
    shutil.copy(assembly, folder)
    for path in replacements:
        shutil.copy(path, folder)
    included = [{"name": "Microsoft.NETCore.App", "version": builds.patch(version)}]
    (folder / f"{assembly.stem}.runtimeconfig.json").write_text(
        json.dumps({"runtimeOptions": {"includedFrameworks": included}}))
    return bind_host(host(host_name, version), assembly, folder)


def self_contained(assembly, version, folder, replacements=()):
    return lay_out_with_runtime(assembly, version, "apphost", folder, replacements)


def bundle(parts, host_name, version, is_compressed, folder):
    newest = builds.CURRENT[-1]  # which can run the bundler of any SDK
    bundler = builds.csharp("Bundle", against=newest, libraries=[builds.sdk() / "Microsoft.NET.HostModel.dll"])
    builds.run(builds.dotnet(newest), bundler, parts, host_name, folder, builds.patch(version), is_compressed)


def single_file(assembly, version, is_compressed, folder, replacements=()):
    parts = folder / "parts"
    lay_out_with_runtime(assembly, version, "singlefilehost", parts, replacements)
    bundle(parts, assembly.stem, version, is_compressed, folder)
    shutil.rmtree(parts)
    return folder / assembly.stem


def crossgen(version, *arguments):
    tools = builds.package("microsoft.netcore.app.crossgen2.linux-x64", version) / "tools"
    references = [f"--reference:{folder}/*.dll" for folder in builds.home(version).glob("shared/*/*")]
    builds.run(tools / "crossgen2", "--targetos:linux", "--targetarch:x64", "-O", *references, *arguments)


def precompiled(assembly, version):
    """The assembly as a ReadyToRun image."""
    def make(folder):
        crossgen(version, f"--out:{folder / assembly.name}", assembly)

    return builds.cached(f"{assembly.stem}-r2r", (assembly, version), make) / assembly.name


def composite(assemblies, version, framework_parts=COMPOSITE_CORE):
    """The files of a composite image of the assemblies and of a part of the framework: the image and its components."""
    inputs = [*assemblies, *(builds.only(builds.home(version), f"shared/*/*/{name}.dll") for name in framework_parts)]

    def make(folder):
        crossgen(version, "--composite", f"--out:{folder}/App.r2r.dll", *inputs)

    return sorted(builds.cached("composite", inputs, make).iterdir())


def aot_files(version):
    """The compiler, and the folders of the runtime's assemblies and libraries."""
    tools = builds.package("runtime.linux-x64.microsoft.dotnet.ilcompiler", version)
    if (tools / "sdk").is_dir():
        return tools / "tools/ilc", [tools / "sdk", tools / "framework"]
    pack = builds.package("microsoft.netcore.app.runtime.nativeaot.linux-x64", version) / "runtimes/linux-x64"
    return tools / "tools/ilc", [pack / "native", builds.only(pack, "lib/*")]


def aot(assembly, version, has_events=False, has_stack_traces=True):
    """A stripped Native AOT program. Its .dbg is beside it, so a test copies what it wants the profiler to find."""
    ilc, folders = aot_files(version)
    major = int(version)
    features = {**AOT_FEATURES, "System.Diagnostics.Tracing.EventSource.IsSupported": str(has_events).lower()}
    web = builds.framework(version, name="Microsoft.AspNetCore.App")
    options = [
        "--targetos:linux", "--targetarch:x64", "--dehydrate", "-O", "-g", "--scanreflection", "--resilient",
        "--export-dynamic-symbol:" + ("DotNetRuntimeDebugHeader" if major < 11 else "DotNetRuntimeContractDescriptor"),
        "--generateunmanagedentrypoints:System.Private.CoreLib" + ",HIDDEN" * (major >= 10),
        *([] if not has_stack_traces else ["--stacktracedata"] if major < 11 else ["--stacktracedata:frames"]),
        *["--methodbodyfolding:generic"] * (major >= 10),
        *(f"-r:{folder}/*.dll" for folder in [*folders, web]),
        *(f"--initassembly:System.Private.{name}" for name in AOT_OWN_ASSEMBLIES
          if has_stack_traces or name != "StackTraceMetadata"),
        *(f"--directpinvoke:{prefix}System.{name}" for name in AOT_SHIMS for prefix in ("", "lib")),
        *(f"--{how}:{name}={value}" for name, value in features.items() for how in ("feature", "runtimeknob"))]
    names = [*(f"System.{name}" for name in AOT_SHIMS), *AOT_LIBRARIES, "z",
             "eventpipe-enabled" if has_events else "eventpipe-disabled"]
    libraries = [path for name in names for folder in folders for path in folder.glob(f"lib{name}.a")]

    def make(folder):
        program, exports = folder / assembly.stem, folder / "exports"
        builds.run(ilc, assembly, f"-o:{program}.o", f"--exportsfile:{exports}", *options)
        builds.run("clang", f"{program}.o", "-o", program, f"-Wl,--version-script={exports}", "-gz=zlib", "-g", "-pie",
                   "-fuse-ld=bfd", folders[0] / "libbootstrapper.o", "-Wl,--start-group", *libraries, "-Wl,--end-group",
                   "-Wl,--export-dynamic,--build-id=sha1,--as-needed,-z,relro,-z,now", "-pthread", "-lm", "-lz",
                   "-Wl,--eh-frame-hdr,--discard-all,--gc-sections")
        builds.run("objcopy", "--only-keep-debug", program, f"{program}.dbg")
        builds.run("objcopy", "--strip-debug", "--strip-unneeded", f"--add-gnu-debuglink={program}.dbg", program)
        Path(f"{program}.o").unlink()

    return builds.cached(f"{assembly.stem}-aot", (assembly, ilc, options), make) / assembly.stem


def on_musl(assembly, version, folder):
    """The program and the environment that run an assembly on Microsoft's runtime for musl. Debian has no C++ library
    for musl, but its own loads there once a few functions of glibc's are supplied."""
    platform = "linux-musl-x64"
    shutil.copytree(assembly.parent, folder, dirs_exist_ok=True)
    for name in ("libstdc++.so.6", "libgcc_s.so.1", "libz.so.1"):
        shutil.copy(f"/usr/lib/x86_64-linux-gnu/{name}", folder)
    loader = "ld-linux-x86-64.so.2"  # the C++ library asks for it, which gets those functions loaded
    for library in [builds.native("glibc_extras.c", loader, "-shared", "-fPIC", f"-Wl,-soname,{loader}",
                                  platform=platform),
                    builds.native("shapes.c", "libshapes.so", "-shared", "-fPIC", platform=platform)]:
        shutil.copy(library, folder)
    environment = {"DOTNET_ROOT": str(builds.home(version, platform)), "LD_LIBRARY_PATH": str(folder)}
    return bind_host(host("apphost", "10", platform), assembly, folder), environment


def by_sdk(name, *properties):
    """The folder that the SDK itself publishes a project to. It needs the SDK of the project's version, and NuGet."""
    project = builds.SOURCES / name

    def make(folder):
        folder = folder.resolve()  # protoc compares paths as text
        shutil.copytree(project, folder / "project")
        builds.run(builds.sdk().parents[1] / "dotnet", "publish", folder / "project", "-c", "Release",
                   "-r", "linux-x64", "-o", folder / "published", "--disable-build-servers", "-p:NuGetAudit=false",
                   "--packages", builds.DOTNET_DIR / "restored", *(f"-p:{setting}" for setting in properties))
        shutil.rmtree(folder / "project")

    sources = [path.read_text() for path in sorted(project.iterdir())]
    return builds.cached(name, (sources, properties), make) / "published"
