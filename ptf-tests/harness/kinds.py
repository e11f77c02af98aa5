"""The kinds of packet that every case is crossed with, and the key that each must give."""

from typing import NamedTuple

from scapy.layers.inet import ICMP, IP, TCP, UDP, IPOption_NOP, IPOption_Router_Alert
from scapy.layers.inet6 import (
    ICMPv6DestUnreach,
    ICMPv6EchoReply,
    ICMPv6EchoRequest,
    IPv6,
    IPv6ExtHdrDestOpt,
    IPv6ExtHdrFragment,
    IPv6ExtHdrHopByHop,
    IPv6ExtHdrRouting,
    PadN,
)
from scapy.layers.l2 import ARP, Dot1AD, Dot1Q, Ether

from p4chain.base import layout
from p4chain.base.addresses import Address
from p4chain.base.layout import IPV4, IPV6, KEY_RECORD, VLAN_PRESENT
from p4chain.match.fields import FIELD_BITS

ADDRESSES = {IPV4: ("10.1.2.3", "198.51.100.7"), IPV6: ("2001:db8:1::1:5", "2001:db8:2::2:7")}
MACS = (0x02AA00000001, 0x02AA00000002)
PAYLOAD = bytes(range(1, 41))
KEY_FIELDS = [name for name in FIELD_BITS if name in KEY_RECORD or name in ("src", "dst")]


class Sample(NamedTuple):
    name: str
    frame: bytes
    key: dict  # without the ports that it comes and goes by
    is_fragment: bool = False
    is_error: bool = False


def _mac(number):
    return number.to_bytes(6).hex(":")


def _ether(**fields):
    return Ether(src=_mac(MACS[0]), dst=_mac(MACS[1]), **fields)


def _sample(name, packet, key, **traits):
    frame = bytes(packet)
    key = {"ether_src": MACS[0], "ether_dst": MACS[1], "length": len(frame)} | key
    blank = {field: 0 for field in KEY_FIELDS if field not in ("port", "to")}
    return Sample(name, frame, blank | key, **traits)


def _network(family, addresses, **fields):
    source, destination = addresses
    key = {"family": family, "tos": 0xB8, "ttl": 61}
    key |= {"src": Address.parse(source).value, "dst": Address.parse(destination).value}
    if family == IPV4:
        layer = IP(src=source, dst=destination, tos=0xB8, ttl=61, **{"flags": "DF"} | fields)
        return layer, key | {"ether_type": 0x0800, "ip_flags": 0x40}
    layer = IPv6(src=source, dst=destination, tc=0xB8, hlim=61, **fields)
    return layer, key | {"ether_type": 0x86DD}


def with_ports(ports=(40000, 443), *, reply=False):
    """`reply` swaps the two ends."""
    way = -1 if reply else 1
    source, destination = ports[::way]
    ends = {"src_port": source, "dst_port": destination}
    tcp = TCP(sport=source, dport=destination, flags="PA") / PAYLOAD
    udp = UDP(sport=source, dport=destination)
    is_tcp, is_udp = ends | {"protocol": 6, "tcp_flags": 0x18}, ends | {"protocol": 17}
    ip4, in4 = _network(IPV4, ADDRESSES[IPV4][::way])
    ip6, in6 = _network(IPV6, ADDRESSES[IPV6][::way])
    options = [IPOption_Router_Alert(), *[IPOption_NOP()] * 36]
    with_options, _ = _network(IPV4, ADDRESSES[IPV4][::way], options=options)
    long_options = IPv6ExtHdrDestOpt(options=[PadN(optdata=bytes(252))])
    extensions = IPv6ExtHdrHopByHop() / long_options / IPv6ExtHdrRouting()
    atomic = IPv6ExtHdrFragment() / IPv6ExtHdrDestOpt()
    one_tag = {"vlan": VLAN_PRESENT | 100}
    two_tags = {"vlan": VLAN_PRESENT | 4094, "inner_vlan": VLAN_PRESENT | 7}
    rows = {
        "IPv4 TCP": (ip4 / tcp, in4 | is_tcp),
        "IPv4 UDP": (ip4 / udp / PAYLOAD, in4 | is_udp),
        "IPv4 options": (with_options / tcp, in4 | is_tcp),
        "IPv6 TCP": (ip6 / tcp, in6 | is_tcp),
        "IPv6 UDP": (ip6 / udp / PAYLOAD, in6 | is_udp),
        "IPv6 extensions": (ip6 / extensions / tcp, in6 | is_tcp),
        "IPv6 atomic fragment": (ip6 / atomic / tcp, in6 | is_tcp),
        "VLAN": (Dot1Q(vlan=100, prio=5) / ip4 / tcp, in4 | is_tcp | one_tag),
        "QinQ": (Dot1AD(vlan=4094) / Dot1Q(vlan=7) / ip6 / udp / PAYLOAD, in6 | is_udp | two_tags),
        "shortest": (ip4 / udp / bytes(18), in4 | is_udp),
        "IPv4 jumbo": (ip4 / udp / (PAYLOAD * 224), in4 | is_udp),
        "IPv6 jumbo": (ip6 / tcp / (PAYLOAD * 222), in6 | is_tcp),
    }
    return [_sample(name, _ether() / layers, key) for name, (layers, key) in rows.items()]


