"""The store gives exactly the range that is asked for, whether it is in windows, merged, or still open."""
import json
import random
import re
import shutil
import time

import pytest

from harness import builds, history, profiles
from harness.daemons import Daemon, go_total
from harness.history import START, History, Sample
from harness.targets import wait_until

pytestmark = pytest.mark.side_by_side

OLD = "window = 60", "max-age = 9999d"
ALL = "--since", START - 10, "--until", START + 86400
MINUTES = 130


def hours(daemon):
    return [path for path in daemon.merged() if int(re.search(r"(\d+)ms", path.name)[1]) > 600_000]


def merge_all(daemon, *settings):
    daemon.configure(*OLD, *settings)
    daemon.start()
    wait_until(lambda: len(hours(daemon)) == 2 and "T0500" in daemon.merged()[-1].name, "all is merged")
    daemon.stop()


@pytest.fixture
def made(daemon):
    made = History(daemon.store)
    history.fill(made, random.Random(1), MINUTES)
    return made


def test_every_answer_is_the_same_before_and_after_merging(daemon, made):
    chance = random.Random(2)
    ranges = [sorted(chance.sample(range(START * 1000, (START + 60 * MINUTES) * 1000), 2)) for _ in range(4)]
    ranges += [(since, since + 20_000) for since in ((START + 3600) * 1000 - 100, (START + 4200) * 1000 - 19_900)]

    def answers():
        for (since, until), where in zip(ranges, [{}, {"service": "cart"}, {"tenant": "x"}, {"size": "2"}, {}, {}]):
            result = daemon.query("--since", f"{since / 1000:.3f}", "--until", f"{until / 1000:.3f}",
                                  *(f"--where={name}={value}" for name, value in where.items()))
            assert result.stacks == made.expect(since, until, **where)
            yield result.messages
        yield daemon.run_query("--list")
        yield daemon.run_query(*ALL, "--stacks", "logical", "--by", "pid")
        yield daemon.run_query("--since", START + 3000, "--until", START + 7000, "--service", "shop",
                               "--format", "json")

    before = list(answers())
    merge_all(daemon)
    assert list(answers()) == before and len(daemon.merged()) == 3
    assert go_total(*daemon.windows()) == daemon.query(*ALL).total
    for window in daemon.windows():
        window.unlink()
    assert list(answers()) == before


def test_kill_9_during_merges_loses_nothing_and_counts_nothing_twice(daemon, made):
    """The store is full, so each start deletes some of the windows that have been merged."""
    count = len(daemon.windows())
    daemon.configure(*OLD, f"max-size = {sum(path.stat().st_blocks * 512 for path in daemon.windows())}")
    expected, unfinished, interrupted = made.expect(0, 2**63), daemon.store / "v1/.unfinished-merged", 0
    while len(hours(daemon)) < 2:
        earlier = set(daemon.merged())
        daemon.process = profiles.start("daemon", "--config", daemon.config, "--store", daemon.store)
        deadline = time.monotonic() + 60
        while len(hours(daemon)) < 2 and not (len(set(daemon.merged()) - earlier) > 1 and unfinished.exists()):
            assert time.monotonic() < deadline
        daemon.kill()
        interrupted += unfinished.exists()
        assert daemon.query(*ALL).stacks == expected
    assert interrupted > 0 and len(daemon.windows()) < count and not (daemon.store / "v1/cut").exists()


def test_damage_is_named_and_never_merged_away(daemon, made):
    merge_all(daemon)
    whole, victim = daemon.query(*ALL), hours(daemon)[0]
    intact = victim.read_bytes()
    for damaged in (intact[:-1], intact[:100] + b"x" + intact[101:], b""):
        victim.write_bytes(damaged)
        result = daemon.query(*ALL)
        assert result.stacks == whole.stacks and f"{victim.name} is left out" in result.messages

    daemon.forget_merges()
    window = daemon.windows()[1]
    lost = go_total(window)
    window.write_bytes(b"damaged")
    daemon.start()
    wait_until(lambda: len(hours(daemon)) == 2, "the rest is merged")
    result = daemon.query(*ALL)
    assert result.total == whole.total - lost and f"{window.name} is left out" in result.messages
    assert daemon.log().count("are not merged") == 1


def test_a_history_that_size_cuts_short_says_so(daemon, made):
    merge_all(daemon)
    kept = [*daemon.merged()[1:], daemon.windows()[-1]]
    daemon.start("--max-size", sum(path.stat().st_blocks * 512 for path in kept))
    daemon.stop()
    assert daemon.log().count("shorter than max-age") == 1 and daemon.metrics()["files_cut_total"] == 1
    result = daemon.query(*ALL, "--by", "service")
    made.windows = [window for window in made.windows if window.start >= START + 3600]
    assert result.stacks == made.expect(0, 2**63) and "has been deleted, to keep the store within" in result.messages
    assert "has been deleted" not in daemon.query("--since", START + 3600, "--until", START + 7200).messages


def test_the_daemon_carries_on_in_a_store_of_the_first_release(targets, daemon):
    shutil.copytree(builds.REPOSITORY / "tests/samples/store", daemon.store)
    files = {path: path.read_bytes() for path in daemon.windows()}
    options = "--since", 0, "--service", "sample", "--raw-names", "--by", "runtime,thread"
    before = daemon.query(*options)
    targets.workload("split", env=daemon.env("new"))
    daemon.start("--max-age", "9999d")
    wait_until(daemon.merged, "its windows are merged")
    daemon.wait_for_windows(1)
    assert daemon.query("--since", 0).roots() == {"sample", daemon.prefix + "new"}
    assert files == {path: path.read_bytes() for path in files}
    for path in files:
        path.unlink()
    after = daemon.query(*options)
    assert (after.stacks, after.messages) == (before.stacks, before.messages) and "count whole" in after.messages


