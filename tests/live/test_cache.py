"""`cache`, between raw HTTP clients and a server that answers as each test says."""

import contextlib
import http.client
import itertools
import json
import socket
import threading
import time
from email.utils import formatdate

import pytest

from tests.support.namespaces import Network, eventually
from tests.support.shared import P4CHAIN
from tests.support.three_hosts import PORTS, SERVER, three_hosts

pytestmark = pytest.mark.xdist_group("cache")

CHAINS = f"""version: 1
{PORTS}
chains:
  - name: web
    from: lan
    functions:
      - cache: {{memory: 2MiB, largest: 300KiB}}
      - nat: {{address: 203.0.113.2}}
"""
FRESH = "Cache-Control: max-age=600"
_paths = itertools.count()


def message(line, *fields, body=b""):
    return "".join(f"{text}\r\n" for text in (line, *filter(None, fields), "")).encode() + body


def ok(*fields, body=b"first", status="200 OK"):
    return message(f"HTTP/1.1 {status}", *fields, f"Content-Length: {len(body)}", body=body)


def date(seconds):
    return formatdate(time.time() + seconds, usegmt=True)


class Site:
    """An answer is bytes, or a function of the server's socket. None closes the connection."""

    def __init__(self, network):
        self.client, self.box, server = three_hosts(network)
        self.folder, self.answers, self.asked = network.folder, [], []
        server.run("ip address add 203.0.113.8/24 dev eth0")
        self._listener = server.socket()
        self._listener.bind(("", 80))
        self._listener.listen()
        network.callback(self._listener.shutdown, socket.SHUT_RDWR)
        threading.Thread(target=self._accept, daemon=True).start()
        self.box.run_p4chain(CHAINS, f"--cores 2 --state {network.folder}/state")

    def _accept(self):
        with contextlib.suppress(OSError):
            while True:
                end = self._listener.accept()[0]
                threading.Thread(target=self._serve, args=(end,), daemon=True).start()

    def _serve(self, end):
        with end, contextlib.suppress(OSError), end.makefile("rb", 0) as file:
            while head := b"".join(itertools.takewhile(bytes.strip, file)):
                self.asked.append(head.decode())
                answer = self.answers.pop(0) if self.answers else ok(body=b"second")
                if (answer := answer(end) if callable(answer) else answer) is None:
                    return
                end.sendall(answer)

    def begin(self, *answers):
        self.path, self.answers, self.asked = f"/{next(_paths)}", list(answers), []
        self.end = self.connect()

    def connect(self, address=SERVER):
        end = self.client.socket()
        end.settimeout(20)
        end.connect((address, 80))
        return end

    def get(self, *fields, method="GET", host="a.test", path="", end=None, body=b""):
        end = end or self.end
        end.sendall(
            message(f"{method} {path or self.path} HTTP/1.1", f"Host: {host}", *fields, body=body)
        )
        response = http.client.HTTPResponse(end, method=method)
        response.begin()
        response.body = response.read()
        return response

    def command(self, words):
        return self.box.attempt(f"{P4CHAIN} {words}")


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    with Network(tmp_path_factory.mktemp("cache")) as network:
        yield Site(network)


