"""The controller's page in headless Chromium, with `p4chain run` under real traffic."""

import contextlib
import json
import os
import re
import signal
import socket
import sys
from pathlib import Path

import httpx
import pytest
from selenium.webdriver.common.keys import Keys
from selenium.webdriver.support.select import Select

from p4chain.service.events import KEPT_EVENTS
from tests.support.browser import Browser, inside
from tests.support.namespaces import Network, eventually, stop
from tests.support.shared import P4CHAIN, program

pytestmark = pytest.mark.xdist_group("live")

ORIGIN = "http://127.0.0.1:8080"
ADMIN_TOKEN, READ_TOKEN = "the-token-that-may-change", "the-token-that-may-read"
CHAINS = """\
version: 1
ports:
  lan: {device: lan0, address: 10.0.0.1/24}
  wan: {device: wan0, address: 203.0.113.1/24}
chains:
  - name: time
    from: lan
    match: udp dst port 123
    functions:
      - firewall: {stateful: false, rules: [allow dst host 203.0.113.7]}
      - monitor: {}
  - name: office
    from: [lan, wan]
    functions:
      - firewall: {name: blocklist, stateful: false, default: allow, rules: [deny udp dst port 69]}
      - balance: {service: udp 10.0.0.100:7, backends: [203.0.113.7]}
      - firewall: {rules: [log deny udp dst port 161, allow from lan], log_rate: 5000/s}
      - nat: {address: 203.0.113.2, match: to wan}
      - count: {per: session}
"""
ECHO = """
import socket
echo, sink = (socket.socket(type=socket.SOCK_DGRAM) for _ in range(2))
sink.bind(("", 123))
echo.bind(("", 7))
while True:
    echo.sendto(*echo.recvfrom(2000))
"""
# Of every 35 packets that enter the office chain, the blocklist drops 15.
SEND = """
import itertools, socket, time
senders = [socket.socket(type=socket.SOCK_DGRAM) for _ in range(20)]
for number, sender in enumerate(senders):
    sender.bind(("", 40000 + number))
for turn in itertools.count():
    for sender in senders[turn % 2 :: 2]:
        sender.sendto(bytes(200), ("10.0.0.100", 7))
    for port in [69] * 15 + [123] * 4 + [161] * (turn % 20 == 0):
        senders[0].sendto(bytes(100), ("203.0.113.7", port))
    time.sleep(0.03)
"""
OFFICE = "#chains .chain:last-child"
MARKUP = "<img src=x onerror=alert(1)>"


class Site:
    """client - box - server"""

    def __init__(self, network):
        self.folder = network.folder
        client, self.box, server = network.hosts("client", "box", "server")
        self.client = client
        network.join(client, "eth0", self.box, "lan0")
        network.join(server, "eth0", self.box, "wan0")
        client.configure("eth0", "10.0.0.5/24", gateways=["10.0.0.1"])
        server.configure("eth0", "203.0.113.7/24")
        files = {"chains.yaml": CHAINS, "admin": ADMIN_TOKEN, "reader": READ_TOKEN}
        for name, text in (files | {"echo.py": ECHO, "send.py": SEND}).items():
            (self.folder / name).write_text(text)
        self.start_controller()
        server.start(f"{sys.executable} {self.folder}/echo.py")
        client.start(f"{sys.executable} {self.folder}/send.py")

    def start_controller(self):
        options = "--cores 2 --state state --token-file admin --read-token-file reader"
        self.process = self.box.start(f"env -C {self.folder} {P4CHAIN} run chains.yaml {options}")

    def wait_until_running(self):
        log = self.process.log
        eventually(lambda: "Running on" in log.read_text() or self.process.poll() is not None, 60)
        assert self.process.poll() is None, log.read_text()

    def change(self, method, path, **request):
        headers = {"Authorization": f"Bearer {ADMIN_TOKEN}"}
        answer = httpx.request(
            method, f"{ORIGIN}/v1/{path}", headers=headers, trust_env=False, timeout=30, **request
        )
        assert answer.is_success, answer.text
        return answer.content and answer.json()


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    for name in ("chromium", "chromedriver"):
        program(name)
    with Network(tmp_path_factory.mktemp("web")) as network:
        site = Site(network)
        with inside(site.box):
            yield site


