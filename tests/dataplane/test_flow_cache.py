"""Flow entries finish a session's later packets on the cores, and nobody can tell."""

import contextlib
import json
import random

import pytest
from finsy.proto import p4r
from scapy.layers.inet import UDP

from p4chain.compiler.worker_plan import classifier
from p4chain.match.parser import parse_expression
from p4chain.p4rt.switch_client import SwitchClient
from tests.support.box import assert_same, cached_packets, dpdk_target, plan_of, routed, wire
from tests.support.changes import ChangingBox
from tests.support.esp import SUITES, Peer
from tests.support.packets import ends, has_right_checksums, reply_to, tcp, udp
from tests.support.placed import lasting_frames
from tests.support.random_chains import chain_file
from tests.support.scenarios import seeds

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
WARM = 6  # packets, after which a flow runs from its entry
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
        packets = [whole := bytes(sound)] * WARM
        for variant in variants(sound):
            # Other flags remove a connection's entries, and anything else at most holds one.
            has_other_flags = variant[-7:-6] != whole[-7:-6] and variant[:-7] == whole[:-7]
            packets += [variant, *[whole] * (WARM if has_other_flags else 1)]
        box.send(port, *packets, seconds_apart=1)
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
    assert [box.send("lan", udp("[fe80::5]:1", SERVER6)).fate for _ in range(WARM)] == [
        "not_routable"
    ] * WARM


def test_udp_keeps_a_missing_checksum_and_never_gains_one_of_zero(make_box):
    box, bare = make_box(CHAINS["wire"], cores=1), udp(CLIENT, SERVER, b"\0\0")
    sent = [box.send("lan", bare).by("wan") for _ in range(WARM)][-1]
    # With its own checksum as the payload, the translated packet sums to zero.
    tuned = box.send("lan", udp(CLIENT, SERVER, sent[UDP].chksum.to_bytes(2))).by("wan")
    assert (ends(tuned), tuned[UDP].chksum, has_right_checksums(tuned)) == (
        ends(sent),
        0xFFFF,
        True,
    )
    bare[UDP].chksum = 0
    before = box.cached
    assert box.send("lan", bare).by("wan")[UDP].chksum == 0
    assert box.cached == before + 1


def test_another_clients_write_to_a_table_holds_for_known_sessions_at_once(switches):
    with ChangingBox(CHAINS["wire"], switches(cores=1)) as box:
        assert [box.send("lan", udp(CLIENT, SERVER)).fate for _ in range(WARM)] == ["wan"] * WARM
        deployment = box.reconciler.deployment
        endpoint, build = deployment.switch.endpoints[0], deployment.target.build
        with contextlib.closing(SwitchClient(endpoint, build, afresh=False)) as other:
            other.write(
                p4r.Update(type=p4r.Update.DELETE, entity=p4r.Entity(table_entry=entry))
                for entry in other.read_entries()
                if entry.table_id == other.encoder.tables["ports"].preamble.id
            )
        assert box.send("lan", udp(CLIENT, SERVER)).sent == []


@pytest.mark.parametrize("cache", ["on", "off", "full", "flushed"])
@pytest.mark.parametrize("seed", seeds(3, 100))
def test_random_chains_give_the_models_result_whatever_the_cache_holds(switches, seed, cache):
    document, chance = json.loads(chain_file(4000 + seed)), random.Random(seed)
    if cache in ("off", "full"):
        document.setdefault("sessions", {})["cached"] = {"off": 0, "full": 1}[cache]
    plan = plan_of(json.dumps(document), seed=seed, budget=2000)
    frames, expected = lasting_frames(seed, plan, 1200, repeats=0.85)
    with dpdk_target(switches("tuned", 1 + seed % 3), plan) as target:
        events, done = [], 0
        while done < len(frames):
            events += target.process(frames[done : (done := done + chance.randint(1, 8))])
            if cache == "flushed" and chance.random() < 0.1:
                target.worker.watch(None, 0)
        assert_same((events + target.finish(), target.statistics()), expected, frames)
        assert cache != "off" or cached_packets(target.worker) == 0


def is_cached(box, packet, port="lan"):
    for _ in range(WARM):
        box.send(port, packet)
    before = box.cached
    box.send(port, packet)
    return box.cached > before


@pytest.mark.parametrize(
    ("function", "expected"),
    [
        ("count: {per: [source, pair, session]}", True),
        ("firewall: {stateful: false, rules: [deny port 22, allow udp]}", True),
        ("firewall: {stateful: false, rules: [log allow udp]}", False),
        ("firewall: {stateful: false, rules: ['deny ip[8] == 7', allow udp]}", False),
        ("limit: {rate: 1000pps, match: udp}", False),
        ("limit: {rate: 1000pps, match: tcp}", True),
    ],
)
def test_a_flow_is_cached_unless_a_function_must_see_it(make_box, function, expected):
    box = make_box(routed(NAT, function, COUNT), cores=2)
    assert is_cached(box, udp(CLIENT, SERVER)) == expected
    assert box.statistics.received == WARM + 1


@pytest.mark.parametrize("idle", [9, 11, 59, 61])
def test_cached_packets_keep_a_session_for_just_its_timeout(make_box, idle):
    box = make_box(wire(NAT, COUNT, extra="sessions: {timeouts: {udp: 60s}}"), cores=2)
    answer = reply_to(box.send("lan", udp(CLIENT, SERVER)).by("wan"))
    box.send("wan", *[answer] * 40, seconds_apart=5)
    assert box.cached > 30
    box.wait(idle)
    assert bool(box.send("wan", answer).sent) == (idle < 60)


def test_a_tunnel_leaves_other_flows_in_the_cache_and_its_own_under_its_policy(make_box, tmp_path):
    peer = Peer(tmp_path, SUITES[0], "203.0.113.1", "203.0.113.60")
    tunnel = {
        "peer": peer.address,
        "remote": "172.16.0.0/16",
        "port": "wan",
        "file": str(peer.file),
    }
    box = make_box(routed(COUNT, f"ipsec: {json.dumps(tunnel)}"), cores=2)
    assert is_cached(box, udp(CLIENT, SERVER))
    assert is_cached(box, udp(SERVER, CLIENT), "wan")
    assert not is_cached(box, udp(CLIENT, "172.16.0.9:53"))
    assert box.send("wan", udp("172.16.0.9:53", CLIENT)).fate == "ipsec_policy"


@pytest.mark.parametrize(
    "text", ["port 80", "src host 203.0.113.5 and port 80", "port 80 and ip[8] == 9"]
)
def test_a_trace_sees_a_cached_flow_and_leaves_the_others_cached(switches, text):
    watched, other = udp(CLIENT, SERVER, ttl=9), udp(CLIENT, "198.51.100.7:53", ttl=9)
    with ChangingBox(CHAINS["wire"], switches(cores=2)) as box:
        for _ in range(WARM):
            box.send("lan", watched, other)
        before = cached_packets(box.workers)
        box.workers.watch(classifier([parse_expression(text, {})]), 10**6)
        for _ in range(20):
            box.send("lan", watched, other)
        assert len(box.workers.trace_records().records) == 20
        assert 15 <= cached_packets(box.workers) - before <= 20
