"""A switch that routes follows its workers without a controller, and keeps packets in order."""

import contextlib
import random
import re
import signal
import socket

import pytest

from tests.support.namespaces import Network, eventually, frozen, stop
from tests.support.own_switch import PORTS, TARGET, Site, says
from tests.support.shared import P4CHAIN, needs_bmv2
from tests.support.three_hosts import SERVER, three_hosts

pytestmark = [pytest.mark.long, pytest.mark.xdist_group("switch routing")]
on_both = pytest.mark.parametrize("router", ["switch", "bmv2"], indirect=True)
STATELESS = "firewall: {stateful: false, default: allow}"
CHAINS = """version: 1
ports:
  lan: {{{}, address: 10.0.0.1/24}}
  wan: {{{}, address: 203.0.113.1/24}}
chains: [{{from: [lan, wan], functions: [{{{}}}]}}]
"""


class Router:
    """With datagrams from the client to the server."""

    def __init__(self, network, kind):
        self.kind, self.workers = kind, []
        if kind == "bmv2":
            needs_bmv2()
            self.client, self.box, self.server = three_hosts(network)
        else:
            self.site = site = Site(network)
            self.client, self.box, self.server = site.client, site.box, site.server
        self.server.run("ip route add default via 203.0.113.1")
        for host in (self.client, self.server):
            host.run("ethtool --features eth0 tx off")
        self.sender, self.receiver = (
            network.enter_context(host.socket(socket.AF_INET, socket.SOCK_DGRAM))
            for host in (self.client, self.server)
        )
        self.receiver.bind(("", 7000))

    def start(self, function=STATELESS, workers=(10,), options=""):
        if self.kind == "bmv2":
            text = CHAINS.format("device: lan0", "device: wan0", function)
            self.controller = self.box.run_p4chain(text, "--target bmv2")
            parent = re.search(r"process (\d+)", self.controller.log.read_text())[1]
            children = self.box.run(f"ps --ppid {parent} -o pid=,args=").splitlines()
            self.workers = [int(line.split()[0]) for line in children if "--name=local" in line]
            return
        if not self.workers:
            self.site.start_switch(options)
            self.workers = [self.site.start_worker(number).pid for number in workers]
        target = TARGET.replace("[10, 11]", str([*workers]))
        text = CHAINS.format("id: 1", "id: 2", function)
        self.controller = says(self.site.start_controller(target, text), "Running on")

    def send(self, data):
        self.sender.sendto(data, (SERVER, 7000))

    def receive(self, seconds):
        self.receiver.settimeout(seconds)
        with contextlib.suppress(TimeoutError):
            return self.receiver.recv(9999)

    def passes(self):
        self.send(mark := random.randbytes(8))
        return mark in iter(lambda: self.receive(0.2), None)

    def passes_in_the_switch(self):
        before = self.box.counters()["to_cores"]
        return all(self.passes() for _ in range(20)) and self.box.counters()["to_cores"] == before

    def change_mac(self, last_byte, *, tells):
        self.server.set("ipv4/conf/eth0/arp_notify", int(tells))
        self.server.run(f"ip link set eth0 address 02:00:00:00:00:{last_byte}")


@pytest.fixture
def router(request, tmp_path):
    with Network(tmp_path) as network:
        yield Router(network, request.param)


@on_both
def test_a_new_mac_address_is_followed_while_the_controller_is_frozen_or_dead(router):
    router.start(workers=(10, 11))
    eventually(router.passes_in_the_switch)
    with frozen(router.controller.pid):
        router.change_mac(77, tells=True)
        eventually(router.passes)
    eventually(router.passes_in_the_switch)

    stop(router.controller, signal.SIGKILL)
    with frozen(*router.workers):
        eventually(router.passes)
    router.change_mac(78, tells=False)
    eventually(router.passes, 40)
    router.start(workers=(10, 11))
    eventually(router.passes_in_the_switch)


