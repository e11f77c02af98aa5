"""`monitor`, against exact counts, tshark and a real flood."""

import json
import random
import re
import socket
import struct
import subprocess
from collections import Counter

import pytest
from scapy.layers.l2 import ARP, Ether
from scapy.utils import wrpcap

from p4chain.base.errors import InputError
from p4chain.functions.monitor.records import monitor_records
from p4chain.pipeline.traffic import Frame, Kind
from p4chain.workers.reports import alert_record
from tests.support.box import START, config_of, dpdk_target, plan_of, wire
from tests.support.namespaces import Network, eventually, stop
from tests.support.packets import reply_to, tcp, udp
from tests.support.shared import P4CHAIN, p4chain, program
from tests.support.wires import Wires

SECOND = 10**9
SERVER = "198.51.100.7"
UDP, SYN, ACK = (
    bytes(make("10.0.0.5:1", f"{SERVER}:53", **more))
    for make, more in ((udp, {}), (tcp, {"flags": "S"}), (tcp, {"flags": "A"}))
)


def sent_by(template, host, port=1):
    """From the host with this number in 10/8. A wire checks no checksum."""
    return (
        template[:26] + struct.pack("!I4sH", 10 << 24 | host, template[30:34], port) + template[36:]
    )


class Watched:
    def __init__(self, target, plan):
        self.target, self.config = target, plan.config

    def send(self, seconds, frames, lasting=0):
        times = (
            START + round((seconds + lasting * n / len(frames)) * SECOND)
            for n in range(len(frames))
        )
        return self.target.process(
            [Frame(t, 0, bytes(f)) for t, f in zip(times, frames, strict=True)]
        )

    @property
    def record(self):
        return next(
            monitor_records(self.config.functions, self.target.statistics(), self.target.consult)
        )

    @property
    def analysis(self):
        return self.record["analyses"][0]


@pytest.fixture
def watch(switches, request):
    def start(options, record=True, seed=0):
        plan = plan_of(wire(f"monitor: {options}"), seed=seed)
        running = dpdk_target(switches(cores=2), plan, record)
        request.addfinalizer(lambda: running.__exit__(None, None, None))
        return Watched(running.__enter__(), plan)

    return start


@pytest.mark.parametrize(("options", "on_cores"), [("{}", 5), ("{flows: false}", 0)])
def test_packets_and_bytes_by_protocol(make_box, options, on_cores):
    box = make_box(wire(f"monitor: {options}"))
    packets = [
        UDP,
        UDP,
        SYN,
        udp("[::1]:1", "[::2]:2"),
        Ether(src=UDP[6:12].hex(":"), dst="ff:ff:ff:ff:ff:ff")
        / ARP(hwsrc="0:0:0:0:0:1", psrc="10.0.0.5"),
    ]
    assert [port for port, _ in box.send("lan", *packets).sent] == ["wan"] * 5
    statistics = box.statistics
    (record,) = monitor_records(box.plan.config.functions, statistics, lambda *_: [])
    assert [tally["packets"] for tally in record["protocols"].values()] == [1, 3, 0, 1]
    assert record["protocols"]["tcp"]["bytes"] == len(SYN) and statistics.to_cores == on_cores


