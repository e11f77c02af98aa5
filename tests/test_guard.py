"""AF_XDP ports and their guard, with the model as the judge."""

import random
import re
import socket
from pathlib import Path

import pytest
from scapy.layers.inet import UDP
from scapy.layers.l2 import Dot1Q, Ether

from p4chain.model.box import Model
from p4chain.reports import statistics_record
from p4chain.traffic import Frame, Kind
from tests.support.box import START, config_of
from tests.support.namespaces import Network, eventually, stop
from tests.support.packets import reply_to, tcp, udp
from tests.support.shared import P4CHAIN
from tests.support.wires import Wires

pytestmark = pytest.mark.xdist_group("guard")

WIRE = """
version: 1
ports: {lan: {device: lan0}, wan: {device: wan0%s}}
chains:
  - {from: lan, to: wan, functions: [firewall: {rules: [%s]}]}
"""
ROUTER = """
version: 1
ports:
  lan: {device: lan0, address: [10.0.0.1/24, "2001:db8:1::1/64"]}
  wan: {device: wan0, address: 203.0.113.1/24}
chains:
  - from: [lan, wan]
    functions:
      - firewall: {rules: [allow from lan and tcp]}
      - nat: {address: 203.0.113.1, match: to wan}
"""


@pytest.fixture
def wires(tmp_path):
    with Network(tmp_path) as network:
        made = Wires(network, ["lan0", "wan0"])
        made.box.set("ipv6/conf/all/disable_ipv6", 1)
        made.take()
        yield made


def passing(wires, place, frame):
    """What comes of it, once the box has counted it."""
    before = wires.box.counters()["in"]
    wires.put(place, frame)
    eventually(lambda: wires.box.counters()["in"] > before)
    return [Ether(data) for _, data in wires.take(0.05)]


def random_rules(chance, count):
    for _ in range(count):
        a, port = chance.randrange(16), chance.randrange(64)
        net = chance.choice([f"10.{a}.0.0/16", f"10.{a}.{port}.0/24", f"2001:db8:{a}::/48"])
        test = chance.choice([f"udp dst port {port}", f"tcp dst portrange {port}-{port + 2}"])
        yield f"'{chance.choice(['allow', 'deny'])} {chance.choice(['src', 'dst'])} net {net} and {test}'"


def random_packet(chance):
    is_ipv6 = chance.random() < 0.4
    ends = [
        (f"[2001:db8:{a}::{b}]" if is_ipv6 else f"10.{a}.{b}.1") + f":{chance.randrange(1, 64)}"
        for a, b in ((chance.randrange(16), chance.randrange(64)) for _ in "sd")
    ]
    return chance.choice([tcp, udp])(*ends)


def test_the_guard_drops_and_counts_what_the_model_does(wires, tmp_path):
    chance = random.Random(1)
    text = WIRE % ("", ", ".join(random_rules(chance, 700)))
    process = wires.box.run_p4chain(text, "--cores 2")
    assert "lan0 uses AF_XDP" in process.log.read_text()
    model = Model(config := config_of(text))

    def send(place, frames):
        events = [e for f in frames for e in model.receive(Frame(START, place, bytes(f)))]
        for frame in frames:
            wires.put(place, frame)
        eventually(lambda: wires.box.counters()["in"] == model.statistics.received)
        expected = sorted((e.port, e.data) for e in events if e.kind == Kind.SENT)
        assert sorted(wires.take(0.1)) == expected

    requests = [random_packet(chance) for _ in range(300)]
    send(0, requests)
    send(1, [reply_to(request) for request in requests])
    expected, got = statistics_record(config, model.statistics), wires.box.counters()
    assert got["dropped"] == expected["dropped"] and got["out"]["lan"] > 10
    assert [(r["rule"], r["bytes"]) for r in got["rules"]] == [
        (r["rule"], r["bytes"]) for r in expected["rules"]
    ]
    assert got["guarded"] >= sum(got["dropped"].values()) - 1 > 200

    # A change swaps the guard, and keeps its counts and the sessions that it spares.
    (tmp_path / "new.yaml").write_text(WIRE % ("", "deny udp dst port 99, allow all"))
    wires.box.run(f"{P4CHAIN} apply {tmp_path}/new.yaml")
    assert passing(wires, 0, udp("10.0.0.1:9", "10.0.0.2:99")) == []
    (request,) = passing(wires, 0, udp("10.0.0.1:9", "10.0.0.2:98"))
    wires.box.run(f"{P4CHAIN} scale 1")
    assert passing(wires, 1, reply_to(request))
    assert wires.box.counters()["guarded"] == got["guarded"] + 1
    wires.box.run(f"{P4CHAIN} sessions --delete udp")
    assert passing(wires, 1, reply_to(request)) == []
    assert wires.box.counters()["guarded"] == got["guarded"] + 2


