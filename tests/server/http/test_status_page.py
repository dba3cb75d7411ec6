"""The status page, in headless Chromium."""

import json
import os
import re
import shutil
import signal
import socket
from urllib.parse import urlsplit

import ml_dtypes
import numpy as np
import pytest
from selenium import webdriver
from selenium.webdriver.common.by import By

from support.daemon import serve

WHITE, BLUE, RED, BLACK = [247, 247, 247], [33, 102, 172], [190, 40, 35], [0, 0, 0]
GATHER = {"self": {"dtype": "int32", "data": [1]}, "dim": 0, "index": [0]}


@pytest.fixture(scope="module")
def browser():
    program, driver = shutil.which("chromium"), shutil.which("chromedriver")
    assert program and driver, "this needs chromium and chromedriver: see tests/run.sh --all"
    options = webdriver.ChromeOptions()
    options.binary_location = program
    options.add_argument("--headless")
    options.add_argument("--window-size=1280,1400")
    options.add_argument("--no-sandbox")  # which root and most containers cannot have
    options.add_argument("--no-proxy-server")
    options.add_argument("--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1")
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    with webdriver.Chrome(options, webdriver.ChromeService(driver)) as started:
        yield started


class Page:
    def __init__(self, browser, team):
        self.browser, self.team, self.run = browser, team, browser.execute_script

    def open(self, *flags):
        """Starts a daemon without tokens."""
        self.team.tokens = []
        self.browser.get(self.team.start(*flags).url)
        self.expect("found", "No tensors.")

    def __getitem__(self, id):
        return self.browser.find_element(By.ID, id)

    def expect(self, id, part):
        self.team.wait_for(lambda: part in self[id].text)

    def rows(self, id):
        script = "return [...arguments[0].rows].map(row => [...row.cells].map(x => x.textContent))"
        return self.run(script, self[id])

    def expect_names(self, names):
        self.team.wait_for(lambda: [row[0] for row in self.rows("tensors")] == names)

    def type(self, id, text):
        self[id].clear()
        self[id].send_keys(text)

    def choose(self, name):
        if name not in self["tensors"].text.split():
            self["finder"].find_element(By.TAG_NAME, "button").click()
            self.expect("tensors", name)
        self.run(
            "[...arguments[0].querySelectorAll('button')]"
            ".find(button => button.textContent === arguments[1]).click()",
            self["tensors"],
            name,
        )
        self.team.wait_for(lambda: self["caption"].text != "Reading…")

    def pixels(self):
        script = """const {width, height} = arguments[0];
            const {data} = arguments[0].getContext('2d').getImageData(0, 0, width, height);
            return [height, width, [...data]]"""
        height, width, data = self.run(script, self["heat"])
        return np.reshape(data, (height, width, 4))[..., :3]

    def range(self):
        return float(self["low"].text), float(self["high"].text)

    def requests(self):
        return self.run("return performance.getEntriesByType('resource').map(each => each.name)")


@pytest.fixture
def page(browser, team):
    yield Page(browser, team)
    browser.get("about:blank")
    # An exception, or anything that the policy blocked. The network logs each refusal.
    lines = [line for line in browser.get_log("browser") if line["source"] != "network"]
    assert [line for line in lines if line["level"] == "SEVERE"] == []


def store(team, name, array, dtype=None):
    query = f"dtype={dtype or array.dtype.name}&shape={','.join(map(str, array.shape))}"
    kind = "application/octet-stream"
    team.expect(201, "root", f"PUT /v1/tensors/{name}?{query}", array.tobytes(), Content_Type=kind)


def test_a_keyed_table_with_its_parts(page, team):
    page.open()
    table = {"dtype": "float32", "shape": [0, 1], "fill": 1, "keyed": {"max_rows": 50}}
    team.expect(201, "root", "PUT /v1/tensors/t", table)
    step = {"table": "t", "index": [-1, 9], "grad": [[1], [-1]], "lr": 1}
    team.expect(200, "root", "POST /v1/ops/SparseAdagrad", step)
    page.choose("t")
    page.expect("facts", "keyed: 2 rows present, of at most 50; parts: ids, adagrad")
    assert page.pixels().shape == (1, 2, 3)


