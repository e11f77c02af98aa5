"""The elements that steer, wrap, shape and measure, and all of them under abuse."""

import itertools
import os
import random
import subprocess
import sys
from collections import Counter
from fractions import Fraction

import pytest
from scapy.layers.inet import IP, UDP
from scapy.layers.inet6 import IPv6ExtHdrDestOpt
from scapy.layers.l2 import GRE, Dot1Q, Ether
from scapy.layers.vxlan import VXLAN

from p4chain.model.packet import Dropped, parse_frame
from p4chain_hls.library import standard_kinds
from tests.support.bench import Bench, graph_in
from tests.support.esp import Peer
from tests.support.packets import ends, ether, has_right_checksums, ip, ping, tcp, udp
from tests.support.scenarios import scenario, seeds
from tests.support.shared import ROOT, output_of

CLIENT, SERVER = "10.0.0.5:40000", "198.51.100.7:80"
OVERLAY = "network 5000, local {}, peer {}, kind {}"
SANITIZED = ("-fsanitize=address,undefined", "-fno-sanitize=shift", "-fno-sanitize-recover=all")


def test_the_parser_finds_malformed_what_the_model_does(make_bench):
    bench, verdicts = make_bench(), Counter()
    for data in {frame.data for seed in range(3) for frame in scenario(seed)[1] if frame.data}:
        try:
            if parse_frame(data).transport + 20 > 128:  # deeper than the element looks
                continue
            is_sound = True
        except Dropped as dropped:
            is_sound = False
            if dropped.reason in ("extension_headers", "bad_fragment"):
                continue
        assert bench.frames("parse", [data]) == [data]
        verdicts[is_sound] += 1
        assert bench.figures("parse_parser")["malformed"] == verdicts[False], data.hex()
    assert verdicts[False] > 50


def test_checksums_are_computed_as_scapy_does(make_bench):
    chance, right, wrong = random.Random(1), [], []
    for size, pair in itertools.product(
        (*range(40), 1401, 9000), [("10.0.0.5", "10.0.0.6"), ("fd00::5", "fd00::6")]
    ):
        one, other = (f"[{host}]:9" if ":" in host else f"{host}:9" for host in pair)
        packet = chance.choice([tcp(one, other), udp(one, other, b""), ping(*pair)])
        network, transport = packet.payload.copy(), packet.payload.payload.copy()
        network.remove_payload()
        if ":" in pair[0] and size % 3 == 0:
            network /= IPv6ExtHdrDestOpt()
        link = ether() / Dot1Q(vlan=7) if size % 2 else ether()
        packet = link / network / transport / chance.randbytes(size)
        right.append(bytes(packet) + b"pad")
        for layer, name in itertools.product(packet.iterpayloads(), ("chksum", "cksum")):
            if name in layer.fieldtype:
                layer.setfieldval(name, chance.getrandbits(16))
        wrong.append(bytes(packet) + b"pad")
    assert make_bench(stall=30).frames("sums", wrong) == right != wrong


def test_demux_tee_mux_mark_and_counter_keep_frames_whole_and_in_order(make_bench):
    bench, chance = make_bench(stall=40), random.Random(1)
    frames = [(b"s" + chance.randbytes(chance.randrange(200)), n % 3) for n in range(150)]
    merged = [b"m" + chance.randbytes(chance.randrange(200)) for _ in range(50)]
    for frame in merged:
        bench.simulator.send("merge", frame)
    left = bench.run("steer", *zip(*frames, strict=True))

    def by(port, first=b"s"):
        return [(f.data, f.mark) for f in left if f.port == port and f.data.startswith(first)]

    assert by("steer") == frames[::3] and by("merge") == frames[1::3]
    assert by("copy") == [(data, 7) for data, _ in frames[1::3]]
    assert by("merge", b"m") == [(data, 0) for data in merged]
    assert bench.figures("steer") == {"dropped": 50}
    assert bench.figures("count") == {"packets": 150, "bytes": sum(len(f) for f, _ in frames)}


@pytest.mark.parametrize("kind", ["vxlan", "nvgre"])
@pytest.mark.parametrize("pair", [("192.0.2.1", "192.0.2.2"), ("2001:db8::1", "2001:db8::2")])
def test_overlays_are_what_scapy_reads_and_writes(make_bench, kind, pair):
    settings = OVERLAY.format(*pair, kind)
    bench = make_bench(stall=30, wrap=settings, unwrap=settings)
    inner = [bytes(udp(f"10.0.0.5:{n + 1}", SERVER, bytes(n))) for n in (*range(40), 9000)]
    wrapped = [Ether(frame) for frame in bench.frames("wrap", inner)]
    assert [bytes(packet.getlayer(Ether, 2)) for packet in wrapped] == inner
    assert {(packet.payload.src, packet.payload.dst) for packet in wrapped} == {pair}
    if kind == "vxlan":
        assert {packet[VXLAN].vni for packet in wrapped} == {5000}
        assert len({packet[UDP].sport for packet in wrapped}) > 30
    else:
        assert {packet[GRE].key >> 8 for packet in wrapped} == {5000}

    def from_peer(network, frame):
        vxlan = UDP(sport=50000, dport=4789) / VXLAN(flags=8, vni=network)
        header = (
            vxlan if kind == "vxlan" else GRE(key_present=1, proto=0x6558, key=network << 8 | 9)
        )
        return bytes(ip(*pair[::-1]) / header / frame)

    others = [from_peer(5001, inner[0]), from_peer(5000, b"short"), bytes(wrapped[0])]
    assert bench.frames("unwrap", [from_peer(5000, f) for f in inner] + others) == inner + others


