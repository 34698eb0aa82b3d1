"""Drives tests/targets/greedy.c, and makes its libraries."""
import shutil
import struct

from harness import builds

SYMBOL_BYTES = 24
SYMBOL_TABLE, EXPORTS = 2, 11  # types of section


def program(is_runtime=True):
    """Without its exports it is like any other JIT that has a perf map."""
    return builds.native("greedy.c", "greedy", *["-rdynamic"] * is_runtime)


def ask(target, *words):
    target.tell(" ".join(map(str, words)))
    assert target.read_line() == "ok"


def library(path, megabytes=0, table=SYMBOL_TABLE):
    """A new file. With `megabytes` it has enough code to be a runtime, and that table is so large, mostly as a hole."""
    flags = ["-Wl,-z,noseparate-code,--section-start=.text=0x1f0000,-z,max-page-size=0x200000"] if megabytes else []
    shutil.copy(builds.native("plugin.c", "libplugin.so", "-shared", "-fPIC", *flags), path)
    if megabytes:
        data = bytearray(path.read_bytes())
        (headers,), (count,) = struct.unpack_from("<Q", data, 40), struct.unpack_from("<H", data, 60)
        (header,) = [at for at in range(headers, headers + 64 * count, 64)
                     if struct.unpack_from("<I", data, at + 4) == (table,)]
        offset, size = struct.unpack_from("<QQ", data, header + 24)
        grown = (megabytes << 20) // SYMBOL_BYTES * SYMBOL_BYTES
        struct.pack_into("<QQ", data, header + 24, len(data), grown)
        with open(path, "wb") as file:
            file.write(data + data[offset:offset + size])
            file.truncate(len(data) + grown)
    return path
