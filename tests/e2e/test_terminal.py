"""dnprof at a terminal, the ways to name a target, and whose code is the app's."""
import json
import re
import shutil
import uuid

import pytest

from harness import builds, profiles
from harness.profiles import output
from harness.terminal import Screen

pytestmark = pytest.mark.side_by_side


def run(*arguments):
    return profiles.wait(profiles.start(*arguments))


@pytest.fixture
def team(targets, tmp_path, daemon):
    """Team.cs, whose deps.json says that two of its three libraries are packages."""
    def library(name):
        return builds.csharp(name, f"""public static class {name} {{
            [System.Runtime.CompilerServices.MethodImpl(System.Runtime.CompilerServices.MethodImplOptions.NoInlining)]
            public static long Work(long x) {{ for (int i = 0; i < 100000; i++) x = x * 31 + i; return x; }}
            static void Main() {{ }} }}""")

    kinds = {"Team": "project", "Ours": "project", "First": "package", "Second": "package"}
    built = builds.csharp("Team", libraries=[library(name) for name in list(kinds)[1:]], debug="embedded")
    folder = shutil.copytree(built.parent, tmp_path / "app")
    (folder / "Team.deps.json").write_text(json.dumps({
        "runtimeTarget": {"name": "net"},
        "targets": {"net": {f"Acme.{name}/1.0.0": {"runtime": {f"lib/net6.0/{name}.dll": {}}} for name in kinds}},
        "libraries": {f"Acme.{name}/1.0.0": {"type": kind, "serviceable": False, "sha512": ""}
                      for name, kind in kinds.items()}}))
    return targets.start(builds.dotnet("8"), folder / "Team.dll",
                         env={"DOTNET_TieredCompilation": "0", **daemon.env("team")})


def test_packages_and_glue_are_not_the_apps_code(team, tmp_path):
    saved, capture = tmp_path / "a.pb.gz", tmp_path / "capture"
    status, _, messages = profiles.wait(profiles.begin(team, "--lines", "-o", saved, "--record", capture, seconds=1))
    assert status == 0
    assert sorted(re.findall("no lines.*", messages))[1] == "no lines: Ours was built without a portable PDB"
    assert re.search(r"no lines in packages that have no PDB here: (First, Second|Second, First)\n", messages)
    for path in (saved, capture):
        (profile,) = json.loads(output("report", path, "--format", "json"))["profiles"]
        assert {row["name"]: round(4 * row["weight"] / profile["total"]) for row in profile["packages"]} == {
            "Acme.First": 1, "Acme.Second": 1}
    screen = Screen(tmp_path, "report", saved)
    assert "[dynamic] lambda_method" in screen.text
    assert {row.split()[-1] for row in screen.rows("in the app's own code")} == {"Team.Main", "Team.Own", "Ours.Work"}


def test_the_store_knows_the_packages_too(team, daemon):
    daemon.start()
    daemon.wait_for_windows(2)
    daemon.stop()
    (profile,) = json.loads(daemon.run_query("--format", "json")[1])["profiles"]
    assert len(profile["packages"]) == 2 and not any(
        method["code"] == "app" for method in profile["methods"] if method["name"] in ("First.Work", "Second.Work"))


def test_an_idle_consumer_waits_for_no_lock(team):
    result = profiles.profile(team, "--event", "wall", "--by", "thread", seconds=0.3, hz=99)
    assert result.matching(r"^consumer;.*\[wait\] idle$") == result.matching("^consumer;") > 10
    assert "consumer" not in profiles.wait(profiles.begin(team, "--event", "lock", "--by", "thread", seconds=0.3))[1]


def test_a_terminal_gets_one_screen_and_a_saved_profile(targets, tmp_path):
    target = targets.workload("split")
    screen = Screen(tmp_path, "profile", "-p", target.pid, "--seconds", "500ms", "--focus", "Seventy")
    (saved,) = tmp_path.iterdir()
    report = screen.text.partition("\n\n")[2]
    assert report.count("\n") < 24 and f"saved as {saved.name}" in report.splitlines()[-1]
    assert "Workloads.Seventy" in report and "Workloads.Thirty" not in report
    assert profiles.Stacks(output("report", saved), "").total == int(profiles.SUMMARY.search(screen.text)["samples"])
    assert len(Screen(tmp_path, "report", saved, "--top", 2).rows("in the app's own code")) == 2
    assert profiles.parse_folded(Screen(tmp_path, "report", saved, "--format", "folded").text)

    elsewhere = re.search(r"saved as (/tmp/\S+):", Screen("/proc", "profile", "-p", target.pid, "--seconds", 0.2).text)
    shutil.move(elsewhere[1], tmp_path)


def test_every_command_takes_its_target_in_the_same_ways(targets):
    service = f"named-{uuid.uuid4()}"
    target = targets.workload("split", env={"OTEL_SERVICE_NAME": service})
    for command in (["profile", "--seconds", 0.1, "--perf-map", "never"], ["dump"], ["heap"], ["doctor"]):
        for way in (["-p", target.pid], ["--service", service]):
            status, printed, messages = run(*command, *way)
            assert status == 0 and re.search(rf"\b{target.pid}\b", printed + messages), messages
        status, _, messages = run(*command, "--service", service.replace("named", "nmaed"))
        assert status == 1 and f"is '{service}'" in messages.splitlines()[0]
        assert "no process of that container" in run(*command, "--container", "0123abc")[2]
    heading, row = output("ps", "--service", service).splitlines()
    fields = dict(zip(heading.split(), row.split()))
    assert fields["PID"] == str(target.pid) and 10 < int(fields["CPU"].rstrip("%")) < 150
    assert 10 < int(fields["MEMORY"].rstrip("M")) < 200 and 3 < int(fields["THREADS"]) < 20

    other = targets.workload("split", env={"OTEL_SERVICE_NAME": service})
    assert f"that is 2 processes ({target.pid}, {other.pid})" in run("heap", "--service", service)[2]


def test_a_build_server_that_does_the_work_is_told_of(targets, tmp_path):
    """A real compiler server, on a pipe of its own."""
    compiler, pipe = builds.compiler(), f"dnprof-{uuid.uuid4()}"
    (tmp_path / "a.cs").write_text("class A { static void Main() { } }")
    command = [builds.dotnet("10"), compiler, "-nologo", f"-r:{builds.framework('10')}/System.Private.CoreLib.dll",
               f"-out:{tmp_path}/a.dll", tmp_path / "a.cs"]
    server = targets.start(builds.dotnet("10"), compiler.with_name("VBCSCompiler.dll"), f"-pipename:{pipe}",
                           is_ready=False)
    profiles.wait_until(lambda: pipe in (server.proc / "net/unix").read_text(), "the server listens")
    status, _, messages = profiles.wait(profiles.start("profile", "--", *command, f"-shared:{pipe}",
                                                       env=builds.ENVIRONMENT))
    assert status == 0 and f"the compiler server (pid {server.pid}), and that is not in the profile" in messages


@pytest.mark.no_root
def test_help_of_a_command():
    for command in re.findall(r"^  (\w+) ", output("help"), re.M):
        assert output("help", command) == output(command, "--help")
    assert run("help", "nothing")[0] == 2