@pytest.mark.parametrize(
    ("rate", "each_second"), [("7pps, burst 3", 7), ("3kB/s, burst 900B", 3000)]
)
def test_the_token_bucket_agrees_with_exact_arithmetic(make_bench, rate, each_second):
    bench, chance = make_bench(bucket=f"rate {rate}"), random.Random(1)
    burst, verdicts = 3 if "pps" in rate else 900, Counter()
    tokens = [Fraction(burst)] * 4
    for _ in range(400):
        bench.wait(pause := Fraction(chance.randrange(50), 1000))
        tokens = [min(burst, held + pause * each_second) for held in tokens]
        mark, size = chance.randrange(6), chance.randint(1, 700)
        cost = 1 if "pps" in rate else size
        passes = tokens[min(mark, 3)] >= cost
        tokens[min(mark, 3)] -= cost * passes
        assert len(bench.frames("bucket", [bytes(size)], mark)) == passes
        verdicts["passed" if passes else "dropped"] += 1
    assert bench.figures("bucket") == verdicts and min(verdicts.values()) > 20


def test_the_queue_serves_the_lowest_rank_keeps_flows_in_order_and_sheds_the_highest(make_bench):
    def order(packets):
        bench.wait(1)
        # The first frame occupies the link, and the second waits in the channel before it.
        blockers = [udp("10.9.9.9:1", SERVER, bytes(99), id=0)] * 2
        frames = blockers + [udp(f"10.0.0.5:{port}", SERVER, id=rank) for port, rank in packets]
        left = [Ether(frame) for frame in bench.frames("queue", frames)][2:]
        return [(packet.sport, packet[IP].id) for packet in left]

    bench = make_bench(pacer="rate 10pps")
    assert order([(1, 9), (2, 5), (1, 2), (3, 7), (4, 1)]) == [
        (4, 1),
        (1, 9),
        (1, 2),
        (2, 5),
        (3, 7),
    ]
    ranks = random.Random(1).sample(range(1, 1000), 40)
    assert order([(rank, rank) for rank in ranks]) == [(rank, rank) for rank in sorted(ranks)[:16]]
    assert bench.frames("queue", [bytes(2049)]) == []
    assert bench.figures("queue") == {"sent": 25, "full": 24, "too_long": 1}


def test_the_pacer_holds_a_rate_that_is_no_multiple_of_the_clock(make_bench):
    bench = make_bench(period=6.25, pacer="rate 7Gbit/s")
    times = [frame.time for frame in bench.run("queue", [bytes(1000)] * 15)]
    assert times[-1] - times[1] == pytest.approx(13 * 8000 / 7, abs=5)


def from_hosts(numbers):
    frame = bytes(udp(CLIENT, SERVER))
    return [frame[:26] + number.to_bytes(4) + frame[30:] for number in numbers]


