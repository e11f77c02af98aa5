"""Linux keeps its own job beside `p4chain run`: its firewall, daemons, routes and containers."""

import contextlib
import random
import select
import socket

import pytest
from scapy.layers.ipsec import ESP

from p4chain.base.addresses import Address, Network
from p4chain.base.layout import IPV4
from p4chain.host.routes import by_longest_prefix
from p4chain.match import values
from tests.support import namespaces
from tests.support.edge_router import (
    CLIENT,
    CONTAINER,
    GATEWAY,
    SERVER,
    SERVER6,
    EdgeRouter,
    chains,
    connects,
    family_of,
    is_closed,
    listen,
)
from tests.support.esp import Peer
from tests.support.namespaces import eventually, stop
from tests.support.packets import udp
from tests.support.shared import program

pytestmark = pytest.mark.xdist_group("host")


def setup(driver, is_addressed, target="dpdk", *, is_long=True):
    name = f"{target}-{driver}-{'addressed' if is_addressed else 'bare'}"
    marks = [pytest.mark.long] * is_long
    return pytest.param((driver, is_addressed, target), id=name, marks=marks)


@pytest.fixture(
    scope="module",
    params=[
        setup("xdp", True, is_long=False),
        setup("auto", False, is_long=False),
        setup("xdp", False),
        setup("auto", True),
        setup("auto", True, "bmv2"),
        setup("auto", False, "fpga"),
    ],
)
def router(request, tmp_path_factory):
    driver, is_addressed, target = request.param
    if target != "dpdk":
        program({"bmv2": "simple_switch_grpc", "fpga": "verilator"}[target])
    with namespaces.Network(tmp_path_factory.mktemp("router")) as network:
        made = EdgeRouter(network, is_addressed=is_addressed)
        made.box.batch(["address add 192.0.2.10 dev lo", "address add 10.0.9.1/24 dev lan0"])
        before = made.box.run("ip -br address"), made.box.run("ip route")
        made.start(chains(driver), f"--target {target}")
        eventually(made.forwards)
        yield made
        assert stop(made.process) == 0
        assert (made.box.run("ip -br address"), made.box.run("ip route")) == before


def test_the_hosts_firewall_sees_the_interface_that_a_packet_came_by(router):
    # The second port is in the NAT's range, so the cores see it first.
    for port in (22, 2222):
        for address in ("203.0.113.1", "2001:db8::1", "10.0.0.1"):
            assert connects(router.client, address, port)
            assert is_closed(router.server, address, port)
    with listen(router.box, 2223):
        assert connects(router.server, "203.0.113.1", 2223)
    assert "p4chain0" not in router.box.run("ip link")


def test_the_hosts_firewall_judges_pings(router):
    pings = [f"ping -c1 -s {size} 203.0.113.1" for size in (56, 3000)]
    assert all(router.server.attempt(f"{ping} -w10").returncode == 0 for ping in pings)
    router.box.run("nft add rule inet host input iifname wan0 ip protocol icmp drop")
    assert all(router.server.attempt(f"{ping} -W0.3").returncode == 1 for ping in pings)
    router.load_firewall()


@pytest.mark.parametrize("to", ["255.255.255.255", "10.0.0.255", "224.0.0.9", "10.0.0.1"])
def test_a_daemon_that_is_bound_to_the_interface_hears_each_datagram_once(router, to):
    daemon, sender = (
        h.socket(socket.AF_INET, socket.SOCK_DGRAM) for h in (router.box, router.client)
    )
    with daemon, sender:
        daemon.setsockopt(socket.SOL_SOCKET, socket.SO_BINDTODEVICE, b"lan0")
        group = socket.inet_aton("224.0.0.9") + socket.inet_aton("10.0.0.1")
        daemon.setsockopt(socket.IPPROTO_IP, socket.IP_ADD_MEMBERSHIP, group)
        daemon.bind(("", 67))
        daemon.settimeout(5)
        sender.setsockopt(socket.SOL_SOCKET, socket.SO_BROADCAST, 1)
        for size in (10, 3000, 20):
            sender.sendto(bytes(size), (to, 67))
            assert len(daemon.recv(4000)) == size


def test_every_address_of_the_host_answers(router):
    assert connects(router.client, "10.0.9.1", 22) and connects(router.client, "172.17.0.1", 22)
    for address in ("192.0.2.99", "2001:db8:99::1"):
        router.box.run(f"ip address add {address} dev lo")
        eventually(lambda address=address: connects(router.client, address, 22, 0.3))
        router.box.run(f"ip address delete {address} dev lo")


def test_the_host_reaches_out(router):
    assert all(connects(router.box, address, 22) for address in (SERVER, SERVER6, CLIENT))


def test_a_service_on_the_loopback_is_the_balancers_and_the_rest_of_its_address_the_hosts(router):
    with listen(router.client, 80) as backend, listen(router.box, 80):
        backend.settimeout(5)
        assert connects(router.server, "192.0.2.10", 80)
        assert backend.accept()[1][0] == f"::ffff:{GATEWAY}"
    assert connects(router.client, "192.0.2.10", 22)
    router.server.run("ping -c1 -w10 192.0.2.10")


