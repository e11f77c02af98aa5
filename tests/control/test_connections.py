"""The API's deadlines and limits, and its answers while the data plane gives none."""

import contextlib
import re
import resource
import select
import socket
import ssl
import threading
from pathlib import Path

import httpx
import pytest

from p4chain.api import connections
from p4chain.api.access import Access
from tests.support.box import WIRE, wire
from tests.support.browser import inside
from tests.support.certificates import make_certificates
from tests.support.namespaces import Network, eventually
from tests.support.service import NOBODY, Service, sockets_of
from tests.support.shared import P4CHAIN

TOKEN = "admin-token-0123456789"
LIVE = wire("firewall").replace(WIRE, "ports: {lan: {device: lan}, wan: {device: wan}}")
HALF_A_HEAD = b"GET /readyz HTTP/1.1\r\nHo"
HALF_A_BODY = b"PUT /healthz HTTP/1.1\r\nHost: localhost\r\nContent-Length: 99\r\n\r\nx"


def whole(path):
    return f"GET {path} HTTP/1.1\r\nHost: localhost\r\n\r\n".encode()


@pytest.fixture
def file(tmp_path):
    (tmp_path / "chains.yaml").write_text(wire("firewall: {rules: [allow tcp]}"))
    return tmp_path / "chains.yaml"


@pytest.fixture
def connect():
    """Sends something, and leaves the connection open."""
    with contextlib.ExitStack() as stack:

        def connect(port, data):
            link = stack.enter_context(socket.create_connection(("127.0.0.1", port), 20))
            link.sendall(data)
            return link

        yield connect


def is_hung_up(link):
    """Without reading from it."""
    (poll := select.poll()).register(link, select.POLLRDHUP)
    return bool(poll.poll(0))


@pytest.fixture
def box(tmp_path):
    with Network(tmp_path) as network:
        box, other = network.hosts("box", "other")
        for name in ("lan", "wan"):
            network.join(box, name, other, name)
            other.configure(name)
        yield box


def test_a_flood_of_half_sent_requests_locks_nobody_out(box, connect):
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    process = box.run_p4chain(LIVE)
    resource.prlimit(process.pid, resource.RLIMIT_NOFILE, (1024, 1024))

    def used(what):
        return len(list(Path(f"/proc/{process.pid}/{what}").iterdir()))

    descriptors, threads = used("fd"), used("task")
    with inside(box):
        slow = connect(8080, whole("/v1/status")[:-2])
        kinds = [HALF_A_HEAD, HALF_A_BODY, b"", whole("/metrics"), whole("/v1/status")]
        # Many users at once, as one has who owns a range of subordinate ids.
        for number in range(1100):
            with sockets_of(NOBODY if number % 2 else 100_000 + number):
                connect(8080, kinds[number % len(kinds)])
        slow.sendall(b"\r\n")
        assert slow.recv(100).startswith(b"HTTP/1.1 200")
        for number in range(1100):
            connect(8080, kinds[number % 3])
        with httpx.Client(base_url="http://127.0.0.1:8080", trust_env=False, timeout=60) as http:
            rules = f"/v1/chains/{http.get('/v1/chains').json()[0]['name']}/functions/1/rules"
            assert http.post(rules, json={"rule": "deny udp"}).is_success
        with sockets_of(NOBODY):
            assert connect(8080, whole("/readyz")).recv(100).startswith(b"HTTP/1.1 200")
    assert used("fd") <= descriptors + 2 * connections.MAX_CONNECTIONS + 10
    assert used("task") <= threads + 50


def test_the_metrics_count_the_lines_that_the_log_did_not_take(box, tmp_path):
    (tmp_path / "chains.yaml").write_text(LIVE)
    box.start(f"sh -c 'exec {P4CHAIN} run {tmp_path}/chains.yaml >/dev/full'")
    dropped = re.compile(r"^p4chain_log_dropped_lines_total [1-9]", re.MULTILINE)
    eventually(lambda: dropped.search(box.fetch("http://127.0.0.1:8080/metrics").stdout), 60)


