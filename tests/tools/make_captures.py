"""Records the captures of tests/samples that are missing, each with the profile of the same run. Give it the released
program whose format they are to keep: sudo PYTHONPATH=tests python3 tests/tools/make_captures.py PROGRAM

The target is tests/targets/stand_in.c, with a runtime that is laid out here, as docs/runtime.md describes .NET 8."""
import gzip
import os
import re
import shutil
import signal
import socket
import struct
import sys
import time
from pathlib import Path

from harness import builds, captures, nettrace, profiles
from harness.targets import wait_until

FOLDER = Path("/mnt")
RUNTIME, ASSEMBLY = 0x10000000, 0x10100000
CHECKOUT, DISCOUNT, METHOD_BYTES, AFTER_CALL = RUNTIME + 0x8100, RUNTIME + 0x9100, 16, 10
SOURCE = """static class Shop
{
    static int Checkout(int price) => price + 1;
    static void Main() { }
}
"""


def lay_out_runtime(assembly_bytes):
    """Shop.Checkout, which is in the assembly, calls the dynamic method Discount, and that calls native code."""
    memory = bytearray(0x10000)
    free = RUNTIME + 0x3000

    def put(address, layout, *values):
        struct.pack_into("<" + layout, memory, address - RUNTIME, *values)

    def add(layout, *values):
        nonlocal free
        address, free = free, free + (struct.calcsize("<" + layout) + 7) // 8 * 8
        put(address, layout, *values)
        return address

    def add_heap(start, flags, method_desc, call, next_fragment):
        """It has one method. Returns its fragment of the code map."""
        base = start - 0x100
        put(base + 0x180, "8s", b"\x01\x05\x02\x00\x05\x12\x01\x50")  # the unwind codes of the next line's prologue
        put(start, f"{METHOD_BYTES}s", b"\x55\x48\x83\xec\x10" + call + b"\x48\x83\xc4\x10\x5d\xc3")
        lines = add("4s", b"\0\2\1\3")  # all the code comes from IL offset 0
        put(start - 8, "Q", add("Q16xQIIII", lines, method_desc, 1, 0x100, 0x100 + METHOD_BYTES, 0x180))
        heap = add("32xQQ", base, add("II56x", 0, 0x10000000))
        return add("4Q", next_fragment, base, base + 0x1000, add("QQQ16xQ", base, base + 0x1000, flags, heap))

    image = add("120xQ", add("8xQII", ASSEMBLY, assembly_bytes, 0))
    shop = add("8xI12xQ", 2 << 16, add("272xQ", add("8xQ", image)))
    checkout = add("Q16xH6x", shop, 1) + 24  # behind the header of its chunk
    discount = add("6xH16xQ", 7, add("16s", b"Discount"))
    fragment = add_heap(CHECKOUT, 2, checkout, b"\xe8" + struct.pack("<i", DISCOUNT - CHECKOUT - AFTER_CALL), 0)
    fragment = add_heap(DISCOUNT, 3, discount, b"\x90\x90\x90\xff\xd7", fragment)
    for level in range(5):
        node = RUNTIME + 0x800 * level
        put(node + 8 * (CHECKOUT >> 49 - 8 * level & 255), "Q", node + 0x800 if level < 4 else fragment)
    return memory


def name_files(freed_count):
    """A perf map and a jitdump. Many freed methods make dnprof trim its table."""
    freed = f"{DISCOUNT + 0x800:#x} 10 int32 [Shop] dynamicClass::Freed()[Optimized]\n" * freed_count
    load = struct.pack("<8xQQQQ", DISCOUNT, DISCOUNT, METHOD_BYTES, 0) + b"int32 [Shop] dynamicClass::Discount()\0"
    return {"perf-{}.map": f"{freed}{CHECKOUT:#x} 10 int32 [Shop] Shop::Checkout(int32)[OptimizedTier1]\n".encode(),
            "jit-{}.dump": struct.pack("<III28xIIQ", 0x4A695444, 1, 40, 0, 16 + len(load), 0) + load}


