"""`profile -- COMMAND`, `ps` and `doctor`."""
import os
import re
import shutil
import signal
import tempfile
from pathlib import Path

import pytest

from harness import builds, profiles
from harness.targets import in_mount_namespace, wait_until

pytestmark = pytest.mark.side_by_side


def launch(*command, options=(), env=None, **how):
    return profiles.start("profile", "--hz", 999, *options, "--", *command, env={**builds.ENVIRONMENT, **(env or {})},
                          **how)


@pytest.mark.alone  # the program burns by the clock
@pytest.mark.parametrize("version", builds.CURRENT)
def test_first_instruction_to_exit(version, figure):
    result = profiles.finish(launch(builds.dotnet(version), builds.csharp("Workloads"), "last-moments"))
    assert result.under("[libhostpolicy.so]") > 0 and result.under("[runtime] JIT") > 0
    assert result.under("Workloads.Farewell", "Workloads.Burn") >= 10
    whole = result.assert_share(lambda stack: stack[0] != "[truncated]", 0.97)
    result.assert_share(profiles.is_named, 1)
    figure(f"{result.total} samples, {whole:.2%} whole, all named")


@pytest.mark.alone
def test_children_are_followed_and_strangers_are_not(targets):
    targets.workload("split")
    program = f"{builds.dotnet('8')} {builds.csharp('Workloads')}"
    script = f"{program} brief 200 & (exec {program} last-moments); wait; for i in $(seq 150); do sh -c : ; done"
    result = profiles.finish(launch("sh", "-c", script, options=["--by", "service,pid"]))
    assert len({stack[1] for stack in result.stacks if "Workloads.Burn" in stack}) == 2
    assert result.under("Workloads.Farewell") > 0 and result.under("Workloads.Seventy") == 0
    result.assert_share(profiles.is_named, 1)


def test_short_lived_children_are_whole(figure):
    script = "for i in $(seq 500); do /bin/true; x=$(echo a); done"
    result = profiles.finish(launch("sh", "-c", script, options=["--by", "service"]))
    assert {"sh", "true"} <= result.roots() and result.matching(r"^true;.*(ld-linux|_dl_)") > 20
    figure(f"{result.assert_share(lambda stack: '[truncated]' not in stack, 0.99):.2%} of {result.total} whole")


@pytest.mark.alone
def test_dotnet_run(tmp_path, figure):
    shutil.copy(builds.SOURCES / "Workloads.cs", tmp_path)
    (tmp_path / "nuget.config").write_text("<configuration><packageSources><clear/></packageSources></configuration>")
    (tmp_path / "App.csproj").write_text(
        '<Project Sdk="Microsoft.NET.Sdk"><PropertyGroup><OutputType>Exe</OutputType><NuGetAudit>false</NuGetAudit>'
        "<TargetFramework>net$(BundledNETCoreAppTargetFrameworkVersion)</TargetFramework>"
        "<UseSharedCompilation>false</UseSharedCompilation>"
        "</PropertyGroup></Project>")
    result = profiles.finish(launch(builds.sdk().parents[1] / "dotnet", "run", "--", "brief", 300, cwd=tmp_path,
                                    options=["--by", "service", "--hz", 199],
                                    env={"DOTNET_ROOT": builds.sdk().parents[1], "MSBUILDDISABLENODEREUSE": "1",
                                         "DOTNET_NOLOGO": "1", "DOTNET_GENERATE_ASPNET_CERTIFICATE": "false"}), 180)
    assert {"App", "csc"} <= result.roots() and result.matching("^App;.*Workloads.Burn") > 20
    # The compiler's analysers are collectible code, whose first sample has no earlier reading to vouch for it.
    result.assert_share(lambda stack: profiles.is_named(stack) or (stack[0] != "App" and "[dynamic]" in stack), 1)
    figure(f"{result.total} samples, {result.assert_share(profiles.is_named, 0.97):.2%} named")


@pytest.mark.parametrize("script, status", [
    ("exit 0", 0), ("exit 7", 7), ("kill -TERM $$", 143), ("kill -PIPE $$", 141), ("kill -KILL $$", 137)])
def test_status_is_passed_on(script, status):
    assert profiles.wait(launch("sh", "-c", script))[0] == status


def test_a_command_that_cannot_run(tmp_path):
    assert profiles.wait(launch("no-such-program"))[:2] == (127, "")
    status, _, messages = profiles.wait(launch(tmp_path, options=["-o", tmp_path / "out"]))
    assert status == 126 and "cannot run" in messages and not (tmp_path / "out").exists()
    status, _, messages = profiles.wait(launch("touch", tmp_path / "ran", wrapper=["setpriv", "--bounding-set=-all"]))
    assert status == 1 and "needs root" in messages and not (tmp_path / "ran").exists()


