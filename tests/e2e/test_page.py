"""The flame graph page, and speedscope, in a real browser."""
import json
import re

import pytest
from selenium.webdriver.common.action_chains import ActionChains
from selenium.webdriver.common.by import By
from selenium.webdriver.common.keys import Keys
from selenium.webdriver.support.select import Select

from harness import machinery, profiles, programs
from harness.browser import TABLE, Page, chromium, speedscope_rows
from harness.daemons import go_total
from harness.firefox import firefox
from harness.pprof_files import steady, timed

pytestmark = pytest.mark.no_root

STACKS = """\
main;System.Threading.ThreadPoolWorkQueue.Dispatch;Shop.Orders.Checkout;Shop.Catalog.Search 40
main;System.Threading.ThreadPoolWorkQueue.Dispatch;Shop.Orders.Checkout;System.String.Concat 10
main;Shop.Orders.Checkout;Shop.Orders.Checkout;Shop.Catalog.Search 20
main;[libcoreclr.so];[libclrjit.so] 12
main;write;sys_write_[k] 18
"""


@pytest.fixture(scope="module")
def browser():
    with chromium() as started:
        yield started


@pytest.fixture
def show(browser, tmp_path):
    pages = []

    def open_page(*texts):
        files = [tmp_path / f"{index}.folded" for index in range(len(texts))]
        for file, text in zip(files, texts):
            file.write_text(text)
        profiles.output("diff" if len(files) == 2 else "report", *files, "-o", tmp_path / "page.html")
        pages.append(Page(browser, tmp_path / "page.html"))
        return pages[-1]

    yield open_page
    pages[-1].assert_quiet()


def test_click_zooms_and_search_gives_the_share(show):
    page = show(STACKS)
    whole = page.boxes()[0][0][2]
    assert [round(100 * width / whole) for _, _, width in page.boxes()[2]] == [20, 50, 12, 18]
    page.click("write")
    assert page.names() == [["all"], ["main"], ["write"], ["sys_write_[k]"]] and page.boxes()[3][0][2] == whole
    assert page["details"].text == "18 samples, 18.0% write"
    page["reset"].click()
    plain = page.colour("Shop.Catalog.Search")

    def search(text):
        page["search"].send_keys(Keys.CONTROL, "a")
        page["search"].send_keys(text)
        return page["matched"].text

    assert [search(text) for text in ("checkout", "[libclrjit.so]", "[truncated]", "(", "Search|Concat")] == [
        f"{share}.0% matched" for share in (70, 12, 0, 0, 0)]
    page["regex"].click()
    assert search("(").startswith("Not a regular expression: ")
    assert [search(text) for text in ("Search|Concat", "^Shop.*h$")] == ["70.0% matched", "60.0% matched"]
    assert page.colour("Shop.Catalog.Search") != plain


def test_inverted_view_table_and_plumbing(show):
    page = show(STACKS)
    page["show-callers"].click()
    assert page.names()[1] == ["Shop.Catalog.Search", "sys_write_[k]", "[libclrjit.so]", "System.String.Concat"]
    assert page.names()[2][0] == "Shop.Orders.Checkout"
    page["show-table"].click()
    assert page.table()[0] == ["60", "60.0%", "60", "60.0%", "Shop.Catalog.Search"]
    page.sort_by("Total")
    assert [row[2:] for row in page.table()[:2]] == [["100", "100.0%", "main"], ["70", "70.0%", "Shop.Orders.Checkout"]]
    page.sort_by("Total")
    assert page.table()[0][4] == "System.String.Concat"
    page["plumbing"].click()
    assert not any("Dispatch" in row[4] for row in page.table())
    page["show-callees"].click()
    assert page.names()[2] == ["Shop.Orders.Checkout", "[libcoreclr.so]", "write"]
    page.click("Shop.Orders.Checkout")
    assert page["details"].text.startswith("70 samples")


