"""`dnprof query`, on a store that a daemon has written."""
import datetime
import gzip
import re
import shutil

import pytest

from harness import builds, profiles
from harness.daemons import Daemon, go_pprof, go_total
from harness.targets import Targets

pytestmark = pytest.mark.side_by_side


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    with Targets() as targets, Daemon(tmp_path_factory.mktemp("query")) as daemon:
        targets.workload("split", env=daemon.env("split"))
        targets.workload("deep", 20, env=daemon.env("deep\x1b[2J"))
        daemon.start()
        daemon.wait_for_windows(4)
        daemon.stop()
    daemon.forget_merges()
    return daemon


def test_every_way_to_say_a_time_finds_the_same_second(stored):
    window = stored.windows()[2]
    start = datetime.datetime.strptime(window.name[11:26] + "Z", "%Y%m%dT%H%M%S%z")
    zone = datetime.timezone(datetime.timedelta(hours=5, minutes=30))
    forms = [lambda time: int(time.timestamp()), lambda time: time.isoformat(),
             lambda time: time.astimezone(zone).isoformat(), lambda time: time.astimezone(zone).strftime("%F %T"),
             lambda time: time.astimezone(zone).strftime("%T")]
    totals = set()
    for form in forms:
        status, output, messages = stored.run_query(
            "--since", form(start), "--until", form(start + datetime.timedelta(seconds=1)), env={"TZ": "Asia/Kolkata"})
        assert status == 0 and "in 1 window," in messages
        totals.add(profiles.Stacks(output, messages).total)
    second = int(start.timestamp())
    rest = stored.query("--until", second).total + stored.query("--since", second + 1).total
    assert totals == {go_total(*stored.windows()) - rest} == {stored.query("--since", second, "--until", second).total}
    assert stored.query("--since", "15m").stacks == stored.query("--since", "2h ago", "--until", "now").stacks


def test_pprof_output_has_the_same_samples_and_their_labels(stored, tmp_path):
    assert stored.run_query("-o", tmp_path / "all.pb.gz")[0] == 0
    assert go_total(tmp_path / "all.pb.gz") == stored.query().total
    top = go_pprof("-top", "-sample_index=samples", "-tagfocus", "service=split", tmp_path / "all.pb.gz")
    assert int(re.search(r"(\d+) +\S+% +Workloads\.Seventy", top)[1]) == stored.query().under("Workloads.Seventy")


def test_one_shot_profile_as_pprof(targets, tmp_path):
    process = profiles.begin(targets.workload("split"), "-o", tmp_path / "a.pprof", seconds=0.3)
    status, _, messages = profiles.wait(process)
    assert status == 0 and go_total(tmp_path / "a.pprof") == int(profiles.SUMMARY.search(messages)["samples"])


def test_hide_leaves_the_labels(stored):
    result = stored.query("--by", "service,runtime", "--hide", r"split|\d|Workloads")
    assert not result.matching("Workloads") and result.total == stored.query().total
    assert (stored.prefix + "split", builds.patch("8")) in {stack[:2] for stack in result.stacks}


def test_list(stored):
    status, output, _ = stored.run_query("--list")
    rows = [line.split(None, 8) for line in output.splitlines()[1:]]
    assert status == 0 and {row[8] for row in rows} == {stored.prefix + "split", stored.prefix + "deep [2J"}
    assert sum(int(row[4]) for row in rows) == stored.query().total


@pytest.mark.parametrize("options", [["--until", "2020-01-01"], ["--service", "nobody"], ["--pid", "1"]])
def test_empty_result_says_what_there_is(stored, tmp_path, options):
    (tmp_path / "out").write_text("kept")
    status, _, messages = stored.run_query(*options, "-o", tmp_path / "out")
    assert status == 1 and (tmp_path / "out").read_text() == "kept"
    assert re.search(r"the store has \d{4}-.* to \d{4}-", messages) and stored.prefix + "split" in messages


@pytest.mark.parametrize("status, options, text", [
    (2, ["--since", "15"], "takes a time"), (2, ["--since", "2h", "ago"], "quotes"),
    (2, ["--since", "1h", "--until", "2h"], "swap them"), (2, ["--list", "-o", "out"], "drop -o"),
    (1, ["--store", "/nonexistent"], "there is no store"),
])
def test_refusals(stored, status, options, text):
    found, output, messages = stored.run_query(*options)
    assert (found, output) == (status, "") and text in messages and messages.count("\n") == 1


@pytest.mark.parametrize("damage", [
    lambda data: data[:len(data) // 2], lambda data: b"", lambda data: gzip.compress(gzip.decompress(data)[:-9]),
    lambda data: gzip.compress(bytes(257 << 20), 1),
], ids=["cut", "empty", "cut inside", "bomb"])
def test_damaged_window_costs_only_itself(stored, daemon, damage):
    shutil.copytree(stored.store, daemon.store)
    victim = daemon.windows()[1]
    lost = go_total(victim)
    victim.write_bytes(damage(victim.read_bytes()))
    result = daemon.query()
    assert result.total == stored.query().total - lost and result.messages.count(f"{victim.name} is left out") == 1


@pytest.mark.no_root
def test_saved_merged_file_opens_whole(tmp_path):
    daemon, answers = Daemon(tmp_path), []
    for name in ("store", "merged_store"):
        daemon.store = builds.REPOSITORY / "tests/samples" / name
        answers.append(daemon.run_query("--since", 0, "--raw-names", "--by", "service,runtime,thread"))
    assert answers[0] == answers[1] and answers[0][0] == 0


@pytest.mark.no_root
def test_store_of_format_1_opens_whole(tmp_path):
    daemon = Daemon(tmp_path)
    daemon.store = builds.REPOSITORY / "tests/samples/store"
    result = daemon.query("--since", "2026-01-01", "--until", "2027-12-31", "--by", "service,runtime")
    assert result.total == go_total(*daemon.windows())
    assert result.matching(r"^sample;8\.0\.15;.*;\[libcoreclr\.so\];Workloads\.Repeat.*;Workloads\.Seventy;")
    assert not result.under("[libcoreclr.so]", "[libcoreclr.so]")
