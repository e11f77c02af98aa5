import pytest
from scapy.layers.inet import ICMP, IP, TCP, UDP, IPerror, fragment
from scapy.layers.inet6 import ICMPv6DestUnreach, ICMPv6ND_NS, IPv6, IPv6ExtHdrDestOpt
from scapy.layers.l2 import ARP, Dot1Q

from tests.support.box import wire
from tests.support.packets import (
    SENDER_MAC,
    ends,
    ether,
    has_right_checksums,
    ip,
    ping,
    reply_to,
    tcp,
    udp,
    unreachable,
)

CLIENT, WEB, SSH = "10.0.0.5:40000", "198.51.100.7:80", "198.51.100.7:22"
WHO_HAS = ether() / ARP(psrc="10.0.0.5", pdst="10.0.0.1", hwsrc=SENDER_MAC)
SOLICITATION = ip("fe80::1", "ff02::1:ff00:2", hlim=255) / ICMPv6ND_NS(tgt="fe80::2")


@pytest.mark.parametrize(
    ("client", "server"), [(CLIENT, WEB), ("[2001:db8::5]:40000", "[2001:db8::7]:80")]
)
def test_a_reply_passes_only_after_its_request(make_box, client, server):
    box, request = make_box(wire("firewall: {rules: [allow tcp dst port 80]}")), tcp(client, server)
    assert box.send("wan", reply_to(request)).fate == "no_chain"
    assert bytes(box.send("lan", request).by("wan")) == bytes(request)
    assert box.send("wan", reply_to(request)).fate == "lan"
    assert box.send("wan", request).fate == "no_chain", "a session is tied to its ports"
    assert box.send("lan", tcp(client, server.replace(":80", ":22"))).fate == "firewall"


def test_a_connection_is_picked_up_in_mid_stream(make_box):
    box, data = make_box(wire("firewall: {rules: [allow tcp]}")), tcp(CLIENT, WEB, "PA")
    assert box.send("lan", data).fate == "wan"
    assert box.send("wan", reply_to(data, "A")).fate == "lan"


def test_later_packets_pass_a_rule_that_only_the_first_matches(make_box):
    box = make_box(wire("firewall: {rules: ['allow tcpflags syn/syn,ack']}"))
    assert [box.send("lan", tcp(CLIENT, WEB, flags)).fate for flags in ("A", "S", "A")] == [
        "firewall",
        "wan",
        "wan",
    ]


def test_an_error_passes_only_if_it_quotes_a_session(make_box):
    box, query = make_box(wire("firewall: {rules: [allow udp]}")), udp(CLIENT, WEB)
    assert box.send("wan", unreachable("192.0.2.9", query)).fate == "no_chain"
    box.send("lan", query)
    assert box.send("wan", unreachable("192.0.2.9", query)).fate == "lan"
    assert box.send("lan", unreachable("10.0.0.5", reply_to(query))).fate == "wan"


def test_an_echo_request_is_no_reply(make_box):
    box = make_box(wire("firewall: {rules: [allow icmp]}"))
    box.send("lan", ping("10.0.0.5", "192.0.2.1", 0))
    assert box.send("wan", ping("192.0.2.1", "10.0.0.5", 0)).fate == "no_chain"
    assert box.send("wan", ip("192.0.2.1", "10.0.0.5") / ICMP(type=0, id=0)).fate == "lan"


def test_vlans_on_a_wire_have_their_own_sessions(make_box):
    def tagged(vlan, packet):
        return ether() / Dot1Q(vlan=vlan) / packet[IP]

    box, request = make_box(wire("firewall: {default: allow}")), tcp(CLIENT, WEB)
    assert box.send("lan", tagged(1, request)).by("wan")[Dot1Q].vlan == 1
    assert [box.send("wan", tagged(vlan, reply_to(request))).fate for vlan in (2, 1)] == [
        "no_chain",
        "lan",
    ]


def test_a_stateless_firewall_gives_a_core_only_fragments_rejects_and_logs(make_box):
    box = make_box(
        wire(
            "firewall: {stateful: false, rules: [allow port 80, reject port 22, log deny port 23, allow not host 10.0.0.5]}"
        )
    )
    box.send(
        "lan", tcp(CLIENT, WEB), udp(CLIENT, "192.0.2.1:53"), ping("::1", "::2"), WHO_HAS, bytes(20)
    )
    assert box.send("wan", reply_to(tcp(CLIENT, WEB))).fate == "no_chain"
    assert (box.statistics.to_cores, box.statistics.sessions) == (0, 0)
    box.send(
        "lan",
        tcp(CLIENT, SSH),
        tcp(CLIENT, "192.0.2.1:23"),
        *fragment(udp(CLIENT, WEB, bytes(40)), 24),
    )
    assert box.statistics.to_cores == 4


def test_a_stateless_firewall_judges_replies_too(make_box):
    box = make_box(
        wire(
            "firewall: {stateful: false, default: allow, rules: ['deny tcpflags rst']}",
            "nat: {address: 203.0.113.1}",
        )
    )
    sent = box.send("lan", tcp(CLIENT, WEB)).by("wan")
    assert [box.send("wan", reply_to(sent, flags)).fate for flags in ("SA", "R", "A")] == [
        "lan",
        "firewall",
        "lan",
    ]


def test_reject_answers_tcp_with_a_reset(make_box):
    box, request = make_box(wire("firewall: {default: reject}")), tcp(CLIENT, SSH)
    request[TCP].seq = 2**32 - 1
    result = box.send("lan", request)
    reset = result.by("lan")
    assert (result.dropped, ends(reset), reset.dst) == (["firewall"], (SSH, CLIENT), SENDER_MAC)
    assert (reset[TCP].flags, reset[TCP].ack, has_right_checksums(reset)) == ("RA", 0, True)
    assert box.send("lan", tcp(CLIENT, SSH, "R")).sent == []


