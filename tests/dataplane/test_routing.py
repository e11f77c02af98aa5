import pytest
from scapy.layers.inet import ICMP, IP, IPerror, IPOption, UDPerror, defragment
from scapy.layers.inet6 import (
    ICMPv6DestUnreach,
    ICMPv6EchoReply,
    ICMPv6ND_NA,
    ICMPv6ND_NS,
    ICMPv6PacketTooBig,
    ICMPv6TimeExceeded,
    IPv6,
)
from scapy.layers.l2 import ARP, Dot1Q

from tests.support.box import ROUTED, routed
from tests.support.packets import SENDER_MAC, ether, has_right_checksums, ip, ping, tcp, udp

CLIENT, SERVER = "10.0.0.5:40000", "198.51.100.7:80"
CLIENT6, SERVER6 = "[2001:db8:1::5]:40000", "[2001:db8:9::7]:80"
STATELESS = routed("firewall: {stateful: false, default: allow}")
NAT = "nat: {address: 203.0.113.5, match: to wan}"
SERVICES = routed("balance: {service: 'tcp 203.0.113.10:443', backends: [192.168.1.10]}", NAT)
LAN_MAC, WAN_MAC = "02:70:34:00:00:01", "02:70:34:00:00:03"


@pytest.mark.parametrize(
    ("destination", "port", "next_hop_mac"),
    [
        ("192.168.1.9", "dmz", "02:00:c0:a8:01:09"),
        ("10.0.0.9", "lan", "02:00:0a:00:00:09"),
        ("10.7.7.7", "lan", "02:00:0a:00:00:fe"),
        ("8.8.8.8", "wan", "02:00:cb:00:71:fe"),
    ],
)
def test_the_longest_prefix_wins_and_needs_no_core(make_box, destination, port, next_hop_mac):
    box = make_box(STATELESS)
    sent = box.send("lan", udp(CLIENT, f"{destination}:1")).by(port)
    assert (sent.dst, sent[IP].ttl, has_right_checksums(sent)) == (next_hop_mac, 63, True)
    assert box.statistics.to_cores == 0


def test_ipv6_is_routed_too(make_box):
    sent = make_box(STATELESS).send("lan", udp(CLIENT6, SERVER6)).by("wan")
    assert (sent.src, sent[IPv6].hlim) == (WAN_MAC, 63)


