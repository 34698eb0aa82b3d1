"""`report` and `diff`: reading what users bring, the views, and the tables."""
import gzip
import random
import re
import struct

import pytest

from harness import builds, profiles
from harness.daemons import go_pprof, go_total
from harness.profiles import output

pytestmark = pytest.mark.no_root

CLEAN = "main;Größe_计算.𝔸 5\nmain;Shop.A;Shop.B 12\nmain;Shop.A;System.C 3\nmain;with space 100\n"


@pytest.fixture
def file(tmp_path):
    def write(content, name=None):
        path = tmp_path / (name or f"{len(list(tmp_path.iterdir()))}.folded")
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path
    return write


def refusal(*arguments, status=1):
    result = profiles.wait(profiles.start(*arguments))
    assert result[:2] == (status, "") and result[2].count("\n") == 1, result
    return result[2]


VARIANTS = {
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "mark": "\ufeff" + CLEAN,
    "utf-16": CLEAN.replace("\n", "\r\n").encode("utf-16"),
    "utf-16 big": ("\ufeff" + CLEAN).encode("utf-16-be"),
    "utf-16 unmarked": CLEAN.encode("utf-16-le"),
    "blank lines": "\n" + CLEAN.replace("\n", "\n \t\n\n"),
    "no last newline": CLEAN.strip(),
    "gzip": gzip.compress(CLEAN.encode()),
    "gzip in two parts": gzip.compress(CLEAN.encode()[:30]) + gzip.compress(CLEAN.encode()[30:]),
    "gzip of utf-16": gzip.compress(CLEAN.encode("utf-16")),
    "tabs and padding": re.sub(r" (\d+)\n", r"\t \1  \n", CLEAN),
    "unsorted and split": "".join(reversed(CLEAN.replace(" 12", " 7\nmain;Shop.A;Shop.B 5.0").splitlines(True))),
    "comment": "# made by hand\n" + CLEAN,
    "comment without a space": "#made by hand\n" + CLEAN,
}


@pytest.mark.parametrize("name", VARIANTS)
def test_a_variant_reads_as_the_clean_file(file, name):
    assert output("report", file(VARIANTS[name])) == CLEAN


def test_merging_and_standard_input(file, tmp_path):
    doubled = re.sub(r"\d+\n", lambda found: f"{2 * int(found[0])}\n", CLEAN)
    output("report", file(CLEAN), "-o", tmp_path / "a.pb.gz")
    assert go_total(tmp_path / "a.pb.gz") == 120
    with open(file(CLEAN)) as folded, open(tmp_path / "a.pb.gz") as packed:
        assert output("report", "-", tmp_path / "a.pb.gz", stdin=folded) == doubled
        assert output("report", stdin=packed) == CLEAN
    assert output("report", file(gzip.decompress((tmp_path / "a.pb.gz").read_bytes()))) == CLEAN


def test_random_stacks_survive_every_round_trip(file, tmp_path):
    generator = random.Random(5)
    stacks = {}
    for _ in range(3000):
        stack = ";".join(generator.choice(["A", "A.B", "AB", "A B", "é"]) for _ in range(generator.randint(1, 7)))
        stacks[stack] = generator.randint(1, 1 << 40)
    lines = [f"{stack} {count}\n" for stack, count in stacks.items()]
    output("report", file("".join(lines).encode("utf-16")), "-o", tmp_path / "a.pprof")
    assert output("report", tmp_path / "a.pprof") == "".join(f"{s} {stacks[s]}\n"
                                                             for s in sorted(stacks, key=str.encode))


def test_profiles_of_another_tool(tmp_path):
    cpu, heap = tmp_path / "cpu", tmp_path / "heap"
    builds.run(builds.go("other_tool.go"), cpu, heap)
    stacks = profiles.Stacks(output("report", cpu), "")
    assert stacks.total == go_total(cpu) and stacks.under("main.main", "main.inlined") > stacks.total / 2
    assert "main.inlined (other_tool.go:1" in output("report", "--lines", cpu)
    theirs = re.search(r"of (\d+)B total", go_pprof("-top", "-unit=B", heap))[1]
    assert profiles.Stacks(output("report", heap), "").total == int(theirs)
    assert "measures something else" in refusal("report", cpu, heap)
    assert "different things" in refusal("diff", cpu, heap)


def varint(number):
    return bytes([number & 127 | 128]) + varint(number >> 7) if number > 127 else bytes([number])


def protobuf(*fields):
    return b"".join(varint(key << 3 | 2) + varint(len(value)) + value if isinstance(value, bytes)
                    else varint(key << 3) + varint(value) for key, value in fields)


