"""Reads the records of a capture, and records real programs."""
import gzip
import struct

from harness import builds, profiles
from harness.targets import Targets

KEPT_FOLDER = builds.REPOSITORY / "tests" / "samples" / "captures"
KEPT = ["cpu", "wall", "alloc"]
MAGIC = b"dnprof capture\n\0"
MEMORY, FILE, OPENED, MAPPING, NAMES, DEBUG_FILE, SAMPLE = 10, 12, 14, 31, 33, 38, 39


def kept(name):
    return gzip.decompress((KEPT_FOLDER / f"{name}.gz").read_bytes())


def records(capture):
    """The type and the fields of each."""
    offset = len(MAGIC)
    while offset < len(capture):
        kind, size = struct.unpack_from("<II", capture, offset)
        yield kind, capture[offset + 8:offset + 8 + size]
        offset += 8 + size


def join(some_records):
    return MAGIC + b"".join(struct.pack("<II", kind, len(fields)) + fields for kind, fields in some_records)


def record(name, start, *options):
    """The path of a capture of the target that `start(targets)` gives. It is made once, and kept with the builds."""
    def make(folder):
        with Targets() as targets:
            profiles.output("profile", "--pid", start(targets).pid, *options, "--record", folder / "capture",
                            program=profiles.RELEASE)

    return builds.cached(f"capture-{name}", options, make) / "capture"
