"""scripts/check-layers, on a small tree in which one fault at a time is planted."""
import subprocess

import pytest

from harness import builds

pytestmark = pytest.mark.no_root


def includes(*paths):
    return "".join(f'#include "{path}"\n' for path in paths)


def calls(caller, callee):
    return f"void {callee}(void); void {caller}(void) {{ {callee}(); }}\n"


def runs(statement):
    return f"#include <stdio.h>\n#include <unistd.h>\nvoid run(int n) {{ {statement}; }}\n"


HEADERS = ["base/text.h", "bpf/records.h", "ipc/protocol.h", "vmlinux/vmlinux.h", "symbolizer/clr/runtime.h",
           *(f"userspace/{name}.h" for name in ["cmd/commands", "session/session", "store/store", "support/message"])]
SOUND = {
    **dict.fromkeys(HEADERS, ""),
    "userspace/main.c": includes("userspace/cmd/commands.h") + calls("start", "report"),
    "userspace/session/report.c": includes("userspace/support/message.h") + calls("report", "message"),
    "userspace/session/session.c": includes("userspace/session/session.h", "userspace/store/store.h", "bpf/records.h"),
    "userspace/support/message.c": '#include <stdio.h>\nvoid message(void) { fputs("said", stderr); }\n',
    "symbolizer/clr/runtime.c": includes("base/text.h") + "/* Nothing goes to stderr. */\n",
}
FAULTS = {
    "upward": ({"userspace/store/store.c": includes("userspace/cmd/commands.h")}, "may not use userspace/cmd/"),
    "upward in brackets": ({"base/io.c": "#include <ipc/protocol.h>\n"}, "may not use ipc/protocol.h"),
    "upward by a relative path": ({"base/io.c": includes("../ipc/protocol.h")}, "does not start at the root"),
    "upward without a header": ({"ipc/exchange.c": calls("exchange", "start")}, "may not use userspace/main.c (start)"),
    "neighbour": ({"userspace/replay/replay.c": includes("userspace/store/store.h")}, "may not use userspace/store/"),
    "symbolizer to ipc": ({"symbolizer/site.c": includes("ipc/protocol.h")}, "may not use ipc/"),
    "assembly to clr": ({"symbolizer/assembly/pe.c": includes("symbolizer/clr/runtime.h")}, "not use symbolizer/clr"),
    "names to clr": ({"symbolizer/names/name.h": includes("symbolizer/clr/runtime.h")}, "may not use symbolizer/clr"),
    "new folder": ({"userspace/other/other.c": ""}, "has no row"),
    "circle of includes": ({"base/text.c": includes("base/io.h"), "base/io.h": includes("base/text.h")},
                           "a circle of includes: base/"),
    "circle of calls": ({"base/a.c": calls("a", "b"), "base/b.c": calls("b", "c"), "base/c.c": calls("c", "a")},
                        "a circle of calls: base/"),
    "message.h": ({"userspace/session/roster.c": includes("userspace/support/message.h")}, "roster.c: prints"),
    "printf": ({"userspace/formats/folded.c": runs('printf("%d", n)')}, "folded.c: prints"),
    "stderr": ({"symbolizer/site.c": runs("fputc(n, stderr)")}, "site.c: prints"),
    "descriptor": ({"base/io.c": runs('n = write(STDERR_FILENO, "", 1)')}, "io.c: prints"),
}


def check(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    objects = {name: f"build/{name[:-1]}o" for name in files if name.endswith(".c")}
    for name, output in objects.items():
        (folder / output).parent.mkdir(parents=True, exist_ok=True)
        builds.run("gcc", "-I", folder, "-c", folder / name, "-o", folder / output)
    done = subprocess.run([builds.REPOSITORY / "scripts/check-layers", "build", *objects.values()], cwd=folder,
                          capture_output=True, text=True)
    return done.returncode, done.stderr.splitlines()


def test_a_sound_tree_passes(tmp_path):
    assert check(tmp_path, SOUND) == (0, [])


@pytest.mark.parametrize("name", FAULTS)
def test_a_planted_fault_is_found(tmp_path, name):
    files, complaint = FAULTS[name]
    status, lines = check(tmp_path, {**SOUND, **files})
    assert status == 1 and len(lines) == 1 and complaint in lines[0], lines