def pprof(types, samples, period=("", 0), drop="", keep=""):
    """Two seconds of `samples`, which maps folded stacks to their values. A + joins a function to one inlined in it."""
    strings = {"": 0}

    def text(string):
        return strings.setdefault(string, len(strings))

    def value_type(name):
        return protobuf(*zip((1, 2), map(text, name.split("/"))))

    locations = sorted({location for stack in samples for location in stack.split(";")})
    functions = sorted({name for location in locations for name in location.split("+")})
    fields = [
        *((1, value_type(name)) for name in types),
        *((2, protobuf(*((1, text(location)) for location in reversed(stack.split(";"))), *((2, v) for v in values)))
          for stack, values in samples.items()),
        *((4, protobuf((1, text(location)), *((4, protobuf((1, text(name)))) for name in location.split("+")[::-1])))
          for location in locations),
        *((5, protobuf((1, text(name)), (2, text(name)))) for name in functions),
        (7, text(drop)), (8, text(keep)), (10, 2 * 10**9), (11, value_type(period[0])), (12, period[1])]
    return gzip.compress(protobuf(*fields, *((6, string.encode()) for string in strings)))


def test_a_rate_that_only_the_period_tells(file):
    slow = file(pprof(["samples/count"], {"Work": [40]}, ("cpu/nanoseconds", 50_000_000)))
    fast = file(pprof(["samples/count", "cpu/nanoseconds"], {"Work": [200, 2 * 10**9]}, ("cpu/milliseconds", 10)))
    assert output("diff", slow, fast, "--format", "folded") == "Work 200 200\n"
    assert output("report", slow) == "Work 40\n" and output("report", slow, fast) == "Work 400\n"
    assert re.search(r"CPU time\n.* 40 samples at 20 Hz \(2.00 s\)", output("report", slow, "--format", "text"))


def test_drop_frames_cuts_what_pprof_cuts(file):
    path = file(pprof(["samples/count"], {
        "main;work;malloc;sbrk": [1], "main;inliner+operator new(long);sbrk": [2], "malloc;main;malloc_hook": [4],
        "main;my_malloc": [8], "main;malloc_kept;leaf": [16]}, drop="malloc.*|operator new", keep=".*kept"))
    assert output("report", path) == "main;inliner 2\nmain;malloc_kept;leaf 16\nmain;my_malloc 8\nmain;work 1\n" \
                                     "malloc;main 4\n"
    theirs = re.findall(r"^ +([1-9]\d*) .*%  (\w+)", go_pprof("-top", "-symbolize=none", path), re.M)
    assert theirs == [("16", "leaf"), ("8", "my_malloc"), ("4", "main"), ("2", "inliner"), ("1", "work")]
    assert "drop_frames" in refusal("report", file(pprof(["samples/count"], {"main": [1]}, drop="(")))


def test_contentions_keep_their_counts_and_their_delay(file, tmp_path):
    path = file(pprof(["contentions/count", "delay/nanoseconds"],
                      {"main;Rare": [2, 1_500_000_000], "main;Often": [700, 3_000_000]}, ("contentions/count", 1)))
    assert output("report", path) == "main;Often 3000000\nmain;Rare 1500000000\n"
    text = output("report", path, "--format", "text")
    assert "1.5 s in 702 contentions" in text and re.search(r"3\.0 ms +0\.2% .* Often", text) and "Hz" not in text
    output("report", path, path, "-o", tmp_path / "twice.pb.gz")
    assert "of 1404 total" in go_pprof("-top", "-sample_index=contentions", tmp_path / "twice.pb.gz")
    assert "measures something else" in refusal("report", path, file(pprof(["wall/nanoseconds"], {"main": [5]})))


def test_marks_of_jit_code(file):
    path = file("start;Main_[j];System.Lib.Run_[j] 3\nstart;Main_[j];System.Lib.Run_[i] 1\nstart;Main_[j] 4\n"
                "start;read_[k] 2\n")
    assert output("report", path) == "start;Main 4\nstart;Main;System.Lib.Run 4\nstart;read_[k] 2\n"
    assert sorted(output("report", path, "--raw-names").split("\n")) == sorted(path.read_text().split("\n"))
    assert "app 40.0%, framework 40.0%" in output("report", path, "--format", "text")


def test_fractions_keep_their_proportions(file):
    whole, tenths, small = file("a 3\n"), file("a 2\nb 1.50\n"), file("a 0.001\nb 0.30000000000000004\n")
    status, folded, messages = profiles.wait(profiles.start("report", whole, tenths, small, whole))
    assert (status, folded) == (0, "a 8001\nb 1800\n") and "multiplied by 1000\n" in messages
    assert output("diff", whole, tenths, "--scale", "none", "--format", "folded") == "a 30 20\nb 0 15\n"
    assert "fractions" in refusal("report", tenths, file(pprof(["cpu/nanoseconds"], {"a": [5]})))