@pytest.mark.parametrize(
    ("asking", "fields", "again", "is_hit"),
    [
        ("", [FRESH], "", True),
        ("", ['cache-control: Public, MAX-AGE="600"'], "", True),
        ("", ["Cache-Control: s-maxage=600, max-age=0"], "", True),
        ("", ["Cache-Control: s-maxage=0, max-age=600"], "", False),
        ("", ["Cache-Control: max-age=99999999999999999999999"], "", True),
        ("", ["Cache-Control: max-age=-1"], "", False),
        ("", [FRESH, "Cache-Control: max-age=0"], "", False),
        ("", ['Cache-Control: x="a, max-age=600"'], "", False),
        ("", [FRESH, "Age: 599000"], "", False),
        ("", [FRESH, f"Date: {date(-7200)}"], "", False),
        ("", [f"Expires: {date(86400)}"], "", True),
        ("", ["Expires: Sun Nov  6 08:49:37 2095"], "", True),
        ("", ["Expires: Sunday, 06-Nov-67 08:49:37 GMT"], "", True),
        ("", ["Expires: 0", f"Last-Modified: {date(-(10**6))}"], "", False),
        ("", [f"Last-Modified: {date(-(10**6))}"], "", True),
        ("Cookie: a=b", [f"Last-Modified: {date(-(10**6))}"], "Cache-Control: max-stale", False),
        ("", [], "", False),
        ("", [FRESH + ", private"], "", False),
        ("", [FRESH + ', private="X-User"'], "", False),
        ("", [FRESH, "Cache-Control: no-store"], "", False),
        ("", [FRESH + ", no-cache"], "", False),
        ("", [FRESH, "Set-Cookie: a=b"], "", False),
        ("", [FRESH, "Vary: *"], "", False),
        ("Authorization: Basic eDp5", [FRESH + ", public"], "", False),
        ("Cache-Control: no-store", [FRESH], "", False),
        ("", [FRESH], "Authorization: Basic eDp5", False),
        ("", [FRESH], "Cache-Control: no-cache", False),
        ("", [FRESH], "Pragma: no-cache", False),
        ("", [FRESH], "Cache-Control: max-age=0", False),
        ("", [FRESH], "Range: bytes=0-1", False),
        ("", [FRESH, "Age: 100"], "Cache-Control: max-age=300", True),
        ("", [FRESH], "Cache-Control: min-fresh=700", False),
        ("", [FRESH, "Age: 700"], "Cache-Control: max-stale=500", True),
        ("", [FRESH, "Age: 700"], "Cache-Control: max-stale=50", False),
        ("", [FRESH + ", must-revalidate", "Age: 700"], "Cache-Control: max-stale", False),
        ("Accept-Language: de", [FRESH, "Vary: accept-language"], "Accept-Language: de", True),
        ("Accept-Language: de", [FRESH, "Vary: X, Accept-Language"], "Accept-Language: en", False),
        ("X:", [FRESH, "Vary: X"], "", False),
    ],
    ids=itertools.count(),
)
def test_what_is_answered_from_the_store(site, asking, fields, again, is_hit):
    site.begin(ok(*fields))
    assert site.get(asking).body == b"first"
    assert site.get(again, end=site.connect()).body == (b"first" if is_hit else b"second")


@pytest.mark.parametrize(
    ("status", "is_hit"),
    [("404 No", True), ("302 Found", True), ("206 Part", False), ("299 X", False)],
)
def test_only_statuses_that_it_knows_are_kept(site, status, is_hit):
    site.begin(ok(FRESH, status=status))
    assert [site.get().body for _ in range(2)][1] == (b"first" if is_hit else b"second")


def test_a_hit_has_its_age_and_no_fields_of_another_hop(site):
    fields = FRESH, "Age: 50", "Connection: X-Hop", "X-Hop: 1", "Transfer-Encoding: chunked"
    site.begin(
        message("HTTP/1.1 200 OK", *fields, body=b"2\r\nab\r\n1;x=y\r\nc\r\n0\r\nT: 1\r\n\r\n")
    )
    miss, hit, head = site.get(), site.get(), site.get(method="HEAD")
    assert (miss.body, hit.body, head.body, len(site.asked)) == (b"abc", b"abc", b"", 1)
    assert miss.headers["Cache-Status"] == "p4chain; fwd=miss"
    assert hit.headers["Cache-Status"] == "p4chain; hit" and 50 <= int(hit.headers["Age"]) < 90
    assert set(hit.headers) == {"Cache-Control", "Date", "Content-Length", "Age", "Cache-Status"}
    assert head.headers["Content-Length"] == "3"


