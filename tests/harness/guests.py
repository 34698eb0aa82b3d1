"""QEMU guests. Each runs a script that prints sections, under lines `@@ NAME`, the last of which is `end`."""
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

from harness import builds

SCRIPTS = builds.REPOSITORY / "tests" / "guest"
MODULES = ["virtio_ring", "virtio", "virtio_pci_modern_dev", "virtio_pci_legacy_dev", "virtio_pci", "netfs", "fscache",
           "9pnet", "9pnet_virtio", "9p", "overlay"]


def boot(name, machine, kernel, root, console):
    """Gives the text of each section. `root` is the folder that becomes the initial file system."""
    with tempfile.NamedTemporaryFile() as initrd:
        subprocess.run("find . | cpio --quiet -o -H newc", shell=True, cwd=root, stdout=initrd, check=True)
        done = subprocess.run([*machine, "-accel", "tcg", "-m", "1536", "-nic", "none", "-nodefaults",
                               "-display", "none", "-serial", "stdio", "-no-reboot",
                               "-kernel", next(kernel.glob("boot/vmlinuz-*")), "-initrd", initrd.name,
                               "-append", f"console={console} quiet panic=-1 mitigations=off maxcpus=1"],
                              stdin=subprocess.DEVNULL, capture_output=True, timeout=420)
    text = (done.stdout + done.stderr).decode(errors="replace").replace("\r", "")
    (builds.BUILD / f"guest-{name}.log").write_text(text)
    assert "@@ end" in text, text[-4000:]
    parts = re.split(r"@@ (.*)\n", text)
    return dict(zip(parts[1::2], parts[2::2]))


def run_x86_64(version, script, job, cpus=1):
    """With the host's /usr, .NET 8 in /dotnet, and `job` in /job. If that has a package, it runs under systemd."""
    kernel = builds.TOOLS_DIR / f"kernel-{version}"
    job.chmod(0o755)
    shutil.copytree(builds.csharp("Workloads").parent, job / "app")
    shutil.copy(SCRIPTS / script, job / "run")
    machine = ["qemu-system-x86_64", "-cpu", "Nehalem", "-smp", str(cpus)]
    for tag, path in {"usr": "/usr", "dotnet": builds.home("8"), "job": job}.items():
        machine += ["-virtfs", f"local,path={path},mount_tag={tag},security_model=none,readonly=on,multidevs=remap"]
    with tempfile.TemporaryDirectory() as name:
        root = Path(name)
        (root / "modules").mkdir()
        shutil.copy("/bin/busybox", root)
        shutil.copy(SCRIPTS / "init", root)
        for index, module in enumerate(MODULES):
            for path in kernel.rglob(f"{module}.ko*"):  # none if it is built in
                (root / "modules" / f"{index:02}.ko").write_bytes(
                    subprocess.check_output(["xz", "--decompress", "--force", "--stdout", path]))
        return boot(f"{script}-{version}", machine, kernel, root, "ttyS0")


def run_arm64(script, root):
    """With nothing but BusyBox and what is in `root`. The guest's clock counts instructions, a billion to the second,
    so the host's load does not change what happens in it. An interrupt then also arrives at any instruction. Otherwise
    QEMU delivers it only after a jump, and no sample would ever be inside a prologue or an epilogue."""
    kernel = builds.TOOLS_DIR / "arm64-kernel"
    shutil.copy(next(kernel.glob("**/bin/busybox")), root)
    shutil.copy(SCRIPTS / script, root / "init")
    machine = ["qemu-system-aarch64", "-machine", "virt", "-cpu", "max,pauth-impdef=on", "-icount", "shift=0,sleep=off"]
    return boot(script, machine, kernel, root, "ttyAMA0")
