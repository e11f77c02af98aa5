"""`p4chain follow`, beside a twin that has only Linux."""

import json
import random
import signal
import tempfile
from pathlib import Path

import pytest
from scapy.layers.inet import ICMP, IP, TCP, UDP, IPOption_NOP
from scapy.layers.inet6 import ICMPv6EchoRequest, IPv6, IPv6ExtHdrDestOpt
from scapy.layers.l2 import Dot1Q, Ether
from scapy.packet import Padding

from tests.support.namespaces import Network, eventually, stop
from tests.support.shared import P4CHAIN, p4chain, program
from tests.support.wires import Wires, mac_of

pytestmark = pytest.mark.xdist_group("follow")

NAMES = ["a", "b", "c", "d", "other"]  # c and d are bridged, and the last is not followed
LINKS = {"a": 0, "b": 1, "br0": 2, "other": 4}
BRIDGE_MAC = "02:70:34:00:00:bb"


def station(net, host):
    return f"02:aa:00:00:{net:02x}:{host:02x}"


def set_up(box):
    box.set("ipv6/conf/all/router_solicitations", 0)
    lines = [f"link add br0 address {BRIDGE_MAC} up type bridge mcast_snooping 0"]
    lines += ["link set dev c master br0", "link set dev d master br0", "link set dev b mtu 1400"]
    for name, n in LINKS.items():
        lines += [
            f"address add 10.{n}.0.1/24 dev {name}",
            f"address add fd0{n}::1/64 dev {name} nodad",
        ]
        for host in (2, 3):
            for address in (f"10.{n}.0.{host}", f"fd0{n}::{host}"):
                lines.append(f"neighbour add {address} lladdr {station(n, host)} dev {name}")
        lines += [f"route add 10.{n}.0.0/16 via 10.{n}.0.2", f"route add fd0{n}::/16 via fd0{n}::2"]
    lines += ["route add default via 10.1.0.3", "route add blackhole 10.0.2.0/24"]
    lines += [
        "route add 10.1.1.0/24 via 10.4.0.2",
        "route add 10.1.2.0/24 via 10.1.0.3 mtu lock 500",
    ]
    box.batch([*lines, "route add 10.0.1.0/24 via inet6 fd00::3 dev a"])


def random_frame(chance):
    place = chance.randrange(5)
    nets = [min(place, 2) if place < 4 else 4, chance.choice([0, 1, 2, 2, 4])]
    nets[0] = chance.choice([nets[0]] * 9 + [0, 1])
    ends = [
        (net, chance.choice([0, 0, 1, 2, 9]), chance.choice([2] * 6 + [3] * 5 + [1]))
        for net in nets
    ]
    ttl = chance.choice([64] * 12 + [1, 2])
    if is_ipv4 := chance.random() < 0.6:
        source, destination = (f"10.{a}.{b}.{c}" for a, b, c in ends)
        source = chance.choice([source] * 30 + ["127.0.0.1", "0.0.0.0", "224.0.0.1", "8.8.8.8"])
        odd = [{"options": [IPOption_NOP()] * 4}, {"chksum": 5}, {"len": 3000}, {"flags": "DF"}]
        more = chance.choice([{}] * 15 + odd)
        packet = IP(src=source, dst=destination, ttl=ttl, id=chance.randrange(1, 1 << 16), **more)
    else:
        source, destination = (f"fd0{a}:{b}::{c}" for a, b, c in ends)
        packet = IPv6(
            src=chance.choice([source] * 30 + ["fe80::9", "::"]), dst=destination, hlim=ttl
        )
        packet = packet / IPv6ExtHdrDestOpt() if chance.random() < 0.05 else packet
    ports = {"sport": chance.randrange(20, 30), "dport": chance.randrange(20, 30)}
    packet /= chance.choice(
        [TCP(**ports), UDP(**ports), ICMP() if is_ipv4 else ICMPv6EchoRequest()]
    )
    packet /= bytes(chance.choice([0, 0, 0, 100, 600, 1340 if place == 1 else 1420]))
    packet = packet / Padding(bytes(6)) if len(packet) < 50 and chance.random() < 0.5 else packet
    own = BRIDGE_MAC if place in (2, 3) else mac_of(place)
    to = chance.choice(
        [own] * 6 + [station(2, 2), station(2, 3)] * (1 + 3 * (place in (2, 3))) + [station(9, 9)]
    )
    frame = Ether(src=station(2, place) if place in (2, 3) else station(place, 2), dst=to)
    return place, bytes((frame / Dot1Q(vlan=5) if chance.random() < 0.02 else frame) / packet)


