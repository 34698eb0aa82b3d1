"""A new build is copied over a program's file after its samples were taken, and before they are named."""
import shutil

import pytest

from harness import builds, profiles, programs, publishing

pytestmark = pytest.mark.side_by_side

PRECOMPILED_ONLY = {"DOTNET_TieredCompilation": "0"}


def build(word):
    """Builds differ in nothing but that word of their methods' names, which fill several pages."""
    methods = "".join(f"[MethodImpl(MethodImplOptions.NoInlining)] static void {word}StepNumber{number}(long end) {{"
                      f" while (Environment.TickCount64 < end) Sum += {number}; }}" for number in range(2000))
    calls = "".join(f"{word}StepNumber{number}(Environment.TickCount64 + 25);" for number in range(0, 2000, 111))
    source = f"""using System; using System.Runtime.CompilerServices;
        class Deployed {{
            static long Sum;
            static void Main(string[] arguments) {{
                Console.WriteLine("ready");
                do {{ {calls} }} while (arguments.Length > 0);
            }}
            {methods}
        }}"""
    return publishing.precompiled(builds.csharp("Deployed", source), "9")


@pytest.fixture
def deployed(tmp_path):
    builds.write_runtime_config(tmp_path / "Deployed")
    return shutil.copy(build("Old"), tmp_path)


def launch_and_then(deployed, command):
    script = f"{builds.dotnet('9')} {deployed} > /dev/null && {command} {deployed}"
    return profiles.finish(profiles.start("profile", "--perf-map", "never", "--hz", 499, "--", "sh", "-c", script,
                                          env={**builds.ENVIRONMENT, **PRECOMPILED_ONLY}))


def test_no_name_comes_from_the_new_build(deployed):
    result = launch_and_then(deployed, f"cp {build('New')}")
    assert result.matching("NewStep") == 0
    assert result.summary["unnamed"] >= result.under("[Deployed.dll]") > 20


def test_a_new_time_alone_loses_no_name(deployed):
    assert launch_and_then(deployed, "touch").matching("Main;Deployed.OldStep") > 20


def test_the_daemon_keeps_the_names_of_pages_that_it_has_given_back(targets, daemon, deployed):
    daemon.start("--window", 600)
    target = targets.start(builds.dotnet("9"), deployed, "forever", env={**daemon.env("old"), **PRECOMPILED_ONLY})
    target.wait_for_work(1)
    # Megabytes of its assemblies are read. It outlives the daemon, as a kill loses the JIT code of the last samples.
    programs.compiler(targets, "9", daemon.env("compiler"))
    target.end()
    shutil.copy(build("New"), deployed)
    daemon.stop()
    result = daemon.query("--service", daemon.prefix + "old")
    result.assert_share(profiles.is_named, 0.99)
    assert result.matching("Main;Deployed.OldStep") > 0.8 * result.total
    daemon.query("--service", daemon.prefix + "compiler").assert_share(profiles.is_named, 0.99)