@pytest.fixture(scope="module")
def browser(site):
    with contextlib.closing(Browser()) as browser:
        site.wait_until_running()
        browser.requests()  # its own empty tab
        browser.driver.get(ORIGIN)
        browser.wait_for("#state", "Token needed")
        browser.submit("#token", READ_TOKEN)
        browser.wait_for("#state", "Live")
        browser.console()
        yield browser


@pytest.fixture
def page(browser, request):
    """Whatever a test does, the page only reads from its controller, and logs no error."""
    yield browser
    for sent in browser.requests():
        assert sent["url"].startswith(f"{ORIGIN}/") and sent["method"] == "GET"
    # Chromium itself logs each request that fails.
    provokes_failures = "failing_requests" in request.fixturenames
    logged = browser.console()
    assert [e for e in logged if not (provokes_failures and e["source"] == "network")] == []


@pytest.fixture
def failing_requests():
    """Tells `page` that the test provokes some."""


def figure(text):
    """Of a text like 1.5k/s. A dash is 0."""
    found = re.search(r"([\d.]+)(k?)", text)
    return float(found[1]) * (1000 if found[2] else 1) if found else 0


def flowing_edges(page, chain):
    def rates():
        found = [figure(text) for text in page.texts(f"{chain} .rate")]
        return found if all(found) else None

    return eventually(rates)


@pytest.mark.long
def test_chains_are_drawn_with_where_their_functions_run(page):
    assert page.texts("#chains h3") == ["time", "office"]
    assert page.texts(f"{OFFICE} h4") == ["blocklist", "balance", "firewall", "nat", "count"]
    # Any packet from lan could be the reply of an office session, so the cores see them all.
    assert page.texts("#chains .chain:first-child .places .place") == ["pipeline", "cores"] * 2
    assert page.texts(f"{OFFICE} .places")[3].split() == ["pipeline", "cores"]
    assert page.texts(f"{OFFICE} .ports")[0].split() == ["from", "lan", "wan"]
    page.find(f"{OFFICE} summary").send_keys(Keys.ENTER)
    assert "sessions kept on the cores" in page.texts(f"{OFFICE} dd")[2]
    page.find(f"{OFFICE} summary").send_keys(Keys.ENTER)


def test_an_edge_carries_what_the_functions_before_it_have_left(page):
    def share_past_the_blocklist():
        entering, passed, *_ = flowing_edges(page, OFFICE)
        return passed / entering

    assert len(flowing_edges(page, OFFICE)) == 6
    eventually(lambda: share_past_the_blocklist() == pytest.approx(20 / 35, abs=0.05))
    assert figure(page.texts(f"{OFFICE} .drop")[0]) > 0


def test_drops_rules_and_cores_show_their_rates(page):
    flowing_edges(page, OFFICE)
    reason, _, rate, _ = page.rows("#drops")[0]
    assert reason == "firewall" and figure(rate) > 0
    rules = page.rows("#rules")
    rates = [figure(row[2]) for row in rules]
    assert rates == sorted(rates, reverse=True)
    (blocked,) = (row for row in rules if "deny udp dst port 69" in row[0])
    assert "blocklist · chains.yaml:15" in blocked[0] and figure(blocked[2]) > 0
    assert [row[0] for row in page.rows("#cores")] == ["core 0", "core 1"]
    eventually(lambda: any(0 < figure(load) <= 100 for load in page.texts("#cores td.load")))
    assert "10.0.0.5 > 203.0.113.7" in page.wait_for("#alerts li", "log deny udp dst port 161")
    assert "up" in page.wait_for("#equipment li", "Backend 203.0.113.7:7")


def test_it_shows_where_flows_run(page):
    (place,) = page.texts(f"{OFFICE} .flow-places .place")
    assert place == "kernel"
    assert "monitor on line 11 keeps all on their owner" in page.texts("#chains .flow-places")[0]
    eventually(lambda: any(row[0] == place and figure(row[3]) for row in page.rows("#cached")))
    assert figure(page.wait_for("#cached-remark", "sessions cached")) >= 20
    page.submit("#filter", "src port 40004")
    page.wait_for("#sessions", "10.0.0.5:40004")
    assert page.texts("#sessions .place") == [place]