@pytest.mark.parametrize("line, stack, doubt", [("a;b 3 5", "a;b_3 5", "two numbers"),
                                                ("#samples 5", "#samples 5", "read as a stack")])
def test_a_line_with_two_meanings_is_pointed_out(file, line, stack, doubt):
    status, folded, messages = profiles.wait(profiles.start("report", file(f"\n{line}\n")))
    assert (status, folded) == (0, stack + "\n") and "line 2: " in messages and doubt in messages


BAD = {
    "no count": ("a;b 1\n\na;c\n", "line 3: it does not end in a space and a whole number"),
    "decimal comma": ("a;b 1\r\na;c 1,5\r\n", "line 2: "),
    "huge with a fraction": ("a 9000000000000000000\nb 0.5\n", "line 2: the counts add up"),
    "negative": ("a;b -4\n", "line 1: "),
    "huge": ("a 1\nb 99999999999999999999999\n", "line 2: the counts add up"),
    "deep": ("a 1\n" + "f;" * 65536 + "f 1\n", "line 2: the stack has more than 65,536 frames"),
    "long line": (gzip.compress(b"x" * (17 << 20)), "line 1: the line is longer than 16 MB"),
    "many lines": (gzip.compress(b"\n" * 20_000_001), "more than 20 million lines"),
    "pprof bomb": (gzip.compress(b"\n\4\10\1" * (1 << 18)) * 300, "256 MB once unpacked"),
    "cut gzip": (gzip.compress(CLEAN.encode())[:-12], "damaged or cut short"),
    "cut utf-16": (CLEAN.encode("utf-16")[:-1], "middle of a UTF-16 character"),
    "a difference": ("a;b 1 2\na;c 3 4\n", "two counts"),
    "binary": (b"\x7fELF\2\1\1\0" * 20, "neither folded text nor a whole pprof file"),
    "legacy heap": ("heap profile: 1: 16 [1: 16] @ heap/1048576\n1: 16 [1: 16] @ 0x1 0x2\n", "legacy pprof"),
    "legacy goroutines": ("goroutine profile: total 4\n", "legacy pprof"),
    "legacy contention": ("--- mutex:\ncycles/second=1000\n", "legacy pprof"),
    "legacy cpu": (struct.pack("<11Q", 0, 3, 0, 10000, 0, 5, 1, 0x1000, 0, 1, 0), "legacy pprof"),
    "legacy cpu of 32 bits": (gzip.compress(struct.pack(">8I", 0, 3, 0, 10000, 0, 0, 1, 0)), "legacy pprof"),
    "empty": ("", "no samples"),
}


@pytest.mark.parametrize("name", BAD)
def test_bad_input_is_refused_and_loses_nothing(file, name):
    kept = file("precious", "out.folded")
    assert BAD[name][1] in refusal("report", file(BAD[name][0]), "-o", kept)
    assert kept.read_text() == "precious"


def test_bad_arguments(file, tmp_path):
    sparse = file("a 1\n")
    with open(sparse, "ab") as stream:
        stream.truncate(3 << 30)
    assert "larger than 2 GB" in refusal("report", sparse)
    assert "No such file" in refusal("report", tmp_path / "absent")
    assert "Is a directory" in refusal("report", tmp_path)
    assert "regular expression" in refusal("report", file(CLEAN), "--focus", "[stub", status=2)
    assert "two files" in refusal("diff", file(CLEAN), status=2)
    assert ".pb.gz" in refusal("diff", file(CLEAN), file(CLEAN), "--scale", "time")


def test_focus_and_hide(file):
    path = file(CLEAN)
    assert output("report", path, "--focus", r"^Shop\.A$") == "main;Shop.A;Shop.B 12\nmain;Shop.A;System.C 3\n"
    assert output("report", path, "--focus", "Shop.A", "--hide", "Shop", "--hide",
                  "main") == "System.C 3\n[hidden] 12\n"
    assert "no stack has a frame" in profiles.wait(profiles.start("report", path, "--focus", "absent"))[2]


def test_patterns_as_dotnet_users_type_them(file):
    path = file("main;Worker12 1\nmain;Workerd 2\nMAIN;other 4\n")
    assert output("report", path, "--focus", r"Worker\d") == "main;Worker12 1\n"
    assert output("report", path, "--hide", "(?i)^main", "--hide", "worker") == "Worker12 1\nWorkerd 2\nother 4\n"
    kept = file("precious", "out.folded")
    assert "too many steps" in refusal("report", file("a" * 60 + "! 1\n"), "--hide", r"(?i)^(\w+\.?)+$", "-o", kept)
    assert kept.read_text() == "precious"