@pytest.mark.parametrize(
    ("flows", "seed"),
    [(30, 0), (40_000, 0), *(pytest.param(10**6, n, marks=pytest.mark.long) for n in range(5))],
)
def test_the_flow_estimate_is_within_3_percent(watch, flows, seed):
    watched = watch("{}", record=False, seed=seed)
    for first in range(0, flows, 20_000):
        frames = [sent_by(UDP, n // 100, n % 100) for n in range(first, min(flows, first + 20_000))]
        watched.send(first / 20_000, frames + frames[:1000])
    assert watched.record["flows"] == pytest.approx(flows, rel=0.03)


@pytest.mark.parametrize("start", [0.0, 0.5, 0.95])
def test_a_flood_starts_its_analysis_within_two_intervals_and_its_end_stops_it(watch, start):
    watched = watch("{analyses: [half_open: {when: flows_per_second > 1000}]}", record=False)
    watched.send(-3, [sent_by(SYN, 1, n) for n in range(1500)], lasting=3)
    assert not watched.analysis["running"]
    watched.send(start, [sent_by(SYN, n) for n in range(4000)], lasting=1.99)
    assert watched.analysis["running"]
    assert watched.analysis["top"]["destinations"][0]["address"] == SERVER
    watched.send(4.5, [UDP])
    assert watched.analysis["running"]
    watched.send(60, [UDP])
    assert not watched.analysis["running"] and watched.record["rates"]["flows_per_second"] == 0


def test_a_heavy_hitter_among_many_is_found_and_blocked_for_a_time(watch):
    watched = watch("{analyses: [heavy_hitters: {above: 100pps, block: 5s, match: udp}]}")
    frames = [sent_by(UDP, n if n % 200 else 7 << 16) for n in range(40_000)]
    events = watched.send(0, [*frames, *[sent_by(ACK, 9 << 16)] * 200], lasting=0.9)
    (alert,) = (alert_record(watched.config, e, START) for e in events if e.kind == Kind.ALERT)
    assert (alert["src_ip"], alert["alert"]["action"]) == ("10.7.0.0", "blocked")
    assert Counter(e.reason for e in events if e.kind == Kind.DROPPED) == {"blocked": 100}
    assert [block["address"] for block in watched.record["blocks"]] == ["10.7.0.0"]
    fates = [watched.send(time, [sent_by(SYN, 7 << 16)])[0].kind for time in (5.3, 5.6)]
    assert fates == [Kind.DROPPED, Kind.SENT] and watched.record["blocks"] == []


def test_only_handshakes_that_stay_open_count(watch):
    watched = watch("{analyses: [half_open: {above: 10}]}")
    honest = [sent_by(frame, 1, port) for port in range(50) for frame in (SYN, SYN, ACK)]
    events = watched.send(0, honest + [sent_by(SYN, 2, port % 30) for port in range(60)], lasting=7)
    assert [e.cause for e in events if e.kind == Kind.ALERT] == [160]
    assert watched.analysis["top"]["sources"] == [{"address": "10.0.0.2", "connections": 30}]
    watched.send(30, [UDP])
    assert watched.analysis["total"] == {"connections": 0}


def test_accounting_is_exact_and_dns_tells_queries_from_answers(watch):
    watched = watch("{analyses: [accounting, dns]}")
    chance = random.Random(1)
    hosts = [int(chance.paretovariate(1)) % 500 for _ in range(3000)]
    watched.send(0, [sent_by(ACK[:36] + b"\0P" + ACK[38:], host) for host in hosts], lasting=20)
    watched.send(20, [UDP, UDP, reply_to(Ether(UDP))])
    accounting, dns = watched.record["analyses"]
    assert [e["packets"] for e in accounting["top"]["sources"][:3]] == [
        count for _, count in Counter(hosts).most_common(3)
    ]
    assert {
        name: [(e["address"], e["packets"]) for e in top] for name, top in dns["top"].items()
    } == {
        "sources": [("10.0.0.5", 2)],
        "destinations": [(SERVER, 2)],
        "answered": [("10.0.0.5", 1)],
    }


def decoded(path, *fields):
    command = [program("tshark"), "-r", path, "-Tjson", *(f"-ecflow.{field}" for field in fields)]
    messages = json.loads(
        subprocess.run([*command, "-e_ws.expert"], capture_output=True, check=True).stdout
    )
    layers = [message["_source"]["layers"] for message in messages]
    assert not any("_ws.expert" in layer for layer in layers)
    return [[v for layer in layers for v in layer.get(f"cflow.{field}", [])] for field in fields]


def test_a_mirror_sends_nothing_and_tshark_decodes_its_ipfix(tmp_path):
    (tmp_path / "tap.yaml").write_text(
        "version: 1\nports: {tap: {}}\n"
        "chains: [{from: tap, functions: [monitor: {mirror: true, ipfix: 192.0.2.9}]}]"
    )
    frames = [Ether(sent_by(UDP, n % 60)) for n in range(180)]
    frames += [
        tcp("[2001:db8::1]:5", "[2001:db8::2]:80"),
        Ether(UDP),
        Ether(UDP[:12] + b"\x08\x06" + bytes(46)),
    ]
    for number, frame in enumerate(frames):
        frame.time = START // SECOND + (0 if number < 181 else 30)
    wrpcap(str(tmp_path / "in.pcap"), frames)
    result = p4chain(
        "replay",
        tmp_path / "tap.yaml",
        "--in",
        f"tap={tmp_path}/in.pcap",
        "--out",
        tmp_path,
        "--json",
    )
    record = json.loads(result.stdout)
    assert (record["out"], record["dropped"]) == ({"tap": 0}, {"mirrored": 183})
    sources, wide, packets, sizes, ends = decoded(
        tmp_path / "flows.ipfix", "srcaddr", "srcaddrv6", "packets", "octets", "flow_end_reason"
    )
    assert Counter(sources) == Counter([*(f"10.0.0.{n}" for n in range(60)), "10.0.0.5"])
    assert wide == ["2001:db8::1"] and Counter(packets) == {"3": 60, "1": 2}
    assert sum(map(int, sizes)) == sum(len(frame) - 14 for frame in frames[:-1])
    assert Counter(ends) == {"1": 61, "4": 1}


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ("{analyses: [dnss]}", "unknown analysis"),
        ("{analyses: [dns, dns]}", "two analyses"),
        ("{analyses: [dns: {when: flow_per_second > 5}]}", "no rate"),
        ("{analyses: [dns: {when: sometimes}]}", "does not say when"),
        ("{analyses: [dns: {block: 5s}]}", "nothing would be blocked"),
        ("{analyses: [dns: {above: 1/min}]}", "less than one"),
        ("{analyses: [dns: {match: less 100}]}", "selects by"),
        ("{analyses: {dns: {above: 5, block: 1s}}, mirror: true}", "cannot block"),
        ("{interval: 1ms}", "from 100ms"),
        ("{ipfix: collector.example}", "not an IP address"),
        ("{mirror: true}\n      - count", "no packet gets past"),
    ],
)
def test_bad_options(options, words):
    with pytest.raises(InputError, match=rf"chains.yaml:\d+: .*{words}"):
        config_of(wire(f"monitor: {options}"))


