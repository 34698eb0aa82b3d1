"""The image under Podman in a QEMU guest, with the DaemonSet's privileges, against a read-only container."""
import shutil

import pytest
import yaml

from harness import builds, guests, profiles

pytestmark = pytest.mark.side_by_side

CAP_SYS_ADMIN = 21


def arguments_of(pod):
    """For `podman run`, as under Podman 4.3's `kube play` it finds no process."""
    (container,) = pod["containers"]
    security, paths = container["securityContext"], {one["name"]: one["hostPath"]["path"] for one in pod["volumes"]}
    assert set(security) == {"readOnlyRootFilesystem", "capabilities", "seccompProfile", "appArmorProfile",
                             "seLinuxOptions"} and security["seccompProfile"] == {"type": "RuntimeDefault"}
    assert container["env"] == [{"name": "DNPROF_HOST", "valueFrom": {"fieldRef": {"fieldPath": "spec.nodeName"}}}]
    return [*["--pid=host"] * pod["hostPID"], "--env=DNPROF_HOST=node-1",
            *["--read-only", "--read-only-tmpfs=false"] * security["readOnlyRootFilesystem"],
            *(f"--cap-{verb}={name}" for verb, names in security["capabilities"].items() for name in names),
            *(f"--volume={paths[one['name']]}:{one['mountPath']}{':ro' * one.get('readOnly', False)}"
              for one in container["volumeMounts"]),
            container["image"], *container["args"]]


@pytest.fixture(scope="module")
def guest(tmp_path_factory):
    job = tmp_path_factory.mktemp("job")
    pod = yaml.safe_load((builds.REPOSITORY / "packaging/daemonset.yaml").read_text())["spec"]["template"]["spec"]
    (job / "arguments").write_text("\n".join([*arguments_of(pod), "--hz=99"]))
    shutil.copy(builds.BUILD / "dnprof-image.tar", job)
    shutil.copy(builds.BUILD / "static/dnprof", job)
    return guests.run_x86_64("6.1", "containers", job)


def test_a_container_with_a_read_only_root_and_another_user_is_named(guest):
    assert "1654" in guest["target"] and "Read-only file system" in guest["target"]
    result = profiles.Stacks(guest["query"], guest["set-up"] + guest["messages"] + guest["log"])
    assert {stack[:5] for stack in result.stacks} == {("node-1", "prod", "shop-1", "web", "Workloads")}, result.messages
    assert result.under("Workloads.Seventy", "Workloads.Spin")
    result.assert_share(lambda stack: profiles.is_named(stack) and "[truncated]" not in stack, 0.98)


def test_the_daemon_is_confined(guest):
    status = dict(line.split(":\t") for line in guest["status"].splitlines())
    assert status["Seccomp"] == "2" and not int(status["CapEff"], 16) >> CAP_SYS_ADMIN & 1
