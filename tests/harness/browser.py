"""Headless Chromium, and the flame graph page and speedscope in it."""
import os
import shutil

from selenium import webdriver
from selenium.webdriver.chrome.service import Service
from selenium.webdriver.common.action_chains import ActionChains
from selenium.webdriver.common.by import By

from harness import builds
from harness.targets import wait_until

TABLE = "[...document.querySelectorAll('#%s tbody tr')].map(row => [...row.cells].map(cell => cell.textContent))"


def chromium():
    options = webdriver.ChromeOptions()
    options.binary_location = shutil.which("chromium")
    for flag in ("--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking",
                 "--disable-component-update", "--disable-sync", "--disable-dev-shm-usage", "--window-size=1280,900",
                 "--enable-unsafe-swiftshader", *(["--no-sandbox"] if os.geteuid() == 0 else [])):
        options.add_argument(flag)
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    return webdriver.Chrome(service=Service(shutil.which("chromedriver")), options=options)


class Page:
    def __init__(self, browser, path, address=""):
        self.browser = browser
        browser.get_log("browser")
        browser.get("about:blank")
        browser.get(path.as_uri() + address)

    def __getitem__(self, name):
        return self.browser.find_element(By.ID, name)

    def run(self, expression):
        return self.browser.execute_script(f"return {expression}")

    def boxes(self):
        """The rows that are laid out: for each box its name, its left edge and its width."""
        return self.run("graph.rows.map(row => row.map(box => [activeModel.names[box.frame], box.x, box.width]))")

    def names(self):
        return [[box[0] for box in row] for row in self.boxes() if row]

    def centre(self, name):
        depth, (_, x, width) = next((depth, box) for depth, row in enumerate(self.boxes()) for box in row
                                    if box[0] == name)
        return int(x + width / 2), depth * 18 + 9 - round(self.run("graph.scroller.scrollTop"))

    def click(self, name):
        x, y = self.centre(name)
        size = self["canvas"].size
        ActionChains(self.browser).move_to_element_with_offset(
            self["canvas"], x - size["width"] // 2, y - size["height"] // 2).click().perform()

    def colour(self, name):
        """As painted, at the top edge of the box, where no text is."""
        x, y = self.centre(name)
        return tuple(self.run(f"[...graph.context.getImageData({x}, {y - 7}, 1, 1).data]")[:3])

    def press(self, *keys):
        ActionChains(self.browser).send_keys(*keys).perform()

    def table(self, name="table"):
        return self.run(TABLE % name)

    def sort_by(self, heading):
        self.browser.find_element(By.XPATH, f"//*[@id='table']//th/button[.='{heading}']").click()

    def assert_quiet(self):
        # Reading pixels, which only the tests do, draws a hint.
        log = [entry for entry in self.browser.get_log("browser") if "getImageData" not in entry["message"]]
        assert log == [], log
        assert self.run("performance.getEntriesByType('resource').length") == 0


def speedscope_rows(browser, path):
    """For each method of the file's first profile, speedscope's total and self, as it words them."""
    browser.get((builds.TOOLS_DIR / "node/node_modules/speedscope/dist/release/index.html").as_uri())
    wait_until(lambda: browser.find_elements(By.ID, "file"), "speedscope is up")[0].send_keys(str(path))
    wait_until(lambda: browser.title != "speedscope", "speedscope has read the file")
    browser.find_element(By.XPATH, "//*[text()='Sandwich']").click()

    def read_rows():
        """The list of threads is a table too, and is there first. Only a method's row has shares."""
        rows = browser.execute_script("return [...document.querySelectorAll('tr:has(td)')]"
                                      ".map(row => [...row.cells].map(cell => cell.textContent))")
        return rows if any("%" in row[0] for row in rows) else None

    rows = wait_until(read_rows, "speedscope lists the methods")
    return {name: [text.split()[0].replace(",", "") for text in numbers] for *numbers, name in rows}
