"""`place: fpga`: the RTL, the elements and the workers together give the model's result."""

import random
from collections import deque

import pytest
from scapy.layers.inet6 import IPv6, IPv6ExtHdrDestOpt

from p4chain.base.flow_places import EXECUTORS, FlowPlace
from p4chain.compiler.entries import diversion
from p4chain.compiler.flow_placement import flow_placement
from p4chain.compiler.worker_plan import classifier
from p4chain.functions.base import ALWAYS
from p4chain.functions.ips.prefilter import Prefilter
from p4chain.match import ternary
from p4chain.pipeline import tag
from p4chain.pipeline.traffic import MESSAGE_CLASSES, Frame, Kind
from p4chain.proto.workers_pb2 import Cursor
from p4chain.replay.elements import ElementLinks
from p4chain.replay.targets import ModelTarget
from p4chain.service.filters import parse_filter
from p4chain_hls.chain import CORE, GRAPH, start_elements
from p4chain_hls.simulator import Signal
from tests.support.box import START, assert_same, outcome, routed, wire
from tests.support.esp import Peer
from tests.support.fpga import model
from tests.support.packets import tcp, udp
from tests.support.placed import (
    FPGA,
    REMOTE,
    cached,
    lasting_frames,
    on_fpga,
    placed_chain_file,
    plan_for_fpga,
)
from tests.support.replays import assert_same_files, assert_same_outcome
from tests.support.scenarios import CHAINS, over_cables, scenario, seeds
from tests.support.shared import ROOT, p4chain, real_captures
from tests.support.tcp_ends import Connection, Plane
from tests.support.tcp_talk import troubled_connections

CLIENT, SERVER = "10.0.0.5:40000", "198.51.100.7:80"
NAT = "nat: {address: [203.0.113.1, '2001:db8::1'], place: fpga}"
LIMIT = "limit: {rate: 5000pps, per: source, place: fpga}"
BALANCE = (
    f"balance: {{service: 'tcp {SERVER}', backends: [198.51.100.1, 198.51.100.2], place: fpga}}"
)
INVALIDATE = 7  # as in p4chain/orders.hpp
BEFORE_ENTRY = 4  # a flow's packets, of which the last brings it its entry


def check(workers, plan, frames, expected):
    """Gives how many packets the cores had."""
    with on_fpga(workers, plan) as target:
        assert_same_outcome(target, frames, expected)
        return target.counted().to_cores


def places_of_sessions(target):
    found = target.worker.find_sessions(classifier([ALWAYS]), 999, Cursor(), ends_them=False)
    return [EXECUTORS[s.forward_place] for s in found.sessions if s.HasField("forward_place")]


@pytest.mark.parametrize("seed", range(120))
@pytest.mark.long
def test_random_chains_give_the_models_output(switches, tmp_path, seed):
    plan = plan_for_fpga(placed_chain_file(seed, tmp_path, has_tunnel=seed % 2))
    check(switches(cores=1 + seed % 3), *over_cables(plan, lasting_frames(seed, plan)[0]))