LIVE = """
version: 1
ports: {lan: {device: lan0}, wan: {device: wan0}}
chains:
  - from: lan
    to: wan
    functions:
      - monitor:
          interval: 200ms
          ipfix: 127.0.0.1
          analyses:
            - accounting: {when: request}
            - heavy_hitters: {when: packets_per_second > 200, above: 100pps, block: 1h}
      - firewall: {rules: [allow udp]}
"""


@pytest.mark.long
def test_a_real_flood_ends_at_the_guard_and_the_operator_has_the_last_word(tmp_path):
    with Network(tmp_path) as network:
        wires = Wires(network, ["lan0", "wan0"])
        box = wires.box
        box.set("ipv6/conf/all/disable_ipv6", 1)
        collector = box.socket(socket.AF_INET, socket.SOCK_DGRAM)
        collector.bind(("127.0.0.1", 4739))
        process = box.run_p4chain(LIVE)

        def monitor(options=""):
            return json.loads(box.run(f"{P4CHAIN} monitor --json {options}"))[0]

        def flood():
            for _ in range(200):
                wires.put(0, UDP)
            return box.counters()["guarded"]

        def passes(frame):
            wires.take(0.1)
            wires.put(0, frame)
            return bool(wires.take(0.2))

        eventually(flood)
        eventually(
            lambda: (
                "heavy_hitters (packets_per_second > 200) has started" in process.log.read_text()
            )
        )
        assert "10.0.0.5 is blocked until" in box.run(f"{P4CHAIN} monitor")
        monitor("--start accounting --for 1ms")
        eventually(lambda: re.search("accounting .* has .*stopped", process.log.read_text()))
        assert monitor("--start accounting --for 1h")["analyses"][0]["running"]
        assert not passes(UDP) and passes(sent_by(UDP, 6))
        assert monitor()["analyses"][0]["top"]["sources"][0]["address"] == "10.0.0.6"

        (tmp_path / "new.yaml").write_text(LIVE.replace("functions:", "functions:\n      - count"))
        box.run(f"{P4CHAIN} apply {tmp_path}/new.yaml")
        assert not passes(UDP)
        assert [b["cause"] for b in monitor("--unblock 10.0.0.5 --block 10.0.0.6")["blocks"]] == [
            "request"
        ]
        assert passes(UDP) and not passes(sent_by(UDP, 6))
        assert "p4chain_monitor_blocks" in box.fetch("http://127.0.0.1:8080/metrics").stdout
        for options in ("--start dns", "--unblock ::1", "--block nobody"):
            assert box.attempt(f"{P4CHAIN} monitor {options}").returncode == 2
        assert stop(process) == 0
        collector.settimeout(5)
        (tmp_path / "flows.ipfix").write_bytes(collector.recv(2000))
        assert set(decoded(tmp_path / "flows.ipfix", "srcaddr")[0]) == {"10.0.0.5", "10.0.0.6"}