def test_output_does_not_mix(tmp_path):
    with open(__file__) as source:
        _, folded, messages = profiles.wait(launch("head", "-n1", stdin=source))
    assert "COMMAND" in messages and "COMMAND" not in folded
    assert profiles.wait(launch("echo", "hello", options=["-o", tmp_path / "out"]))[:2] == (0, "hello\n")


def test_under_sudo_it_runs_as_the_caller():
    with tempfile.TemporaryDirectory() as folder:
        out = Path(folder, "out.html")
        status, said, _ = profiles.wait(launch("sh", "-c", "id -u; id -G; echo $HOME; grep -E 'CapEff|NoNew|SigBlk' "
                                               "/proc/self/status; ls /proc/self/fd", options=["-o", out],
                                               env={"SUDO_UID": "65534", "SUDO_GID": "65534"}))
        assert status == 0 and out.stat().st_uid == 65534
    assert said.split() == ["65534", "65534", "/nonexistent", "SigBlk:", "0" * 16, "CapEff:", "0" * 16, "NoNewPrivs:",
                            "0", "0", "1", "2", "3"]


def test_signals_reach_the_command(tmp_path):
    pid_file = tmp_path / "pid"
    process = launch("sh", "-c", f"trap 'exit 5' TERM; echo $$ >{pid_file}; while :; do :; done")
    pid = int(wait_until(lambda: pid_file.exists() and pid_file.read_text(), "the command runs"))

    def state():
        return Path(f"/proc/{pid}/stat").read_text().split()[2]

    os.kill(pid, signal.SIGSTOP)
    wait_until(lambda: state() in "tT", "it has stopped")
    os.kill(pid, signal.SIGCONT)
    wait_until(lambda: state() == "R", "it runs again")
    process.send_signal(signal.SIGTERM)
    status, folded, messages = profiles.wait(process)
    assert status == 5 and profiles.Profile(folded, messages).total > 0


def test_a_time_limit_leaves_the_command_running():
    status, folded, messages = profiles.wait(launch(
        "sh", "-c", f"{builds.dotnet('8')} {builds.csharp('Workloads')} brief 1500; exit 3",
        options=["--seconds", 0.5]))
    assert status == 3 and profiles.Profile(folded, messages).summary["seconds"] < 1


def test_ps(targets):
    expected = {
        targets.workload("idle", env={"OTEL_SERVICE_NAME": "cart\x1b"}).pid: r"cart +8\.0\.\d+ .*a perf map on request",
        targets.workload("idle", version="10.0.0").pid: r"Workloads +10\.0\.0 .*memory, assemblies, no perf map .*hang",
        targets.workload("idle", env={"DOTNET_PerfMapEnabled": "3"}).pid: ".*the perf map that is on",
        targets.workload("idle", env={"DOTNET_EnableDiagnostics": "0"}).pid: ".*no diagnostics socket",
        targets.in_container("idle", version="9").pid: r"Workloads +9\.0\.\d+ .*on request",
    }
    other = targets.start("sleep", 60, is_ready=False)
    table = profiles.output("ps")
    for pid, pattern in expected.items():
        assert re.search(rf"^ *{pid} +{pattern}", table, re.M), table
    assert not re.search(rf"^ *{other.pid} ", table, re.M) and not any(target.notes() for target in targets.started)


def doctor(*arguments, **how):
    status, report, _ = profiles.wait(profiles.start("doctor", *arguments, **how))
    return status, [line for line in report.splitlines() if not line.startswith("ok")], report


def test_the_extracted_kernel_types_are_enough():
    """If they were not, the load would be tried again with all of them, and only be slower."""
    status, _, messages = profiles.wait(profiles.start("doctor", env={"DNPROF_DEBUG": "1"}))
    assert status == 0 and "fail" not in messages and "all of the kernel's types" not in messages


def test_doctor(targets):
    status, troubles, report = doctor("--pid", targets.workload("idle").pid)
    assert (status, troubles) == (0, []) and len(report.splitlines()) == 10
    status, (trouble,), _ = doctor("--pid", targets.workload("idle", env={"DOTNET_EnableDiagnostics": "0"}).pid)
    assert status == 0 and re.match("warning +diagnostics socket: .*DOTNET_EnableDiagnostics", trouble)
    status, (trouble,), _ = doctor("--pid", targets.start("sleep", 60, is_ready=False).pid)
    assert status == 1 and re.match("FAILED +runtime: .*dnprof ps", trouble)
    status, troubles, _ = doctor("--pid", 4194304, wrapper=[*in_mount_namespace("mount -t tmpfs none /sys/kernel/btf"),
                                                            "setpriv", "--bounding-set=-all"])
    assert status == 1
    assert re.match("FAILED .*BTF=y.*FAILED .*sudo.*not tried .*FAILED .*no process", " ".join(troubles))