@pytest.fixture
def impatient(monkeypatch):
    for name in ("HEAD_SECONDS", "STALL_SECONDS"):
        monkeypatch.setattr(connections, name, 1)


def test_whoever_stalls_is_hung_up_on(file, switches, connect, impatient):
    file.write_text(file.read_text() + f"# {'x' * 1000}\n" * 4000)
    with Service(file, switches()) as service:
        port = httpx.URL(service.url).port
        stream = connect(port, whole("/v1/events")[:-2] + b"Accept: text/event-stream\r\n\r\n")
        starts = (b"", HALF_A_HEAD, HALF_A_BODY, whole("/readyz"), whole("/readyz") + HALF_A_HEAD)
        stalled = [connect(port, data) for data in starts]
        deaf, trickling = connect(port, whole("/v1/config")), connect(port, HALF_A_HEAD)

        def trickle():
            with contextlib.suppress(OSError):
                trickling.send(b"x")
            return is_hung_up(trickling)

        eventually(trickle)
        eventually(lambda: all(map(is_hung_up, stalled)))
        own = f":{port:04X} 0100007F:{deaf.getsockname()[1]:04X} 01 "
        eventually(lambda: own not in Path("/proc/net/tcp").read_text())
        assert not is_hung_up(stream), "it has no deadline while it is being answered"
        assert service.http.get("/v1/config").text == file.read_text()


def test_a_tls_handshake_has_a_deadline_and_a_token_outlasts_a_flood(
    file, switches, tmp_path, connect, monkeypatch
):
    make_certificates(tmp_path, "api")
    access = Access("127.0.0.1:0", TOKEN, "", tmp_path / "api.pem", tmp_path / "api.key")
    context = ssl.create_default_context(cafile=tmp_path / "ca.pem")
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    headers = {"Authorization": f"Bearer {TOKEN}", "Accept": "text/event-stream"}
    with (
        Service(file, switches(), access) as service,
        httpx.Client(base_url=service.url, verify=context, trust_env=False) as http,
        sockets_of(NOBODY),
        http.stream("GET", "/v1/events", headers=headers) as events,
    ):
        monkeypatch.setattr(connections, "HEAD_SECONDS", 1)
        flood = [connect(httpx.URL(service.url).port, b"\x16\3\1") for _ in range(300)]
        eventually(lambda: all(map(is_hung_up, flood)))
        service.controller.events.tell("warning", "still here")
        assert any("still here" in line for line in events.iter_lines())


def test_health_and_the_page_answer_while_requests_pile_up_behind_the_data_plane(
    file, switches, connect
):
    with Service(file, switches()) as service:
        port, threads = httpx.URL(service.url).port, threading.active_count()
        before = service.get("/v1/status")
        assert "p4chain_sessions 0" in service.http.get("/metrics").text
        change = b"POST /v1/rollback HTTP/1.1\r\nHost: localhost\r\nContent-Length: 0\r\n\r\n"
        with service.controller.reconciler.lock:  # as by a call that does not return
            waiting = [connect(port, whole("/v1/counters")) for _ in range(50)]
            waiting += [connect(port, data) for data in (change, whole("/metrics")) * 30]
            for path in (
                "/readyz",
                "/",
                "/static/main.js",
                "/v1/events",
                "/v1/history",
                "/v1/chains",
            ):
                assert service.http.get(path, timeout=20).is_success
            assert service.get("/v1/status")["switches"] == before["switches"]
            metrics = service.http.get("/metrics").text
            assert "p4chain_sessions 0" in metrics
            assert float(metrics.split("\np4chain_counters_age_seconds ")[1].split()[0]) >= 2
            assert threading.active_count() < threads + 40
        assert all(link.recv(100).startswith(b"HTTP/1.1 200") for link in waiting[:50])
