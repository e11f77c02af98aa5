"""The kernel's flow entries give the frames and the counts that a core gives with no cache."""

import functools
import struct

import pytest
from scapy.layers.inet import ICMP, IP, TCP, UDP, IPOption_NOP, fragment, in4_pseudoheader
from scapy.layers.inet6 import IPv6, IPv6ExtHdrDestOpt, IPv6ExtHdrFragment, in6_pseudoheader
from scapy.layers.l2 import Dot1Q, Ether
from scapy.utils import checksum

from tests.support.live_wires import NO_OFFLOADS, LiveWires, counted, in_kernel
from tests.support.namespaces import Network
from tests.support.packets import SENDER_MAC, ip, network_of
from tests.support.wires import mac_of

pytestmark = pytest.mark.xdist_group("kernel-frames")

CHAINS = """version: 1
sessions: {{cached: {cached}}}
ports:
  lan: {{device: lan0, driver: {driver}, address: [10.0.0.1/24, "2001:db8:1::1/64"]}}
  guests: {{device: lan0, driver: {driver}, vlan: 7, address: [10.0.7.1/24, "2001:db8:7::1/64"]}}
  wan: {{device: wan0, driver: {driver}, mtu: 1400, address: [203.0.113.1/24, "2001:db8::1/64"]}}
  left: {{device: left0, driver: {driver}, vlan: 10}}
  right: {{device: right0, driver: {driver}, vlan: 20}}
chains:
  - from: [lan, guests, wan]
    functions:
      - firewall: {{rules: [deny udp dst port 23, allow icmp, allow from lan or from guests]}}
      - nat: {{address: [203.0.113.2, "2001:db8::2"], match: to wan}}
      # Not the markers, of which there are more whenever a neighbour is asked for again.
      - count: {{per: session, match: not icmp}}
  - {{from: left, to: right, functions: [firewall: {{default: allow}}]}}
"""
INTERFACES = ["lan0", "wan0", "left0", "right0"]
# The client's place, VLAN and addresses, and the server's addresses.
WAYS = {
    "translated": (0, None, ["10.0.0.5", "2001:db8:1::5"], ["203.0.113.7", "2001:db8::7"]),
    "from a VLAN": (0, 7, ["10.0.7.5", "2001:db8:7::5"], ["203.0.113.7", "2001:db8::7"]),
    "to a VLAN": (0, None, ["10.0.0.5", "2001:db8:1::5"], ["10.0.7.7", "2001:db8:7::7"]),
    "wire": (2, 10, ["10.9.0.5", "2001:db8:9::5"], ["10.9.0.7", "2001:db8:9::7"]),
}
WARMING = 7  # packets in each direction, after which it has an entry whose gate is open


def link(place, vlan):
    ether = Ether(src=SENDER_MAC, dst=mac_of(place))
    return ether if vlan is None else ether / Dot1Q(vlan=vlan, prio=3)


def start(network, hook, cached):
    wires = LiveWires(network, INTERFACES, hook)
    pings = [
        (0, None, "10.0.0.9", "10.0.7.9", 8),
        (1, None, "203.0.113.9", "10.0.0.9", 8),
        (2, 10, "10.9.0.8", "10.9.0.9", 8),
        (3, 20, "10.9.0.9", "10.9.0.8", 0),
    ]
    markers = [link(p, v) / IP(src=s, dst=d) / ICMP(type=kind) for p, v, s, d, kind in pings]
    wires.start(CHAINS.format(driver=wires.driver, cached=cached), markers)
    return wires


def left_to_card(frame, segment_size=0):
    """The frame as Linux hands it to a card, and what it asks of that."""
    data, network = bytearray(bytes(frame)), network_of(Ether(bytes(frame)))
    is_tcp, size = isinstance(network.payload, TCP), len(network.payload)
    pseudo = in4_pseudoheader if network.version == 4 else in6_pseudoheader
    header = pseudo(6 if is_tcp else 17, network, size)
    start, offset = len(data) - size, 16 if is_tcp else 6
    data[start + offset : start + offset + 2] = (checksum(bytes(header)) ^ 0xFFFF).to_bytes(2)
    kind = ({4: 1, 6: 4}[network.version] if is_tcp else 5) * bool(segment_size)
    return bytes(data), struct.pack(
        "BBHHHH", 1, kind, start + offset + 2, segment_size, start, offset
    )


