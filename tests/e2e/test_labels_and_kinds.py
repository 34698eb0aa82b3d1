"""Labels of any name, the times of samples, and several kinds of event in one file. The files are built here from the
description in docs/views.md."""
import gzip
import re

import pytest
from selenium.webdriver.common.by import By

from harness import builds, profiles
from harness.browser import Page, chromium
from harness.daemons import go_pprof
from harness.pprof_files import CPU, START, moments, pprof
from harness.profiles import output
from harness.targets import wait_until

pytestmark = pytest.mark.no_root


def run(*arguments):
    return profiles.wait(profiles.start(*arguments))


def refusal(*arguments, status=1):
    result = run(*arguments)
    assert result[:2] == (status, "") and result[2].count("\n") == 1, result
    return result[2]


@pytest.fixture
def labelled(tmp_path):
    return pprof(tmp_path / "labelled", CPU, [
        ("main;A", [1, 10**7], [("route", "/a;\x1b[0m"), ("size", 4096, "bytes"), ("tid", "7")]),
        ("main;A", [2, 2 * 10**7], [("tag", "x"), ("tag", "y"), ("depth", -3, ""), ("size", 0, "bytes")])])


@pytest.fixture
def kinds(tmp_path):
    types = ["cpu_samples/count", "cpu/nanoseconds", "wall_samples/count", "wall/nanoseconds",
             "alloc_samples/count", "alloc_space/bytes"]
    pprof(tmp_path / "kinds", types, [
        ("main;Work", [3, 3 * 10**7, 0, 0, 0, 0], [], moments(5, 6, 7)),
        ("main;Wait", [0, 0, 8, 8 * 10**8, 0, 0], []), ("main;Apple", [0, 0, 0, 0, 2, 5000], [])],
        [f"# cpu: period 10000000, start {START}, length 2000000000",
         f"# wall: period 100000000, start {START}, length 1000000000",
         "cpu: 0 lost, 1 truncated, 0 inexact, 0 unnamed", "wall: 0 lost, 2 truncated, 0 inexact, 0 unnamed"])
    output("report", tmp_path / "kinds", "-o", tmp_path / "kinds.pb.gz")
    return tmp_path / "kinds.pb.gz"


def test_foreign_labels_survive_a_merge(labelled, tmp_path):
    merged = tmp_path / "merged.pb.gz"
    output("report", labelled, labelled, "-o", merged)
    raw = go_pprof("-raw", merged)
    assert all(label in raw for label in ("tag:[x y]", "size:[4096 bytes]", "size:[0 bytes]", "depth:[-3]", "tid:[7]"))
    assert output("report", merged, "--by", "size,route,tid") == \
        "0 bytes;[unknown];[unknown];main;A 4\n4096 bytes;/a: [0m;7;main;A 2\n"
    assert output("diff", labelled, merged, "--by", "depth", "--scale", "none", "--format", "folded") == \
        "-3;main;A 2 4\n[unknown];main;A 1 2\n"


def test_foreign_labels_survive_the_store(labelled, tmp_path):
    (tmp_path / "v1").mkdir()
    labelled.rename(tmp_path / "v1" / "0000000001_20261225T031000.000Z_2000ms.pb.gz")
    output("query", "--store", tmp_path, "--since", "2026-12-24", "--until", "2026-12-27", "-o", tmp_path / "q.pb.gz")
    assert "size:[4096 bytes]" in go_pprof("-raw", tmp_path / "q.pb.gz")


def test_labels_that_cannot_be_had(labelled, tmp_path):
    assert re.search("route.*, not 'rout'", refusal("report", labelled, "--by", "rout", status=2))
    assert "not 'rout'" in refusal("diff", labelled, labelled, "--by", "rout", status=2)
    assert "not ''" in refusal("report", labelled, "--by", "pid,", status=2)
    assert "at most 16" in refusal("report", labelled, "--by", ",".join(map(str, range(17))), status=2)
    assert "no thread ids" in refusal("query", "--store", tmp_path, "--by", "tid", status=2)
    labels = [(f"name{index}", "value") for index in range(257)]
    assert output("report", pprof(tmp_path / "most", CPU, [("A", [1, 10**7], labels[1:])])) == "A 1\n"
    assert "more than 256 labels" in refusal("report", pprof(tmp_path / "many", CPU, [("A", [1, 10**7], labels)]))


