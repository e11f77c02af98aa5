"""SOCKS finds names as the C library does, by the box's own hosts file and resolv.conf."""

import contextlib
import shlex
import socket
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest
from scapy.layers.dns import DNS, DNSRR

from tests.support.namespaces import Network, eventually
from tests.support.shared import P4CHAIN
from tests.support.three_hosts import PORTS, SERVER, three_hosts

pytestmark = pytest.mark.xdist_group("resolver")

OTHER, SIX = "203.0.113.8", "2001:db8::7"
CHAINS = f"""
version: 1
{PORTS}
chains:
  - from: lan
    functions:
      - socks: {{service: ["tcp 10.0.0.1:1080", "tcp [2001:db8:1::1]:1080"]}}
      - firewall: {{rules: [reject dst net 198.51.100.0/24, allow tcp]}}
"""
RESOLV_CONF = "nameserver 127.0.0.1\nsearch one.test two.test\n"
FILES = {
    "resolv.conf": RESOLV_CONF,
    "hosts": f"{OTHER} listed.test nickname\n",
    "nsswitch.conf": "hosts: files dns\n",
}
ZONE = {
    "plain.test": [SERVER, SIX],
    "plain.test.one.test": [OTHER],
    "listed.test": [SERVER, SIX],
    "both.one.test": [SERVER],
    "both.two.test": [OTHER],
    "second.two.test": [OTHER],
    "mixed.one.test": [SIX],
    "mixed.two.test": [OTHER],
    "long.test": [SERVER],
    "eight.test": [*(f"198.51.100.{n}" for n in range(1, 8)), SERVER],
}
A, AAAA, NAME_ERROR, SERVER_FAILURE = 1, 28, 3, 2
NO_HOST = 4
FAMILIES = {4: socket.AF_INET, 6: socket.AF_INET6}
GETADDRINFO = f"{sys.executable} -Sc 'import socket, sys; print(socket.getaddrinfo(sys.argv[1].encode(), 80, int(sys.argv[2]))[0][4][0])'"


class NameServer:
    """On the box's loopback. While it is silent, it keeps the queries to answer later."""

    def __init__(self, network, box):
        self.asked, self.held, self.is_silent, self._lock = [], [], False, threading.Lock()
        self._udp, self._tcp = box.socket(socket.AF_INET, socket.SOCK_DGRAM), box.socket()
        for end in (self._udp, self._tcp):
            end.bind(("127.0.0.1", 53))
        self._tcp.listen()
        threads = network.enter_context(ThreadPoolExecutor(2))
        network.callback((stopping := threading.Event()).set)

        def serve(end, step):
            end.settimeout(0.1)
            while not stopping.is_set():
                with contextlib.suppress(TimeoutError):
                    step()

        threads.submit(serve, self._udp, self._take_datagram)
        threads.submit(serve, self._tcp, self._take_connection)

    def _take_datagram(self):
        data, sender = self._udp.recvfrom(1500)
        self.asked.append(name := name_in(query := DNS(data)))
        with self._lock:
            if self.is_silent:
                self.held.append((query, sender))
            else:
                self._udp.sendto(answer(query, is_cut=name == "long.test"), sender)

    def _take_connection(self):
        with self._tcp.accept()[0] as end:
            size = int.from_bytes(end.recv(2, socket.MSG_WAITALL))
            data = answer(DNS(end.recv(size, socket.MSG_WAITALL)))
            end.sendall(len(data).to_bytes(2) + data)

    def answer_held(self):
        with self._lock:
            self.is_silent = False
            for query, sender in self.held:
                self._udp.sendto(answer(query), sender)


def name_in(query):
    return query.qd[0].qname.decode().removesuffix(".").lower()


def answer(query, is_cut=False):
    name, kind = name_in(query), query.qd[0].qtype
    known = [SERVER] if name.startswith("held") else ZONE.get(name, [])
    records = [
        DNSRR(rrname=query.qd[0].qname, type=kind, ttl=60, rdata=address)
        for address in known
        if kind == (AAAA if ":" in address else A) and not is_cut
    ]
    code = 0 if known else SERVER_FAILURE if name == "broken.test" else NAME_ERROR
    return bytes(DNS(id=query.id, qr=1, ra=1, tc=is_cut, rcode=code, qd=query.qd, an=records))


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    with Network(folder := tmp_path_factory.mktemp("resolver")) as network:
        client, box, server = three_hosts(network)
        server.configure("eth0", f"{OTHER}/24", gateways=["203.0.113.1"])
        server.serve_nginx("listen 80; listen [::]:80; return 200 $server_addr;")
        for name, text in (FILES | {"chains.yaml": CHAINS}).items():
            (folder / name).write_text(text)

        def with_files(line):
            """`ip netns exec` gives each command mounts of its own."""
            mounts = [f"mount --bind {folder}/{name} /etc/{name}" for name in FILES]
            return f"sh -c {shlex.quote(' && '.join([*mounts, f'exec {line}']))}"

        names = NameServer(network, box)
        process = box.start(
            with_files(f"{P4CHAIN} run {folder}/chains.yaml --state {folder}/state")
        )
        eventually(lambda: "Running on" in process.log.read_text())
        yield SimpleNamespace(
            client=client,
            names=names,
            folder=folder,
            ask_libc=lambda words: box.attempt(with_files(f"{GETADDRINFO} {words}")).stdout,
        )