class Talk:
    """One session. It notes what comes of each frame, and how many the kernel should forward."""

    def __init__(self, wires, way, is_ipv6):
        place, vlan, clients, servers = WAYS[way]
        self._wires, self.is_ipv6, self.is_routed = wires, is_ipv6, way != "wire"
        self.log, self.for_kernel, self._next = [], 0, [1000, 2**32 - 2000]
        ports = 4000 + list(WAYS).index(way), 80
        self._sides = [(place, vlan, (clients[is_ipv6], servers[is_ipv6]), ports)]

    def _frame(self, side, layer, ip_fields, **fields):
        place, vlan, addresses, (source, destination) = self._sides[side]
        if "ttl" in ip_fields and self.is_ipv6:
            ip_fields["hlim"] = ip_fields.pop("ttl")
        network = ip(*addresses, **ip_fields).payload
        return link(place, vlan) / network / layer(sport=source, dport=destination, **fields)

    def datagram(self, side, size=9, chksum=None, **ip_fields):
        payload = bytes((len(self.log) + n) % 251 for n in range(size))
        return self._frame(side, UDP, ip_fields, chksum=chksum) / payload

    def segment(self, side, flags="A", size=0, ahead=0, acks_ahead=0):
        seq, ack = (self._next[side] + ahead) % 2**32, (self._next[1 - side] + acks_ahead) % 2**32
        if not (ahead or acks_ahead):
            self._next[side] += size + ("S" in flags or "F" in flags)
        fields = {"seq": seq, "ack": ack * ("A" in flags), "flags": flags, "window": 20000}
        return self._frame(side, TCP, {}, **fields) / bytes(n % 251 for n in range(size))

    def send(self, side, frame, offloads=NO_OFFLOADS, *, for_kernel=0):
        self._wires.put(place := self._sides[side][0], frame, offloads)
        self.log.append(came := self._wires.settle([place]))
        self.for_kernel += for_kernel
        if len(self._sides) == 1:
            ((place, data),) = came
            seen, network = Ether(data), network_of(Ether(data))
            vlan = seen[Dot1Q].vlan if Dot1Q in seen else None
            self._sides.append((place, vlan, (network.dst, network.src), (seen.dport, seen.sport)))
        return len(came)

    def warm(self, make, sides=(0, 1)):
        for side in list(sides) * WARMING:
            assert self.send(side, make(side)) == 1


def usual_datagrams(talk):
    talk.warm(talk.datagram)
    yield
    for side in (0, 1):
        for frame in (
            talk.datagram(side, 0),
            talk.datagram(side, 1352),
            talk.datagram(side, chksum=0),
            talk.datagram(side, chksum=0x1234),
            talk.datagram(side, ttl=2),
            bytes(talk.datagram(side, 1)) + b"padding",
        ):
            assert talk.send(side, frame, for_kernel=1) == 1
        for size in (1, 600, 1301):
            assert talk.send(side, *left_to_card(talk.datagram(side, size)), for_kernel=1) == 1
        assert talk.send(side, *left_to_card(talk.datagram(side, 2500), 1000), for_kernel=3) == 3
    # Its checksum comes out as 0, which UDP writes as 0xFFFF.
    talk.send(0, zeros := talk.datagram(0, 0) / bytes(2), for_kernel=1)
    zeros[UDP].payload.payload.load = Ether(talk.log[-1][0][1])[UDP].chksum.to_bytes(2)
    talk.send(0, zeros, for_kernel=1)
    assert Ether(talk.log[-1][0][1])[UDP].chksum == 0xFFFF


def usual_segments(talk):
    for side, flags in ((0, "S"), (1, "SA")):
        talk.send(side, talk.segment(side, flags))
    talk.warm(talk.segment)
    yield
    # Far more than the first window, and past the end of the numbers.
    for side in (0, 1) * 3:
        assert talk.send(side, talk.segment(side, "PA", 77), for_kernel=1) == 1
        assert talk.send(side, *left_to_card(talk.segment(side, "A", 999)), for_kernel=1) == 1
        large = left_to_card(talk.segment(side, "PA", 12001), 1200)
        assert talk.send(side, *large, for_kernel=11) == 11


def with_options(frame):
    network = network_of(frame)
    if network.version == 4:
        network.options = [IPOption_NOP()] * 4
    else:
        network.payload = IPv6ExtHdrDestOpt() / network.payload
    return frame