def test_the_nat_and_the_hosts_sockets_never_share_a_port(router):
    server, own = (h.socket(socket.AF_INET, socket.SOCK_DGRAM) for h in (router.server, router.box))
    server.bind((SERVER, 53)), server.settimeout(5), own.settimeout(5)
    mapped = []
    for _ in range(60):
        inside = router.client.socket(socket.AF_INET, socket.SOCK_DGRAM)
        inside.sendto(b"the client asks", (SERVER, 53))
        mapped.append(server.recvfrom(99)[1])
    assert not any(32768 <= port <= 60999 for _, port in mapped)
    assert sum(port < 32768 for _, port in mapped) > 40

    # As a resolver does that picks its ports at random.
    own.bind(mapped[-1])
    own.sendto(b"the box asks", (SERVER, 53))
    for answer, asker in (
        (b"for the box", server.recvfrom(99)[1]),
        (b"for the client", mapped[-1]),
    ):
        server.sendto(answer, asker)
    inside.settimeout(5)
    assert (own.recv(99), inside.recv(99)) == (b"for the box", b"for the client")
    server.close()


def test_a_next_hop_that_stays_silent_is_reported_to_the_sender(router):
    answer = router.client.attempt("ping -c1 -w20 203.0.113.77").stdout
    assert "From 10.0.0.1 icmp_seq=1 Destination Host Unreachable" in answer


def test_containers_keep_working(router):
    assert connects(router.container, SERVER, 22)
    assert connects(router.container, CLIENT, 22) and connects(router.client, CONTAINER, 22)


def test_a_macvlan_on_a_port_keeps_working(router):
    router.box.run(f"ip link add link lan0 name mv netns {router.container.name} type macvlan")
    router.container.configure("mv", "10.0.0.77/24")
    assert connects(router.client, "10.0.0.77", 22)
    router.container.run("ip link delete mv")


class Flow:
    """Datagrams of one session, from the client to the server."""

    def __init__(self, router, address=SERVER):
        self.sender, self.receiver = (
            host.socket(family_of(address), socket.SOCK_DGRAM)
            for host in (router.client, router.server)
        )
        self.receiver.bind((address, 0))
        self.receiver.settimeout(0.2)
        self.to = self.receiver.getsockname()
        eventually(self.passes)

    def passes(self):
        self.sender.sendto(b"secret", self.to)
        try:
            return bool(self.receiver.recv(99))
        except TimeoutError:
            return False


@pytest.mark.parametrize(
    ("address", "setting", "reason", "error"),
    [
        (SERVER, "route {} blackhole 198.51.100.0/24", "discard_route", ""),
        (SERVER, "route {} unreachable 198.51.100.7", "discard_route", "Host Unreachable"),
        (SERVER6, "route {} prohibit 2001:db8:7::/48", "discard_route", "prohibited"),
        (SERVER, "rule {} from 10.0.0.5 iif lan0 prohibit", "discard_route", "filtered"),
        (SERVER, "rule {} not to 10.0.0.0/8 iif lan0 blackhole", "discard_route", ""),
        (SERVER, "xfrm policy {} src 10.0.0.0/24 dst 198.51.100.0/24 dir out", "ipsec_policy", ""),
        (SERVER, "xfrm policy {} src 203.0.113.1 dst 198.51.100.7 dir out", "ipsec_policy", ""),
        (
            SERVER6,
            "xfrm policy {} src 2001:db8:1::/64 dst 2001:db8:7::/48 dir fwd",
            "ipsec_policy",
            "",
        ),
    ],
)
def test_what_the_kernel_would_not_forward_stops_even_in_an_open_session(
    router, address, setting, reason, error
):
    flow, before = Flow(router, address), router.box.counters()["dropped"].get(reason, 0)
    template = " tmpl src 203.0.113.1 dst 203.0.113.9 proto esp mode tunnel" * ("xfrm" in setting)
    router.box.run(f"ip {setting.format('add')}{template}")
    try:
        eventually(lambda: not flow.passes())
        assert not flow.passes() and router.box.counters()["dropped"][reason] > before
        answer = router.client.attempt(f"ping -c1 -W{5 if error else 0.2} {address}")
        assert answer.returncode == 1 and error in answer.stdout
    finally:
        router.box.run(f"ip {setting.format('delete')}")
    eventually(flow.passes)


def test_the_exceptions_to_those_still_pass(router):
    flow, stopped = Flow(router), Flow(router, GATEWAY)
    ends = "src 10.0.0.0/24 dst 0.0.0.0/0"
    lines = [
        "route {} blackhole 198.51.0.0/16",
        f"route {{}} 198.51.100.0/24 via {GATEWAY}",
        "route {} blackhole default table 7",
        "rule {} from 10.0.0.6 table 7",
        "rule {} fwmark 7 table 7",
        f"xfrm policy {{}} {ends} proto udp dport {flow.to[1]} dir out",
    ]
    router.box.batch(line.format("add") for line in lines)
    router.box.run(f"ip xfrm policy add {ends} dir out priority 9 action block")
    try:
        eventually(lambda: not stopped.passes())
        assert flow.passes()
    finally:
        router.box.run(f"ip xfrm policy delete {ends} dir out")
        router.box.batch(line.format("delete") for line in lines)
    eventually(stopped.passes)