def test_reject_answers_the_rest_with_port_unreachable_about_the_original(make_box):
    box = make_box(
        wire(
            "nat: {forward: ['udp 198.51.100.7:80 > 192.0.2.1:81']}", "firewall: {default: reject}"
        )
    )
    error = box.send("lan", udp(CLIENT, WEB)).by("lan")
    assert (error[ICMP].type, error[ICMP].code, error[IPerror].dst) == (3, 3, "198.51.100.7")
    error = box.send("lan", udp("[::5]:1", "[::6]:2")).by("lan")
    assert error[ICMPv6DestUnreach].code == 4 and has_right_checksums(error)
    assert (
        box.send("lan", udp(CLIENT, "224.0.0.1:80"), unreachable("10.0.0.5", udp(WEB, CLIENT))).sent
        == []
    )


def test_logging_is_limited_but_the_verdict_is_not(make_box):
    box = make_box(wire("firewall: {log_rate: 5/s, rules: [log deny udp]}"))
    flood = [udp(f"10.0.0.{host}:1", WEB) for host in range(1, 21)]
    result = box.send("lan", *flood)
    assert (len(result.alerts), len(result.dropped)) == (5, 20)
    box.wait(0.4)
    assert len(box.send("lan", *flood).alerts) == 2


def test_arp_and_discovery_cross_both_ways_unless_a_rule_names_them(make_box):
    box = make_box(wire("firewall: {rules: [deny host 10.0.0.5, deny icmp6]}"))
    assert [
        box.send(port, packet).fate for packet in (WHO_HAS, SOLICITATION) for port in ("lan", "wan")
    ] == ["wan", "lan"] * 2
    box = make_box(wire("firewall: {default: allow, rules: [deny arp]}"))
    assert [box.send(port, WHO_HAS).fate for port in ("lan", "wan")] == ["firewall"] * 2
    assert box.send("wan", SOLICITATION).fate == "lan"


def with_extensions(count):
    packet = ether() / IPv6(src="::5", dst="::6")
    for _ in range(count):
        packet /= IPv6ExtHdrDestOpt()
    return packet / TCP(dport=22)


@pytest.mark.parametrize(
    ("packet", "reason"),
    [
        (b"", "truncated"),
        (bytes(tcp(CLIENT, SSH))[:-1], "truncated"),
        (tcp(CLIENT, SSH, len=30), "truncated"),
        (ip("10.0.0.5", "10.0.0.6") / TCP(dataofs=6), "truncated"),
        (bytes(WHO_HAS)[:-1], "truncated"),
        (ip("10.0.0.5", "10.0.0.6", proto=1) / bytes(7), "truncated"),
        (tcp(CLIENT, SSH, ihl=4), "bad_ip_header"),
        (tcp(CLIENT, SSH, version=5), "bad_ip_header"),
        (tcp(CLIENT, SSH, len=19), "bad_ip_header"),
        (ip("10.0.0.5", "10.0.0.6") / TCP(dataofs=4), "bad_transport_header"),
        (ip("10.0.0.5", "10.0.0.6") / UDP(len=9), "bad_transport_header"),
        (ether() / Dot1Q() / Dot1Q() / Dot1Q() / tcp(CLIENT, SSH)[IP], "vlan_depth"),
        (with_extensions(4), "firewall"),
        (with_extensions(5), "extension_headers"),
        (udp(CLIENT, WEB, bytes(65000)), "oversize"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_no_malformed_packet_slips_past(make_box, packet, reason):
    box = make_box(
        wire("firewall: {stateful: false, default: allow, rules: [deny port 22]}"), cores=1
    )
    assert box.send("lan", packet).fate == reason
    assert box.statistics.dropped == {reason: 1}


ROUTED = """
version: 1
ports:
  lan: {address: 10.0.0.1/24}
  wan: {address: 203.0.113.1/24, gateway: 203.0.113.254}
chains:
  - {name: edge, from: [lan, wan], functions: [%s]}
"""


@pytest.mark.parametrize(
    ("kind", "code"), [("net-unreachable", 0), ("host-prohibited", 10), ("port-unreachable", 3)]
)
def test_reject_with_a_chosen_answer(make_box, kind, code):
    box = make_box(ROUTED % f"firewall: {{rules: [reject with {kind} all]}}")
    answer = box.send("lan", tcp("10.0.0.5:40000", "198.51.100.7:80")).by("lan")["ICMP"]
    assert (answer.type, answer.code) == (3, code)


def test_reverse_path(make_box):
    box = make_box(ROUTED % "firewall: {rules: [allow reverse-path], merge: false}")
    sent = [(p, f"{s}:9") for p in ("lan", "wan") for s in ("10.0.0.5", "192.0.2.5")]
    fates = [box.send(port, udp(source, "198.51.100.7:9")).fate for port, source in sent]
    assert fates == ["wan", "firewall", "firewall", "wan"]


def test_a_firewall_for_established_sessions_skips_their_opening(make_box):
    box = make_box(
        ROUTED % "firewall: {rules: [deny udp src port 7, allow all], established: true}"
    )
    for port, fate in ((7, "firewall"), (8, "lan")):
        request = box.send("lan", udp("10.0.0.5:7", f"198.51.100.7:{port}")).by("wan")
        assert box.send("wan", reply_to(request)).fate == fate
