"""The captures and jitdumps of tests/samples. These tests need neither root nor .NET."""
import re
import struct

import pytest

from harness import captures, profiles

pytestmark = pytest.mark.no_root

OWN_MEMORY = range(0x10000000, 0x10110000)  # the runtime and the assembly of stand_in.c
HEADER_BYTES, PROGRAM_BYTES = 4096, 3 << 20  # before its code, and from there on


def fields_of(name, wanted):
    return [fields for kind, fields in captures.records(captures.kept(name)) if kind == wanted]


@pytest.mark.parametrize("name", captures.KEPT)
def test_a_capture_gives_the_profile_that_was_made_with_it(name):
    path = captures.KEPT_FOLDER / name
    status, folded, messages = profiles.wait(profiles.start("report", f"{path}.gz"))
    assert (status, folded) == (0, path.with_suffix(".folded").read_text())
    lost = f"dnprof: {path}.gz lacks samples: 195 lost, 0 truncated, 0 inexact, 0 unnamed\n"
    assert messages == (lost if name == "cpu" else "")


def test_the_captures_have_every_record_of_version_1():
    found = {kind for name in captures.KEPT for kind, _ in captures.records(captures.kept(name))}
    assert found == {1, 2, *range(10, 18), *range(30, 39)}
    assert {fields[4] for fields in fields_of("cpu", captures.NAMES)} == {0, 1, 2, 3}
    assert all(fields_of(name, 1)[0][:4] == b"\1\0\0\0" for name in captures.KEPT)


def test_no_other_capture_is_kept():
    assert {path.name for path in captures.KEPT_FOLDER.iterdir()} == {
        name + suffix for name in captures.KEPT for suffix in (".gz", ".folded")}


@pytest.mark.parametrize("name", captures.KEPT)
def test_a_capture_holds_only_our_own_code(name):
    """Code gets into a capture from a file or from memory."""
    opened = {(fields[4:8], fields[9:-1]) for fields in fields_of(name, captures.OPENED)}
    assert {path for _, path in opened} <= {b"/mnt/stand_in", b"/mnt/Shop.pdb"}
    assert len(fields_of(name, captures.FILE)) == len(opened) + len(fields_of(name, captures.DEBUG_FILE))

    mappings = [(struct.unpack_from("<Q", fields, 4)[0], fields[36:-1]) for fields in fields_of(name, captures.MAPPING)]
    assert {path for _, path in mappings} <= {b"/mnt/stand_in", b"", b"[vsyscall]"}
    own = [OWN_MEMORY, *(range(code - HEADER_BYTES, code + PROGRAM_BYTES)
                         for code, path in mappings if path == b"/mnt/stand_in")]
    for fields in fields_of(name, captures.MEMORY):
        (address,) = struct.unpack_from("<Q", fields, 4)
        assert len(fields) == 16 or any(address in place and address + len(fields) - 17 in place for place in own)


@pytest.mark.parametrize("path", sorted(captures.KEPT_FOLDER.parent.glob("*.dump")), ids=lambda path: path.name)
def test_a_jitdump_holds_no_code(path):
    dump, offset = path.read_bytes(), 40
    while offset < len(dump):
        kind, size = struct.unpack_from("<II", dump, offset)
        assert kind == 0 and re.fullmatch(b"[^\0]+\0\xcc*", dump[offset + 56:offset + size])
        offset += size
