"""Programs in Visual Basic and F#, and a change for a hot reload. Each runs on .NET 6 and later."""
import shutil

from harness import builds


def visual_basic(name):
    source = builds.SOURCES / f"{name}.vb"

    def make(folder):
        builds.run(builds.dotnet("10"), builds.compiler().with_name("vbc.dll"), "-nologo", "-optimize", "-nostdlib",
                   "-vbruntime*", "-optioninfer+", "-warnaserror", '-define:_MYTYPE="Empty"', *builds.references("6"),
                   f"-out:{folder / name}.dll", source)
        builds.write_runtime_config(folder / name)

    return builds.cached(name, source.read_text(), make) / f"{name}.dll"


def fsharp(name):
    """NuGet's packages have no compiler for it, so this is the SDK's."""
    source, tools = builds.SOURCES / f"{name}.fs", builds.sdk() / "FSharp"

    def make(folder):
        library = shutil.copy(tools / "FSharp.Core.dll", folder)
        builds.run(builds.sdk().parents[1] / "dotnet", tools / "fsc.dll", "--nologo", "--optimize+", "--tailcalls-",
                   "--noframework", "--targetprofile:netcore", "--target:exe", "--nowin32manifest",
                   *builds.references("6"), f"-r:{library}", f"--out:{folder / name}.dll", source)
        builds.write_runtime_config(folder / name)

    return builds.cached(name, (source.read_text(), tools), make) / f"{name}.dll"


def hot_reload():
    """The folder for targets/Reload.cs."""
    roslyn = [builds.compiler().with_name(f"Microsoft.CodeAnalysis{part}.dll") for part in ("", ".CSharp")]
    editor = builds.csharp("Editor", against="10", libraries=roslyn)

    def make(folder):
        core = builds.only(builds.package("microsoft.netcore.app.ref", "6"), "ref/*/System.Runtime.dll")
        builds.run(builds.dotnet("10"), editor, folder, core)

    return builds.cached("Live", editor, make)