def test_times_are_kept_whole_or_not_at_all(tmp_path):
    timed = pprof(tmp_path / "timed", CPU, [("A", [2, 2 * 10**7], [], moments(500, 70000))])
    result = tmp_path / "result.pb.gz"
    output("report", timed, timed, "-o", result)
    assert moments(500, 0, 70000, 0) in gzip.decompress(result.read_bytes())
    assert re.search(r"^ +4 +40000000: 1 *\nLocations", go_pprof("-raw", result), re.M)
    status, _, messages = run("report", timed, pprof(tmp_path / "plain", CPU, [("A", [1, 10**7], [])]), "-o", result)
    assert status == 0 and "the result has none" in messages
    assert moments()[:2] not in gzip.decompress(result.read_bytes())
    assert "do not add up" in refusal("report", pprof(tmp_path / "bad", CPU, [("A", [2, 2 * 10**7], [], moments(5))]))


def test_go_picks_a_kind_by_its_sample_type(kinds):
    assert "of 30ms total" in go_pprof("-top", kinds)
    assert "of 800ms total" in go_pprof("-top", "-sample_index=wall", kinds)
    assert "of 8 total" in go_pprof("-top", "-sample_index=wall_samples", kinds)
    assert "of 5000B total" in go_pprof("-top", "-unit=B", "-sample_index=alloc_space", kinds)


def test_each_kind_is_shown_as_it_is_alone(kinds):
    status, folded, messages = run("report", kinds)
    assert (status, folded) == (0, "[alloc];main;Apple 5000\n[cpu];main;Work 3\n[wall];main;Wait 8\n")
    assert "units differ" in messages and "[alloc] in bytes" in messages and "--event" in messages
    assert run("report", kinds, kinds, "--event", "wall") == (0, "main;Wait 16\n", "")
    alone = [output("report", kinds, "--format", "text", "--event", kind) for kind in ("cpu", "wall", "alloc")]
    assert output("report", kinds, "--format", "text") == "\n\n".join(alone)
    assert output("report", kinds, "--format", "text", "--event", "alloc,cpu") == "\n\n".join(alone[::2])
    assert re.search(r"8 samples at 10 Hz \(0.80 s\) over 1.0 s.*\n  quality +0 lost, 2 trunc.*\n  shares", alone[1])
    assert output("diff", kinds, kinds, "--event", "alloc", "--format", "folded") == "main;Apple 5000 5000\n"


def test_kinds_that_cannot_be_had(kinds, labelled):
    assert "has no wall profile, only cpu" in refusal("report", labelled, "--event", "cpu,wall")
    assert "choose what all have with --event" in refusal("report", kinds, labelled)
    assert output("report", kinds, labelled, "--event", "cpu") == "main;A 3\nmain;Work 3\n"
    assert "not 'gpu'" in refusal("report", kinds, "--event", "gpu", status=2)
    assert "(cpu,wall,alloc): choose one" in refusal("diff", kinds, kinds, status=2)
    assert "one kind" in refusal("diff", kinds, kinds, "--event", "cpu,wall", status=2)


@pytest.fixture(scope="module")
def browser():
    with chromium() as started:
        yield started


def test_speedscope_shows_the_first_kind(kinds, browser):
    browser.get((builds.TOOLS_DIR / "node/node_modules/speedscope/dist/release/index.html").as_uri())
    wait_until(lambda: browser.find_elements(By.ID, "file"), "speedscope is up")[0].send_keys(str(kinds))
    wait_until(lambda: kinds.name in browser.title, "speedscope has read the file")
    browser.find_element(By.XPATH, "//*[text()='Sandwich']").click()
    rows = wait_until(lambda: browser.execute_script(
        "return [...document.querySelectorAll('tr:has(td)')].map(row => [...row.cells].map(cell => cell.textContent))"),
        "speedscope lists the methods")
    assert {name: total.split()[0] for total, _, name in rows} == {"main": "30.00ms", "Work": "30.00ms"}


def test_the_page_switches_between_kinds(kinds, browser, tmp_path):
    output("report", kinds, "-o", tmp_path / "page.html")
    page = Page(browser, tmp_path / "page.html")
    assert page.names() == [["all"], ["main"], ["Work"]]
    page["kinds"].find_element(By.XPATH, "button[.='Allocations']").click()
    assert page.names()[2] == ["Apple"] and page["title"].text == "Allocations" and "4.9 KB" in page["details"].text
    page.press("3", "k", "k")
    assert page.table()[0] == ["800.0 ms", "100.0%", "800.0 ms", "100.0%", "Wait"]
    assert "2 truncated" in page["facts"].text and "1 truncated" not in page["facts"].text
    page.assert_quiet()