def comparable(outputs):
    """The kernel picks ids, flow labels and sequence numbers for its own packets."""
    for place, data in outputs:
        if data[0] & 1:
            continue
        frame = Ether(data)
        network = frame.getlayer(IP) or frame.getlayer(IPv6)
        sender = network.src if network else ""
        is_own = sender.endswith((".0.1", "::1")) and frame.src.startswith("02:70")
        yield (place, frame.dst, sender, len(data)) if is_own else (place, data.hex(), "", 0)


class Follower:
    def __init__(self, box, interfaces):
        self.process = box.start(f"{P4CHAIN} follow --json {interfaces}")
        eventually(lambda: self._lines() or self.process.poll() is not None)
        assert self.process.poll() is None, self.process.log.read_text()

    def _lines(self):
        return [line for line in self.process.log.read_text().split("\n")[:-1] if line[0] == "{"]

    def status(self):
        def ask():
            before = len(self._lines())
            self.process.send_signal(signal.SIGUSR1)
            (line,) = eventually(lambda: self._lines()[before:])
            return json.loads(line)["is_current"] and json.loads(line)

        return eventually(ask)


class Twins:
    def __init__(self, network):
        self.plain, self.followed = self.both = [Wires(network, NAMES) for _ in range(2)]
        for wires in self.both:
            wires.forward()
            wires.box.set("ipv4/icmp_ratelimit", 0)
            for name in ("all", "default", *NAMES):  # their rate depends on timing
                wires.box.set(f"ipv4/conf/{name}/send_redirects", 0)
            wires.outside.run("ip link set end1 mtu 1400")
            set_up(wires.box)
        self.follower = Follower(self.followed.box, "a b br0")
        self._chance = random.Random(1)

    def run(self, *lines):
        for wires in self.both:
            for line in lines:
                wires.box.run(line)

    def compare(self, count, frames=()):
        """Gives the shares that the fast path forwarded and dropped."""
        before = self.follower.status()
        frames = frames or [random_frame(self._chance) for _ in range(count)]
        for first in range(0, len(frames), 100):
            outputs = []
            for wires in self.both:
                for place, frame in frames[first : first + 100]:
                    wires.put(place, frame)
                outputs.append(sorted(comparable(wires.take(0.05))))
            if outputs[0] != outputs[1]:
                outputs[1] = sorted([*outputs[1], *comparable(self.followed.take(1))])
            assert outputs[0] == outputs[1]
        after = self.follower.status()
        assert after["lost"] == 0
        return tuple((after[key] - before[key]) / len(frames) for key in ("forwarded", "dropped"))


@pytest.fixture
def twins(tmp_path):
    program("iptables")
    with Network(tmp_path) as network:
        yield Twins(network)


STATELESS = (
    "iptables -N sub",
    "iptables -A sub -s 10.0.0.3 -j RETURN",
    "iptables -A sub -p udp --dport 21:24 -j DROP",
    "iptables -A FORWARD -i a ! -o other -j sub",
    "iptables -A FORWARD -p tcp --dport 25 -j REJECT",
    "iptables -A FORWARD -m ttl --ttl-eq 1 -j DROP",
    "iptables -A FORWARD -o br+ -p icmp -j DROP",
    "iptables -t mangle -A PREROUTING -p udp --sport 29 -j TOS --set-tos 8",
    "ip6tables -A FORWARD -p tcp -m multiport --dports 20,22,26:28 -j ACCEPT",
    "ip6tables -A FORWARD -p udp -j ACCEPT",
    "ip6tables -P FORWARD DROP",
)


def test_no_difference_from_linux(twins):
    assert twins.compare(300)[0] > 0.05
    twins.run(*STATELESS)
    assert min(twins.compare(500)) > 0.01