# Many random chains drop most packets, or have a VLAN port or a function that must see them.
@pytest.mark.parametrize("seed", [1105, 1300, 1404, 1500, 1602, 1701, 1800, 1901, 2000, 2400, 2500])
@pytest.mark.long
def test_the_elements_finish_long_flows_of_random_chains(switches, tmp_path, seed):
    plan = plan_for_fpga(placed_chain_file(seed, tmp_path, has_tunnel=seed // 100 % 2))
    assert FlowPlace.ELEMENTS in flow_placement(plan, FPGA, plan.config.chains[0]).places
    _, frames, expected = over_cables(plan, lasting_frames(seed, plan, 1000, repeats=0.92)[0])
    with on_fpga(switches(cores=1 + seed % 3), plan) as target:
        assert_same_outcome(target, frames, expected)
        assert cached(target)["cached"]["elements"] > 20


@pytest.mark.parametrize(
    "text",
    [
        routed(NAT, "count: {per: [session, source]}"),
        routed(BALANCE, "firewall: {rules: [allow from lan]}"),
        wire("limit: {rate: 5pps, per: source, place: fpga}"),
        wire("limit: {rate: 2kB/s, place: fpga}", BALANCE, NAT),
    ],
    ids=["nat", "balance", "limit", "all"],
)
@pytest.mark.long
def test_the_elements_finish_all_but_a_flows_first_packets(switches, text):
    plan, flows = plan_for_fpga(text), [tcp(f"10.0.0.{n}:40000", SERVER, "A") for n in (5, 6, 7)]
    frames = [Frame(START + n * 10**7, 0, bytes(flows[n % 3])) for n in range(300)]
    on_cores = check(switches(cores=2), plan, frames, outcome(ModelTarget(plan), frames))
    assert on_cores == 3 * BEFORE_ENTRY


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.long
def test_the_elements_keep_tcp_windows_as_the_cores_do(switches, seed):
    plan = plan_for_fpga(wire(NAT, *["limit: {rate: 80pps, place: fpga}"] * (seed % 2)))
    frames = troubled_connections(seed, ModelTarget(plan), 1300)  # longer than an entry lasts
    expected = outcome(ModelTarget(plan), frames)
    assert check(switches(cores=2), plan, frames, expected) < len(frames) - 200


@pytest.mark.long
def test_a_session_that_only_the_elements_see_stays_open_and_then_ends(switches):
    plan = plan_for_fpga(wire(NAT, extra="sessions: {timeouts: {udp: 3s}}"))
    out = udp(CLIENT, SERVER)
    (sent,) = ModelTarget(plan).process([Frame(START, 0, bytes(out))])
    back = udp(SERVER, f"203.0.113.1:{int.from_bytes(sent.data[34:36])}")
    frames = [Frame(START, 0, bytes(out))]
    frames += [Frame(START + n * 10**8, 1, bytes(back)) for n in (*range(1, 250, 19), 290, 291)]
    expected = outcome(ModelTarget(plan), frames)
    assert expected[1].sent[0] == len(frames) - 3
    # The first each way, the replies until their entry, and the two too late.
    assert check(switches(), plan, frames, expected) == 1 + BEFORE_ENTRY + 2


@pytest.mark.parametrize("text", [routed(NAT, LIMIT), wire(LIMIT)], ids=["session", "stateless"])
@pytest.mark.long
def test_an_entry_is_renewed_only_while_it_is_in_use(switches, text):
    plan, data = plan_for_fpga(text), bytes(tcp(CLIENT, SERVER, "A"))
    frames = [Frame(START + second * 10**9, 0, data) for second in (*range(40), 55, 56)]
    assert check(switches(), plan, frames, outcome(ModelTarget(plan), frames)) == BEFORE_ENTRY + 2


@pytest.mark.long
def test_flows_beyond_the_table_go_to_the_cores(switches, tmp_path, monkeypatch):
    """With a small table, since each packet that a core gets takes milliseconds to simulate."""
    room, graph = 256, tmp_path / GRAPH.name
    graph.write_text(GRAPH.read_text().replace(":: FlowCache", f":: FlowCache(flows {room})"))
    monkeypatch.setattr("p4chain_hls.chain.GRAPH", graph)
    plan, frame = plan_for_fpga(wire(NAT)), bytes(udp(CLIENT, SERVER))
    flows = [frame[:36] + port.to_bytes(2) + frame[38:] for port in range(1, room + 50)]
    opening = flows * BEFORE_ENTRY
    frames = [Frame(START + n * 1000, 0, data) for n, data in enumerate(opening + flows)]
    with on_fpga(switches(), plan) as target:
        assert_same_outcome(target, frames, outcome(ModelTarget(plan), frames))
        finished = cached(target)["cached"]["elements"]
        assert 0.94 * room < finished <= room
        assert places_of_sessions(target) == ["elements"] * finished


def in_turn(*packets, port=0, start=0):
    return [Frame(START + (start + n) * 10**6, port, bytes(p)) for n, p in enumerate(packets)]


@pytest.mark.long
def test_only_flows_that_last_get_entries_and_no_more_than_are_allowed(switches):
    plan = plan_for_fpga(wire(NAT, extra="sessions: {cached: 2}"))
    flows = [udp(f"10.0.0.5:{port}", SERVER) for port in range(1, 6)]
    with on_fpga(switches(), plan) as target:
        target.process(in_turn(*flows * (BEFORE_ENTRY - 1)))
        assert cached(target)["cached_sessions"] == 0
        target.process(in_turn(*flows * 4, start=100))
        record = cached(target)
        assert (record["cached_sessions"], record["cached"]["elements"]) == (2, 2 * 3)
        assert places_of_sessions(target) == ["elements"] * 2


@pytest.mark.long
def test_with_no_cache_the_cores_have_every_packet(switches):
    plan = plan_for_fpga(wire(LIMIT, extra="sessions: {cached: 0}"))
    frames = in_turn(*[udp(CLIENT, SERVER)] * 20)
    assert check(switches(), plan, frames, outcome(ModelTarget(plan), frames)) == 20


TWO_CHAINS = f"""
version: 1
ports: {{lan: {{}}, wan: {{}}}}
chains:
  - {{from: lan, to: wan, functions: [firewall: {{rules: [allow udp]}}]}}
  - {{from: wan, to: lan, functions: [{LIMIT}]}}
"""


@pytest.mark.long
def test_a_session_takes_its_replies_from_an_entry_and_is_cached_though_not_placed(switches):
    plan, out, back = plan_for_fpga(TWO_CHAINS), udp(CLIENT, SERVER), udp(SERVER, CLIENT)
    frames = in_turn(*[back] * 10, port=1) + in_turn(out, start=10)
    frames += in_turn(*[back] * 10, port=1, start=11)
    with on_fpga(switches(cores=2), plan) as target:
        assert_same_outcome(target, frames, outcome(ModelTarget(plan), frames))
        places = cached(target)["cached"]
    assert places["elements"] == places["receiving_core"] == 10 - BEFORE_ENTRY


@pytest.mark.parametrize(("place", "flows_taken"), [("cores", 1), ("fpga", 2)])
@pytest.mark.long
def test_a_tunnel_leaves_other_flows_in_the_elements(switches, tmp_path, place, flows_taken):
    peer = Peer(tmp_path)
    ends = f"peer: {peer.address}, local: {peer.local}, remote: {REMOTE}"
    plan = plan_for_fpga(wire(NAT, f"ipsec: {{{ends}, file: {peer.file}, place: {place}}}"))
    frames = in_turn(*[udp(CLIENT, SERVER), udp(CLIENT, "192.0.2.9:80")] * 20)
    with on_fpga(switches(cores=2), plan) as target:
        assert_same_outcome(target, frames, outcome(ModelTarget(plan), frames))
        assert cached(target)["cached"]["elements"] == flows_taken * (20 - BEFORE_ENTRY)


@pytest.mark.parametrize(("function", "diverts_all"), [(NAT, False), (NAT, True), (LIMIT, False)])
@pytest.mark.long
def test_a_trace_takes_only_its_own_flows_from_the_elements(
    switches, monkeypatch, function, diverts_all
):
    """The pipeline diverts more than a filter takes, if that has too many entries."""
    plan, packets = plan_for_fpga(wire(function)), [udp(f"10.0.0.{n}:9", SERVER) for n in (5, 6)]
    wanted = parse_filter(plan.config.topology, "src host 10.0.0.5")
    with on_fpga(switches(cores=2), plan) as target:
        target.process(in_turn(*packets * 10))
        before = cached(target)["cached"]["elements"]
        assert before == 2 * (10 - BEFORE_ENTRY)
        target.worker.watch(classifier([wanted]), 60)
        # A replay carries no orders between its frames, so this stands in for the worker's.
        monkeypatch.setattr("p4chain.replay.elements._FLUSH", Signal(INVALIDATE))
        target.counted()
        monkeypatch.undo()
        target.switch.insert(map(diversion, ternary.matches([{}] if diverts_all else wanted.boxes)))
        target.process(in_turn(*packets * 20, start=20))
        assert len(target.worker.trace_records().records) == 20
        # One packet of the other flow fetches its entry again.
        assert cached(target)["cached"]["elements"] - before == 19


class SlowLinks(ElementLinks):
    """What goes to the cores gets there five frames later."""

    def __init__(self, *parts):
        super().__init__(*parts)
        self._turn, self._on_the_way = 0, deque()

    def _to_workers(self, cause, data):
        self._on_the_way.append((self._turn + 5, cause, data))
        return ()

    def _advance(self, time, cause):
        self._turn, events = cause, super()._advance(time, cause)
        while self._on_the_way and self._on_the_way[0][0] <= cause:
            events += super()._to_workers(*self._on_the_way.popleft()[1:])
        return events


@pytest.mark.long
def test_no_packet_overtakes_one_that_is_on_its_way_through_a_core(switches, monkeypatch):
    monkeypatch.setattr("p4chain.replay.elements.ElementLinks", SlowLinks)
    chance, packets, pause = random.Random(1), [], [b""] * 20
    for number in range(400):
        packet = udp("[2001:db8:1::5]:40000", "[2001:db8:9::7]:80", number.to_bytes(2))
        if chance.random() < 0.03:  # which the elements leave to a core
            packet[IPv6].payload = IPv6ExtHdrDestOpt() / packet[IPv6].payload
        packets += [packet, *pause * (chance.random() < 0.15)]
    plan, frames = plan_for_fpga(wire(NAT)), in_turn(*packets, *pause)
    with on_fpga(switches(cores=2), plan) as target:
        runs = (box.process(frames) for box in (target, ModelTarget(plan)))
        sent, expected = ([e.data for e in run if e.kind == Kind.SENT] for run in runs)
        assert sent == expected and len(sent) == 400
        assert 200 < cached(target)["cached"]["elements"] < 380


@pytest.mark.long
def test_the_command_writes_the_same_files_as_on_dpdk(tmp_path):
    model("chain")
    (chains := tmp_path / "chains.yaml").write_text(routed(NAT, "count: {per: session}"))
    assert_same_files(tmp_path, chains, ROOT / "examples/edge.pcap", "fpga")


@pytest.mark.long
def test_each_capture_gives_the_same_files_as_on_dpdk(tmp_path):
    text = CHAINS["routed"]
    for kind in ("balance", "limit", "nat"):
        text = text.replace(f"{kind}: {{", f"{kind}: {{place: fpga, ")
    (tmp_path / "chains.yaml").write_text(text)
    for capture in real_captures():
        assert_same_files(tmp_path, tmp_path / "chains.yaml", capture, "fpga")


def test_check_says_where_each_function_runs_and_what_keeps_packets_away(tmp_path):
    (chains := tmp_path / "chains.yaml").write_text(wire("limit: {rate: 5pps}", NAT))
    with_elements, on_dpdk = (p4chain("check", chains, f"--target={t}") for t in ("fpga", "dpdk"))
    assert "runs on the FPGA's elements" in with_elements.stdout
    assert "limit on line 7 keeps all on their owner" in with_elements.stdout
    assert "since this target has no FPGA elements" in on_dpdk.stdout


@pytest.mark.parametrize("seed", seeds(1, 10))
def test_the_chain_graph_survives_back_pressure_and_malformed_frames(seed):
    chance = random.Random(seed)
    labels = [tag.pack(class_id=number) for number in (5, *MESSAGE_CLASSES.values())]
    frames = [chance.choice(labels) + frame.data for frame in scenario(seed)[1][:200]]
    frames += [frame[: chance.randint(1, 60)] for frame in frames[:80]]
    order = tag.pack(class_id=MESSAGE_CLASSES["ORDER"])
    for _ in range(200):
        head = bytes(
            [0, chance.randrange(4), chance.randrange(6), 0, 0, 0, 0, chance.randrange(40)]
        )
        frames.append(order + head + chance.randbytes(chance.choice([88, 88, 5, 200])))
    chance.shuffle(frames)
    last = labels[0] + bytes(udp(CLIENT, SERVER))
    with start_elements() as elements:
        elements.pace(seed, 40)
        for frame in (*frames, last):
            elements.send(CORE, frame)
        elements.run()
        assert elements.take()[-1].data.endswith(last)


PREFILTERED = wire(
    """ips: {place: fpga, rules: ['drop tcp any any -> any any (content:"a long and EVIL string"; nocase; sid:1;)',
        'alert tcp any any -> any any (content:"odd"; content:"end"; distance:0; sid:2;)']}""",
    "replace: {find: cat, with: tiger}",
)


def attacks(process):
    """The frames of connections with a match at each place around a segment's end, and their fate."""
    with Plane(PREFILTERED, process) as plane:
        frames, send = [], plane.target.process
        plane.target.process = lambda batch: frames.extend(batch) or send(batch)
        for port, at in enumerate((20, *range(75, 102, 2)), start=1):
            text = b"." * at + b"A LONG and evil string" + b"." * 99
            Connection(plane, source_port=port).open().say(
                0, b"odd cat".ljust(100) + b"end".center(100) + text, 100
            )
        Connection(plane).open().say(0, b"." * 99 + b"ca")
        assert plane.sids == [2, 1] * 15
    with Plane(PREFILTERED, process) as plane:
        return frames, outcome(plane.target, frames)


@pytest.mark.long
def test_the_matcher_as_a_prefilter_changes_nothing(switches):
    frames, (events, _) = attacks(switches(cores=2))
    with on_fpga(switches(cores=2), plan_for_fpga(PREFILTERED)) as target:
        assert_same((outcome(target, frames)[0], target), (events, target), frames)


@pytest.mark.long
def test_the_cores_do_skip_what_the_matcher_clears(switches, monkeypatch):
    frames, (events, _) = attacks(switches())
    monkeypatch.setattr(Prefilter, "rows", lambda _: bytes(512))  # it finds nothing
    with on_fpga(switches(), plan_for_fpga(PREFILTERED)) as target:
        missed = outcome(target, frames)[0]
    counts = [sum(event.kind == Kind.ALERT for event in own) for own in (missed, events)]
    assert 0 < counts[0] < counts[1]