def test_neither_a_name_nor_an_address_can_poison_another(site):
    site.begin(ok(FRESH), ok(FRESH, body=b"other"))
    site.get(end=site.connect("203.0.113.8"))
    assert site.get().body == b"other"
    for host, path in (("b.test", ""), ("a.test:81", ""), ("a.test", site.path + "?")):
        assert site.get(host=host, path=path).body == b"second"


def test_a_stale_response_is_revalidated_and_updated(site):
    stale = ok(FRESH, "Age: 700", 'ETag: "v1"', "X-Old: 1", "X-Both: 1")
    site.begin(stale, message("HTTP/1.1 304 Same", FRESH, "X-Both: 2", "Content-Length: 77"))
    site.get()
    for response in (site.get('If-None-Match: "other"'), site.get()):
        assert (response.body, response.headers["X-Old"], response.headers["X-Both"]) == (
            b"first",
            "1",
            "2",
        )
    assert len(site.asked) == 2 and 'If-None-Match: "v1"' in site.asked[1]


@pytest.mark.parametrize("field", ["Set-Cookie: a=b", "Cache-Control: private, max-age=600"])
def test_a_304_can_make_a_response_private(site, field):
    site.begin(ok(FRESH, "Age: 700", 'ETag: "v1"'), message("HTTP/1.1 304 Same", field))
    site.get()
    assert field in str(site.get().headers) and site.get().body == b"second"


def test_a_clients_own_conditions_are_answered(site):
    site.begin(ok(FRESH, 'ETag: "v1"', f"Last-Modified: {date(-500)}"))
    site.get()
    conditions = ['If-None-Match: "a", W/"v1"', 'If-None-Match: "v2"']
    conditions += [f"If-Modified-Since: {date(n)}" for n in (-100, -900)]
    assert [site.get(own).status for own in conditions] == [304, 200, 304, 200]
    assert len(site.asked) == 1
    assert site.get("Cache-Control: only-if-cached", path="/none").status == 504


@pytest.mark.parametrize(("status", "then"), [("200 OK", b"second"), ("403 No", b"first")])
def test_a_successful_change_invalidates(site, status, then):
    site.begin(ok(FRESH), lambda end: end.recv(4, socket.MSG_WAITALL) and ok(status=status))
    site.get()
    site.get("Content-Length: 4", method="POST", body=b"news")
    assert site.get().body == then


def test_pipelined_hits_and_misses_keep_their_order(site):
    site.begin(ok(FRESH, body=b"<1>"), ok(body=b"<2>"), ok(body=b"<3>"))
    paths = [site.path, "/x", site.path, "/y"]
    requests = [message(f"GET {path} HTTP/1.1", "Host: a.test") for path in paths]
    site.end.sendall(b"\r\n".join(requests))
    site.end.shutdown(socket.SHUT_WR)
    answers = site.end.makefile("rb").read()
    assert [part[:1] for part in answers.split(b"<")[1:]] == [b"1", b"2", b"1", b"3"]


def test_continue_and_upgrades_pass(site):
    def after_the_body(end):
        end.sendall(message("HTTP/1.1 100 Continue"))
        return ok(body=end.recv(4, socket.MSG_WAITALL))

    def echo(end):
        end.sendall(message("HTTP/1.1 101 Go", "Upgrade: x"))
        end.sendall(end.recv(99))

    site.begin(after_the_body, echo)
    site.end.sendall(message("PUT / HTTP/1.1", "Expect: 100-continue", "Content-Length: 4"))
    assert site.end.recv(99).startswith(b"HTTP/1.1 100")
    site.end.sendall(b"body" + message("GET / HTTP/1.1", "Upgrade: x") + b"\0raw")
    answers = site.end.makefile("rb").read()
    assert b"bodyHTTP/1.1 101" in answers and answers.endswith(b"\r\n\r\n\0raw")