# Each with whether anything is left for the fast path.
CHANGES = [
    (True, "ip route replace 10.1.0.0/16 via 10.2.0.3", "ip route delete default"),
    (True, "ip route add local 10.1.8.0/21 dev lo", "ip route add 10.1.9.0/24 via 10.2.0.2"),
    (True, "ip neighbour replace 10.0.0.2 lladdr 02:00:00:00:00:77 dev a"),
    (True, "ip route add 10.2.9.0/24 nexthop via 10.4.0.2 nexthop via 10.4.0.2 weight 2"),
    (True, "sysctl -w net.ipv4.conf.all.rp_filter=1", "sysctl -w net.ipv4.conf.b.forwarding=0"),
    (True, "ip link set dev a address 02:70:00:00:00:99", "ip link set dev b down"),
    (True, "bridge link set dev c isolated on", "bridge link set dev d isolated on"),
    (True, "ip link set dev d nomaster"),
    (True, f"bridge fdb replace {station(2, 3)} dev c master static sticky"),
    (True, *STATELESS, "sysctl -w net.bridge.bridge-nf-call-iptables=0", "sleep 0.3"),
    (
        True,
        "iptables-legacy -A FORWARD -p udp -j DROP",
        "sleep 0.3",
        "iptables -A FORWARD -p tcp -j DROP",
    ),
    (True, "iptables -t nat -A POSTROUTING -o b -p udp -j SNAT --to-source 10.0.77.1"),
    (
        True,
        "iptables -t nat -A PREROUTING -i a -p tcp --dport 22 -j DNAT --to-destination 10.2.0.3",
    ),
    (
        True,
        "iptables -A FORWARD -i b -p udp -m state --state ESTABLISHED -j ACCEPT",
        "iptables -A FORWARD -i b -j DROP",
    ),
    (True, "ip rule add from 10.0.0.3 table 7", "ip route add default via 10.4.0.3 table 7"),
    (True, "tc qdisc add dev a clsact", "tc filter add dev a ingress bpf da bytecode '1,6 0 0 2'"),
    (
        False,
        "nft 'add table inet t; add chain inet t c { type filter hook forward priority 0; policy drop; }'",
    ),
    (False, "ip xfrm policy add src 10.0.0.0/16 dst 10.0.0.0/8 dir fwd action block"),
]


@pytest.mark.long
@pytest.mark.parametrize("change", CHANGES, ids=lambda change: change[1][:50])
def test_no_difference_after_a_change(twins, change):
    twins.compare(100)
    twins.run(*change[1:])
    forwarded, _ = twins.compare(1500)
    assert (forwarded > 0.01) == change[0]


@pytest.mark.long
def test_a_connection_keeps_its_translation_when_the_rule_goes(twins):
    rule = "POSTROUTING -o b -j SNAT --to-source 10.0.77.1"
    packet = IP(src="10.0.0.2", dst="10.1.0.2") / UDP(sport=5, dport=6)
    frames = [(0, bytes(Ether(src=station(0, 2), dst=mac_of(0)) / packet))]
    twins.run(f"iptables -t nat -A {rule}", "iptables -A INPUT -m state --state NEW")
    twins.compare(1, frames)
    twins.run(f"iptables -t nat -D {rule}")
    assert twins.compare(1, frames) == (0, 0)


@pytest.mark.long
def test_a_sender_gets_its_redirect(twins):
    twins.run("sysctl -w net.ipv4.conf.all.send_redirects=1")
    frame = Ether(src=station(0, 2), dst=mac_of(0)) / IP(src="10.0.0.2", dst="10.0.0.3") / UDP()
    assert twins.compare(1, [(0, bytes(frame))]) == (0, 0)


@pytest.fixture
def router(tmp_path):
    with Network(tmp_path) as network:
        client, box, server = network.hosts("client", "box", "server")
        network.join(client, "eth0", box, "a")
        network.join(server, "eth0", box, "b")
        client.configure("eth0", "10.0.0.2/24", gateways=["10.0.0.1"])
        server.configure("eth0", "10.1.0.2/24", gateways=["10.1.0.1"])
        box.configure("a", "10.0.0.1/24")
        box.configure("b", "10.1.0.1/24")
        box.set("ipv4/ip_forward", 1)
        yield client, box, server