def test_text_report(file):
    text = output("report", "--format", "text", file(
        "Shop.Main;Shop.A;Shop.Hot 30\nShop.Main;Shop.B;Shop.Hot;Shop.Hot 10\nShop.Main;System.Lib 25\n"
        "Shop.Main;[libcoreclr.so] 15\nShop.Main;[libcoreclr.so];[libclrjit.so];memcpy 8\n"
        "Shop.Main;memcpy 7\nShop.Main;read;sys_read_[k] 5\n"))
    assert "app 40.0%, framework 25.0%, runtime 15.0%, JIT compiler 8.0%, native 7.0%, kernel 5.0%" in text
    by_self, by_total = (table.split() for table in text.split("Hottest by")[1:])
    assert by_self[5:15] == "40 40.0% 40.0% Shop.Hot 75% from Shop.A 25% from Shop.B".split()
    assert " ".join(by_total).endswith(
        "100 0.0% 100.0% Shop.Main 40 40.0% 40.0% Shop.Hot 75% from Shop.A 25% from Shop.B "
        "30 0.0% 30.0% Shop.A 100% from Shop.Main 10 0.0% 10.0% Shop.B 100% from Shop.Main")


@pytest.mark.parametrize("format_name", ["folded", "text"])
def test_a_name_cannot_steer_a_terminal(file, format_name):
    path = file("main;Red\x1b[31m\x9b2J\u202e\x7f.x 1\n", "\x1b]0;.folded")
    shown = output("report", path, "--format", format_name) + output("diff", path, path) + refusal("report", f"{path}x")
    assert "Red [31m 2J" in shown and not re.search("[\x00-\x09\x0b-\x1f\x7f-\x9f\u202e]", shown)


def test_diff_normalises_ranks_and_marks_noise(file, tmp_path):
    before = file("m;A.Grows 1000\nm;A.Shrinks 3000\nm;A.Stays 4000\nm;A.Goes 2000\n")
    after = file("m;A.Grows 2490\nm;A.Shrinks 500\nm;A.Stays 2010\n")
    grew, shrank = (re.findall(r"([-+][\d.]+)% ([ ~]A\.\w+)", table)
                    for table in re.split("Grew|Shrank", output("diff", before, after))[1:3])
    assert grew == [("+39.8", " A.Grows"), ("+0.2", "~A.Stays")]
    assert shrank == [("-20.0", " A.Goes"), ("-20.0", " A.Shrinks")]
    assert output("diff", before, after, "--format", "folded", "--focus", "Shrinks") == "m;A.Shrinks 1500 500\n"
    assert "m;A.Goes 2000 0\n" in output("diff", before, after, "--format", "folded", "--scale", "none")
    output("diff", before, after, "-o", tmp_path / "change.pb.gz")
    assert re.search(r"-1000 .* A\.Goes", go_pprof("-top", tmp_path / "change.pb.gz"))


def test_diff_of_one_distribution_is_all_noise(file):
    generator = random.Random(7)

    def draw(count):
        return file("".join(f"m;A.F{int(generator.paretovariate(0.7)) % 60} 1\n" for _ in range(count)))

    rows = re.findall(r"[-+][\d.]+% ([ ~])A\.", output("diff", draw(20000), draw(3000)))
    assert len(rows) == 40 and set(rows) == {"~"}


@pytest.mark.side_by_side
def test_diff_of_two_lengths_and_rates_is_by_time(targets, tmp_path):
    target = targets.workload("split")
    for name, seconds, hz in (("a", 1, 999), ("b", 2, 499)):
        assert profiles.wait(profiles.begin(target, "-o", tmp_path / f"{name}.pb.gz", seconds=seconds, hz=hz))[0] == 0
    text = output("diff", tmp_path / "a.pb.gz", tmp_path / "b.pb.gz", "--format", "folded", "--focus", "Seventy")
    before, after = (sum(int(line.split()[column]) for line in text.splitlines()) for column in (-2, -1))
    whole = profiles.Stacks(output("report", tmp_path / "a.pb.gz", "--focus", "Seventy"), "").total
    # On a busy machine a profile ends late, and records how long it really was.
    old, new = (float(re.search(r"Duration: ([\d.]+)s", go_pprof("-top", tmp_path / f"{name}.pb.gz"))[1])
                for name in "ab")
    assert before == pytest.approx(whole * new / old * 499 / 999, rel=0.05) and after > 300