@pytest.fixture
def site(running):
    for name, text in FILES.items():
        (running.folder / name).write_text(text)
    running.names.asked.clear()
    running.names.held.clear()
    running.names.is_silent = False
    return running


def ask(site, name, family=4):
    end = site.client.socket(FAMILIES[family])
    end.settimeout(60)
    end.connect(("10.0.0.1" if family == 4 else "2001:db8:1::1", 1080))
    end.sendall(b"\5\1\0\5\1\0\3%c%s\0\x50" % (len(name), name.encode()))
    return end


def reached(end):
    """The address that the proxy has connected to, or None if it knows no such host."""
    with end, end.makefile("rb") as file:
        if (reply := file.read(6)[3]) == NO_HOST:
            return None
        assert reply == 0
        end.sendall(b"GET / HTTP/1.0\r\n\r\n")
        return file.read().rpartition(b"\n")[2].decode()


@pytest.mark.parametrize(
    ("name", "family", "address"),
    [
        ("plain.test", 4, SERVER),
        ("Plain.Test.", 4, SERVER),
        ("plain.test", 6, SIX),
        ("listed.test", 4, OTHER),
        ("listed.test", 6, SIX),
        ("nickname", 4, OTHER),
        ("both", 4, SERVER),
        ("both.", 4, None),
        ("second", 4, OTHER),
        ("mixed", 4, OTHER),
        ("broken.test.", 4, None),
        ("long.test", 4, SERVER),
        ("mixed.one.test", 4, None),
        ("absent.test", 4, None),
        ("a..test", 4, None),
        (OTHER, 4, OTHER),
        (SIX, 4, None),
    ],
)
def test_a_name_leads_where_the_c_library_says(site, name, family, address):
    assert reached(ask(site, name, family)) == address
    assert site.ask_libc(f"{name} {FAMILIES[family]}").strip() == (address or "")


def test_a_names_addresses_are_tried_in_turn(site):
    assert reached(ask(site, "eight.test")) == SERVER


def test_changes_to_the_files_hold_from_the_next_query(site):
    assert [reached(ask(site, name)) for name in ("plain.test", "nickname")] == [SERVER, OTHER]
    (site.folder / "resolv.conf").write_text(f"{RESOLV_CONF}options ndots:2\n")
    (site.folder / "hosts").write_text(f"{SERVER} nickname\n")
    assert [reached(ask(site, name)) for name in ("plain.test", "nickname")] == [OTHER, SERVER]


def test_the_next_server_is_asked_when_one_is_down(site):
    (site.folder / "resolv.conf").write_text(f"nameserver 127.0.0.2\n{RESOLV_CONF}")
    assert reached(ask(site, "plain.test")) == SERVER


def test_a_silent_server_is_asked_as_often_as_resolv_conf_says(site):
    (site.folder / "resolv.conf").write_text(f"{RESOLV_CONF}options timeout:1 attempts:3\n")
    site.names.is_silent = True
    assert reached(ask(site, "held.test.")) is None
    assert site.names.asked == ["held.test"] * 3


def test_64_queries_are_open_at_a_time_and_hold_up_no_other_connection(site):
    (site.folder / "resolv.conf").write_text(f"{RESOLV_CONF}options timeout:30\n")
    site.names.is_silent = True
    ends = [ask(site, f"held{n}.test") for n in range(70)]
    eventually(lambda: len(site.names.held) >= 64)
    assert reached(ask(site, SERVER)) == SERVER
    assert len({sender for _, sender in site.names.held}) == len(site.names.asked) == 64
    ends.pop(0).close()  # an answer then comes for a client that has gone
    site.names.answer_held()
    assert [reached(end) for end in ends] == [SERVER] * 69
