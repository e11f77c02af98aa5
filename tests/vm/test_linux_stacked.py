"""Bonds, VLAN devices and bridges as ports, and a tunnel to the kernel's own ESP."""

import json
import random
import select
import signal
import socket

import pytest
from scapy.layers.l2 import ARP, Ether

from tests.support.namespaces import Network
from tests.vm.guest import PATIENCE, Guest
from tests.vm.linux_traffic import (
    Datagrams,
    Route,
    attach,
    links,
    make_server,
    soon,
    waiting,
)
from tests.vm.machine import Nic

# Each port's options, and the NICs behind which its client is.
PORTS = {
    "backup": ("device: bond0", ["backup0", "backup1"]),
    "lacp": ("device: bond1", ["far0"]),
    "vlan_on_bond": ("device: bond1.20", ["far20"]),
    "tag_on_bond": ("device: bond1, vlan: 30", ["far30"]),
    "bridge_on_vlan": ("device: br1", ["far40"]),
    "vlan_on_nic": ("device: trunk0.50", ["far50"]),
    "bridge": ("device: br0", ["member0"]),
    "alb": ("device: bond2", ["alb0", "alb1"]),
}
OWN, CLIENTS = ({port: f"10.{n}.0.{host}" for n, port in enumerate(PORTS, 1)} for host in (1, 5))
REMOTE = "172.16.0.5"
CHAINS = """version: 1
ports:
{ports}
  tag_on_backup: {{device: bond0, vlan: 7, address: 10.77.0.1/24}}
  wan: {{device: wan0, address: 203.0.113.1/24, gateway: 203.0.113.254}}
  vpn:
    device: vpn0
    address: [192.0.2.1/24, "2001:db8:2::1/64"]
    routes: {{172.16.0.0/24: 192.0.2.2}}
chains:
  - from: [{names}, tag_on_backup, wan, vpn]
    functions:
      - firewall: {{rules: [deny from wan, allow all]}}
      - nat: {{address: 203.0.113.1, match: to wan}}
      - ipsec: {{peer: "{peer}", remote: [172.16.0.0/24], file: tunnel.keys}}
"""
LACP = "type bond mode 802.3ad lacp_rate fast xmit_hash_policy layer3+4 miimon 100"
BOX = f"""
netns add switch
netns add gateway
link add bond0 up type bond mode active-backup miimon 100
link set backup0 master bond0
link set backup1 master bond0
link add bond1 up {LACP}
link add lacp0 master bond1 type veth peer name lacp0 netns switch
link add lacp1 master bond1 type veth peer name lacp1 netns switch
link add bond2 up type bond mode balance-alb miimon 100
link set alb0 master bond2
link set alb1 master bond2
link add br0 up type bridge
link set member0 master br0 up
link add br1 up type bridge
link add bond1.20 up link bond1 type vlan id 20
link add bond1.40 up link bond1 master br1 type vlan id 40
link set trunk0 up
link add trunk0.50 up link trunk0 type vlan id 50
link add vpn0 up type veth peer name eth0 netns gateway
link set site0 netns gateway
link set trunk1 netns switch
"""
# This machine's kernel may lack bonds, VLAN devices and ESP, so their other ends are in the guest.
SWITCH = f"""
link add lag up {LACP}
link set lacp0 master lag
link set lacp1 master lag
link set trunk1 up
"""
TRUNKS = {0: "lag", 20: "lag", 30: "lag", 40: "lag", 50: "trunk1"}  # by VLAN
GATEWAY = """
link set eth0 up
link set site0 up
address add 192.0.2.2/24 dev eth0
address add 2001:db8:2::2/64 dev eth0 nodad
address add 172.16.0.1/24 dev site0
route add 10.0.0.0/8 via 192.0.2.1
"""


def access_ports():
    for vlan, trunk in TRUNKS.items():
        inner = f"{trunk}.{vlan}" if vlan else trunk
        if vlan:
            yield f"link add {inner} link {trunk} type vlan id {vlan}"
        yield f"link add br{vlan} up type bridge"
        yield from (f"link set {name} master br{vlan} up" for name in (inner, f"far{vlan}"))


def chains(peer):
    ports = (f"  {name}: {{{own}, address: {OWN[name]}/24}}" for name, (own, _) in PORTS.items())
    return CHAINS.format(ports="\n".join(ports), names=", ".join(PORTS), peer=peer)


