"""Judges of names that owe nothing to dnprof: the runtime's jitdump, and the symbols of Native AOT's compiler."""
import collections
import re
import subprocess

from harness import builds

TOOLS = builds.BUILD / "sanitized/tests/tools"
# What the compiler adds by itself, to any assembly.
GENERATED = re.compile(r"<unbox>|<Boxed>|__GetFieldHelper$|__Module___|Thunk$|^__|<DynamicInvoke>")


def by_jitdump(target):
    """Compares the name of every method in the target's jitdump, and gives the counts. It stops the target."""
    target.stop()
    report = builds.run(TOOLS / "judge", target.pid, f"/tmp/jit-{target.pid}.dump")
    words = report.splitlines()[-1].split()
    counts = dict(zip(words[::2], map(int, words[1::2])))
    assert counts["different"] == 0, report[-6000:]
    return counts


def agrees(symbol, name):
    """A symbol has underscores for all punctuation, generic arguments in brackets, and a number for an overload."""
    while (bare := re.sub(r"<[^<>]*>", "", symbol)) != symbol:
        symbol = bare
    type_name, method = re.sub(r"^\[.*?\] |\\", "", name).split("::", 1)
    wanted = [re.sub(r"\W", "_", part) for part in (re.split(r"[.+](?![^<]*>)", type_name)[-1], method)]
    aliases = {"Boolean": "Bool", "SByte": "Int8", "Byte": "UInt8"}
    return bool(re.search(rf"(?:{wanted[0]}|{aliases.get(wanted[0], wanted[0])})(_\d+)?__{wanted[1]}(_\d+)?$", symbol))


def by_symbols(target, program):
    """Compares the name of every function of a target, which runs a copy of a stripped Native AOT program, with the
    symbols in the .dbg beside the original. Gives how many were named, stubs and unnamed, and how many were its own."""
    symbols = collections.defaultdict(list)
    for address, symbol in re.findall(r"^(\w+) \w\s+F? __managedcode\s+\w+\s+(?:\.hidden )?(?!__st\w+___man)(\S+)$",
                                      builds.run("objdump", "--syms", f"{program}.dbg"), re.M):
        symbols[address].append(symbol)
    names = subprocess.run([TOOLS / "aot_names", str(target.pid)], input="".join(f"{address}\n" for address in symbols),
                           capture_output=True, text=True, check=True).stdout.splitlines()
    counts, faults = collections.Counter(), []
    for found, name in zip(symbols.values(), names, strict=True):
        verdict = "stubs" if name.startswith("[stub]") else "named" if "::" in name else "unnamed"
        is_own = any(symbol.startswith(f"{program.name}_") and not GENERATED.search(symbol) for symbol in found)
        counts.update([verdict, *["own"] * is_own])
        mangled = [symbol for symbol in found if re.search(r"[^_]__", symbol)]  # the others are exports
        if (is_own and verdict != "named") or (verdict == "stubs" and not any(map(GENERATED.search, found))) or (
                verdict == "named" and mangled and not any(agrees(symbol, name) for symbol in mangled)):
            faults.append((found, name))
    assert not faults, f"{len(faults)} differ: {faults[:12]}"
    return counts