def start(service, files, listener=None):
    """The child makes the files and listens before its exec, as dnprof trusts only those of the target itself."""
    pid = os.fork()
    if pid:
        wait_until(lambda: Path(f"/proc/{pid}/comm").read_text() == ".NET Finalizer\n", "the stand-in runs")
        return pid
    pid = os.getpid()
    if listener:
        started = Path("/proc/self/stat").read_text().split()[21]
        listener.bind(f"{FOLDER}/dotnet-diagnostic-{pid}-{started}-socket")
        listener.listen()
    paths = [FOLDER / "runtime", FOLDER / "Shop.dll"]
    for name, content in files.items():
        paths.append(FOLDER / name.format(pid))
        paths[-1].write_bytes(content)
    for number, path in enumerate(paths, 3):
        os.set_inheritable(os.dup2(os.open(path, os.O_RDONLY), number), True)
    os.execve(FOLDER / "stand_in", ["stand_in"], {"TMPDIR": str(FOLDER), "OTEL_SERVICE_NAME": service})


def lose_samples(process):
    """Holds dnprof until its ring has overflowed."""
    wait_until(lambda: (FOLDER / "capture").exists() and (FOLDER / "capture").stat().st_size > 0, "it records")
    profiles.wait_for_turns(process)
    with profiles.starved(process):
        time.sleep(4.5)


def send_allocations(listener):
    ticks = [(10, struct.pack("<IIHQQ", 0, 0, 0, size, 0) + nettrace.wide(name))
             for name, size in [("Shop+Order", 102400), ("System.Byte[]", 300000), ("Shop+Order", 110000)]]
    with listener.accept()[0] as connection:
        connection.recv(4096)
        connection.sendall(nettrace.reply(bytes(8)) + nettrace.stream(
            ticks, [DISCOUNT + AFTER_CALL, CHECKOUT + AFTER_CALL], time.monotonic_ns()))


def record(name, pids, options, meanwhile=lambda process: None):
    if not (captures.KEPT_FOLDER / f"{name}.gz").exists():
        (FOLDER / "capture").unlink(missing_ok=True)
        process = profiles.start("profile", *options, "--record", FOLDER / "capture",
                                 program=sys.argv[1], env={"XDG_CACHE_HOME": str(FOLDER)})
        meanwhile(process)
        status, folded, messages = profiles.wait(process)
        assert status == 0, messages
        print(messages)
        (captures.KEPT_FOLDER / f"{name}.folded").write_text(folded)
        (captures.KEPT_FOLDER / f"{name}.gz").write_bytes(gzip.compress((FOLDER / "capture").read_bytes(), mtime=0))
    for pid in pids:
        os.kill(pid, signal.SIGKILL)
        os.waitpid(pid, 0)


def install():
    """The program is stripped, and its symbols lie where a download would have put them."""
    program = builds.native("stand_in.c", "stand_in", "-g0", "-fno-ident", "-nostdlib", "-static-pie", "-Wl,-E",
                            "-fvisibility=hidden", "-fno-stack-protector")
    assembly = builds.csharp("Shop", SOURCE, against="8", debug="portable")
    for folder in (FOLDER, "/run"):
        builds.run("mount", "-t", "tmpfs", "none", folder)
    builds.run("strip", program, "-o", FOLDER / "stand_in")
    (FOLDER / "dnprof/symbols").mkdir(parents=True)
    build_id = re.search(r"Build ID: (\w+)", builds.run("readelf", "-n", program))[1]
    shutil.copy(program, FOLDER / f"dnprof/symbols/{build_id}.debug")
    for path in (assembly, assembly.with_suffix(".pdb")):
        shutil.copy(path, FOLDER)
    (FOLDER / "runtime").write_bytes(lay_out_runtime(assembly.stat().st_size))


def main():
    # Namespaces of its own keep this machine's name and paths out of the captures, and its processes from `--all`.
    if os.getpid() != 1:
        os.execvp("unshare", ["unshare", "-pfmun", "--mount-proc", "--kill-child", sys.executable, *sys.argv])
    socket.sethostname("example")
    install()
    symbols = "--symbol-server=http://127.0.0.1"  # never asked, as the file is in the cache

    pid = start("shop", name_files(20000))
    record("cpu", [pid], ["--pid", pid, "--seconds", 5, "--hz", 999, "--lines", symbols], lose_samples)
    pids = [start(service, name_files(0)) for service in ("shop", "till")]
    record("wall", pids, ["--all", "--seconds", 0.5, "--event", "wall", symbols])
    with socket.socket(socket.AF_UNIX) as listener:
        pid = start("shop", {"perf-{}.map": b""}, listener)  # so its names come from memory alone
        record("alloc", [pid], ["--pid", pid, "--seconds", 0.5, "--event", "alloc"],
               lambda _: send_allocations(listener))


if __name__ == "__main__":
    main()
