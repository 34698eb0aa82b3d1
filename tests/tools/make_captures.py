"""Records the captures of tests/samples that are missing, each with the profile of the same run."""
import gzip
import tempfile
from pathlib import Path

from harness import builds, profiles
from harness.call_graph import CallGraph
from harness.targets import Targets

FOLDER = builds.REPOSITORY / "tests" / "samples" / "captures"


def record(name, command, options, env=None, line=None):
    if (FOLDER / f"{name}.gz").exists():
        return
    # The stacks hold the target's environment and paths, and the labels the host's name, so all of those are bland.
    script = f"mount --bind {command[0].parent} /mnt && mount --bind {command[1].parent} /media"
    script += " && { mount -t tmpfs none /usr/lib/debug || :; }"
    script += f" && mount --bind {env['LD_LIBRARY_PATH']} /srv" if env else ""
    with Targets() as targets, tempfile.TemporaryDirectory() as folder:
        target = targets.start("unshare", "-m", "sh", "-c", f'{script} && cd / && exec env -i LD_LIBRARY_PATH=/srv '
                               'DOTNET_SYSTEM_GLOBALIZATION_INVARIANT=1 "$@"', "-", "/mnt/dotnet",
                               f"/media/{command[1].name}", *command[2:])
        if line:
            target.tell(line)
        profiles.output("profile", "--pid", target.pid, *options, "--record", Path(folder, "capture"),
                        "-o", FOLDER / f"{name}.folded", program=profiles.RELEASE,
                        wrapper=["unshare", "-um", "sh", "-c",
                                 'hostname example && mount -t tmpfs none /usr/lib/debug; '
                                 'exec "$@"', "-"])
        (FOLDER / f"{name}.gz").write_bytes(gzip.compress(Path(folder, "capture").read_bytes(), mtime=0))


def main():
    FOLDER.mkdir(exist_ok=True)
    graph = CallGraph(1)
    for version in builds.ALL:
        record(version, [builds.dotnet(version), graph.assembly()], ["--seconds", 0.25, "--hz", 199],
               graph.environment())
    record("wall", [builds.dotnet("9"), builds.csharp("Waits"), "all"], ["--seconds", 0.2, "--event", "wall"])
    record("alloc", [builds.dotnet("10.0.12"), builds.csharp("Memory")], ["--seconds", 0.1, "--event", "alloc"],
           line="allocate 100000000")
    record("lines", [builds.dotnet("8"), builds.csharp("Lines", debug="embedded")], ["--seconds", 0.2, "--lines"])


if __name__ == "__main__":
    main()
