"""The filter language selects what tcpdump selects, and says so when it cannot."""

import random
import re
import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st
from scapy.layers.inet import IP, TCP, IPOption_Router_Alert
from scapy.layers.inet6 import IPv6, IPv6ExtHdrDestOpt, IPv6ExtHdrHopByHop
from scapy.layers.l2 import ARP, Dot1AD, Dot1Q
from scapy.layers.sctp import SCTP

from p4chain.base.addresses import Address
from p4chain.base.errors import InputError
from p4chain.base.layout import IPV6
from p4chain.captures.reader import Capture
from p4chain.captures.writers import PcapWriter
from p4chain.match import boxes, values
from p4chain.match.parser import KEYWORDS, parse_expression
from p4chain.model.packet import Dropped, parse_frame
from p4chain.pipeline.traffic import Frame, Kind
from tests.support.box import dpdk_target, plan_of, wire
from tests.support.packets import ether, ip, ping, tcp, udp
from tests.support.shared import outside_files, program

PORTS = {"lan": 0, "wan": 1}
PRIMITIVES = """
ip; ip6; arp; rarp; tcp; udp; sctp; icmp; icmp6; igmp; esp; proto 47; ip proto 6; ip6 proto 17
ip proto \\tcp; ether proto 0x88cc; ether proto \\ip6; host 10.0.0.5; src 10.0.0.5; dst host 10.1.2.3
ip host 10.0.0.5; arp host 10.0.0.5; src and dst net 10; src or dst net 192.168; net 10.1.2.0/24
net 141.142.0.0 mask 255.255.0.0; dst net 128.0.0.0/1; net 0.0.0.0/0; host 2001:db8::5
ip6 src net 2001:db8::/32; net fe80::/10; port 80; port 0x35; port 065; port http; port domain
tcp port smtp; udp dst port 53; src port 40000; src and dst port 53; portrange 1-1023
tcp dst portrange 1024-65535; portrange 443-80; sctp port 80; ether src 02:aa:00:00:00:01
ether host ff:ff:ff:ff:ff:ff; ether dst 02aa.0000.0002; broadcast; ether multicast; ip multicast
ip6 multicast; less 60; greater 100; len == 54; len - 14 > 500; tcp[tcpflags] & tcp-syn != 0
tcp[13] == 18; tcp[tcpflags] & (tcp-syn|tcp-ack) == tcp-syn; (tcp[13] & 5) != 0; 2 = tcp[13]
tcp[2:2] >= 1024; udp[0:2] % 2 == 1; icmp[icmptype] == icmp-echo; icmp[0] != icmp-echoreply
icmp[icmpcode] = 3; icmp6[icmp6type] == icmp6-echo; ip[1] & 0xfc == 0xb8; ip[1] >> 2 == 46
ip6[0:2] & 0xfc0 == 0xb80; ip[8] < 64; ip6[7] == 255; ip[6] & 0x40 != 0; ip[6:2] & 0x3fff == 0
ip[9] == 17; ip[16] >= 224; ether[0] & 1 == 0; ether[12:2] > 0x0800
"""
PRIMITIVES = [text.strip() for text in re.split("[;\n]", PRIMITIVES) if text.strip()]
SHORTHANDS = [
    "port 80 or 53",
    "tcp dst port (25 or 443 or 80)",
    "host 10.0.0.5 and not 10.1.2.3",
    "not host 10.0.0.5 and 10.1.2.3",
    "host 10.0.0.5 and (10.1.2.3 or 192.168.1.9)",
    "src net 10 or 192.168",
    "port not 80",
    "tcp or udp and port 53",
    "port 53 and udp or icmp",
    "not tcp or udp",
    "!(tcp||udp)&&ip",
    "not not arp",
    "tcp port 80 or 53",
    "port 53 and (host 10.0.0.5) or 80",
    "",
]


