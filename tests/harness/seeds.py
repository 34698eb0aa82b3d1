"""The first inputs of each fuzzer: a function of its name gives them."""
import collections
import gzip
import hashlib
import itertools
import re
import shutil
import struct
import zlib

from harness import builds, captures, languages, nettrace, pprof_files, publishing
from harness.nettrace import wide

SAMPLES = builds.REPOSITORY / "tests" / "samples"


def folded():
    text = "main;Shop.A;[libc.so.6];read_[k] 12\r\n# note\nmain;Größe;[stub] 3.0\n[root] static A;B 1\n"
    return [text.encode(), text.encode("utf-16"), b"[root] stack;A;A 24\n"]


def pprof():
    loop = "Microsoft.AspNetCore.Server.Kestrel.HttpProtocol.ProcessRequests"
    stacks = [f"[truncated];main;~{loop};~A.Get;~[resumed];A.Load;[held by];main;~[resumed];A.Get;A.Send;A.Load",
              f"{loop};Microsoft.AspNetCore.Invoke;A.Get;System.Runtime.CompilerServices.AsyncStart;A.Get;[stub] B"]
    awaits = pprof_files.message(pprof_files.CPU, [(stack, [1, 10**7], [("endpoint", stack[:9])]) for stack in stacks])
    return [awaits, *(gzip.decompress(path.read_bytes()) for path in SAMPLES.glob("store/v1/*.pb.gz"))]


def merged():
    """Each gzip stream of a saved file."""
    rest, parts = builds.only(SAMPLES, "merged_store/v1/*.merged").read_bytes(), []
    while rest.startswith(b"\x1f\x8b"):
        stream = zlib.decompressobj(31)
        parts.append(stream.decompress(rest))
        rest = stream.unused_data
    return parts


def name_log():
    return [path.read_bytes()[:6000] for pattern in ("*.map", "*.dump") for path in SAMPLES.glob(pattern)]


def assembly():
    lines = builds.csharp("Lines", debug="embedded")
    paths = [lines, builds.csharp("Workloads"), languages.visual_basic("Mill"),
             *(publishing.precompiled(lines, version) for version in ("9", "11")),
             *publishing.composite([lines, builds.csharp("Traced", debug="embedded")], "10", [])]
    return [path.read_bytes() for path in paths]


def bundle():
    """The bundler's work on a host that is nothing but the place for the offset."""
    lines = builds.csharp("Lines", debug="embedded")
    host = bytes(8) + hashlib.sha256(b".net core bundle\n").digest()

    def make(folder):
        (folder / "parts").mkdir()
        (folder / "parts/Lines").write_bytes(host)
        shutil.copy(lines, folder / "parts")
        for is_compressed in (False, True):
            publishing.bundle(folder / "parts", "Lines", "10", is_compressed, folder / str(is_compressed))

    return [path.read_bytes() for path in sorted(builds.cached("bundles", lines, make).glob("[FT]*/Lines"))]


def aot():
    """A program with its DWARF inside, so that one file has all that is read."""
    def make(folder):
        built = publishing.aot(builds.csharp("Traced", debug="embedded"), version)
        builds.run("objcopy", "--decompress-debug-sections", f"{built}.dbg", folder / "plain")
        names = re.findall(r"\.debug_(?:line|frame)\b", builds.run("readelf", "-SW", folder / "plain"))
        builds.run("objcopy", *(f"--dump-section={name}={folder}/{name}" for name in names), folder / "plain")
        builds.run("objcopy", *(f"--add-section={name}={folder}/{name}" for name in names), built, folder / "seed")

    seeds = []
    for version in ("8", "11"):
        seeds.append((builds.cached("aot-seed", version, make) / "seed").read_bytes())
    return seeds


def machine_code():
    def make(folder):
        builds.run("objcopy", "-O", "binary", "-j", ".text", library, folder / "code")

    library = builds.native("shapes.c", "libshapes.so", "-shared", "-fPIC")
    return [(builds.cached("code", library, make) / "code").read_bytes()]


def portable_pdb():
    data = builds.csharp("Lines", debug="portable").with_suffix(".pdb").read_bytes()
    (offset,) = struct.unpack_from("<I", data, data.index(b"#Pdb") - 8)
    return [data[offset:offset + 20] + data]


def elf():
    return [builds.native(*arguments, "-g0").read_bytes()
            for arguments in (("shapes.c", "libshapes.so", "-shared", "-fPIC"), ("busy.cpp", "busy"))]


