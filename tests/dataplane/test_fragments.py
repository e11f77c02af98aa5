import itertools

import pytest
from scapy.layers.inet import IP, defrag, fragment
from scapy.layers.inet6 import IPv6, IPv6ExtHdrFragment, defragment6, fragment6
from scapy.layers.l2 import Ether

from p4chain.pipeline.traffic import Frame
from tests.support.box import ROUTED, START, dpdk_target, plan_of, routed, wire
from tests.support.packets import ends, ether, has_right_checksums, ip, tcp, udp

CHAIN = wire(
    "firewall: {rules: [allow dst port 53]}", "nat: {address: [203.0.113.1, '2001:db8::1']}"
)
CLIENT, DNS = "10.0.0.5:40000", "198.51.100.7:53"


def pieces(source, destination, name=1):
    whole = udp(source, destination, bytes(range(250)) * 12)
    if IP in whole:
        whole[IP].id = name
        return fragment(whole, 1200)
    header = IPv6(src=whole[IPv6].src, dst=whole[IPv6].dst) / IPv6ExtHdrFragment(id=name)
    return [ether() / piece for piece in fragment6(header / whole[IPv6].payload, 1280)]


def joined(result):
    packets = [packet for _, packet in result.sent]
    whole = (
        defrag(sorted(packets, key=lambda p: p.frag))[1][0][IP]
        if IP in packets[0]
        else defragment6([p[IPv6] for p in packets])
    )
    return Ether(bytes(ether() / whole))


@pytest.mark.parametrize(
    ("client", "server"), [(CLIENT, DNS), ("[2001:db8:1::5]:40000", "[2001:db8:9::7]:53")]
)
def test_fragments_in_any_order_get_their_datagrams_verdict_and_session(make_box, client, server):
    box = make_box(CHAIN)
    for name, order in enumerate(itertools.permutations(range(3))):
        sent = joined(box.send("lan", *(pieces(client, server, name)[n] for n in order)))
        assert ends(sent)[0] != client and has_right_checksums(sent)
        back = joined(box.send("wan", *(pieces(server, ends(sent)[0], name)[n] for n in order)))
        assert ends(back) == (server, client) and has_right_checksums(back)
        denied = pieces(client, server.replace(":53", ":54"), name)
        assert box.send("lan", *(denied[n] for n in order)).dropped == ["firewall"] * 3


def names_in(packets):
    return [p[IP].id if IP in p else p[IPv6ExtHdrFragment].id for p in packets]


@pytest.mark.parametrize(
    ("client", "server"), [("10.0.0.{}:1", DNS), ("[2001:db8:1::{}]:1", "[2001:db8:9::7]:53")]
)
def test_datagrams_that_leave_from_one_address_get_identifications_of_their_own(
    make_box, client, server
):
    datagrams = [pieces(client.format(1 + n // 2), server, n % 2) for n in range(20)]
    result = make_box(CHAIN).send("lan", *(own[n] for n in (1, 0, 2) for own in datagrams))
    names = names_in(packet for _, packet in result.sent)
    assert len(set(names)) == 20 and names[:40:2] == names[1:40:2] == names[40:]


def test_so_do_those_that_the_box_cuts_up_but_not_untranslated_ones(make_box):
    ports = ROUTED.replace("wan: {", "wan: {mtu: 1280, ")
    box = make_box(routed("nat: {address: 203.0.113.1, match: udp port 53}", ports=ports))
    for server, count in ((DNS, 20), ("198.51.100.7:54", 1)):
        sent = box.send(
            "lan", *(udp(f"10.0.0.{n}:1", server, bytes(1400)) for n in range(2, 22))
        ).sent
        names = names_in(packet for _, packet in sent)
        assert len(set(names)) == count and names[::2] == names[1::2]


def test_so_do_datagrams_that_have_grown_on_any_number_of_cores(make_plane):
    grow = "replace: {find: cat, with: tiger, in: udp}"
    text, results = wire(grow).replace("wan: {}", "wan: {mtu: 1280}"), []
    for cores in (1, 3):
        requests = (udp(f"10.0.0.5:{port}", DNS, b"cat" * 400) for port in range(1, 41))
        results.append(make_plane(text, cores).send(0, *requests))
    assert results[0] == results[1]
    assert len(set(names_in(Ether(frame) for _, frame in results[0]))) == 40


def test_a_fragment_waits_30_seconds_for_its_first(make_box):
    box, (first, second, third) = make_box(CHAIN), pieces(CLIENT, DNS)
    assert box.send("lan", second).sent == []
    box.wait(31)
    result = box.send("lan", first, third)
    assert (result.dropped, len(result.sent)) == (["fragment_timeout"], 2)


def test_no_fragment_can_hide_or_change_the_ports(make_box):
    box, segment = make_box(CHAIN), bytes(tcp(CLIENT, DNS)[IP].payload) + bytes(12)

    def piece(offset, data, flags="MF"):
        return ip("10.0.0.5", "198.51.100.7", proto=6, frag=offset // 8, flags=flags) / data

    assert box.send("lan", piece(0, segment[:8])).fate == "truncated"
    assert box.send("lan", piece(8, bytes(16)), piece(0, segment)).dropped == ["bad_fragment"]
    assert (
        box.send("lan", piece(16, bytes(16)), piece(65528, bytes(16), 0)).dropped
        == ["bad_fragment"] * 2
    )


def test_waiting_fragments_take_bounded_memory(switches):
    orphan = bytearray(bytes(pieces(CLIENT, DNS)[1]))
    names = [*range(6000), *[9999] * 200]
    frames = [
        Frame(START, 0, bytes(orphan[:18] + name.to_bytes(2) + orphan[20:])) for name in names
    ]
    with dpdk_target(switches(), plan_of(CHAIN)) as target:
        shed = target.process(frames)
        held = target.finish()
    assert {event.reason for event in shed} == {"fragment_limit"} and len(shed) + len(held) == len(
        frames
    )
    assert 3 << 20 < len(held) * len(orphan) <= 4 << 20
    assert sum(names[event.cause] == 9999 for event in held) == 128