def made_up_frames():
    for source, destination in (
        ("10.0.0.5", "10.1.2.3"),
        ("192.168.1.9", "10.0.0.5"),
        ("10.0.0.5", "224.0.0.9"),
        ("[2001:db8::5]", "[ff02::1]"),
        ("[fe80::1]", "[2001:db8::5]"),
    ):
        marked = {"tc" if ":" in source else "tos": 0xB8}
        bare = source.strip("[]"), destination.strip("[]")
        for port in (25, 53, 80, 443, 1024):
            yield from (
                tcp(f"{source}:40000", f"{destination}:{port}", flags)
                for flags in ("S", "SA", "FA", "R")
            )
            yield udp(f"{source}:53", f"{destination}:{port}", bytes(port), **marked)
        yield from (ping(*bare), ip(*bare) / SCTP(dport=80))
    yield (
        ether()
        / IP(src="10.0.0.5", dst="10.1.2.3", flags="DF", ttl=3, options=[IPOption_Router_Alert()])
        / TCP(dport=80)
    )
    yield from (ip("10.0.0.5", "10.1.2.3", proto=number) / bytes(8) for number in (2, 47, 50))
    yield ether(dst="ff:ff:ff:ff:ff:ff") / ARP(
        psrc="10.0.0.5", pdst="10.0.0.1", hwsrc="02:aa:00:00:00:01"
    )
    yield ether(type=0x88CC) / bytes(46)


@pytest.fixture(scope="module")
def corpus(tmp_path_factory):
    """Leaves out what the two are meant to see differently: tags, extensions and fragments."""
    real = [
        data for path in outside_files("captures/**/*.pcap") for _, data in list(Capture(path))[:12]
    ]
    path, packets = tmp_path_factory.mktemp("corpus") / "corpus.pcap", []
    with path.open("wb") as file:
        writer = PcapWriter(file)
        for data in (*map(bytes, made_up_frames()), *real):
            try:
                packet = parse_frame(data)
            except Dropped:
                continue
            extended = packet.key["family"] == IPV6 and packet.transport != 54
            if packet.network == 14 and not extended and not packet.is_fragment:
                writer.write(len(packets) * 10**9, data)
                packets.append(packet)
    return path, packets


def tcpdump_selects(path, text):
    # Unoptimised, since the optimiser refuses an expression that can match nothing.
    command = [program("tcpdump"), "-O", "-nqtt", "-r", "-", text]
    with path.open("rb") as file:
        lines = subprocess.run(
            command, stdin=file, capture_output=True, text=True, check=True
        ).stdout
    return [int(second) for second in re.findall(r"^(\d+)\.000000 ", lines, re.MULTILINE)]


def combination(seed):
    chance = random.Random(seed)

    def term(depth):
        inner = (
            f"({sequence(depth - 1)})"
            if depth and chance.random() < 0.3
            else chance.choice(PRIMITIVES)
        )
        return chance.choice(["", "", "", "not "]) + inner

    def sequence(depth):
        return term(depth) + "".join(
            f" {chance.choice(['and', 'or'])} {term(depth)}" for _ in range(chance.randint(1, 2))
        )

    return sequence(1)


@pytest.mark.parametrize("text", [*PRIMITIVES, *SHORTHANDS, *map(combination, range(60))])
def test_tree_and_boxes_select_what_tcpdump_selects(corpus, text):
    path, packets = corpus
    expression, expected = parse_expression(text, PORTS), tcpdump_selects(path, text)
    assert [
        n for n, packet in enumerate(packets) if expression.tree.matches(packet.key)
    ] == expected
    points = (boxes.point(packet.key) for packet in packets)
    assert [
        n for n, p in enumerate(points) if any(boxes.includes(box, p) for box in expression.boxes)
    ] == expected


@pytest.mark.parametrize("text", [*SHORTHANDS[:9], *map(combination, range(100, 110))])
def test_the_pipeline_selects_what_tcpdump_selects(switches, corpus, text):
    path, packets = corpus
    names_link_traffic = "'deny arp and ip', 'deny icmp6[0] == 135 and ip'"
    plan = plan_of(
        wire(f"firewall: {{stateful: false, rules: ['allow {text}', {names_link_traffic}]}}")
    )
    with dpdk_target(switches(), plan) as target:
        events = target.process([Frame(0, 0, packet.data) for packet in packets])
    assert [event.cause for event in events if event.kind == Kind.SENT] == tcpdump_selects(
        path, text
    )


TAGGED = (
    ether()
    / Dot1AD(vlan=10)
    / Dot1Q(vlan=20, prio=5)
    / IP(src="10.0.0.5", tos=0xB8)
    / TCP(dport=80)
)
EXTENDED = (
    ether()
    / IPv6(src="::5", dst="::6", tc=0x28)
    / IPv6ExtHdrHopByHop()
    / IPv6ExtHdrDestOpt()
    / TCP(dport=80, flags="SA")
)