@pytest.mark.parametrize(
    "options", ["dstport 4789", "dstport 7777 udpcsum", "dstport 99 noudpcsum"]
)
def test_a_tunnel_with_offloaded_checksums_and_segments_passes(router, options):
    ends = (
        (router.client, "2001:db8:1::5", SERVER6, 1),
        (router.server, SERVER6, "2001:db8:1::5", 2),
    )
    options = options.replace("noudpcsum", "udp6zerocsumtx udp6zerocsumrx")
    for host, local, remote, number in ends:
        host.run(f"ip link add tunnel type vxlan id 5 local {local} remote {remote} {options}")
        host.run("ip link set tunnel mtu 1400")
        host.configure("tunnel", f"192.168.77.{number}/24")
    port = options.split()[1]
    rule = f'{{"rule": "allow udp dst port {port}"}}'
    url = "http://127.0.0.1:8080/v1/chains/1/functions/firewall/rules"
    name = router.get("/v1/chains")[0]["name"].replace(" ", "%20")
    assert (
        "revision" in router.box.fetch(url.replace("/1/", f"/{name}/"), f"--json '{rule}'").stdout
    )
    missed = router.box.counters()["dropped"].get("queue_full", 0)
    with listen(router.server, 23) as listener, router.client.socket() as sender:
        sender.settimeout(20)
        sender.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 1 << 20)
        sender.connect(("192.168.77.2", 23))
        sender.sendall(data := random.Random(0).randbytes(60_000))
        with listener.accept()[0] as receiver:
            assert receiver.recv(len(data), socket.MSG_WAITALL) == data
    assert router.box.counters()["dropped"].get("queue_full", 0) == missed
    for host, *_ in ends:
        host.run("ip link delete tunnel")


@pytest.mark.parametrize("driver", [pytest.param("xdp", marks=pytest.mark.long), "auto"])
def test_the_hosts_own_packets_take_the_chains_tunnel(tmp_path, driver):
    with namespaces.Network(tmp_path) as network:
        router, peer = EdgeRouter(network), Peer(tmp_path, peer=GATEWAY)
        tunnel = f"      - ipsec: {{peer: {GATEWAY}, remote: 198.51.100.0/24, file: 1000.keys}}\n"
        router.start(chains(driver) + tunnel)
        esp = router.server.socket(socket.AF_INET, socket.SOCK_RAW, socket.IPPROTO_ESP)
        far, own = (
            h.socket(socket.AF_INET, socket.SOCK_DGRAM) for h in (router.server, router.box)
        )
        far.bind((SERVER, 7)), own.bind(("10.0.0.1", 7)), esp.settimeout(5), own.settimeout(5)
        own.setsockopt(socket.SOL_SOCKET, socket.SO_BINDTODEVICE, b"wan0")

        own.sendto(b"secret" * 245, (SERVER, 7))
        sealed = [esp.recv(2000) for _ in "12"]  # in fragments that fit the tunnel
        assert all(b"secret" not in packet for packet in sealed) and len(b"".join(sealed)) > 1470
        assert not select.select([far], [], [], 0)[0]

        far.sendto(b"clear", ("10.0.0.1", 7))
        inner = udp(f"{SERVER}:7", "10.0.0.1:7", b"sealed")
        esp.sendto(bytes(peer.seal(inner, 1)[ESP]), ("203.0.113.1", 0))
        assert own.recv(99) == b"sealed"
        assert router.box.counters()["dropped"]["ipsec_policy"] == 1

        router.kill_everything()
        with contextlib.suppress(OSError):
            own.sendto(b"secret", (SERVER, 7))
        assert not select.select([far], [], [], 0.2)[0]
        router.p4chain(f"release --state {router.state}")
        own.sendto(b"no secret", (SERVER, 7))
        assert select.select([far], [], [], 5)[0]


@pytest.mark.parametrize("seed", range(20))
def test_each_address_gets_the_label_of_its_longest_prefix(seed):
    chance = random.Random(seed)
    labels = {
        Network(Address(IPV4, chance.randrange(64) << 122), chance.randrange(7)).prefix: n % 3
        for n in range(chance.randrange(12))
    }
    found = by_longest_prefix(labels, IPV4)
    for value in (n << 122 | end for n in range(64) for end in (0, (1 << 122) - 1)):
        around = sorted(
            (n for n in labels if n.holds(Address(IPV4, value))), key=lambda n: n.length
        )
        expected = [labels[network] for network in around[-1:]]
        assert [label for label in found if values.holds(found[label], value)] == expected