def test_live_figures(page, team):
    page.open("--max-memory", "64M", "--data-dir", team.folder / "data")
    page.expect("storage", "None since the start")
    team.expect(201, "root", "PUT /v1/tensors/x", {"dtype": "int8", "shape": [2**25], "fill": 1})
    page.expect("memory", "of 64 MiB, with 32 MiB in tensors")
    page.expect_names(["x"])
    page.expect("storage", "0 B not flushed")

    for index in (0, 0, 0, 5):
        team.ask("root", "POST /v1/ops/Gather", GATHER | {"index": [index]})
    (row,) = team.wait_for(lambda: [x for x in page.rows("operators") if x[4:] == ["4", "1"]])
    name, rate, mean, tail = row[:4]
    assert (name, 0 < float(rate) <= 4) == ("Gather", True)
    assert re.fullmatch(r"[\d.]+ [µm]?s", mean) and re.fullmatch(r"[\d.]+ [µm]?s", tail)

    def heights(id):
        """Of a plot's first line, from 0 at the bottom to 1 at the top."""
        script = """const plot = arguments[0], grid = plot.querySelectorAll('line');
            return [grid[0].y1.baseVal.value, grid[2].y1.baseVal.value,
                    plot.querySelector('path').getAttribute('d')]"""
        bottom, top, path = page.run(script, page[id])
        return [(bottom - float(y)) / (bottom - top) for y in re.findall(r" ([\d.]+)h", path)]

    memory = heights("memory-plot")
    assert (memory[0], memory[-1]) == pytest.approx((0, 0.5), abs=0.05)
    assert max(heights("rate-plot")) >= 0.5 <= max(heights("latency-plot"))
    team.wait_for(lambda: heights("rate-plot")[-1] == 0)

    team.expect(200, "root", "POST /v1/snapshot")
    page.expect("storage", " ago, in ")