def in_fragments(frame):
    if IP in frame:
        return fragment(frame, 400)
    whole, parts = bytes(Ether(bytes(frame))[UDP]), []
    frame[IPv6].remove_payload()
    for at in (0, 400):
        header = IPv6ExtHdrFragment(nh=17, offset=at // 8, m=not at, id=7)
        parts.append(frame / header / whole[at : at + 400])
    return parts


def unusual_datagrams(talk):
    def changed(layer, **fields):
        frame = talk.datagram(0)
        for name, value in fields.items():
            setattr(frame[layer], name, value)
        return [(frame,)]

    tagged, whole = talk.datagram(0), {} if talk.is_ipv6 else {"flags": "DF"}
    for burst in (
        [(talk.datagram(0, ttl=1),)],
        [(talk.datagram(0, 1373 - 20 * talk.is_ipv6, **whole),)],
        [left_to_card(talk.datagram(0, 2800), 1400)],
        [(with_options(talk.datagram(0)),)],
        [(part,) for part in in_fragments(talk.datagram(0, 600))],
        [(link(0, 0) / network_of(tagged),)] * (Dot1Q not in tagged),
        changed(UDP, len=999),
        changed(Ether, dst="01:00:5e:00:00:07"),
        changed(Ether, dst="02:00:00:00:00:77"),
        [] if talk.is_ipv6 else changed(IP, chksum=0x1234),
    ):
        for frame in burst:
            talk.send(0, *frame)
        for _ in "12":
            assert talk.send(0, talk.datagram(0)) == 1


def unusual_segments(talk):
    for side in (0, 1):
        for stray in ({"ahead": 10**6}, {"acks_ahead": 1}):
            assert talk.send(side, talk.segment(side, "A", 5, **stray)) == 0
            talk.warm(talk.segment, [side])
        for stray in ({"ahead": -(10**6)}, {"acks_ahead": -(10**6)}):
            talk.send(side, talk.segment(side, "A", 5, **stray))
            talk.warm(talk.segment, [side])
    # Only its first segments are within the window.
    assert 0 < talk.send(0, *left_to_card(talk.segment(0, "A", 48000, 1), 1200)) < 40
    for side, flags in ((0, "FA"), (1, "FA"), (0, "A")):
        assert talk.send(side, talk.segment(side, flags)) == 1


def play(wires, way, is_ipv6):
    """Gives what came out, and the counts. Then what the kernel did, and should have done."""
    talks, at_first = [Talk(wires, way, is_ipv6) for _ in "12"], counted(wires)
    usual = [usual_datagrams(talks[0]), usual_segments(talks[1])]
    for story in usual:
        next(story)
    before = in_kernel(wires.box)
    for story in usual:
        next(story, None)
    added = in_kernel(wires.box) - before
    unusual_datagrams(talks[0])
    unusual_segments(talks[1])
    log = [sorted(came) for talk in talks for came in talk.log]
    return log, counted(wires) - at_first, added, sum(talk.for_kernel for talk in talks)


@pytest.fixture(scope="module")
def play_uncached(tmp_path_factory):
    with Network(tmp_path_factory.mktemp("uncached")) as network:
        yield functools.cache(functools.partial(play, start(network, "tc", 0)))


@pytest.fixture(
    scope="module", params=["tc", "xdp", pytest.param("tc-behind-filters", marks=pytest.mark.long)]
)
def wires(request, tmp_path_factory):
    with Network(tmp_path_factory.mktemp("cached")) as network:
        yield start(network, request.param, 1000)


@pytest.mark.parametrize(
    ("way", "is_ipv6"),
    [
        pytest.param(way, is_ipv6, marks=[pytest.mark.long] * (way != quick))
        for is_ipv6, quick in ((False, "from a VLAN"), (True, "translated"))
        for way in WAYS
    ],
)
def test_the_kernel_gives_what_a_core_gives(wires, play_uncached, way, is_ipv6):
    log, counts, added, expected = play(wires, way, is_ipv6)
    plain_log, plain_counts, uncached, _ = play_uncached(way, is_ipv6)
    assert log == plain_log and counts == plain_counts
    assert (added, uncached) == (expected, 0)


def test_the_guard_counts_a_large_datagram_as_those_that_it_stands_for(wires):
    before, frame = wires.box.counters(), link(0, None) / IP(src="10.0.0.5", dst="203.0.113.7")
    wires.put(0, *left_to_card(frame / UDP(dport=23) / bytes(250), 100))
    assert wires.settle([0]) == []
    after = wires.box.counters()
    (rule,) = (own for own in after["rules"] if "port 23" in own["rule"])
    assert (rule["packets"], rule["bytes"]) == (3, 250 + 3 * 42)
    assert after["guarded"] == before["guarded"] + 3