@pytest.mark.long
@pytest.mark.parametrize(
    ("options", "says"),
    [(", guard: false", "AF_XDP"), (", driver: packet", "a packet socket: the chain file")],
)
def test_a_port_can_do_without(wires, options, says):
    process = wires.box.run_p4chain(WIRE % (options, "allow udp"))
    assert f"wan0 uses {says}" in process.log.read_text()
    assert passing(wires, 1, udp("10.0.0.1:9", "10.0.0.2:9")) == []
    assert wires.box.counters()["guarded"] == 0


@pytest.mark.long
def test_an_interface_that_cannot_have_xdp(wires, tmp_path):
    wires.box.run("ip link set wan0 mtu 9000")
    process = wires.box.run_p4chain(WIRE % ("", "allow udp"))
    assert "wan0 uses a packet socket: its MTU" in process.log.read_text()
    assert passing(wires, 0, udp("10.0.0.1:9", "10.0.0.2:9")) and stop(process) == 0
    (tmp_path / "xdp.yaml").write_text(WIRE % (", driver: xdp", "allow udp"))
    assert "wan0 cannot have XDP" in wires.box.attempt(f"{P4CHAIN} run {tmp_path}/xdp.yaml").stderr
    assert "xdp" not in wires.box.run("ip link")


@pytest.mark.long
def test_a_process_that_may_not_lock_memory_takes_packet_sockets(wires, tmp_path):
    (tmp_path / "wire.yaml").write_text(WIRE % ("", "allow udp"))
    limited = "prlimit --memlock=65536 setpriv --bounding-set -ipc_lock"
    process = wires.box.start(f"{limited} {P4CHAIN} run {tmp_path}/wire.yaml")
    eventually(lambda: "Running on" in process.log.read_text() or process.poll() is not None)
    assert "wan0 uses a packet socket: it takes no AF_XDP socket" in process.log.read_text()
    assert passing(wires, 0, udp("10.0.0.1:9", "10.0.0.2:9"))


@pytest.mark.long
def test_a_trace_shows_what_the_guard_would_drop(wires):
    wires.box.run_p4chain(WIRE % ("", "allow tcp"))
    trace = wires.box.start(f"{P4CHAIN} trace udp")
    eventually(
        lambda: wires.put(0, udp("10.0.0.1:9", "10.0.0.2:9")) or "deny" in trace.log.read_text()
    )


@pytest.mark.long
def test_a_tag_that_a_veth_hands_over_beside_the_frame_is_kept(wires):
    """A bridge takes the tag out of the frame."""
    wires.outside.batch(
        [
            "link add bridge up type bridge",
            "link add feed up type veth peer name fed",
            *(f"link set {name} up master bridge" for name in ("fed", "end0")),
        ]
    )
    wires.box.run_p4chain(WIRE % ("", "allow udp"))
    feed = wires.outside.socket(socket.AF_PACKET, socket.SOCK_RAW, 0)
    plain = udp("10.0.0.1:9", "10.0.0.2:9")
    frame = bytes(Ether(src=plain.src, dst=plain.dst) / Dot1Q(vlan=7, prio=3) / plain.payload)
    feed.sendto(frame, ("feed", 0))
    (out,) = (data for place, data in wires.take(0.3) if place == 1 and UDP in Ether(data))
    assert out[-28:] == frame[-28:] and wires.box.counters()["out"]["wan"] == 1
    listener = wires.outside.start("tcpdump --immediate-mode -lnec1 -i end1 vlan 7")
    eventually(
        lambda: feed.sendto(frame, ("feed", 0)) and "vlan 7, p 3" in listener.log.read_text()
    )