@pytest.mark.parametrize("router", ["bmv2"], indirect=True)
def test_the_hosts_policy_and_links_are_followed_without_a_controller(router):
    router.start()
    ipsec = f"dst {SERVER} dir out"
    template = "tmpl src 203.0.113.1 dst 203.0.113.9 proto esp mode tunnel"
    for change, undo, reason in (
        (f"route add blackhole {SERVER}", f"route delete {SERVER}", "discard_route"),
        (f"xfrm policy add {ipsec} {template}", f"xfrm policy delete {ipsec}", "ipsec_policy"),
        ("link set wan0 down", "link set wan0 up", None),
    ):
        eventually(router.passes_in_the_switch)
        with frozen(router.controller.pid):
            router.box.run(f"ip {change}")
            eventually(lambda: not any(router.passes() for _ in range(3)))
            if not reason:
                router.change_mac(77, tells=False)
            router.box.run(f"ip {undo}")
            eventually(router.passes, 5)
        assert not reason or router.box.counters()["dropped"][reason] > 0


@on_both
@pytest.mark.parametrize("function", [STATELESS, "nat: {address: 203.0.113.1}"])
def test_no_datagram_overtakes_the_fragments_before_it(router, function):
    router.start(function)
    eventually(router.passes_in_the_switch)
    with frozen(router.controller.pid, *router.workers):
        assert router.passes()
        router.send(bytes(2000)), router.send(b"later")
        assert router.receive(0.5) is None
    assert [router.receive(10), router.receive(10)] == [bytes(2000), b"later"]
    eventually(router.passes_in_the_switch)


@on_both
def test_bulk_tcp_that_begins_before_its_next_hops_are_known_gets_to_the_switch(router):
    def is_in_the_switch():
        first = router.box.counters()
        eventually(lambda: router.box.counters()["in"] > first["in"] + 500)
        return router.box.counters()["to_cores"] == first["to_cores"]

    router.start(options="--cores 2")
    router.server.serve("iperf3 --server --one-off", 5201)
    with frozen(router.controller.pid):
        router.client.start(f"iperf3 -c {SERVER} -P2 -t0 -w64K")
        eventually(lambda: router.client.run("ss -Hnt dport = :5201").count("ESTAB") == 3)
    eventually(is_in_the_switch)


@pytest.mark.parametrize("router", ["switch"], indirect=True)
def test_a_switch_that_misses_a_change_routes_no_more_by_the_old_rules(router):
    """The traffic passes the first switch, which the controller then cannot reach."""
    site = router.site
    (other,) = site.network.hosts("other")
    site.manage(other, 2)
    for host, name in zip(
        (site.client, site.server, *site.servers.values()), PORTS.values(), strict=True
    ):
        site.network.join(host, "eth2", other, name)
        other.run(f"ip link set {name} up mtu 1690")
    site.start_switch()
    site.start_switch("--listen 192.0.2.2:9559", other)
    site.start_worker(10, "--device eth2 --also-device eth0")
    target = TARGET.replace("127.0.0.1:9559", "[127.0.0.1:9559, 192.0.2.2:9559]")
    text = CHAINS.format("id: 1", "id: 2", STATELESS)
    says(site.start_controller(target.replace("[10, 11]", "[10]"), text), "Running on")
    eventually(router.passes_in_the_switch)
    site.box.run("nft add table ip cut")
    site.box.run("nft add chain ip cut input { type filter hook input priority 0; }")
    site.box.run("nft add rule ip cut input ip daddr 127.0.0.1 tcp dport 9559 drop")
    (new := site.folder / "new.yaml").write_text(text.replace("allow", "allow, rules: [deny udp]"))
    site.box.run(f"{P4CHAIN} apply {new}")
    assert not any(router.passes() for _ in range(3))
    assert router.client.attempt(f"ping -c1 -w10 {SERVER}").returncode == 0
