"""The elements' tables against plain models, up to full."""

import ipaddress
import itertools
import random
import re
import struct
from collections import Counter

import pytest
from scapy.layers.inet import ICMP
from scapy.layers.l2 import Ether

from p4chain.base.errors import Failure, InputError
from p4chain.match.parser import parse_expression
from p4chain.match.ternary import entry_count
from p4chain.model.packet import Dropped, parse_frame
from p4chain_hls.simulator import Signal
from tests.support.bench import ENTRIES
from tests.support.box import wire
from tests.support.packets import ends, has_right_checksums, ip, ping, reply_to, tcp, udp
from tests.support.random_chains import expression
from tests.support.scenarios import scenario, seeds

_TEMPLATES = {4: bytes(udp("10.0.0.1:1", "10.0.0.2:2")), 16: bytes(udp("[::1]:1", "[::2]:2"))}


def datagram(source, destination):
    """Quicker than Scapy. Each end is a packed address and a port."""
    template, size = _TEMPLATES[len(source[0])], len(source[0])
    ports = struct.pack(">HH", source[1], destination[1])
    at = 26 if size == 4 else 22
    return template[:at] + source[0] + destination[0] + ports + template[at + 2 * size + 4 :]


def conversations(chance, count):
    def end(size):
        return bytes(size - 2) + chance.randbytes(2), chance.randint(1, 0xFFFF)

    return [(end(size), end(size)) for size in chance.choices([4, 16], k=count)]


