"""The page of `explain --html`, in Chromium, from a local file."""

import shutil

import pytest
from selenium import webdriver
from selenium.webdriver import ActionChains, Keys

from tests.support.commands import PAYLOAD, TEXT, write

BROWSER, DRIVER = shutil.which("chromium"), shutil.which("chromedriver")
pytestmark = pytest.mark.skipif(not (BROWSER and DRIVER), reason="needs chromium and chromedriver")


@pytest.fixture(scope="module")
def browser():
    options = webdriver.ChromeOptions()
    options.binary_location = BROWSER
    for flag in (
        "headless=new",
        "no-sandbox",
        "disable-dev-shm-usage",
        "disable-background-networking",
        "window-size=1360,900",
    ):
        options.add_argument(f"--{flag}")
    with webdriver.Chrome(options, webdriver.ChromeService(DRIVER)) as driver:  # given a driver, selenium fetches none
        yield driver


class Page:
    def __init__(self, browser):
        self.browser = browser

    def all(self, selector):
        return self.browser.find_elements("css selector", selector)

    def text(self, selector):
        return "\n".join(element.get_property("innerText") for element in self.all(selector))

    def click(self, step):
        self.all("#steps button")[step].click()

    def press(self, *keys):
        ActionChains(self.browser).send_keys(*keys).perform()


@pytest.fixture
def open_page(cli, browser, folder):
    def run(line, status=0):
        assert cli(f"explain {line} --html page.html", status).stdout == ""
        browser.get((folder / "page.html").as_uri())
        return Page(browser)

    yield run
    assert browser.get_log("browser") == []
    assert browser.execute_script("return performance.getEntriesByType('resource').length") == 0


def test_clicking_a_step_shows_its_diff_nest_and_handles(open_page):
    page = open_page("p.mlir -s s.tfs")
    assert "linalg.matmul" in page.text("#diff") and "for" not in page.text("#nest")
    page.click(1)
    assert page.text("#title") == "tile(matmul, sizes=[rows, 8])"
    assert "%c = linalg.matmul" in page.text("#diff .removed") and "scf.for" in page.text("#diff .added")
    assert page.text("#nest .added").splitlines() == [
        "  for i in 0..12 step 4:",
        "    for j in 0..16 step 8:",
        "      matmul 4 x 8 x 8",
    ]
    assert page.text("#handles > *").splitlines() == [
        "matmul", "matmul 4 x 8 x 8 (line 5)", "loops", "for i in 0..12 step 4 (line 5)", "for j in 0..16 step 8 (line 5)",
    ]  # fmt: skip
    page.click(3)
    assert page.text("#diff") == "no change"
    page.click(-1)
    assert "s.tfs:5:1 deallocate()" in page.text("#findings") and not page.all("#diff")[0].is_displayed()


def test_the_keyboard(open_page):
    page = open_page("p.mlir -s s.tfs")
    for keys, title in [
        ([Keys.DOWN, Keys.DOWN], "fuse_producer("),
        ([Keys.UP], "tile("),
        ([Keys.END, Keys.DOWN], "What is still slow"),
        ([Keys.HOME, Keys.UP], "The unscheduled payload"),
        ([Keys.TAB, Keys.DOWN], "The unscheduled payload"),  # now it scrolls the nest
    ]:
        page.press(*keys)
        assert page.text("#title").startswith(title) and page.text('[aria-selected="true"]').startswith(title)
    assert page.browser.switch_to.active_element.get_attribute("id") == "nest"


def test_undone_and_refused_steps(open_page, cli):
    write(
        "e.tfs",
        'm = match("linalg.matmul")\nfirst_of { tile(m, [2]); require false } or { tile(m, [4]) }\nunroll(m, 2)',
    )
    page = open_page("p.mlir -s e.tfs", 1)
    page.click(1)
    assert "undone" in page.text('[aria-selected="true"]') and "step 2" in page.text("#nest")
    page.click(-1)
    assert "e.tfs:3:8: error:" in page.text("#findings")
    assert page.text("#nest > div").splitlines()[1:] == [
        "  fill 12 x 16",
        "  for i in 0..12 step 4:",
        "    matmul 4 x 16 x 8",
    ]


def test_users_text_stays_text(open_page):
    markup = "</script><!--<b id=mine>&amp;"
    write("<i>.mlir", PAYLOAD.replace("tensor.empty()", f'tensor.empty() {{note = "{markup}"}}'))
    write("e.tfs", f'{TEXT}annotate(loops, "label", "{markup}")')
    page = open_page("'<i>.mlir' -s e.tfs")
    assert markup in page.text("#diff") and page.text("h1") == "<i>.mlir"
    page.click(-2)
    assert markup in page.text("#title") and markup in page.text("#diff .added")
    assert page.all("#mine, i") == []


def test_a_long_listing_is_cut_until_asked_for(open_page):
    adds = "".join(f"%x{n + 1} = arith.addi %x{n}, %x0 : i32\n" for n in range(1600))
    page = open_page(write("long.mlir", f"func.func @main(%x0: i32) -> i32 {{\n{adds}return %x1600 : i32\n}}"))
    assert "%x1600" not in page.text("#diff")
    page.all("#diff button")[0].click()
    assert "return %x1600" in page.text("#diff")