@pytest.mark.parametrize(
    ("packet", "text", "expected"),
    [
        (TAGGED, "tcp dst port 80 and src host 10.0.0.5", True),
        (TAGGED, "vlan 10 and vlan 20", True),
        (TAGGED, "vlan 20", False),
        (TAGGED, "vlan 30 or vlan 10", True),
        (TAGGED, "not vlan", False),
        (TAGGED, "dscp ef", True),
        (TAGGED, "TCP AND Dst Port 80 AND FROM Lan", True),
        (TAGGED, "from (wan or lan) and not to wan", True),
        (EXTENDED, "tcp port 80", True),
        (EXTENDED, "dscp af11", True),
        (EXTENDED, "tcpflags syn,ack", True),
        (EXTENDED, "tcpflags syn/syn,ack", False),
    ],
)
def test_what_goes_beyond_tcpdump(packet, text, expected):
    assert parse_expression(text, PORTS).tree.matches(parse_frame(bytes(packet)).key) == expected


@pytest.mark.parametrize(
    ("text", "warning"),
    [
        ("tcp or udp and port 53", "left to right"),
        ("(tcp or udp) and port 53", None),
        ("not net 10.0.0.0/8", "all IPv6"),
        ("tcp and not src host 2001:db8::1", "all IPv4"),
        ("ip and not net 10.0.0.0/8", None),
        ("net 10.0.0.0/8 and not host 10.0.0.1", None),
        ("tcp[13] & 2 != 0", "never matches IPv6"),
    ],
)
def test_traps_get_a_warning(text, warning):
    assert [warning in text for text in parse_expression(text, PORTS).warnings] == [True] * bool(
        warning
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("tcp prot 80", "unexpected 'prot'"),
        ("prot 80", "did you mean 'p"),
        ("port 70000", "not a port"),
        ("port 80-90", "portrange"),
        ("port nosuchservice", "known service"),
        ("host 10.0.0.256", "not an IP address"),
        ("host example.com", "names are not looked up"),
        ("host 10.0.0.0/8", "write 'net'"),
        ("net 10.0.0.1/8", "write 10.0.0.0/8"),
        ("net 10.0.0.0/33", "prefix length"),
        ("tcp host 10.0.0.1", "write 'tcp and'"),
        ("(tcp or udp", "never closed"),
        ("tcp)", "unexpected ')'"),
        ("tcp and", "ends after 'and'"),
        ("from lna", "no port 'lna'"),
        ("tcp[20:4] == 1", "not among the bytes"),
        ("tcp[13] / 0 == 1", "division by zero"),
        ("ip6[0:2] == 0x6000", "flow label"),
        ("(" * 5000 + "tcp" + ")" * 5000, "nests more than"),
        ("not " * 5000 + "tcp", "nests more than"),
        ("tcp" + " or udp and ip" * 2000, "nests more than"),
        ("tcp or " * 10000 + "tcp", "longer than"),
    ],
    ids=lambda text: text[:24],
)
def test_a_wrong_expression_says_what_is_wrong(text, message):
    with pytest.raises(InputError, match=re.escape(message)):
        parse_expression(text, PORTS)


WORDS = [
    *sorted(KEYWORDS),
    *[
        "(",
        ")",
        "/",
        "&",
        "==",
        "<",
        "!",
        ",",
        "[",
        "]",
        "-",
        "0",
        "80",
        "1-2",
        "-",
        "10.0.0.1",
        "10.0",
        "::1",
        "lan",
        "tcp[13]",
        "ip[:]",
        "\\",
        "é",
        "٣",
        "99999999999",
    ],
]


@given(st.lists(st.sampled_from(WORDS), max_size=7))
def test_any_words_give_an_expression_or_an_error_with_a_fix(words):
    try:
        assert parse_expression(" ".join(words), PORTS).tree is not None
    except InputError as error:
        assert error.fix


@given(st.sets(st.integers(0, 255)))
def test_patterns_add_up_to_their_set(numbers):
    patterns = values.patterns(values.one_of(*numbers), 8)
    assert {n for n in range(256) if any(n & mask == value for value, mask in patterns)} == numbers


@pytest.mark.parametrize("octet", ["256", "010", "00", "0x1", "1.1", "", "1 1", "\u0661"])
def test_an_ipv4_address_is_four_plain_decimal_bytes(octet):
    assert str(Address.parse("0.99.249.255")) == "0.99.249.255"
    with pytest.raises(InputError, match="not an IP address"):
        Address.parse(f"10.0.0.{octet}")