def test_the_heat_map_shows_the_rows_asked_for(page, team):
    page.open()
    table = np.zeros((1000, 2, 2), np.float32)
    table[900:902] = [[[-8, 0], [8, np.nan]], [[0, 0], [0, 4.5]]]
    store(team, "table", table)
    page.choose("table")
    assert page["facts"].text == "[1000, 2, 2] of float32, 15.6 KiB"
    assert page.pixels().shape == (64, 4, 3)

    page.type("first", "900")
    page.type("count", "2\n")
    page.expect("caption", "Rows 900 to 901")
    assert page.pixels()[0].tolist() == [BLUE, WHITE, RED, BLACK]
    assert page.range() == (-8, 8)
    corner = [page["heat"].size[side] // 2 - 3 for side in ("width", "height")]
    webdriver.ActionChains(page.browser).move_to_element_with_offset(
        page["heat"], *corner
    ).perform()
    page.expect("cell", "[901, 3] = 4.5")

    page.type("first", "5000\n")
    page.expect("caption", "Rows 999 to 999")
    team.expect(204, "root", "DELETE /v1/tensors/table")
    page.type("first", "0\n")
    page.expect("caption", "There is no tensor")
    assert not page["heat"].is_displayed()


def test_every_dtype_is_decoded(page, team):
    page.open()
    gather = team.ask("root", "GET /v1/ops/Gather").json
    for name in gather["inputs"][0]["dtypes"]:
        dtype = np.dtype(getattr(ml_dtypes, name, name))
        if name == "bool":
            values = [False, True]
        elif dtype.kind in "iu":
            values = [np.iinfo(dtype).min, np.iinfo(dtype).max]
        elif dtype.kind == "c":
            values = [3 - 4j, 5 + 12j]
        else:
            limits = ml_dtypes.finfo(dtype)
            values = [-limits.smallest_subnormal, limits.max, np.nan]
        store(team, name, np.array(values, dtype), name)
        page.choose(name)
        expected = [abs(each) if dtype.kind == "c" else float(each) for each in values[:2]]
        assert page.range() == pytest.approx(expected, rel=1e-5, abs=0), name
        assert ("NaN" in page["caption"].text) == (len(values) == 3)


def test_odd_shapes(page, team):
    page.open()
    wide = np.ones((3, 2**20), np.int32)
    wide[2, 255], wide[:, 256:] = 7, 99
    shapes = {
        "wide": wide,
        "scalar": np.int8(5),
        "vector": np.arange(100),
        "empty": np.ones((4, 0)),
    }
    for name, array in shapes.items():
        store(team, name, array)

    page.choose("wide")
    assert "The first 256 of 1,048,576 columns" in page["caption"].text
    assert (page.range(), page.pixels()[2, 255].tolist()) == ((1, 7), RED)
    page.choose("scalar")
    assert page.range() == (5, 5)
    page.choose("vector")
    assert (page.pixels().shape, page.pixels()[1, 35].tolist()) == ((2, 64, 3), RED)
    page.choose("empty")
    assert page["caption"].text == "It has no elements."


def test_markup_stays_text_and_the_policy_holds(page, team):
    page.open()
    markup = {"<b>key</b>": '<img src="x" onerror="document.title = 1">', "__proto__": "&amp;"}
    team.expect(201, "root", "PUT /v1/tensors/x", GATHER["self"] | {"metadata": markup})
    page.choose("x")
    assert page["metadata"].text.splitlines() == [text for pair in markup.items() for text in pair]
    assert page.browser.find_elements(By.CSS_SELECTOR, "b, img") == []
    assert {urlsplit(url).netloc for url in page.requests()} == {urlsplit(team.url).netloc}

    policy = team.ask(None, "GET /").headers["Content-Security-Policy"]
    assert policy.startswith("default-src 'none'; ") and "unsafe" not in policy
    script = "try { arguments[0].innerHTML = '<b>' } catch (error) { return error.name }"
    assert page.run(script, page["name"]) == "TypeError"
    assert ["Trusted" in line["message"] for line in page.browser.get_log("browser")].count(True)


def test_it_only_reads_and_lets_tensors_expire(page, team):
    page.open("--log-requests", "--log-format", "json")
    team.put("brief", query="?ttl=8")
    page.choose("brief")
    assert page.range() == (1, 2)
    page.expect_names([])
    methods = [json.loads(line).get("method") for line in team.log().splitlines()]
    assert [each for each in methods if each not in (None, "GET")] == ["PUT"]


def test_it_asks_for_a_token_and_shows_what_that_reaches(page, team):
    team.start("--log-requests").put("a.x", "b.hidden")
    page.browser.get(team.url)
    page.expect("sign-in", "needs a token")
    page.type("token", "secret-of-nobody\n")
    page.expect("refusal", "The token is wrong.")
    page.type("token", " secret-of-reader \n")
    page.expect_names(["a.x"])
    page.choose("a.x")
    assert page["who"].text == "reader may read a.*"
    assert not page["sign-in"].is_displayed()

    kept = page.run("return JSON.stringify([localStorage, sessionStorage, document.cookie])")
    assert "secret" not in "".join([kept, page.browser.current_url, *page.requests(), team.log()])

    team.access_file.write_text("bob secret-of-bob read b.\n")
    team.process.send_signal(signal.SIGHUP)
    page.expect("sign-in", "needs a token")
    assert "a.x" not in page.browser.page_source
    page.type("token", "secret-of-bob\n")
    page.expect_names(["b.hidden"])
    page["sign-out"].click()
    page.expect("sign-in", "needs a token")
    assert "b.hidden" not in page.browser.page_source


def test_a_hundred_thousand_tensors(page, team):
    names = [f"user.{number:06}" for number in range(100_000)]
    page.open("--log-level", "warning")
    address = urlsplit(team.url)
    request = "PUT /v1/tensors/{}?dtype=int8&shape=0 HTTP/1.1\r\nHost: localhost\r\n\r\n"
    with socket.create_connection((address.hostname, address.port)) as client:
        for start in range(0, len(names), 100):
            client.sendall("".join(map(request.format, names[start : start + 100])).encode())
            replies = b""
            while replies.count(b"}") < 100:
                replies += client.recv(1 << 16) or pytest.fail("the daemon hung up")

    page.expect_names(names[:100])
    page["next"].click()
    page.expect_names(names[100:200])
    page.expect("found", "101 to 200")
    page["previous"].click()
    page.expect_names(names[:100])
    page.type("search", "R.09999")
    page.expect_names(names[-10:])
    page.type("search", "777")
    matches = [name for name in names if "777" in name]
    page.expect_names(matches[:100])
    page.expect("found", "1 to 100")
    page["next"].click()
    page.expect_names(matches[100:200])
    page.type("search", "nothing")
    page.expect("found", "No tensors match.")


def test_it_shows_a_followers_lag_and_why_it_has_stopped(page, team):
    command = [os.environ["SCATTERD_BIN"], "--listen=127.0.0.1:0", "--data-dir", team.folder / "a"]
    with serve(*command) as leader:
        page.open("--data-dir", team.folder / "b", "--follow", leader.url)
        page.expect("storage", f"follower, in term 1\nLeader\n{leader.url}\nLag\nNone")
        page.browser.get(leader.url)
        page.expect("storage", "Follower\n0 B behind")
        page.browser.get(team.url)
    page.expect("storage", "Not following")
    page.expect("storage", "Lag\n0 B, and ")


def test_it_says_when_the_daemon_is_gone_or_loading(page, team):
    data = team.folder / "data"
    page.open("--data-dir", data)
    flags = ("--data-dir", data, "--listen", urlsplit(team.url).netloc)
    team.put("x")
    team.process.send_signal(signal.SIGSTOP)
    try:
        page.expect("notice", "The daemon does not answer.")
    finally:
        team.process.send_signal(signal.SIGCONT)
    team.wait_for(lambda: not page["notice"].is_displayed())
    assert team.end() == 0
    page.expect("notice", "The daemon does not answer.")

    manifest = (data / "manifest").rename(team.folder / "manifest")
    os.mkfifo(data / "manifest")  # which keeps it loading
    team.launch(*flags)
    try:
        page.expect("notice", "The daemon is loading.")
        page.browser.refresh()
        page.expect("notice", "The daemon is loading.")
    finally:
        team.end(signal.SIGKILL)
        team.process.stdout.close()

    manifest.replace(data / "manifest")
    team.start(*flags)
    page.expect_names(["x"])
    assert not page["notice"].is_displayed()