@pytest.mark.long
@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL, signal.SIGSTOP])
def test_linux_forwards_again_when_it_ends_or_hangs(router, tmp_path, number):
    client, box, server = router
    server.serve_http()
    (tmp_path / "large").write_bytes(data := random.Random(0).randbytes(20 << 20))
    follower = Follower(box, "a b --cores 2")
    client.run("ping -c1 10.1.0.2")
    eventually(lambda: follower.status()["routes"] == 2)
    client.fetch("http://10.1.0.2/large", f"-o {tmp_path}/copy")
    assert (tmp_path / "copy").read_bytes() == data and follower.status()["forwarded"] > 10_000
    follower.process.send_signal(number)
    eventually(lambda: client.attempt("ping -c3 -i0.05 -W1 10.1.0.2").stdout.count("ttl=63") == 3)
    follower.process.send_signal(signal.SIGCONT)
    assert stop(follower.process) == (-9 if number == signal.SIGKILL else 0)
    eventually(lambda: "xdp" not in box.run("ip link"))


@pytest.mark.long
def test_entries_in_use_do_not_age_out(router):
    client, box, server = router
    for setting in ("base_reachable_time_ms 500", "delay_first_probe_time 1"):
        box.set("ipv4/neigh/b/" + setting.split()[0], setting.split()[1])
    follower = Follower(box, "a b")
    client.start("ping -i0.05 10.1.0.2")
    eventually(lambda: follower.status()["forwarded"])
    # Only a probe finds this out.
    server.run("ip link set eth0 address 02:00:00:00:00:42")
    server.run(
        f"ip neighbour replace 10.1.0.1 dev eth0 lladdr {json.loads(box.run('ip -j link show dev b'))[0]['address']}"
    )
    eventually(lambda: "02:00:00:00:00:42" in box.run("ip neighbour"))

    box.batch(
        [
            "address flush dev a",
            "address flush dev b",
            "link add br0 up type bridge ageing_time 150",
        ]
    )
    box.batch(["link set dev a master br0", "link set dev b master br0"])
    server.configure("eth0", "10.0.0.3/24")
    client.run("ping -c10 -i0.1 10.0.0.3")
    before = follower.status()
    client.run("ping -c80 -i0.05 10.0.0.3")
    assert follower.status()["forwarded"] - before["forwarded"] >= 160


BGP = """
router bgp {number}
 bgp router-id {own}
 no bgp ebgp-requires-policy
 no bgp network import-check
 neighbor {peer} remote-as external
 neighbor {peer} timers connect 1
"""


def start_frr(host, folder, text):
    if not Path("/usr/lib/frr/bgpd").exists():
        pytest.skip("frr is not installed")
    folder.mkdir(mode=0o777)
    folder.chmod(0o777)
    for daemon in ("zebra", "bgpd"):
        (folder / daemon).write_text(text * (daemon == "bgpd"))
        options = f"-f {folder}/{daemon} -i {folder}/{daemon}.pid -z {folder}/api --vty_socket {folder} -P0"
        host.start(f"/usr/lib/frr/{daemon} {options}")
        eventually((folder / f"{daemon}.vty").exists)
    return lambda *lines: host.run(
        f"vtysh --vty_socket {folder} " + " ".join(f"-c '{line}'" for line in lines)
    )


@pytest.mark.long
def test_a_route_that_frr_learns_is_used(router, open_folder):
    """`make bench` has how soon."""
    client, box, server = router
    follower = Follower(box, "a b")
    server.configure("lo", "192.0.2.1/32")
    start_frr(box, open_folder / "box", BGP.format(number=1, own="10.1.0.1", peer="10.1.0.2"))
    tell = start_frr(
        server, open_folder / "server", BGP.format(number=2, own="10.1.0.2", peer="10.1.0.1")
    )
    for word, is_there in (("", True), ("no ", False)):
        tell("configure", "router bgp 2", "address-family ipv4", f"{word}network 192.0.2.0/24")
        eventually(lambda wanted=is_there: ("192.0.2.0" in box.run("ip route")) == wanted, 60)
        client.attempt("ping -c1 -W1 192.0.2.1")
        before = follower.status()["forwarded"]
        assert (
            client.attempt("ping -c5 -i0.01 -W1 192.0.2.1").stdout.count("ttl=63") == 5 * is_there
        )
        assert follower.status()["forwarded"] - before == 10 * is_there


@pytest.fixture
def open_folder():
    """FRR runs as a user of its own."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder).chmod(0o755)
        yield Path(folder)


@pytest.mark.parametrize(
    ("names", "words"), [(["nosuch0", "lo"], "no interface"), (["lo"], "not an Ethernet")]
)
def test_bad_interfaces(names, words):
    result = p4chain("follow", *names)
    assert result.returncode == 2 and words in result.stderr