def test_rates_allow_for_restarts_and_for_rules_that_were_not_listed(page):
    def look(time, count, rules):
        listed = [{"rule": text, "packets": count, "bytes": count} for text in rules]
        record = {"time": time, "in": count, "to_cores": 0, "out": {}, "dropped": {}, "cached": {}}
        return record | {"chains": [], "cores": [], "rules": listed}

    def rates(before, after):
        script = (
            "import('/static/rates.js').then(m => JSON.stringify(m.ratesBetween(...arguments)))"
        )
        return json.loads(page.evaluate(script, before, after))

    assert rates(look(0, 100, []), look(2, 300, []))["in"] == 100
    assert rates(look(0, 100, []), look(2, 30, []))["in"] == 15
    assert rates(None, look(2, 30, []))["in"] is None
    assert rates(look(0, 1, ["old"]), look(2, 30, ["new"]))["rules"][0]["rate"] == 15
    changed = look(2, 30, ["moved"]) | {"revision": 2}
    assert rates(look(0, 1, ["moved"]), changed)["rules"][0]["rate"] is None
    full = look(0, 1, map(str, range(1000)))
    assert rates(full, look(2, 30, ["new"]))["rules"][0]["rate"] is None


def test_sessions_are_searched_and_paged(page):
    def listed(number):
        page.wait_for("#page-summary", f"Page {number}")
        return [row[0] for row in page.rows("#sessions")]

    flowing_edges(page, OFFICE)
    page.submit("#filter", "udp dst port 7")
    first = listed(1)
    page.find("#next-page").click()
    assert sorted(first + listed(2)) == [
        f"udp 10.0.0.5:{port} > 10.0.0.100:7" for port in range(40000, 40020)
    ]
    page.find("#previous-page").click()
    assert listed(1) == first
    page.submit("#filter", "10.0.0.6")
    page.wait_for("#sessions", "No session matches")
    page.submit("#filter", "src port 40003")
    page.wait_for("#page-summary", "1 session at")
    ((_, translated, *_),) = page.rows("#sessions")
    assert re.fullmatch(r"udp 203.0.113.2:\d+ > 203.0.113.7:7", translated)


def test_a_bad_filter_is_explained_beside_its_box(page, failing_requests):
    page.submit("#filter", "udp dst port telnt")
    page.wait_for("#sessions-problem strong", "telnt")
    assert page.texts("#sessions-problem span") == ["use the number"]
    assert page.find("#filter").get_attribute("aria-invalid") == "true"
    assert page.rows("#sessions") == []
    page.submit("#filter", "udp")
    eventually(lambda: page.rows("#sessions"))
    assert page.texts("#sessions-problem p") == []


def test_a_packet_is_explained(page, failing_requests):
    page.submit("#packet", "nonsense")
    assert "write it like" in page.wait_for("#explain-problem", "is not a packet")
    Select(page.find("#port")).select_by_value("wan")
    page.submit("#packet", "tcp 203.0.113.7:5000 > 10.0.0.5:22")
    assert "in by wan" in page.wait_for(".journey", "Dropped (firewall)")
    Select(page.find("#port")).select_by_value("lan")
    page.submit("#packet", "tcp 10.0.0.5:40000 > 203.0.113.7:80")
    assert "allow from lan" in page.wait_for(".journey", "Leaves by wan as tcp 203.0.113.2:")
    assert "Leaves by lan" in page.wait_for(".journey", "Reply")


def test_an_explanation_follows_the_blocks_which_are_listed(site, page):
    page.submit("#packet", "udp 10.0.0.9:5 > 203.0.113.7:123")
    page.wait_for(".journey .good", "Leaves by wan")
    site.change("PUT", "blocks/10.0.0.9")
    assert "monitor" in page.wait_for("#blocks tr", "10.0.0.9")
    page.wait_for(".journey .bad", "Dropped (blocked)")
    assert page.texts(".journey .good") == []
    site.change("DELETE", "blocks/10.0.0.9")
    page.wait_for("#blocks", "No source is blocked")
    page.wait_for(".journey .good", "Leaves by wan")