def test_a_spike_is_found_to_the_second_in_the_open_window(targets, daemon, tmp_path):
    targets.workload("part-time", env=daemon.env("steady"))
    spiky = targets.workload("split", env=daemon.env("spiky"))
    daemon.start("--window", 3600, "--perf-map", "never")
    spiky.stop()
    time.sleep(1)
    since, used = time.time(), spiky.cpu_seconds()
    spiky.resume()
    spiky.wait_for_work(0.5)
    spiky.stop()
    until, used = time.time(), spiky.cpu_seconds() - used
    time.sleep(1)

    def count(*stretch):
        return daemon.query("--since", f"{stretch[0]:.3f}", "--until", f"{stretch[1]:.3f}").matching(r"^\S+spiky;")

    assert count(since - 0.002, until + 0.002) == pytest.approx(used * 199, rel=0.25)
    assert count(since - 0.9, since - 0.002) == count(until + 0.002, until + 0.9) == 0
    assert daemon.run_query("--since", f"{since - 0.9:.3f}", "--service", "*spiky", "-o", tmp_path / "a.html")[0] == 0
    assert re.search(r'"binCount":\d+,"moments":\[0,0,0,\d', (tmp_path / "a.html").read_text())
    with profiles.starved(daemon.process):
        assert "the daemon does not answer" in daemon.query().messages


def release(made, version, pid, start, minutes, work):
    """It comes ten seconds into a minute, and warms up for two. `work` is its samples in each later ten seconds."""
    labels = (("service", "shop"), ("pid", str(pid)), ("version", version))
    for minute in range(minutes):
        seconds = range(10 * (minute == 0), 60, 10)
        samples = [Sample(1000 * second + n, stack, labels) for second in seconds for stack, count in
                   ({"App.Main;App.Compile": 30} if 60 * minute + second < 130 else work).items() for n in range(count)]
        made.add(START + 60 * (start + minute), 60, samples,
                 comments=[f"# pid {pid}: from 10000 to 60000 ms, 0 inexact"] * (minute == 0))


@pytest.fixture
def releases(tmp_path):
    daemon = Daemon(tmp_path)
    made = History(daemon.store)
    for start in (0, 6):  # the second process has the pid of the first
        release(made, "1.4.0+abc", 7, start, 5, {"App.Main;App.Search": 10, "App.Main;App.Pay": 10})
    release(made, "1.5.0+def", 8, 12, 4, {"App.Main;App.Search": 30, "App.Main;App.Pay": 10})
    return daemon


def diff(daemon, *options):
    return profiles.wait(profiles.start("diff", "--store", daemon.store, *options))


@pytest.mark.no_root
def test_two_releases_are_compared_without_their_warm_up(releases):
    sides = "--before", "version=1.4.0", "--after", "version=1.5.0"
    status, output, messages = diff(releases, *sides, "--format", "folded")
    assert status == 0 and output == "App.Main;App.Pay 110 110\nApp.Main;App.Search 110 330\n"
    assert "before: 680 samples in 340.0 s of 2 processes" in messages
    assert [diff(releases, *sides, "--fail-above", limit)[0] for limit in (99, 101)] == [3, 0]
    assert "App.Compile" in diff(releases, *sides, "--warm-up", "1m", "--format", "folded")[1]
    assert "before: 120 samples in 60.0 s of 1 process" in diff(releases, *sides, "--since", START + 600)[2]
    assert json.loads(diff(releases, *sides, "--format", "json")[1])


@pytest.mark.no_root
@pytest.mark.parametrize("status, options, text", [
    (1, ["--before", "version=1.4", "--after", "version=1.5.0"], "version is '1.4.0+abc', '1.5.0+def'"),
    (1, ["--before", "pid=7", "--after", "pid=8", "--warm-up", "4m"], "lower --warm-up"),
    (1, ["--before", "pid=7", "--after", "pid=8", "--event", "alloc"], "give the daemon `events = alloc`"),
    (2, ["--before", "1.4.0", "--after", "1.5.0"], "such as 'version=1.4.0'"),
    (2, ["--before", "endpoint=a", "--after", "endpoint=b"], "a label of a process"),
    (2, ["a.pb.gz", "b.pb.gz"], "and no file")], ids=range(6))
def test_releases_that_cannot_be_compared(releases, status, options, text):
    found, output, messages = diff(releases, *options)
    assert (found, output) == (status, "") and text in messages


@pytest.mark.no_root
def test_the_list_has_each_process(releases):
    status, output, _ = releases.run_query("--processes", env={"TZ": "UTC"})
    assert status == 0 and [line.split()[1:] for line in output.splitlines()[1:]] == [
        ["03:00:10", "2026-12-25", "03:05:00", "700", "7.0", "7", "1.4.0+abc", "shop"],
        ["03:06:10", "2026-12-25", "03:11:00", "700", "7.0", "7", "1.4.0+abc", "shop"],
        ["03:12:10", "2026-12-25", "03:16:00", "800", "8.0", "8", "1.5.0+def", "shop"]]
    _, services, aside = releases.run_query("--list", env={"TZ": "UTC"})
    assert services.count("\n") == 2 and aside == "\n" + output
    assert releases.run_query("--processes", "--where", "version=1.5*")[1].count("\n") == 2