@pytest.mark.parametrize("seed", range(3))
def test_the_session_table_agrees_with_a_dictionary_at_nine_tenths_full(make_bench, seed):
    bench, chance = make_bench(stall=10 * seed, sessions="timeout 10s"), random.Random(seed)
    model, most = {}, 0  # a conversation's number and the second of its last packet
    for second in range(0, 60, 2):
        model = {flow: known for flow, known in model.items() if second - known[1] < 10}
        flows = chance.sample(list(model), len(model) // 5)
        fresh = conversations(chance, min(300, -(-ENTRIES * 9 // 10) - len(model)))
        turned = [chance.random() < 0.5 for _ in flows]
        frames = [datagram(*flow[:: 1 - 2 * t]) for flow, t in zip(flows, turned, strict=True)]
        marks = bench.marks("sessions", frames + [datagram(*flow) for flow in fresh])
        assert marks[: len(flows)] == [
            4 * model[f][0] + t for f, t in zip(flows, turned, strict=True)
        ]
        assert all(mark % 4 == 2 and mark > 4 for mark in marks[len(flows) :])
        model |= {
            flow: (mark // 4, second) for flow, mark in zip(flows + fresh, marks, strict=True)
        }
        assert len({number for number, _ in model.values()}) == len(model)
        most = max(most, len(model))
        bench.wait(2)
    assert most >= 0.9 * ENTRIES and bench.figures("sessions")["full"] == 0


def test_a_full_session_table_says_so_loses_none_and_recovers(make_bench):
    bench = make_bench(sessions="timeout 10s")
    frames = [datagram(*flow) for flow in conversations(random.Random(1), ENTRIES + 200)]
    numbers = [mark // 4 for mark in bench.marks("sessions", frames)]
    kept = [number for number in numbers if number]
    assert 0.9 * ENTRIES < numbers.index(0) <= len(set(kept)) == len(kept) <= ENTRIES
    figures = {"sessions": len(kept), "opened": len(kept), "full": numbers.count(0)}
    assert bench.figures("sessions") == figures
    assert [mark // 4 for mark in bench.marks("sessions", frames)] == numbers
    bench.wait(11)
    assert all(mark // 4 for mark in bench.marks("sessions", frames[-900:]))


def networks(chance, count):
    found = set()
    while len(found) < count:
        bits = chance.choice([32, 128])
        # Few bits differ, so that prefixes nest.
        value = chance.choice([0, 2**bits - 1]) ^ chance.getrandbits(bits) & 0x83 * (2**bits // 255)
        kind = ipaddress.IPv4Network if bits == 32 else ipaddress.IPv6Network
        found.add(kind((value, chance.randint(chance.choice([1, 8]), bits)), strict=False))
    return sorted(found, key=str)


def test_lpm_agrees_with_a_search_of_all_routes(make_bench, tmp_path):
    bench, chance = make_bench(stall=20), random.Random(1)
    for count in (1, ENTRIES, 30, ENTRIES * 9 // 10):
        routes = {network: mark for mark, network in enumerate(networks(chance, count), start=1)}
        (tmp_path / "routes").write_text("".join(f"{n} {mark}\n" for n, mark in routes.items()))
        bench.set(lpm="file routes")
        asked = [n[end] for n in chance.sample(list(routes), min(count, 80)) for end in (0, -1)]
        asked += [type(a)((int(a) + s) % 2**a.max_prefixlen) for a in asked for s in (-1, 1)]
        by_length = sorted(routes, key=lambda network: -network.prefixlen)
        expected = [next((routes[n] for n in by_length if address in n), 0) for address in asked]
        frames = [datagram((a.packed, 1), (a.packed, 2)) for a in asked]
        assert bench.marks("lpm", frames) == expected
    (tmp_path / "routes").write_text("".join(f"{n} 1\n" for n in networks(chance, ENTRIES + 1)))
    with pytest.raises(InputError, match="lpm is full: it needs 1,025 routes and has 1,024"):
        bench.set(lpm="file routes")


def _sound_keys(frames):
    for frame in frames:
        try:
            packet = parse_frame(frame.data)
        except Dropped:
            continue
        if not packet.is_fragment and packet.transport <= 100:
            yield frame.data, packet.key


def _fits(text):
    return (
        not re.search(r"\b(from|to) ", text) and entry_count(parse_expression(text, {}).boxes) < 60
    )


@pytest.mark.parametrize("seed", seeds(4, 40))
def test_the_tcam_gives_the_first_rule_that_matches(make_bench, tmp_path, seed):
    chance = random.Random(seed)
    texts = (f"{expression(chance, 1)} and {expression(chance, 0)}" for _ in itertools.count())
    rules = [(chance.random() < 0.7, text) for text in itertools.islice(filter(_fits, texts), 16)]
    (tmp_path / "rules").write_text("".join(f"{'allow' if a else 'deny'} {t}\n" for a, t in rules))
    bench = make_bench(stall=20, tcam="file rules, default allow")
    trees = [(allows, parse_expression(text, {}).tree) for allows, text in rules]
    frames, expected = [], []
    for data, key in _sound_keys([*scenario(seed)[1], *scenario(seed + 1)[1]]):
        hits = ((allows, n) for n, (allows, tree) in enumerate(trees, 1) if tree.matches(key))
        allows, mark = next(hits, (True, 0))
        frames.append(data)
        expected += [(data, mark)] * allows
    assert [(left.data, left.mark) for left in bench.run("tcam", frames)] == expected
    assert len({mark for _, mark in expected}) > 2


def test_every_entry_of_the_tcam_works_and_one_more_is_refused(make_bench, tmp_path):
    def write_rules(count):
        lines = (f"allow ip and udp dst port {2 * n}\n" for n in range(1, count + 1))
        (tmp_path / "rules").write_text("".join(lines))

    write_rules(ENTRIES)
    bench = make_bench(tcam="file rules")
    frames = [datagram((bytes(4), 1), (bytes(4), port)) for port in range(2 * ENTRIES + 4)]
    assert bench.marks("tcam", frames) == list(range(1, ENTRIES + 1))
    bench.simulator.ask(bench.graph.named("tcam"), [Signal("erase", 0)])
    assert bench.marks("tcam", frames[:5]) == [2]
    with pytest.raises(Failure, match="refused"):
        bench.simulator.ask(bench.graph.named("tcam"), [Signal("write", ENTRIES)])
    write_rules(ENTRIES + 1)
    with pytest.raises(InputError, match="tcam is full: it needs 1,025 entries"):
        bench.set(tcam="file rules")


NAT = "address 203.0.113.1, address 2001:db8::1, timeout 10s"


@pytest.mark.parametrize("make", [tcp, udp])
@pytest.mark.parametrize(
    ("inside", "outside", "servers"),
    [
        ("10.0.0.5:40000", "203.0.113.1:", ["198.51.100.7:80", "198.51.100.8:53"]),
        ("[fd00::5]:40000", "[2001:db8::1]:", ["[2001:db8::7]:80", "[2001:db8::8]:53"]),
    ],
)
def test_nat_maps_an_endpoint_once_and_lets_answers_in(make_bench, make, inside, outside, servers):
    bench = make_bench(stall=30, nat=NAT)
    sent = [Ether(frame) for frame in bench.frames("nat", [make(inside, s) for s in servers])]
    assert [ends(packet) for packet in sent] == [(f"{outside}1024", s) for s in servers]
    answers = [reply_to(sent[0]), make(servers[0], f"{outside}1025")]
    (back,) = map(Ether, bench.frames("nat", answers, marks=1))
    assert ends(back) == (servers[0], inside) and all(map(has_right_checksums, [*sent, back]))
    bench.wait(11)
    assert bench.frames("nat", answers, marks=1) == []
    assert bench.figures("nat")["unmapped"] == 3


def test_nat_translates_pings_and_drops_other_protocols(make_bench):
    bench, hosts = make_bench(nat=NAT), ("10.0.0.5", "198.51.100.7")
    (sent,) = map(Ether, bench.frames("nat", [ping(*hosts), ip(*hosts, proto=47) / bytes(8)]))
    answer = ip(hosts[1], "203.0.113.1") / ICMP(type=0, id=sent[ICMP].id)
    assert bench.frames("nat", [answer], marks=1) == [bytes(ip(*hosts[::-1]) / ICMP(type=0, id=7))]
    assert has_right_checksums(sent) and bench.figures("nat")["untranslatable"] == 1


def test_a_full_nat_drops_and_keeps_its_mappings_apart(make_bench):
    bench, server = make_bench(nat=NAT), (bytes([198, 51, 100, 7]), 53)
    insides = [(bytes([10, 0, 0, n % 7]), n) for n in range(1, ENTRIES + 100)]
    sent = bench.frames("nat", [datagram(inside, server) for inside in insides])
    assert bench.figures("nat")["full"] == len(insides) - len(sent) < 100 + ENTRIES // 10
    answers = [datagram(server, (frame[26:30], int.from_bytes(frame[34:36]))) for frame in sent]
    back = bench.frames("nat", answers, marks=1)
    assert [(f[30:34], int.from_bytes(f[36:38])) for f in back] == insides[: len(sent)]


def test_maglev_chooses_as_a_chain_does_and_sessions_stay(make_bench, make_box):
    service, backends = "198.51.100.7:80", [f"192.168.1.{n}:8080" for n in (10, 11, 12)]

    def chosen(packets):
        return [ends(Ether(frame))[1] for frame in bench.frames("maglev", packets)]

    def settings(*weights):
        listed = (f"backend {b} weight {w}" for b, w in zip(backends, weights, strict=True))
        return ", ".join([f"service tcp {service}", *listed])

    bench = make_bench(stall=20, maglev=settings(1, 1, 2))
    requests = [bytes(tcp(f"10.0.{n % 5}.5:{2000 + n}", service)) for n in range(400)]
    listed = f"['{backends[0]}', '{backends[1]}', {{address: '{backends[2]}', weight: 2}}]"
    box = make_box(wire(f"balance: {{service: 'tcp {service}', backends: {listed}}}"))
    expected = [ends(packet)[1] for _, packet in box.send("lan", *requests).sent]
    assert chosen(requests) == expected and 160 < Counter(expected)[backends[2]] < 240
    bench.set(maglev=settings(1, 1, 0))
    assert chosen(requests) == expected
    bench.wait(61)
    assert set(chosen(requests)) == set(backends[:2])
    answer = tcp(backends[0], "10.0.0.5:2000", "SA")
    assert bench.frames("maglev", [answer]) == [bytes(tcp(service, "10.0.0.5:2000", "SA"))]