class Site:
    def __init__(self, network):
        self.folder = network.folder
        names = [name for _, nics in PORTS.values() for name in nics]
        self.box = box = Guest(network, *map(Nic, [*names, "wan0", "trunk0", "trunk1", "site0"]))
        box.cable("trunk0", "trunk1")
        box.run("modprobe tun")  # no udev makes its device file
        box.set("ipv4/ip_forward", 1)  # which the new namespaces inherit
        box.batch([BOX, *(f"link set far{vlan} netns switch" for vlan in TRUNKS)])
        self.batch("switch", [SWITCH, *access_ports()])
        self.batch("gateway", [GATEWAY])
        self.server = make_server(network, box)
        self.clients = dict(zip(PORTS, network.hosts(*PORTS), strict=True))
        for port, client in self.clients.items():
            attach(box, client, *PORTS[port][1])
            client.configure("eth0", f"{CLIENTS[port]}/24", gateways=[OWN[port]])
        (self.remote,) = network.hosts("remote")
        attach(box, self.remote, "site0")
        self.remote.configure("eth0", f"{REMOTE}/24", gateways=["172.16.0.1"])
        keys = f"out 256 aes-gcm {'01' * 20}\nin 257 aes-gcm {'02' * 20}\n"
        (self.folder / "tunnel.keys").write_text(keys)
        box.seconds_to_start *= 2  # for so many interfaces
        self.process = box.run_p4chain(chains("192.0.2.2"), "--cores 2")

    def batch(self, namespace, lines):
        (path := self.folder / f"{namespace}.ip").write_text("\n".join(lines))
        self.box.run(f"ip -netns {namespace} -batch {path}")

    def route(self, port):
        soon((route := Route(self.box, self.clients[port], self.server)).pings)
        return route

    def receiver(self, port):
        receiver = self.clients[port].socket(socket.AF_INET, socket.SOCK_DGRAM)
        receiver.bind((CLIENTS[port], 0))
        receiver.settimeout(PATIENCE)
        return receiver

    def active_member(self):
        return self.box.read("/sys/class/net/bond0/bonding/active_slave").strip()


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    with Network(tmp_path_factory.mktemp("stacked")) as network:
        yield Site(network)


@pytest.mark.parametrize("port", PORTS)
def test_the_chain_runs_on_it_and_then_the_kernel(site, port):
    route = site.route(port)
    assert route.check_tcp()[1] == "203.0.113.1"
    assert route.pings("-W50 -Mdo -s1472")
    site.box.run(f"ping -c1 -w50 {CLIENTS[port]}")
    before, inside = site.box.counters()["guarded"], site.receiver(port)
    site.server.socket(socket.AF_INET, socket.SOCK_DGRAM).sendto(b"unasked", inside.getsockname())
    soon(lambda: site.box.counters()["guarded"] == before + 1)
    assert not waiting(inside)


def test_a_session_outlasts_a_failover_which_every_vlan_is_told_of(site):
    def is_announced():
        frames = (Ether(frame) for frame, _ in waiting(listener))
        return any(ARP in own and own.psrc == own.pdst == "10.77.0.1" for own in frames)

    flow = Datagrams(route := site.route("backup"))
    soon(flow.is_in_kernel)
    (other,) = set(PORTS["backup"][1]) - {active := site.active_member()}
    listener = site.box.outside.socket(socket.AF_PACKET, socket.SOCK_RAW, 0)
    listener.bind((other, 3))
    site.box.set_link(active, up=False)
    soon(lambda: site.active_member() == other)
    # The kernel has no device for this VLAN, so the bond itself announces nothing there.
    soon(is_announced)
    site.box.set_link(active, up=True)
    soon(route.pings)
    soon(flow.is_in_kernel)
    assert not waiting(flow.client) and not waiting(flow.server)


def test_lacp_drops_a_member_and_takes_it_back(site):
    def members():
        """Those whose partner has lately said that it collects and distributes."""
        found = json.loads(site.box.run("ip -json -details link show master bond1"))
        states = (link["linkinfo"]["info_slave_data"] for link in found)
        return sum(
            s["mii_status"] == "UP" and s["ad_partner_oper_port_state"] == 63 for s in states
        )

    route = site.route("lacp")
    flows = [Datagrams(route) for _ in range(16)]
    for state, count in (("down", 1), ("up", 2)):
        site.batch("switch", [f"link set lacp0 {state}"])
        soon(lambda count=count: members() == count)
        for flow in flows:
            flow.echo()


def test_a_neighbour_may_send_to_any_member_of_a_balance_alb_bond(site):
    route = site.route("alb")
    for member in PORTS["alb"][1]:
        mac = site.box.read(f"/sys/class/net/{member}/address").strip()
        route.client.run(f"ip neighbour replace {OWN['alb']} lladdr {mac} dev eth0")
        assert route.pings("-W30")
        soon(Datagrams(route).is_in_kernel)