def pings(*, reply=False):
    way = -1 if reply else 1
    ip4, in4 = _network(IPV4, ADDRESSES[IPV4][::way])
    ip6, in6 = _network(IPV6, ADDRESSES[IPV6][::way])
    asker = {"dst_port" if reply else "src_port": 77}
    echo4 = ICMP(type=0 if reply else 8, id=77)
    echo6 = (ICMPv6EchoReply if reply else ICMPv6EchoRequest)(id=77)
    return [
        _sample(name, _ether() / ip / echo / PAYLOAD, key | asker | {"icmp_type": echo.type})
        for name, ip, echo, key in (
            ("IPv4 ping", ip4, echo4, in4 | {"protocol": 1}),
            ("IPv6 ping", ip6, echo6, in6 | {"protocol": 58}),
        )
    ]


def fragments(*, reply=False):
    """The pipeline looks at no more of these than all fragments of a datagram share."""
    way, start = -1 if reply else 1, UDP(sport=1, dport=2, len=4000) / PAYLOAD
    first4, in4 = _network(IPV4, ADDRESSES[IPV4][::way], flags="MF")
    later4, _ = _network(IPV4, ADDRESSES[IPV4][::way], flags=0, frag=6, proto=17)
    ip6, in6 = _network(IPV6, ADDRESSES[IPV6][::way])
    rows = {
        "IPv4 first fragment": (first4 / start, in4),
        "IPv4 later fragment": (later4 / PAYLOAD, in4),
        "IPv6 first fragment": (ip6 / IPv6ExtHdrFragment(m=1) / start, in6),
        "IPv6 later fragment": (ip6 / IPv6ExtHdrFragment(offset=6, nh=17) / PAYLOAD, in6),
    }
    return [
        _sample(n, _ether() / layers, key, is_fragment=True) for n, (layers, key) in rows.items()
    ]


def errors():
    ip4, in4 = _network(IPV4, ADDRESSES[IPV4])
    ip6, in6 = _network(IPV6, ADDRESSES[IPV6])
    rows = {
        "ICMP error": (ip4, ICMP(type=3, code=4), in4 | {"protocol": 1}),
        "ICMPv6 error": (ip6, ICMPv6DestUnreach(code=4), in6 | {"protocol": 58}),
    }
    return [
        _sample(
            name,
            _ether() / ip / error / bytes(ip / UDP()),
            key | {"icmp_type": error.type, "icmp_code": 4},
            is_error=True,
        )
        for name, (ip, error, key) in rows.items()
    ]


def not_ip():
    source, destination = ADDRESSES[IPV4]
    _, in4 = _network(IPV4, ADDRESSES[IPV4])
    arp = ARP(hwsrc=_mac(MACS[0]), psrc=source, pdst=destination) / bytes(18)
    in_arp = {"family": layout.ARP, "ether_type": 0x0806, "src": in4["src"], "dst": in4["dst"]}
    return [
        _sample("ARP", _ether() / arp, in_arp),
        _sample("not IP", _ether(type=0x88B5) / PAYLOAD / PAYLOAD, {"ether_type": 0x88B5}),
    ]


def malformed():
    """Each with the name of the class that it must get. A link's padding does not mend them."""
    ip4, _ = _network(IPV4, ADDRESSES[IPV4])
    ip6, _ = _network(IPV6, ADDRESSES[IPV6])
    whole4, whole6 = (bytes(_ether() / ip / TCP() / PAYLOAD) for ip in (ip4, ip6))
    five_extensions = ip6 / IPv6ExtHdrHopByHop()
    for _ in range(4):
        five_extensions /= IPv6ExtHdrDestOpt()
    rows = {
        "three VLAN tags": (Dot1Q() / Dot1Q() / Dot1Q() / ip4 / UDP() / PAYLOAD, "VLAN_DEPTH"),
        "IP version 5": (_network(IPV4, ADDRESSES[IPV4], version=5)[0] / PAYLOAD, "BAD_IP_HEADER"),
        "five extension headers": (five_extensions / UDP(), "EXTENSION_HEADERS"),
        "TCP header of 16 bytes": (ip4 / TCP(dataofs=4) / PAYLOAD, "BAD_TRANSPORT_HEADER"),
        "UDP longer than IP": (ip6 / UDP(len=999) / PAYLOAD, "BAD_TRANSPORT_HEADER"),
    }
    return [
        *((name, bytes(_ether() / layers), fault) for name, (layers, fault) in rows.items()),
        ("QinQ runt", bytes(_ether() / Dot1AD() / Dot1Q() / ip4)[:21], "TRUNCATED"),
        *((f"IPv4 runt of {n}", whole4[:n], "TRUNCATED") for n in (18, 33, 34, 53, 60, 93)),
        *((f"IPv6 runt of {n}", whole6[:n], "TRUNCATED") for n in (22, 53, 54, 73, 113)),
    ]


WHOLE = [*with_ports(), *pings(), *errors(), *not_ip()]
ALL = [*WHOLE, *fragments()]
PLAIN = WHOLE[0]