def test_a_drop_reason_leads_to_its_rules(page):
    eventually(lambda: page.texts("#drops button[value=firewall]"))
    page.wait_for("#alerts", "port 161")
    page.find("#drops button[value=firewall]").click()
    page.wait_for("#rules-title", "Rules that drop as firewall")
    expected = ["deny udp dst port 69", "log deny udp dst port 161"]
    eventually(lambda: page.texts("#rules code") == expected)
    eventually(lambda: figure(page.rows("#rules")[0][2]) > 0)
    page.find("#all-rules").click()
    page.wait_for("#rules", "default allow")


def test_chains_fold_and_many_start_folded(site, page):
    page.find(f"{OFFICE} .fold").click()
    page.wait_for(f"{OFFICE} .brief", "drops")
    assert len(page.texts("#chains .flow")) == 1
    page.find(f"{OFFICE} .fold").click()
    more = "".join(f"  - {{name: c{n}, from: lan, match: port {n}}}\n" for n in (1, 2, 3))
    site.change("PUT", "config", content=CHAINS.replace("chains:\n", f"chains:\n{more}"))
    try:
        page.wait_for("#chains h3", "c3")
        assert len(page.texts("#chains .flow")) == 1, "the one that the reader unfolded"
        page.find("#fold-all").click()
        assert page.texts("#chains .flow") == []
        page.find("#fold-all").click()
        assert len(page.texts("#chains .flow")) == 5
    finally:
        site.change("POST", "rollback")
    eventually(lambda: len(page.texts("#chains h3")) == 2)


def test_a_change_and_its_author_stay_in_sight_among_alerts(site, page):
    revision = site.change("PUT", "config", content=f"{CHAINS}# edited\n")["revision"]
    sender = site.client.socket(socket.AF_INET, socket.SOCK_DGRAM)
    (change,) = (e for e in site.change("GET", "events") if e.get("revision") == revision)

    def is_buried():
        for _ in range(500):
            sender.sendto(b"", ("203.0.113.7", 161))
        return site.change("GET", "events")[-1]["id"] > change["id"] + KEPT_EVENTS

    eventually(is_buried, 60)
    assert change in site.change("GET", "events")
    page.driver.refresh()
    page.wait_for("#events li", f"revision {revision} is live")
    assert "by admin token from 127.0.0.1" in page.wait_for("#changes li", f"rev. {revision}")


def test_polling_leaves_focus_and_selection_alone(page):
    def wait_for_a_poll():
        before = page.texts("#rules")
        eventually(lambda: page.texts("#rules") != before)

    field = page.find("#filter")
    field.clear()
    field.send_keys("udp port", Keys.SHIFT, Keys.LEFT * 4)
    wait_for_a_poll()
    assert page.driver.switch_to.active_element == field
    assert page.evaluate("getSelection().toString()") == "port"
    page.evaluate("getSelection().selectAllChildren(arguments[0])", page.find(f"{OFFICE} h3"))
    wait_for_a_poll()
    assert page.evaluate("getSelection().toString()") == "office"
    page.evaluate("getSelection().empty()")


def fits_the_screen(page):
    return page.evaluate("(root => root.scrollWidth <= root.clientWidth)(document.documentElement)")


def test_it_fits_wide_and_narrow_screens_in_light_and_dark(page):
    """Set P4CHAIN_SCREENSHOTS to a folder to see how it looks."""
    backgrounds = {}
    for width, scheme in ((375, "light"), (1280, "dark"), (1280, "light")):
        page.look_like(width, scheme)
        assert fits_the_screen(page)
        backgrounds[scheme] = page.find("body").value_of_css_property("background-color")
        if folder := os.environ.get("P4CHAIN_SCREENSHOTS"):
            page.screenshot(Path(folder, f"{scheme}-{width}.png"))
    if folder:
        top = page.evaluate(
            "document.querySelector('.columns').getBoundingClientRect().bottom + scrollY"
        )
        page.screenshot(Path(folder, "page.png"), round(top) + 12)  # for docs/api.md
    assert figure(backgrounds["dark"]) < 50 and figure(backgrounds["light"]) > 200


