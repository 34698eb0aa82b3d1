"""The labels that come from OpenTelemetry's variables, from the entry assembly, and from a Kubernetes node."""
import shutil
import uuid

import pytest

from harness import builds, profiles, publishing
from harness.targets import in_mount_namespace

pytestmark = pytest.mark.side_by_side

CONTAINER, POD = "db" + "0123456789" * 6 + "ab", "0a1b2c3d-0000-1111-2222-333344445555"
BRIEFLY = "--seconds", 0.2, "--hz", 499, "--perf-map", "never"


@pytest.mark.parametrize("env, labels", [
    ({"OTEL_RESOURCE_ATTRIBUTES": "a, service.name = a%2Cb%zz ,service.version=1.4=x,b=c"}, ("a,b%zz", "1.4=x")),
    ({"OTEL_RESOURCE_ATTRIBUTES": "service.name=east", "OTEL_SERVICE_NAME": "west"}, ("west", "[unknown]")),
    ({"OTEL_RESOURCE_ATTRIBUTES": "service.name=,service.namespace=x,service.version=2%"}, ("Workloads", "2%"))])
def test_resource_attributes(targets, env, labels):
    result = profiles.finish(profiles.start("profile", "-p", targets.workload("split", env=env).pid, *BRIEFLY, "--by",
                                            "service,version"))
    assert {stack[:2] for stack in result.stacks} == {labels}


def stamped(version):
    source = (builds.SOURCES / "Workloads.cs").read_text()
    usings = source.index("\n", source.rindex("\nusing ") + 1)
    attribute = f'\n[assembly: System.Reflection.AssemblyInformationalVersion("{version}")]'
    return builds.csharp("Workloads", source[:usings] + attribute + source[usings:])


def versions(target):
    return profiles.finish(profiles.start("profile", "-p", target.pid, *BRIEFLY, "--by", "version")).roots()


def test_the_version_is_that_of_the_assembly_that_runs(targets, tmp_path):
    app = shutil.copytree(stamped("1.4.0+ab12").parent, tmp_path / "app") / "Workloads.dll"
    plain, named = (targets.start(builds.dotnet("11"), app, "part-time", env=env)
                    for env in ({}, {"OTEL_RESOURCE_ATTRIBUTES": "service.version=blue"}))
    app.unlink()
    shutil.copy(stamped("1.5.0"), app)  # the next release is deployed
    assert (versions(plain), versions(named)) == ({"1.4.0+ab12"}, {"blue"})


@pytest.mark.parametrize("is_compressed", [False, pytest.param(True, marks=pytest.mark.matrix)])
def test_the_version_of_a_single_file(targets, tmp_path, is_compressed):
    assert versions(targets.start(publishing.single_file(stamped("1.5.0"), "9", is_compressed, tmp_path), "split")) == {
        "1.5.0"}


def test_a_process_that_starts_under_the_daemon_has_its_version(targets, daemon):
    daemon.start("--window", 3600)
    target = targets.start(builds.dotnet("8"), stamped("1.5.0"), "split", env=daemon.env("a"))
    target.wait_for_work(1)
    assert daemon.run_query("--processes")[1].split()[-3:] == [str(target.pid), "1.5.0", daemon.prefix + "a"]


def test_the_names_of_a_pod(targets, tmp_path):
    """dnprof is shown a cgroup and folders of logs as the kubelet makes them."""
    target, pod, logs = targets.workload("split"), f"shop-{uuid.uuid4()}", tmp_path / "log"
    (tmp_path / "cgroup").write_text(f"0::/kubepods/burstable/pod{POD}/{CONTAINER}\n")
    for name in (f"pods/prod_{pod}_{POD}", f"pods/test_other_{POD[::-1]}",
                 f"containers/{pod}_prod_sidecar-{'1' * 64}.log", f"containers/{pod}_prod_web-api-{CONTAINER}.log"):
        (logs / name).mkdir(parents=True)
    node = in_mount_namespace(f"mount --bind {logs} /var/log && mount --bind {tmp_path}/cgroup {target.proc}/cgroup")

    def profile(*choice):
        return profiles.start("profile", *choice, *BRIEFLY, "--by", "namespace,pod_name,container_name", wrapper=node)

    for choice in (["--pod", pod], ["--pod", POD], ["--container", "web-api"], ["--container", CONTAINER[:12]]):
        assert {stack[:3] for stack in profiles.finish(profile(*choice)).stacks} == {("prod", pod, "web-api")}
    for name in ("db", "sidecar"):
        status, _, messages = profiles.wait(profile("--container", name))
        assert status == 1 and "is 'web-api'" in messages