@pytest.mark.parametrize(
    ("packet", "reason"),
    [
        (udp(CLIENT, SERVER, chksum=1), "bad_checksum"),
        (udp(CLIENT, "10.0.0.1:22"), "kernel"),
        (udp(CLIENT, "10.0.0.255:137"), "kernel"),
        (udp(CLIENT, "224.0.0.5:1"), "kernel"),
        (udp("[fe80::5]:1", SERVER6), "not_routable"),
        (ether(type=0x88CC) / bytes(46), "not_routable"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_a_router_does_not_forward(make_box, packet, reason):
    assert make_box(STATELESS).send("lan", packet).fate == reason


@pytest.mark.parametrize(
    "function", ["count", "firewall: {rules: [deny udp dst port 9, allow all]}"]
)
def test_the_sender_is_told_that_there_is_no_route(make_box, function):
    box = make_box(
        routed(function, ports=ROUTED.replace(', gateway: [203.0.113.254, "fe80::1"]', ""))
    )
    error = (result := box.send("lan", udp(CLIENT, SERVER))).by("lan")
    assert result.dropped == ["no_route"] and error[UDPerror].dport == 80
    assert (error[IP].src, error[ICMP].type, error[ICMP].code) == ("10.0.0.1", 3, 0)
    assert box.send("lan", udp(CLIENT6, SERVER6)).by("lan")[ICMPv6DestUnreach].code == 0
    assert box.send("dmz", udp(CLIENT6, SERVER6)).sent == []  # it has no IPv6 address to speak from
    assert bool(box.send("lan", udp(CLIENT, "198.51.100.7:9")).sent) == (function == "count")
    assert box.statistics.dropped["no_route"] == 3 + (function == "count")


MARTIAN_SOURCES = ["0.0.0.0", "127.0.0.1", "224.0.0.5", "255.255.255.255", "10.0.0.1", "10.0.0.255"]


@pytest.mark.parametrize("chains", [STATELESS, SERVICES], ids=["stateless", "stateful"])
def test_martians_are_dropped_before_any_chain(make_box, chains):
    packets = [udp(f"{source}:1", SERVER) for source in MARTIAN_SOURCES]
    packets += [udp(f"[{source}]:1", SERVER6) for source in ("::", "::1", "ff02::1")]
    packets += [udp(CLIENT, "127.0.0.1:1"), udp(CLIENT, "0.0.0.0:1"), udp(CLIENT6, "[::1]:1")]
    box = make_box(chains)
    result = box.send("lan", *packets, ping("127.0.0.1", "10.0.0.1"))
    assert (result.sent, result.dropped) == ([], ["martian"] * (len(packets) + 1))
    assert box.statistics.sessions == 0
    assert box.send("lan", udp("0.0.0.0:68", "255.255.255.255:67")).fate == "kernel"


def test_a_source_route_is_not_forwarded_even_in_a_session(make_box):
    box = make_box(SERVICES)
    for option, fate in ((7, "wan"), (131, "not_routable"), (137, "not_routable"), (7, "wan")):
        options = [IPOption(bytes([1])), IPOption(bytes([option, 7, 4, 192, 0, 2, 1]))]
        assert box.send("lan", udp(CLIENT, SERVER, options=options)).fate == fate


def test_the_address_of_a_networks_routers_is_for_the_box(make_box):
    assert make_box(STATELESS).send("lan", udp(CLIENT6, "[2001:db8::]:1")).fate == "kernel"


def test_a_session_carries_no_martian_and_no_link_layer_broadcast(make_box):
    box, packet = make_box(SERVICES), udp(CLIENT, SERVER)
    left = [box.send("lan", packet).by("wan") for _ in range(3)][-1][IP]
    for source, fate in (("127.0.0.1", "martian"), ("198.51.100.1", "lan")):
        error = ether() / IP(src=source, dst=left.src) / ICMP(type=3, code=1) / bytes(left)
        assert box.send("wan", error).fate == fate
    for mac in ("ff:ff:ff:ff:ff:ff", "01:00:5e:00:00:01"):
        packet.dst = mac
        assert box.send("lan", packet).fate == "martian"


@pytest.mark.parametrize(
    ("address", "answered"),
    [
        ("203.0.113.1", True),
        ("203.0.113.5", True),
        ("203.0.113.10", True),
        ("203.0.113.9", False),
        ("10.0.0.1", False),
    ],
)
def test_arp_is_answered_for_the_ports_nat_and_service_addresses(make_box, address, answered):
    request = ether(dst="ff:ff:ff:ff:ff:ff") / ARP(
        psrc="203.0.113.254", pdst=address, hwsrc=SENDER_MAC
    )
    replies = [
        (p.dst, p[ARP].op, p[ARP].psrc, p[ARP].hwsrc)
        for _, p in make_box(SERVICES).send("wan", request).sent
    ]
    assert replies == [(SENDER_MAC, 2, address, WAN_MAC)] * answered


def test_neighbour_discovery_and_ping_are_answered(make_box):
    box, asking = (
        make_box(SERVICES),
        ip("2001:db8:1::5", "ff02::1:ff00:1", hlim=255) / ICMPv6ND_NS(tgt="2001:db8:1::1"),
    )
    advert = box.send("lan", asking).by("lan")
    assert (advert[ICMPv6ND_NA].tgt, advert.lladdr, advert.hlim, has_right_checksums(advert)) == (
        "2001:db8:1::1",
        LAN_MAC,
        255,
        True,
    )
    asking[IPv6].hlim = 254
    assert box.send("lan", asking).sent == []
    pong = box.send("lan", ping("10.0.0.5", "203.0.113.1") / b"odd").by("lan")
    assert (pong[IP].src, pong[ICMP].type, pong.load, has_right_checksums(pong)) == (
        "203.0.113.1",
        0,
        b"odd",
        True,
    )
    assert has_right_checksums(
        pong6 := box.send("lan", ping("2001:db8:1::5", "2001:db8:1::1")).by("lan")
    )
    assert pong6[ICMPv6EchoReply].id == 7


@pytest.mark.parametrize("text", [STATELESS, SERVICES])
def test_time_exceeded_quotes_the_packet_as_it_was_sent(make_box, text):
    box = make_box(text)
    error = box.send("lan", udp(CLIENT, SERVER, ttl=1)).by("lan")
    assert (error[IP].src, error[ICMP].type, error[IPerror].src, error[UDPerror].sport) == (
        "10.0.0.1",
        11,
        "10.0.0.5",
        40000,
    )
    error = box.send("lan", tcp(CLIENT6, SERVER6, hlim=1)).by("lan")
    assert (
        error[IPv6].src == "2001:db8:1::1"
        and ICMPv6TimeExceeded in error
        and has_right_checksums(error)
    )


def test_what_is_too_big_is_refused_or_fragmented(make_box):
    box = make_box(routed(NAT, ports=ROUTED.replace("wan: {", "wan: {mtu: 1280, ")))
    assert box.send("lan", udp(CLIENT, SERVER, bytes(1252), flags="DF")).fate == "wan"
    error = box.send("lan", udp(CLIENT, SERVER, bytes(1253), flags="DF")).by("lan")
    assert (error[ICMP].type, error[ICMP].code, error[ICMP].nexthopmtu, error[IP].len) == (
        3,
        4,
        1280,
        576,
    )
    assert (
        box.send("lan", udp(CLIENT6, SERVER6, bytes(1300))).by("lan")[ICMPv6PacketTooBig].mtu
        == 1280
    )
    pieces = [packet for _, packet in box.send("lan", udp(CLIENT, SERVER, b"abc" * 1000)).sent]
    assert [piece[IP].len for piece in pieces] == [1276, 1276, 516]
    assert defragment(pieces)[0].load == b"abc" * 1000


def test_a_vlan_port_takes_and_gives_its_own_tag(make_box):
    box = make_box(
        routed(
            "count",
            ports=ROUTED.replace("lan: {", "lan: {vlan: 10, ").replace(
                "wan: {", "wan: {vlan: 20, "
            ),
        )
    )
    tagged = [ether() / Dot1Q(vlan=vlan) / udp(CLIENT, SERVER)[IP] for vlan in (10, 11)]
    assert box.send("lan", tagged[0]).by("wan")[Dot1Q].vlan == 20
    assert box.send("lan", tagged[1]).fate == "wrong_vlan"