def test_another_protocol_passes_whole(site):
    site.begin(b"\1answer")
    site.end.sendall(b"SSH-2.0-x\r\n\r\n")
    assert site.end.recv(99) == b"\1answer" and site.asked == ["SSH-2.0-x\r\n"]


def test_the_servers_connection_is_opened_anew(site):
    site.begin(ok(), None, lambda end: end.sendall(ok(body=b"last")), ok(body=b"anew"), None)
    assert [site.get().body for _ in range(3)] == [b"first", b"last", b"anew"]
    assert site.get(method="DELETE").status == 502 and len(site.asked) == 5


@pytest.mark.parametrize("framing", ["Content-Length: 9", "Transfer-Encoding: chunked"])
def test_a_response_that_is_cut_short_is_not_kept(site, framing):
    site.begin(lambda end: end.sendall(message("HTTP/1.1 200 OK", FRESH, framing, body=b"1\r\na")))
    with pytest.raises((ConnectionResetError, http.client.IncompleteRead)):
        site.get()
    assert site.get(end=site.connect()).body == b"second"


def test_old_clients_and_servers_end_by_closing(site):
    site.begin(lambda end: end.sendall(message("HTTP/1.0 200 OK", FRESH, body=b"all")), ok(FRESH))
    assert site.get().body == b"all"
    for _ in range(2):
        (end := site.connect()).sendall(message(f"GET {site.path} HTTP/1.0"))
        assert end.makefile("rb").read().endswith(b"first")


@pytest.mark.parametrize("fields", [("Content-Length: 1", "Content-Length: 2"), ("Host: b",)])
def test_a_request_that_could_be_read_two_ways_reaches_no_server(site, fields):
    site.begin()
    assert site.get(*fields).status == 400 and not site.asked


def figures(site):
    (record,) = json.loads(site.box.fetch("http://127.0.0.1:8080/v1/caches").stdout)
    return record


def test_memory_is_bounded_and_the_least_used_give_way(site):
    body = bytes(250 << 10)
    site.begin(*[ok(FRESH, body=body)] * 20, ok(FRESH, body=body * 2))
    for number in range(20):
        site.get(path=f"/large/{number}")
        assert site.get(path="/large/0").body == body
    assert site.get().body == body * 2 and site.get().body == b"second"
    assert site.get(path="/large/19").body == body and site.get(path="/large/1").body == b"second"
    assert 1 << 20 < figures(site)["bytes"] <= 2 << 20 and figures(site)["evictions"] > 10


def test_purging(site):
    site.begin(*[ok(FRESH)] * 4)
    paths = ["/p/a", "/p/a/b", "/p/c?d", "/q"]

    def kept():
        return [path for path in paths if site.get(path=path).body == b"first"]

    assert kept() == paths
    assert site.command("cache --purge http://A.test/p/a").stdout == "Purged 1 response.\n"
    assert kept() == paths[1:]
    answer = site.box.fetch("http://127.0.0.1:8080/v1/caches?url=a.test/p/*", "-X DELETE")
    assert json.loads(answer.stdout) == {"purged": 2} and kept() == ["/q"]
    assert site.command("cache --purge 'no url'").returncode == 2
    assert site.command("cache --purge * --chain other").returncode == 2
    (path := site.folder / "moved.yaml").write_text("# One line more.\n" + CHAINS)
    assert site.command(f"apply {path}").returncode == 0
    site.end = site.connect()
    assert kept() == ["/q"] and "hits" in site.command("cache").stdout
    assert (
        'p4chain_cache_bytes{chain="web"' in site.box.fetch("http://127.0.0.1:8080/metrics").stdout
    )
    assert site.command("cache --purge *").returncode == 0
    eventually(lambda: figures(site)["bytes"] == 0)


def test_a_purge_keeps_out_what_was_under_way(site):
    site.begin(lambda _: site.command(f"cache --purge a.test{site.path}") and ok(FRESH))
    assert [site.get().body for _ in range(2)] == [b"first", b"second"]
