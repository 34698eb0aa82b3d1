"""The flame graph page, and speedscope, in a real browser."""
import re

import pytest
from selenium.webdriver.common.by import By
from selenium.webdriver.common.keys import Keys

from harness import builds, profiles, programs
from harness.browser import Page, chromium
from harness.daemons import go_total
from harness.targets import wait_until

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
    for text, share in [("checkout", 70), ("Search|Concat", 70), ("[libclrjit.so]", 12), ("(", 0), ("^Shop.*h$", 60)]:
        page["search"].clear()
        page["search"].send_keys(text)
        assert page["matched"].text == f"{share}.0% matched"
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

    def labels(name):
        return list(dict.fromkeys(page.run(f"[900, 150, 100, 60].map(width => graph.label('{name}', width))")))

    assert labels("Contoso.Commerce.Shop.Catalog.Search") == [
        "Contoso.Commerce.Shop.Catalog.Search", "Shop.Catalog.Search", "Catalog.Search", "Search"]
    assert labels("Contoso.Shop.Catalog.Find.lambda#1")[-1].startswith("Find.")
    assert labels("Contoso.Shop.Catalog.Find (Shop.cs:43)")[-1].startswith("Find ")


def test_a_name_stays_text(show):
    names = ["</script><img src=x onerror=alert(1)>", "<!--<script>", '"],"x":["\\', "/* the scripts */", "__proto__"]
    page = show("".join(f"main;{name} 1\n" for name in names))
    assert sorted(page.names()[2]) == sorted(names)
    page.click(names[0])
    assert page["details"].text.endswith(names[0])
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
    assert [(row[0], row[-1]) for row in page.table()[:2]] == [("+39.8%", "Grows"), ("~+0.2%", "Stays")]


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
    page["search"].send_keys("^Shop.Catalog.Search$")
    assert page.table()[0][2] == f"{search:,}"
    page.assert_quiet()

    browser.get((builds.TOOLS_DIR / "node/node_modules/speedscope/dist/release/index.html").as_uri())
    wait_until(lambda: browser.find_elements(By.ID, "file"),
               "speedscope is up")[0].send_keys(str(tmp_path / "shop.folded"))
    wait_until(lambda: "shop.folded" in browser.title, "speedscope has read the file")
    browser.find_element(By.XPATH, "//*[text()='Sandwich']").click()

    rows = wait_until(lambda: browser.execute_script(
        "return [...document.querySelectorAll('tr:has(td)')].map(row => [...row.cells].map(cell => cell.textContent))"),
        "speedscope lists the methods")
    stacks = profiles.Stacks((tmp_path / "shop.folded").read_text(), "")
    assert len(rows) >= 20
    for *numbers, name in rows:
        assert [int(text.split()[0].replace(",", "")) for text in numbers] == [
            stacks.under(name), stacks.count(lambda stack: stack[-1] == name)], name