def test_it_follows_a_change_and_users_text_stays_text(site, page, failing_requests):
    long_name = "w" * 60
    text = CHAINS.replace("office", json.dumps(f"chain {MARKUP}"))
    text = text.replace("blocklist", json.dumps(f"function {MARKUP}"))
    text = text.replace("rules: [deny udp dst port 69]", f"file: {json.dumps(f'rules {MARKUP}')}")
    text += f"      - count: {{name: {long_name}, match: tcp}}\n" * 8
    files = {f"rules {MARKUP}": "deny udp dst port 69\n"}
    bundle = {"name": f"file {MARKUP}", "text": text, "files": files}
    revision = site.change("PUT", "bundle?confirm=60s", json=bundle)["revision"]
    try:
        page.wait_for("#notices", f"Revision {revision} is on trial")
        assert page.texts("#identity > *")[:2] == [f"file {MARKUP}", f"revision {revision}"]
        assert page.texts(f"{OFFICE} h3") == [f"chain {MARKUP}"]
        assert page.texts(f"{OFFICE} h4")[::12] == [f"function {MARKUP}", long_name]
        page.wait_for("#events", f"revision {revision} is live")
        page.wait_for("#rules", f"function {MARKUP} · rules {MARKUP}:1")
        page.submit("#packet", "udp 10.0.0.5:1 > 203.0.113.7:69")
        page.wait_for(".journey", f"function {MARKUP}")
        page.submit("#packet", "<img src=x>")
        page.wait_for("#explain-problem", "<img src=x>")
        page.submit("#filter", "udp")
        page.wait_for("#sessions", f"chain {MARKUP}")
        assert page.evaluate("[...document.images].map(i => i.src)") == [
            f"{ORIGIN}/static/icon.svg"
        ]
        for width in (375, 1280):
            page.look_like(width, "light")
            assert fits_the_screen(page)
    finally:
        site.change("POST", "rollback")
    page.wait_for(f"{OFFICE} h3", "office")
    assert page.texts("#notices p") == []


def test_it_asks_for_a_token_and_keeps_it_for_the_tab(page, failing_requests):
    page.evaluate("sessionStorage.clear()")
    page.driver.refresh()
    page.wait_for("#token-form", "needs a token")
    assert page.driver.switch_to.active_element == page.find("#token")
    assert page.texts("#dashboard") == []
    page.submit("#token", "two wörds")
    page.wait_for("#token-problem", "not a token")
    page.submit("#token", "not-the-right-token")
    assert "--token-file or --read-token-file" in page.wait_for("#token-problem", "refused")
    page.submit("#token", READ_TOKEN)
    page.wait_for("#state", "Live")
    page.driver.refresh()
    page.wait_for("#state", "Live")
    assert page.texts("#token-form") == [] and page.evaluate("localStorage.length") == 0


def test_it_blames_a_frozen_data_plane_and_forgets_its_sessions(site, page, failing_requests):
    page.submit("#filter", "10.0.0.5")
    eventually(lambda: page.rows("#sessions"))
    page.submit("#packet", "tcp 10.0.0.5 > 203.0.113.7:80")
    page.wait_for(".journey", "Leaves")
    pid = int(re.findall(r"process (\d+)", site.process.log.read_text())[-1])
    frozen = os.pidfd_open(pid)
    signal.pidfd_send_signal(frozen, signal.SIGSTOP)
    try:
        assert "The controller itself answers" in page.wait_for("#notices", "data plane")
        assert page.texts("#state") in (["Not ready"], ["Out of date"])
    finally:
        with contextlib.suppress(ProcessLookupError):
            signal.pidfd_send_signal(frozen, signal.SIGKILL)
        os.close(frozen)
    page.wait_for("#sessions", "Search again")
    assert page.texts(".journey") == []
    eventually(lambda: page.texts("#state") == ["Live"], 60)
    flowing_edges(page, OFFICE)


@pytest.mark.long
def test_it_says_when_the_controller_is_gone_and_recovers(site, page, failing_requests):
    page.submit("#filter", "10.0.0.5")
    eventually(lambda: page.rows("#sessions"))
    assert stop(site.process, signal.SIGINT) == 0
    page.wait_for("#notices", "The controller is not answering")
    assert page.texts("#state") == ["No answer"]
    site.start_controller()
    page.wait_for("#state", "Live")
    assert page.texts("#notices p") == [] and page.rows("#sessions") == []
    assert len(flowing_edges(page, OFFICE)) == 6
    assert sum("Running on" in line for line in page.texts("#events li")) == 1