def capture():
    """The kept ones, two of real runtimes, and of each the first few records of every type, which are quick to try."""
    def abridged(data):
        seen = collections.defaultdict(itertools.count)
        return captures.join((kind, fields) for kind, fields in captures.records(data)
                             if next(seen[kind]) < 3 and len(fields) < 20000)

    def lines(targets):
        return targets.start(builds.dotnet("8"), builds.csharp("Lines", debug="embedded"))

    def waits(targets):
        return targets.start(builds.dotnet("10"), builds.csharp("Waits"), "all")

    whole = [*map(captures.kept, captures.KEPT),
             captures.record("lines", lines, "--seconds", 0.2, "--lines").read_bytes(),
             captures.record("waits", waits, "--seconds", 0.2, "--event", "wall").read_bytes()]
    return [*whole, *map(abridged, whole)]


def settings():
    return [(builds.REPOSITORY / "packaging/dnprof.conf").read_bytes().replace(b"\n#", b"\n"),
            b"hz = 5\ninclude = a*\n",
            b"2026-12-25T03:10:00+01:00", b"1h30m ago", b"yesterday 03:10", b"Cache`2+Entry[A,B[,]][]",
            b"0::/kubepods.slice/pod" + b"a" * 32 + b"/docker-" + b"b" * 64 + b".scope\n"]


def diagnostics():
    def bulk(*entries):
        return struct.pack("<IIH", 0, len(entries), 0) + b"".join(entries)

    payloads = {
        9: struct.pack("<IIH", 1, 1, 0), 1: struct.pack("<IIIIH", 1, 2, 1, 0, 0), 3: b"\0\0",
        10: struct.pack("<IIHQQ", 9, 0, 0, 9, 7) + wide("A"),
        303: struct.pack("<IHQ", 0, 0, 7) + wide("A") + struct.pack("<QQQ", 8, 24, 0),
        15: struct.pack("<IHQ17x", 1, 0, 7) + wide("List`1[A]") + bytes(4),
        18: bulk(*(struct.pack("<QQQQ", 8 * n, 24, 7 + n % 2, 1) for n in range(1, 6))),
        19: bulk(*(struct.pack("<QI", 8 * n, 0) for n in (2, 3, 4, 1, 0))),
        16: bulk(struct.pack("<QBIQ", 16, 2, 1, 0)), 17: bulk(struct.pack("<QQQ", 8, 40, 0)),
        38: struct.pack("<IQHQQQI", 1, 0, 0, 0, 8, 7, 0) + wide("Field"),
    }
    info = bytes(24) + b"".join(struct.pack("<I", 2) + wide("a") for _ in range(5))
    return [nettrace.stream(payloads.items(), [4096]), nettrace.reply(info)]


def trace():
    method = struct.pack("<QQQIII", 1, 2, 4090, 20, 0, 0) + wide("App+<Run>d__1") + wide("MoveNext")
    payloads = {152: struct.pack("<QQII", 2, 0, 0, 0) + wide("/app/App.dll"), 143: method, 80: wide("E"),
                10: struct.pack("<IIHQQ", 9, 0, 0, 9, 7) + wide("A")}
    return [nettrace.stream(payloads.items(), [4096, 4100, 1])]


def deps_json():
    return [b'{"runtimeTarget": {"name": "n"}, "libraries": {"P/1": {"type": "package"}},'
            b'"targets": {"n": {"P/1": {"runtime": {"lib/A.dll": {}, "B.dll": {}}}}}}']


def inline_tree():
    """A method with two inlined ones, of which the first has another."""
    def number(value):
        digits = [int(digit) for digit in f"{value:o}"]
        return [digit | 8 for digit in digits[:-1]] + digits[-1:]

    def steps(*values):
        return [nibble for value in values for nibble in number(2 * abs(value) + (value < 0))]

    def sized(data):
        return bytes([len(data), *data])

    def packed(nibbles):
        return sized([low | high << 4 for low, high in zip(nibbles[::2], [*nibbles[1::2], 0])])

    tree = number(4) + number(4)
    for node in [(1, 3, 0), (2, -1, 0), (0, -2, 0), (6, 0, 1)]:
        tree += [1] * 16 + steps(*node)
    for distance, node, offset in [(4, 0, 2), (4, 1, 0), (8, 1, 0), (8, -2, 7)]:
        tree += number(distance) + steps(node, offset) + [0]
    calls = b"\x02\x28\1\0\0\6\x0a\x6f\2\0\0\6\x73\3\0\0\6\x58\x7d\1\0\0\4\x2a"
    return [b"\0" + packed(tree) + packed([2, 0, 1, 0, 4, 3, 0]) + sized(calls) * 3 + sized(b"\x02\x17\x58\x2a")]