@pytest.mark.parametrize("count", [0, 100, 30000])
def test_hyperloglog_is_within_three_standard_errors(make_bench, count):
    bench = make_bench()
    driver = bench.set(distinct="per source")
    bench.run("distinct", from_hosts([*range(count), *range(count // 2)]))
    estimate = driver.readings(bench.graph.named("distinct"), bench.simulator)["distinct"]
    assert estimate == pytest.approx(count, rel=3 * 1.04 / 64)


def test_count_min_misses_no_heavy_source_and_blames_few_others(make_bench):
    chance, counts = random.Random(1), Counter()
    sources = [int(chance.paretovariate(0.3)) % 2**32 for _ in range(8000)]
    marks = make_bench(heavy="per source, threshold 50").marks("heavy", from_hosts(sources))
    outcomes = Counter()
    for source, mark in zip(sources, marks, strict=True):
        counts[source] += 1
        outcomes[counts[source] >= 50, mark] += 1
    assert outcomes[True, 0] == 0 and outcomes[False, 1] < 40 and outcomes[True, 1] > 2000


@pytest.mark.parametrize(("source", "sink"), [("10.0.0.5", SERVER), ("[fd00::5]", "[fd00::6]:7")])
def test_the_generator_keeps_its_rate_and_the_capture_its_times(make_bench, source, sink):
    bench = make_bench(period=5)
    bench.set(generator=f"src {source}:100, dst {sink}, flows 4, count 100, length 200, rate 3Mpps")
    made = bench.run("capture", [])
    flows = [(f"{source}:{100 + n % 4}", sink) for n in range(100)]
    assert [ends(Ether(frame.data)) for frame in made] == flows
    assert {len(frame.data) for frame in made} == {200}
    assert has_right_checksums(Ether(bench.frames("sums", [made[0].data])[0]))
    assert made[-1].time - made[0].time == pytest.approx(33000, abs=5)
    kept = list(bench.set(capture="").frames(bench.graph.named("capture"), bench.simulator))
    assert [each[1:] for each in kept] == [(frame.data[:128], 200) for frame in made[:64]]
    assert kept[63][0] - kept[0][0] == pytest.approx(21000, abs=5)
    figures = bench.figures("capture")
    assert (figures["missed"], figures["probes"]) == (36, 100)
    assert 0 < figures["least_delay"] == figures["most_delay"] < 100


def test_the_bench_has_every_element_but_those_of_the_chain_graph(tmp_path):
    used = {element.kind.name for element in graph_in(tmp_path).elements}
    assert standard_kinds().keys() - used == {"FlowCache", "Retag", "Untag"}


def hostile_frames(seed, peer):
    chance = random.Random(seed)
    wrapped = ip(peer.address, peer.local) / UDP(dport=4789) / VXLAN(flags=8, vni=5000)
    sound = [peer.seal(udp(CLIENT, SERVER)), wrapped / tcp(CLIENT, SERVER), tcp(CLIENT, SERVER)]
    frames = [frame.data for frame in chance.sample(scenario(seed)[1], 60) if frame.data]
    for whole in map(bytes, sound):
        frames += [whole[:size] for size in chance.sample(range(1, len(whole)), 15)]
        for at in chance.sample(range(12, len(whole)), 15):
            frames.append(whole[:at] + chance.randbytes(1) + whole[at + 1 :])
    frames += [chance.randbytes(size) for size in (1, 31, 32, 33, 64, 128, 129)]
    frames += [bytes(udp(CLIENT, SERVER, bytes(65535 - 42)))] * (seed % 2)
    chance.shuffle(frames)
    return frames + [bytes(packet) for packet in sound]


def survive(folder, seed, options=()):
    """Back-pressure must change nothing, and sound frames must still get through afterwards."""
    peer, key = Peer(folder), f"key {'ab' * 16}"
    esp = f'file "{peer.file}", local {peer.local}, peer {peer.address}, replay_window no'
    overlay = OVERLAY.format(peer.local, peer.address, "vxlan")
    settings = {"ctr": key, "gcm": key, "sha": key, "seal": esp, "open": esp, "wrap": overlay}
    settings |= {"unwrap": overlay, "sessions": "timeout 1m", "lpm": "route 10.0.0.0/8 1"}
    settings |= {"tcam": "rule allow tcp", "nat": "address 203.0.113.1", "matcher": "pattern |00|a"}
    settings |= {"maglev": f"service tcp {SERVER}, backend 10.0.0.9", "bucket": "rate 1000pps"}
    settings |= {"distinct": "", "heavy": "threshold 3"}
    frames, results = hostile_frames(seed, peer), []
    for stall in (0, 20 + seed % 5 * 10):
        with Bench(folder, stall=stall, options=options, **settings) as bench:
            ports = [port for port in bench.graph.outside("From") if port != "control"]
            for port, frame in itertools.product(ports, frames):
                bench.simulator.send(port, frame, mark=int(port == "seal"))
            left = bench.run("parse", [])
            figures = bench.figures("queue"), bench.figures("capture")
        assert sum(figures[0].values()) == figures[1]["kept"] + figures[1]["missed"] == len(frames)
        assert {frame.port for frame in left} >= set(ports) - {"capture"}
        # The IVs are random, and what the queue sheds depends on the pace.
        shown = [(f.port, f.mark, len(f.data) if f.port == "seal" else f.data) for f in left]
        results.append(sorted((s for s in shown if s[0] != "queue"), key=lambda s: s[0]))
    assert results[0] == results[1]
    assert [mark for port, mark, _ in results[0] if port == "open"][-3:] == [1, 0, 0]


@pytest.mark.parametrize("seed", seeds(2, 30))
def test_every_element_survives_back_pressure_and_malformed_frames(tmp_path, seed):
    survive(tmp_path, seed)


@pytest.mark.long
def test_the_sanitizers_find_nothing(tmp_path):
    names = ("libasan.so", "libstdc++.so")
    runtimes = [output_of("c++", f"-print-file-name={name}").strip() for name in names]
    environment = os.environ | {"LD_PRELOAD": " ".join(runtimes), "ASAN_OPTIONS": "detect_leaks=0"}
    code = f"""import pathlib, sys, {__name__} as tests
for seed in range(8): tests.survive(pathlib.Path(sys.argv[1]), seed, tests.SANITIZED)"""
    command = [sys.executable, "-c", code, tmp_path]
    result = subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
