"""--stacks, --where and endpoints in each format, on files that are built here."""
import re

import pytest
from selenium.webdriver.support.select import Select

from harness import profiles
from harness.browser import Page, chromium
from harness.daemons import go_pprof
from harness.pprof_files import CPU, pprof, protobuf
from harness.profiles import output

pytestmark = pytest.mark.no_root

POOL = "start_thread;System.Threading.ThreadPoolWorkQueue.Dispatch"
HOSTILE = "GET /</script><img src=x onerror=alert(1)>"
SAMPLES = [(f"{POOL};~Shop.Bill;~[resumed];Shop.Load;Shop.Format", 60, "GET /bill/{id}"),
           (f"{POOL};~[resumed];Shop.Bill;Shop.Add", 20, "GET /bill/{id}"),
           (f"{POOL};~Shop.List;~[resumed];Shop.Load;Shop.Format", 15, HOSTILE),
           ("start_thread;collect", 5, "")]
LOGICAL = "Shop.Bill;Shop.Add 20\nShop.Bill;Shop.Load;Shop.Format 60\nShop.List;Shop.Load;Shop.Format 15\n" \
          "start_thread;collect 5\n"
PHYSICAL = f"{POOL};Shop.Bill;Shop.Add 20\n{POOL};Shop.Load;Shop.Format 75\nstart_thread;collect 5\n"


def write(path, samples):
    return pprof(path, CPU, [(stack, [count, count * 10**7], [("endpoint", endpoint), ("pid", "7"), ("host", "h")])
                             for stack, count, endpoint in samples])


@pytest.fixture
def shop(tmp_path):
    return write(tmp_path / "shop.pb.gz", SAMPLES)


@pytest.fixture
def plain(tmp_path):
    return write(tmp_path / "plain.pb.gz", [(re.sub("~[^;]*;", "", stack), *rest) for stack, *rest in SAMPLES])


def run(*arguments):
    return profiles.wait(profiles.start(*arguments))


def test_a_saved_file_has_both_views_and_other_readers_see_the_physical_one(shop, plain, tmp_path):
    for name, arguments in dict(both=[shop], physical=[plain], logical=[shop, "--stacks", "logical"]).items():
        output("report", *arguments, "-o", tmp_path / f"{name}.pprof")
    assert output("report", tmp_path / "both.pprof") == PHYSICAL
    assert output("report", tmp_path / "both.pprof", "--stacks", "logical") == LOGICAL
    assert go_pprof("-traces", tmp_path / "both.pprof") == go_pprof("-traces", tmp_path / "physical.pprof")
    assert output("report", tmp_path / "logical.pprof") == LOGICAL
    assert re.findall(r"([\d.]+)%  Shop.Bill\b", go_pprof("-top", tmp_path / "logical.pprof")) == ["80.00"]


@pytest.mark.parametrize("field", [[(1, 1)], [(2, 0)], [(1, 1), (2, 3)], [(1, 999), (2, 0)]], ids=str)
def test_awaiting_frames_that_do_not_fit_their_sample_are_refused(tmp_path, field):
    file = pprof(tmp_path / "bad.pb.gz", CPU, [("a;b", [1, 1], [], protobuf((1001, protobuf(*field))))])
    status, _, messages = run("report", file)
    assert status == 1 and "whole pprof file" in messages


def test_the_text_report_blames_the_awaiting_caller_and_its_endpoint(shop):
    report = output("report", shop, "--format", "text")
    assert "        80     80.0%  GET /bill/{id}\n" in report and "5.0%  [no endpoint]\n" in report
    assert re.search(r"75\.0%  Shop\.Load\n +80% from Shop\.Bill\n", report)
    assert "from Shop.Bill\n" not in output("report", shop, "--format", "text", "--stacks", "physical",
                                            "--focus", "Load")


def test_where_and_by(shop, tmp_path):
    assert output("report", shop, "--where", "endpoint=GET /b*", "--where", "pid=7", "--stacks", "logical") == \
        "Shop.Bill;Shop.Add 20\nShop.Bill;Shop.Load;Shop.Format 60\n"
    assert "[no endpoint];start_thread;collect 5\n" in output("report", shop, "--by", "endpoint")
    status, _, messages = run("report", shop, "--where", "endpoint=/bill", "--where", "tint=red", "-o", tmp_path / "x")
    assert status == 1 and not (tmp_path / "x").exists()
    assert "endpoint is 'GET /bill/{id}', " in messages and "none has the label tint" in messages
    for arguments in (["--where", "endpoint"], ["--where", "=a"], ["--stacks", "both"]):
        assert run("report", shop, *arguments)[0] == 2
    foreign = pprof(tmp_path / "go.pb.gz", CPU, [("a", [1, 1], [("endpoint", "/x")]), ("b", [2, 2], [])])
    assert output("report", foreign, "--by", "endpoint") == "/x;a 1\n[unknown];b 2\n"


def test_allocations_have_no_endpoint():
    status, _, messages = run("profile", "--event", "alloc", "--by", "endpoint", "--", "true")
    assert status == 2 and messages.count("\n") == 1 and "allocations have no endpoint" in messages


def test_diff_compares_like_with_like(shop, plain, tmp_path):
    later = write(tmp_path / "later.pb.gz", [(SAMPLES[0][0], 260, SAMPLES[0][2]), *SAMPLES[1:]])
    report = output("diff", shop, later)
    assert re.search(r"Endpoints\n.*\n +26\.7% +93\.3% +\+66\.7%  GET /bill/\{id\}\n", report)
    assert re.search(r"\+66\.7%  Shop\.Bill\n", report)
    status, report, messages = run("diff", plain, shop)
    assert status == 0 and "physical stacks are compared" in messages and report.count("none\n") == 4


def test_the_page_merges_awaiting_frames_and_shows_one_endpoint(shop, plain, tmp_path):
    output("report", shop, "-o", tmp_path / "page.html")
    output("diff", plain, shop, "--stacks", "logical", "-o", tmp_path / "diff.html")
    with chromium() as browser:
        page = Page(browser, tmp_path / "page.html")
        assert page.names()[1] == ["Shop.Bill", "Shop.List", "start_thread"]
        page.click("Shop.Bill")
        assert page["details"].text == "80 samples, 80.0% Shop.Bill (75% of it as an awaiting caller)"
        choice = Select(page["endpoint"])
        assert [option.text for option in choice.options] == \
            ["All endpoints", "80.0% GET /bill/{id}", f"15.0% {HOSTILE}", "5.0% [no endpoint]"]
        page["reset"].click()
        choice.select_by_index(2)
        assert page.names() == [["all"], ["Shop.List"], ["Shop.Load"], ["Shop.Format"]]
        page["show-table"].click()
        assert page.table()[0] == ["15", "15.0%", "15", "15.0%", "Shop.Format"]
        choice.select_by_index(0)
        assert page.table()[0][0] == "75"
        page["show-callees"].click()
        page.click("Shop.Format")
        Select(page["stacks"]).select_by_value("physical")
        assert page.names()[1] == ["start_thread"] and page["zoomed"].text.endswith("under Shop.Format")
        page.assert_quiet()

        page = Page(browser, tmp_path / "diff.html")
        Select(page["endpoint"]).select_by_index(2)
        assert page.run("graph.root.values") == [15, 15]
        page.assert_quiet()