def test_keyboard_colours_and_themes(show):
    page = show(STACKS)
    kinds = ["Shop.Catalog.Search", "System.String.Concat", "[libcoreclr.so]", "[libclrjit.so]", "write",
             "sys_write_[k]"]
    light = [page.colour(name) for name in kinds]
    page.press("t")
    dark = [page.colour(name) for name in kinds]
    assert len(set(light + dark)) == 12 and all(sum(a) > sum(b) for a, b in zip(light, dark))
    page.press(Keys.DOWN, Keys.DOWN, Keys.RIGHT, Keys.ENTER)
    assert page.names()[2:] == [["[libcoreclr.so]"], ["[libclrjit.so]"]]
    page.press(Keys.ESCAPE, "/", "write", Keys.ENTER, "3")
    assert [row[4] for row in page.table()] == ["sys_write_[k]", "write"]


def test_a_narrow_box_keeps_the_method(show):
    page = show(STACKS)

    def labels(name, is_method=True):
        script = f"[900, 160, 115, 60].map(width => graph.label('{name}', {is_method:d}, width))"
        return list(dict.fromkeys(page.run(script)))

    assert labels("Contoso.Commerce.Shop.Catalog.Search") == [
        "Contoso.Commerce.Shop.Catalog.Search", "…Shop.Catalog.Search", "…Catalog.Search", "…Search"]
    assert labels("Contoso.Shop.Catalog.Find.lambda#1")[-1].startswith("…Find.")
    assert labels("Contoso.Shop.Catalog.Find (Shop.cs:43)")[-1].startswith("…Find ")
    assert re.fullmatch("GET /[a-z/]*…", labels("GET /files/report.pdf", False)[-1])


def test_a_method_is_added_up_over_its_boxes(show):
    page = show(STACKS + "main;Shop.Orders.CheckoutLater 100\n")
    page.click("Shop.Orders.Checkout")
    assert page["details"].text == "20 samples, 10.0% Shop.Orders.Checkout — in all its boxes: 70 samples, 35.0%"
    page["show-table"].click()
    page["table"].find_element(By.XPATH, ".//button[.='Shop.Orders.Checkout']").click()
    assert page["method-weights"].text == "Total in all its boxes: 70 samples, 35.0%. Self: 0 samples, 0.0%."
    assert page.table("callers") == [["50", "25.0%", "System.Threading.ThreadPoolWorkQueue.Dispatch"],
                                     ["20", "10.0%", "main"]]
    assert page.table("callees") == [["60", "30.0%", "Shop.Catalog.Search"], ["10", "5.0%", "System.String.Concat"]]


def test_the_zoom_survives_a_change_of_view_and_search_and_table_follow_it(show):
    page = show(STACKS)
    page.click("System.Threading.ThreadPoolWorkQueue.Dispatch")
    zoomed = page.names()
    page["search"].send_keys("search")
    assert page["matched"].text == "40.0% matched in the zoom"
    page["show-table"].click()
    assert page.table() == [["40", "40.0%", "40", "40.0%", "Shop.Catalog.Search"]]
    page["show-callers"].click()
    assert page.names()[1] == ["Shop.Catalog.Search", "System.String.Concat"]
    page["show-callees"].click()
    assert page.names() == zoomed
    page.press(Keys.DOWN, Keys.ENTER)  # the button has been clicked last
    page["plumbing"].click()
    assert page.names()[2] == ["Shop.Orders.Checkout"]

    page["reset"].click()
    page["plumbing"].click()
    for number, share in [(1, 40), (2, 20), (1, 40)]:
        page["next"].click()
        assert page["matched"].text.endswith(f"box {number} of 2")
        assert page["details"].text.startswith(f"{share} samples")


def test_the_address_holds_the_view(show, tmp_path):
    page = show(STACKS)
    whole = page.names()
    page.click("write")
    page["search"].send_keys("sys & #")
    page["show-table"].click()
    address = "#" + page.browser.current_url.partition("#")[2]
    page.browser.refresh()
    assert page["search"].get_property("value") == "sys & #" and "under write" in page["zoomed"].text
    page.browser.back()
    page.browser.back()
    assert page.names()[2] == ["write"] and page["search"].get_property("value") == ""
    page.browser.back()
    assert page.names() == whole
    assert Page(page.browser, tmp_path / "page.html", address)["table"].is_displayed()
    wrong = "#view=x&zoom=999.1&leaf=a&event=y&stacks=z&from=-1&to=NaN&endpoint=__proto__&method=all&regex=true&search="
    assert Page(page.browser, tmp_path / "page.html", wrong).names() == whole


