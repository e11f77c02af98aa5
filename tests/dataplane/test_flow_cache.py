"""A session's later packets skip the pipeline, and nobody can tell."""

import random

import pytest
from finsy.proto import p4r
from scapy.layers.inet import UDP

from tests.support.box import routed, wire
from tests.support.changes import ChangingBox
from tests.support.packets import ends, has_right_checksums, reply_to, tcp, udp

NAT, COUNT = "nat: {address: 203.0.113.5, match: to wan}", "count: {per: session}"
NAT6 = "nat: {address: '2001:db8::5', match: to wan}"
CLIENT, SERVER = "10.0.0.5:40000", "198.51.100.7:80"
CLIENT6, SERVER6 = "[2001:db8:1::5]:40000", "[2001:db8:9::7]:80"
CHAINS = {
    "wire": wire(NAT, COUNT),
    "routed": routed(NAT, COUNT),
    "wire6": wire(NAT6, COUNT),
    "routed6": routed(NAT6, COUNT),
    "limited": wire(NAT, "limit: {rate: 20pps, per: session}"),
}
TELLING_BYTES = [0, 1, 2, 4, 6, 8, 17, 0x20, 0x40, 0x45, 0x46, 0x50, 0x60, 0xF0, 0xFF]


def variants(packet):
    """Every cut, and every byte of the headers with values that a parser cares about."""
    whole = bytes(packet)
    yield from (whole[:size] for size in range(14, len(whole)))
    yield from (whole + bytes(more) for more in (1, 1500))
    for at in range(12, len(whole)):
        yield from (whole[:at] + bytes([value]) + whole[at + 1 :] for value in TELLING_BYTES)


@pytest.mark.parametrize("chain", CHAINS)
@pytest.mark.parametrize(
    "first",
    [tcp(CLIENT, SERVER), udp(CLIENT, SERVER), tcp(CLIENT6, SERVER6), udp(CLIENT6, SERVER6)],
    ids=["tcp", "udp", "tcp6", "udp6"],
)
def test_damaged_packets_of_a_session_meet_the_models_fate(make_box, chain, first):
    box = make_box(CHAINS[chain], cores=1)
    answer = reply_to(box.send("lan", first).by("wan"), "A")
    box.send("wan", answer).by("lan")
    for port, sound in (("lan", reply_to(reply_to(first), "A")), ("wan", answer)):
        box.send(port, *[bytes(sound)] * 3, *variants(sound))
    assert {"truncated", "bad_ip_header"} <= box.statistics.dropped.keys()


@pytest.mark.parametrize("cores", [1, 3])
def test_known_and_new_sessions_in_one_burst_keep_their_order(make_box, cores):
    box, chance = (
        make_box(routed(NAT, COUNT, extra="sessions: {limit: 900}"), cores),
        random.Random(1),
    )
    packets = [
        bytes(kind(f"10.0.0.{5 + n % 7}:{1000 + n}", server))
        for n in range(30)
        for kind in (tcp, udp)
        for server in (SERVER, "192.168.1.9:80")
    ]
    box.send("lan", *(chance.choice(packets[: 1 + n // 5]) for n in range(700)))
    assert sum(packets for packets, _ in box.groups("session").values()) == 700


def test_a_link_local_source_is_never_routed(make_box):
    box = make_box(CHAINS["routed"], cores=1)
    box.send("lan", udp(CLIENT6, SERVER6)).by("wan")
    assert [box.send("lan", udp("[fe80::5]:1", SERVER6)).fate for _ in range(3)] == [
        "not_routable"
    ] * 3


def test_udp_keeps_a_missing_checksum_and_never_gains_one_of_zero(make_box):
    box, bare = make_box(CHAINS["wire"], cores=1), udp(CLIENT, SERVER, b"\0\0")
    sent = [box.send("lan", bare).by("wan") for _ in range(2)][-1]
    # With its own checksum as the payload, the translated packet sums to zero.
    tuned = box.send("lan", udp(CLIENT, SERVER, sent[UDP].chksum.to_bytes(2))).by("wan")
    assert (ends(tuned), tuned[UDP].chksum, has_right_checksums(tuned)) == (
        ends(sent),
        0xFFFF,
        True,
    )
    bare[UDP].chksum = 0
    assert box.send("lan", bare).by("wan")[UDP].chksum == 0


def test_a_write_to_a_table_holds_for_known_sessions_at_once(switches):
    with ChangingBox(CHAINS["wire"], switches(cores=1)) as box:
        assert [box.send("lan", udp(CLIENT, SERVER)).fate for _ in range(3)] == ["wan"] * 3
        switch = box.reconciler.switch
        ports = box.reconciler.encoder.tables["ports"].preamble.id
        switch.write(
            p4r.Update(type=p4r.Update.DELETE, entity=p4r.Entity(table_entry=entry))
            for entry in switch.read_entries()
            if entry.table_id == ports
        )
        assert box.send("lan", udp(CLIENT, SERVER)).sent == []