def heap_types():
    """As in .NET 9: a generic class, the array that is its argument, and its element, which has a static field."""
    def process(image, row):
        start, memory = 0x10000, bytearray(0x600)

        def put(address, layout, *values):
            struct.pack_into("<" + layout, memory, address, *values)

        def point(address, *others):
            put(address, "Q" * len(others), *(start + other for other in others))

        put(0, "B", 9)
        for address, flags, own_class in ((0x40, 0x10, 0x100), (0xc0, 0, 0x120)):
            put(address, "III", flags, 24, row << 8)
            point(address + 24, 0x200, 0x198, own_class, 0x148)
            point(own_class + 16, address, 0x400)
        put(0x80, "II", 0x800a0008, 24)
        point(0x80 + 48, 0xc0)
        put(0x144, "HH", 1, 1)
        point(0x148, 0x150, 0x80)
        point(0x180, 0x500, 0, 0xc0)  # its statics
        for field in range(16):
            put(0x408 + 16 * field, "II", 1 << 24 | field + 1, 0x12 << 27)
        point(0x200 + 280, 0x320)  # from the module to its image
        point(0x328, 0x340)
        point(0x340 + 120, 0x3c0)
        put(0x3c8, "QI", start + len(memory), len(image))
        return bytes(memory) + image

    images = [builds.csharp("Types").read_bytes(), languages.visual_basic("Mill").read_bytes()]
    return [process(image, row) for image in images for row in range(2, 24, 2)]


def unwinder():
    """A method that has called itself, in a code heap that each version finds in its own way."""
    def process(major, flags, is_dynamic):
        memory = bytearray(0xc00)

        def put(address, layout, *values):
            struct.pack_into("<" + layout, memory, address, *values)

        put(0, "QQ", major, 0x300)
        put(16 + 8 * 6, "QQ", 0xb20, 0xb00)  # rbp, rsp
        put(16 + 8 * 16, "Q", 0x910)
        json = b'{"types":{"MethodDesc":{"Flags":6}},"globals":{}}'
        put(0x200, "8sIIQ16x64s", b"DNCCDAC", 1, len(json), 0x228, json)
        if major < 8:
            put(0x300, "Q", 0x380)
            put(0x380, "QQ24xQQ", 0x800, 0xb00, flags, 0x400)
        else:
            put(0x300, "9Q", 0x308, 0x310, 0x318, 0x320, 0x328, 0, 0x800, 0xb00, 0x380)
            put(0x380, "QQQ16xQ", 0x800, 0xb00, flags, 0x400)
        put(0x420, "QQ", 0x800, 0x440)
        put(0x440, "II", 0, 0x10000000)
        put(0x480, "Q16xQIIII", 0x4c0, 0x518, 1, 0x100, 0x140, 0x180)  # the code header
        put(0x4c0, "8s", b"\0\x14\x02\x13\x14\x05")
        put(0x500, "Q10xH4xHBBHH", 0x580, 0, 1, 0, 0, 0, 7 if is_dynamic else 0)
        put(0x530, "QQ8s", 0x540, 0x540, b"Made")
        put(0x598, "Q", 0x600)  # the module, and its way to an image or to emitted tables
        for offset in (16, 216, 264, 272, 280):
            put(0x600 + offset, "Q", 0x740)
        put(0x758, "QQ", 0x10, 0x10)
        put(0x8f8, "Q64s", 0x480, b"\x55\x48\x83\xec\x10" + b"\x90" * 22 + b"\xe8\0\0\0\0\x48\x83\xc4\x10\x5d\xc3")
        put(0x980, "8s", b"\x01\x05\x02\x00\x05\x12\x01\x50")
        put(0xb10, "QQ16xQQ", 0xb40, 0x920, 0, 0x920)
        return bytes(memory)

    return [process(major, flags, flags == 3) for major in (6, 8, 9, 10, 11, 24) for flags in (2, 3)]


def kernel_types():
    """The compiler's description of the few kernel types that the BPF program knows."""
    def make(folder):
        builds.run("objcopy", "-I", "elf64-little", f"--dump-section=.BTF={folder}/types", program, "/dev/null")

    program = builds.BUILD / "bpf/sampler.bpf.o"
    return [(builds.cached("kernel-types", program.read_bytes(), make) / "types").read_bytes()]


def maps():
    return [b"1000-3000 r-xp 00000000 fe:00 12   /usr/lib/libcoreclr.so\n2000-2800 rwxp 00000000 00:00 0 \n"
            b"4000-5000 r-xs 00001000 00:01 7 /memfd:doublemapper (deleted)\n5000-6000 r-xp 0 00:00 0 [vdso]\n"
            b"0-8000 rw-p 0 00:00 0 [heap]\n800-4800 r-xp 2000 fe:00 13 /app/My App.dll\n"]


def live_heap():
    """For each process and reader, nothing spoilt, and a pointer that leads elsewhere."""
    return [bytes([process, reader]) + patch for process in range(2) for reader in range(5)
            for patch in (b"", struct.pack("<HBBQ", 3, 0, 4, 1))]