def test_it_opens_on_the_hot_code_and_a_narrow_window_keeps_the_names(show):
    name = "Shop." + "Very" * 60 + "Long"
    page = show("".join(f"System.Layer{depth}.Run;" for depth in range(90)) + f"{name} 9\nmain 1\n")
    assert 0 < page.centre(name)[1] < page["graph"].size["height"]
    page.click(name)
    assert name in page["details"].text
    page.browser.set_window_size(420, 700)
    try:
        page["show-table"].click()
        cell = page["table"].find_element(By.XPATH, f".//button[.='{name}']").rect
        assert cell["width"] > 200 and cell["x"] + cell["width"] <= page.run("innerWidth")
    finally:
        page.browser.set_window_size(1280, 900)


def test_a_stretch_of_time_narrows_everything(browser, tmp_path):
    path = timed(tmp_path / "a.pb.gz", "cpu", [
        steady("App.Main;App.Always", 200, thread="a", endpoint="GET /"),
        steady("App.Main;App.Spike", 90, start=1100, end=1400, thread="b"),
        steady("App.Main;[runtime] GC", 10, start=500, end=510, thread="b")])
    profiles.output("report", path, "-o", tmp_path / "page.html")
    page = Page(browser, tmp_path / "page.html")
    width = page["timeline"].size["width"]
    marks = page.run(f"[...timeline.context.getImageData(0, 1, {width}, 1).data].filter((_, i) => i % 4 == 3)")
    assert {round(20 * x / width) for x, alpha in enumerate(marks) if alpha} == {5}
    ActionChains(browser).move_to_element(page["timeline"]).click_and_hold().move_by_offset(width // 4, 0).release() \
        .perform()
    assert [round(float(page[end].get_property("value")), 1) for end in ("from", "to")] == [1, 1.5]
    assert page.names()[2] == ["App.Always", "App.Spike"]

    page = Page(browser, tmp_path / "page.html", "#from=1.005&to=1.505&view=table")
    assert page.table()[:2] == [["90", "64.3%", "90", "64.3%", "App.Spike"],
                                ["50", "35.7%", "50", "35.7%", "App.Always"]]
    assert "35.7% GET /" in page["endpoint"].text
    Select(page["thread"]).select_by_value("a")
    assert page.table()[0] == ["50", "35.7%", "50", "35.7%", "App.Always"]
    page["timeline"].click()
    assert page.table()[0][0] == "200"
    page.assert_quiet()


def test_a_name_stays_text(show):
    names = ["</script><img src=x onerror=alert(1)>", "<!--<script>", '"],"x":["\\', "/* the scripts */", "__proto__"]
    page = show("".join(f"main;{name} 1\n" for name in names))
    assert sorted(page.names()[2]) == sorted(names)
    page.click(names[0])
    assert page["details"].text.endswith(names[0])
    page["reset"].click()
    page["show-table"].click()
    assert sorted(row[4] for row in page.table()) == sorted([*names, "main"])
    assert page.browser.find_elements(By.TAG_NAME, "img") == []


def test_differential_graph(show):
    page = show("m;Grows 1000\nm;Shrinks 3000\nm;Stays 4000\nm;Goes 2000\n",
                "m;Grows 2490\nm;Shrinks 500\nm;Stays 2010\n")
    grows, shrinks, stays = map(page.colour, ["Grows", "Shrinks", "Stays"])
    assert grows[0] > grows[2] + 50 and shrinks[2] > shrinks[0] + 50 and max(stays) - min(stays) < 20
    assert "Goes" not in page.names()[2]
    page["widths"].click()
    assert "Goes" in page.names()[2]
    page["show-table"].click()
    assert [(*row[:3], row[-1]) for row in page.table()[:4]] == [
        ("+39.8%", "10.0%", "49.8%", "Grows"), ("-20.0%", "20.0%", "0.0%", "Goes"),
        ("-20.0%", "30.0%", "10.0%", "Shrinks"), ("~+0.2%", "40.0%", "40.2%", "Stays")]


def test_a_method_that_has_moved_has_not_grown(show):
    page = show("m;Old;Moves 3000\nm;Grows 1000\n", "m;New;Moves 2000\nm;Grows 2000\n")
    assert page.colour("Moves") != page.colour("New")
    page.click("Moves")
    assert page["details"].text == ("2,000 samples, 50.0%; before 0.0%, +50.0% Moves — in all its boxes: "
                                    "2,000 samples, 50.0%; before 75.0%, -25.0%")


@pytest.mark.side_by_side
def test_the_figures_of_every_event_are_those_of_the_text_report(targets, browser, tmp_path, figure):
    target, files = machinery.start(targets, "10"), [tmp_path / "all.pb.gz", tmp_path / "heap.pb.gz"]
    machinery.while_asked(target, ["throw 400", "spin 200", "collect 300"], "--hz", 499, "-o", files[0], "--event",
                          "cpu,wall,alloc,exception,gc", has_events=True)
    profiles.output("heap", "--pid", target.pid, "-o", files[1])
    rows = [steady("App.Read;[held by];App.Audit", 125), steady("~App.Get;~[resumed];App.Read;App.Read", 75)]
    files += [timed(tmp_path / f"{kind}.pb.gz", kind, rows) for kind in ("lock", "await", "calls")]
    events, count = set(), 0
    with firefox(tmp_path / "firefox") as other:
        for path in files:
            profiles.output("report", path, "-o", path.with_suffix(".html"))
            report = json.loads(profiles.output("report", path, "--format", "json"))
            for event in (profile["event"] for profile in report["profiles"]):
                text = profiles.output("report", path, "--event", event, "--top", 100)
                page = Page(browser, path.with_suffix(".html"), f"#event={event}&view=table")
                other.open(path.with_suffix(".html"), f"#event={event}&view=table")
                assert other.run(TABLE % "table") == page.table()
                assert all(found["text"] in page["findings"].text for found in report["findings"])
                count += assert_figures_agree(text, {row[-1]: row[:-1] for row in page.table()}, event)
                events.add(event)
                page.assert_quiet()
    assert len(events) == 9
    figure(f"{count} rows agree")


def assert_figures_agree(text, table, event):
    if event == "heap":
        rows = re.findall(r"^ +\d+ +(\d+) +([\d.]+%)  (.*)$", text.partition("The app's own")[0], re.M)
        assert [total for _, total, _ in rows] == [table[name][3] for *_, name in rows]
    else:
        rows = re.findall(r"^ *([\d.]+(?: \w+)?) +([\d.]+%) +([\d.]+%)  (.*)$", text.partition("by total")[0], re.M)
        assert rows == [(table[name][0].replace(",", ""), table[name][1], table[name][3], name) for *_, name in rows]
    assert rows, text
    return len(rows)


@pytest.mark.alone
def test_every_consumer_agrees_on_a_real_profile(targets, browser, tmp_path):
    target = programs.shop(targets, "8")
    summary = profiles.wait(profiles.begin(target, "-o", tmp_path / "shop.pb.gz"))[2]
    targets.end_all()
    total = int(profiles.SUMMARY.search(summary)["samples"])
    for name in ("shop.folded", "shop.html"):
        profiles.output("report", tmp_path / "shop.pb.gz", "-o", tmp_path / name)
    search = profiles.Stacks((tmp_path / "shop.folded").read_text(), "").under("Shop.Catalog.Search")
    assert go_total(tmp_path / "shop.pb.gz") == total

    page = Page(browser, tmp_path / "shop.html")
    facts = page["facts"].text.replace("\n", " ")
    assert re.search(rf"service Shop pid {target.pid} .*runtime 8\.0\.\d+ total {total} samples at 999 Hz.* 0 lost",
                     facts)
    page["show-table"].click()
    page["regex"].click()
    page["search"].send_keys("^Shop.Catalog.Search$")
    assert page.table()[0][2] == f"{search:,}"
    page.assert_quiet()

    rows = speedscope_rows(browser, tmp_path / "shop.folded")
    stacks = profiles.Stacks((tmp_path / "shop.folded").read_text(), "")
    assert len(rows) >= 20
    for name, numbers in rows.items():
        assert list(map(int, numbers)) == [stacks.under(name), stacks.count(lambda stack: stack[-1] == name)], name