def test_the_host_keeps_its_own_traffic_and_its_interfaces(tmp_path):
    with Network(tmp_path) as network:
        client, box, server = network.hosts("client", "box", "server")
        network.join(client, "eth0", box, "lan0")
        network.join(server, "eth0", box, "wan0")
        gateways = ["10.0.0.1", "2001:db8:1::1"]
        client.configure("eth0", "10.0.0.5/24", "2001:db8:1::5/64", gateways=gateways)
        server.configure("eth0", "203.0.113.7/24", "169.254.0.7/16", gateways=["203.0.113.1"])
        box.configure("lan0", "10.0.0.1/24", "2001:db8:1::1/64", "10.0.0.2/24")
        box.configure("wan0", "203.0.113.1/24", "169.254.0.1/16")
        box.set("ipv4/ip_forward", 1)
        server.serve_http(), box.serve_http()
        before = box.run("ip -4 route"), box.run("ip -4 -o address")
        process = box.run_p4chain(ROUTER)
        assert (box.run("ip -4 route"), box.run("ip -4 -o address")) == before

        assert client.fetch("http://203.0.113.7/").stdout == "server 203.0.113.1"
        assert box.fetch("http://203.0.113.7/").stdout == "server 203.0.113.1"
        box.run("ip address add 192.0.2.9/32 dev lo")
        eventually(lambda: client.fetch("http://192.0.2.9/", "-m 0.3").stdout == "box 10.0.0.5")
        to_kernel = box.counters()["to_kernel"]
        for _ in range(3):
            for address in ("10.0.0.1", "10.0.0.2", "[2001:db8:1::1]"):
                assert client.fetch(f"http://{address}/").stdout.startswith("box ")
        assert box.counters()["to_kernel"] - to_kernel < 9  # only neighbour discovery

        # As a routing daemon listens.
        daemon = box.socket(socket.AF_INET, socket.SOCK_DGRAM)
        daemon.setsockopt(socket.SOL_SOCKET, socket.SO_BINDTODEVICE, b"lan0")
        group = socket.inet_aton("224.0.0.9") + socket.inet_aton("10.0.0.1")
        daemon.setsockopt(socket.IPPROTO_IP, socket.IP_ADD_MEMBERSHIP, group)
        daemon.bind(("", 520))
        daemon.settimeout(5)
        for size in (10, 3000):
            client.socket(socket.AF_INET, socket.SOCK_DGRAM).sendto(bytes(size), ("224.0.0.9", 520))
            assert len(daemon.recv(4000)) == size

        # The kernel would forward these.
        for target in ("203.0.113.7", "169.254.0.7", "-s 3000 169.254.0.7"):
            assert client.attempt(f"ping -c1 -W0.2 {target}").returncode == 1
        assert re.search(r"IcmpInEchos +0 ", server.run("nstat -az IcmpInEchos"))
        assert stop(process) == 0 and "xdp" not in box.run("ip link")
        assert client.attempt("ping -c1 -w10 169.254.0.7").returncode == 0


@pytest.mark.long
def test_an_idle_core_sleeps(wires):
    process = wires.box.run_p4chain(WIRE % ("", "allow udp"))
    tasks = Path(f"/proc/{re.findall(r'process ([0-9]+)', process.log.read_text())[-1]}/task")
    core = next(t for t in tasks.iterdir() if (t / "comm").read_text() == "p4chain-core0\n")
    eventually(lambda: all("poll" in (core / "wchan").read_text() for _ in range(100)))