def test_a_core_gets_the_datagrams_of_a_large_udp_segment(site):
    site.route("bridge")
    receiver = site.receiver("bridge")
    script = (
        "import socket; s = socket.socket(2, 2); s.setsockopt(17, 103, 1000);"  # UDP_SEGMENT
        f"s.sendto(bytes(n for n in range(5) for _ in range(1000)), {receiver.getsockname()})"
    )
    site.box.run(f'ip netns exec gateway python3 -I -S -c "{script}"')
    assert [receiver.recv(9999) for _ in range(5)] == [bytes([n]) * 1000 for n in range(5)]


def keys_of(spi, suite, size):
    """As p4chain and as `ip xfrm` take them."""
    chance = random.Random(spi)
    key = chance.randbytes(size + 4).hex()
    if suite == "aes-gcm":
        return f"aes-gcm {key}", f"aead rfc4106(gcm(aes)) 0x{key} 128"
    digest, count, bits = {"hmac-sha1": ("sha1", 20, 96), "hmac-sha256": ("sha256", 32, 128)}[suite]
    integrity = chance.randbytes(count).hex()
    theirs = f"enc rfc3686(ctr(aes)) 0x{key} auth-trunc hmac({digest}) 0x{integrity} {bits}"
    return f"aes-ctr {key} {suite} {integrity}", theirs


def make_tunnel(site, spi, suite, near, far):
    ours, theirs = [], ["xfrm state flush", "xfrm policy flush"]
    for number, way, ends, policy in (
        (spi, "out", f"src {near} dst {far}", "src 10.0.0.0/8 dst 172.16.0.0/24 dir fwd"),
        (spi + 1, "in", f"src {far} dst {near}", "src 172.16.0.0/24 dst 10.0.0.0/8 dir out"),
    ):
        own, other = keys_of(number, *suite)
        ours.append(f"{way} {number} {own}\n")
        tunnel = f"{ends} proto esp mode tunnel"
        state = f"{ends} proto esp spi {number} mode tunnel replay-window 32 flag af-unspec"
        theirs += [f"xfrm state add {state} {other}", f"xfrm policy add {policy} tmpl {tunnel}"]
    site.batch("gateway", theirs)
    (site.folder / "tunnel.keys").write_text("".join(ours))
    (site.folder / "chains.yaml").write_text(chains(far))
    site.process.send_signal(signal.SIGHUP)


@pytest.mark.parametrize(
    ("spi", "suite", "prefix"),
    [
        (1000, ("aes-gcm", 16), "192.0.2."),
        (2000, ("aes-gcm", 32), "2001:db8:2::"),
        (3000, ("hmac-sha1", 16), "192.0.2."),
        (4000, ("hmac-sha256", 24), "192.0.2."),
    ],
)
def test_a_tunnel_to_the_kernels_esp(site, spi, suite, prefix):
    """Both ends refuse what is not encrypted, and tell senders of the tunnel's MTU."""
    make_tunnel(site, spi, suite, f"{prefix}1", f"{prefix}2")
    client = site.clients["bridge"]
    outwards = Route(site.box, client, site.remote, REMOTE)
    soon(outwards.pings)
    dropped = site.box.counters()["dropped"]
    for route in (outwards, Route(site.box, site.remote, client, CLIENTS["bridge"])):
        for host in (client, site.remote):
            host.run("ip route flush cache")
        for padding in range(4):
            assert route.pings(f"-W50 -s{100 + padding}")
        route.check_tcp(is_in_kernel=False)
    states = site.box.run("ip -netns gateway -statistics xfrm state")
    assert states.count("replay-window 0 replay 0 failed 0") == 2
    changed = site.box.counters()["dropped"].items() - dropped.items()
    assert not [reason for reason, _ in changed if reason.startswith("ipsec")]


def test_a_nic_that_leaves_its_bridge_forwards_nothing(site):
    """Its neighbours still send to its MAC address, which was the bridge's."""

    def fence():
        return site.box.run("nft list chain inet p4chain forward")

    sender, inside = site.route("bridge").client, site.receiver("backup")
    mac = site.box.machine.mac("member0")
    sender.run(f"ip neighbour replace {OWN['bridge']} lladdr {mac} dev eth0")
    site.box.run("ip link delete br0")
    soon(lambda: links(site.box)["bridge"]["state"] == "missing")
    before = fence()
    sender.socket(socket.AF_INET, socket.SOCK_DGRAM).sendto(b"unfiltered", inside.getsockname())
    soon(lambda: select.select([inside], [], [], 0)[0] or fence() != before)
    assert not waiting(inside)
