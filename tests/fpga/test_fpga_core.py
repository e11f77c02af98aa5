"""The RTL of p4chain's pipeline, cycle by cycle."""

import contextlib
import itertools
import random

import grpc
import pytest
from grpc import StatusCode
from hypothesis import given
from hypothesis import strategies as st

from harness.client import DELETE, MODIFY, OK
from p4chain.base.layout import FIRST_PLANNED_CLASS
from p4chain.config.target import describe_target
from p4chain_fpga.boards import CORE, OPENNIC, SUME
from p4chain_fpga.driver.ternary import spread
from p4chain_fpga.registers import Register
from p4chain_fpga.report.bench import Bench, Way, deepest_frame, udp_frame
from p4chain_fpga.rtl.editor import BUFFER_BEATS
from tests.support.fpga import build_of, model, running

BOARDS = [pytest.param(board, id=board.name) for board in (CORE, SUME, OPENNIC)]
LENGTHS = [*range(60, 1519), 9000]


@pytest.fixture(params=BOARDS)
def bench(request):
    with Bench(describe_target("fpga"), request.param, model("chain", request.param)) as bench:
        yield bench


@pytest.mark.parametrize(("idle", "stall"), [(30, 10), (10, 45)])
@pytest.mark.long
def test_idle_cycles_and_back_pressure_lose_and_corrupt_nothing(bench, idle, stall):
    chance = random.Random(idle)
    bench.simulator.pace(idle, idle, stall)
    frames = [(way, udp_frame(size, chance.randbytes(61))) for size in LENGTHS for way in Way]
    chance.shuffle(frames)
    entered, left = bench.carry(frames)
    for way in Way:
        marks = [frame.mark for frame in left if frames[frame.mark][0] == way]
        assert marks == sorted(marks)
    forwarded = [len(frame) for way, frame in frames if way == Way.FORWARDED]
    counted = bench.client.read_counter("class_counter", [FIRST_PLANNED_CLASS])
    assert counted[FIRST_PLANNED_CLASS] == (len(forwarded), sum(forwarded))
    waits = (out.first_cycle - into.first_cycle for into, out in zip(entered, left, strict=True))
    assert idle > stall or max(waits) > BUFFER_BEATS  # so the buffer did fill


@pytest.mark.parametrize("way", Way)
@pytest.mark.long
def test_the_busier_side_moves_a_beat_in_every_clock(bench, way):
    for size in (*range(60, 162), 1500, 1518, 9000):
        assert bench.rate(way, size, 12).beats_per_clock == 1, size
    # More than the buffer holds, so that a slower inside would show at the input.
    assert bench.rate(way, 64, 1500).beats_per_clock == 1


@pytest.mark.long
def test_frames_of_all_sizes_follow_each_other_without_a_gap(bench):
    chance = random.Random(1)
    frames = [(Way.FORWARDED, udp_frame(chance.choice([60, 64, 65, 129, 700]))) for _ in range(800)]
    for side in bench.carry(frames):
        assert all(b.first_cycle == a.last_cycle + 1 for a, b in itertools.pairwise(side))


@pytest.mark.long
def test_latency_is_under_100_cycles(bench):
    for frame in (udp_frame(60), udp_frame(9000), deepest_frame()):
        assert max(bench.latency(way, frame) for way in Way) < 100


@pytest.mark.long
def test_a_frame_with_a_false_length_harms_no_other(bench):
    fpga, good = bench.simulator, udp_frame(100, b"good")
    for actual, stated in ((100, 400), (4000, 100), (100, 0), (1, 0xFFFF), (0xFFFF, 1)):
        fpga.send(0, udp_frame(100, b"bad!").ljust(actual, b"!")[:actual], 1, length=stated)
        fpga.send(0, good, 2)
        left = {frame.mark: frame.data for frame in fpga.drain()[1]}
        assert left[2] == good and b"good" not in left.get(1, b"")
    assert fpga.read(Register.MISFRAMED) == 5


@contextlib.contextmanager
def forwarding():
    with running("chain") as (fpga, tables):
        tables.add("ports", {"ingress_port": 0}, "admit", 0, 0, 0, 0, 0, priority=1)
        for port in range(200):
            tables.add("exits", {"to": port}, "send", port)
        yield fpga, tables


def rule(tables, port, priority, out, **more):
    kind = {"kind": more.pop("kind")} if "kind" in more else {}
    match = {"dst_port": port} | more if port is not None else more
    return tables.update("classes", match, "forward", 100, 0, out, priority=priority, **kind)


def to_port(port):
    frame = udp_frame(64)
    return frame[:36] + port.to_bytes(2) + frame[38:]


@pytest.mark.long
def test_entries_move_under_traffic_and_no_packet_notices():
    with forwarding() as (fpga, tables):
        watched = [rule(tables, port, 1000 * port, port) for port in range(1, 21)]
        assert set(tables.write(*watched, rule(tables, None, 1, 199))) == {OK}
        for number in range(40_000):
            fpga.send(0, to_port(1 + number % 20), 1 + number % 20)
        # Each goes right above the last, so the gap there closes and the neighbours must move.
        for step in range(12):
            crowd = [rule(tables, 5000 + n, 10_001 + 40 * step + n, 0) for n in range(8)]
            assert set(tables.write(*crowd, rule(tables, 3, 3000, 3, kind=MODIFY))) == {OK}
        received = fpga.read(Register.RECEIVED)
        left = fpga.drain()[1]
        assert received < len(left) == 40_000
        assert all(frame.port == frame.mark for frame in left)


@pytest.mark.long
def test_narrow_and_wide_entries_fill_the_table_and_keep_one_order():
    full, chance = StatusCode.RESOURCE_EXHAUSTED, random.Random(5)
    with forwarding() as (fpga, tables):
        priorities = chance.sample(range(1, 10**6), 1728 + 321)
        narrow = [rule(tables, n % 199, priorities.pop(), n % 197) for n in range(1728)]
        wide = [rule(tables, n % 199, priorities.pop(), n % 193, ttl=64) for n in range(321)]
        assert tables.write(*narrow, wide[0]) == [OK] * 1728 + [full]
        # These leave room in the narrow bank, and the wide one is full of narrow entries.
        for update in narrow[:400]:
            update.type = DELETE
        assert set(tables.write(*narrow[:400])) == {OK}
        assert tables.write(*wide) == [OK] * 320 + [full]
        best = {}
        for update in sorted(
            narrow[400:] + wide[:320], key=lambda u: u.entity.table_entry.priority
        ):
            entry = update.entity.table_entry
            out = entry.action.action.params[2].value
            best[int.from_bytes(entry.match[0].ternary.value)] = int.from_bytes(out)
        left = fpga.pass_through([(0, to_port(port)) for port in range(199)])
        assert [port for port, _ in left] == [best[port] for port in range(199)]


@pytest.mark.long
def test_a_reset_drops_everything_until_the_pipeline_is_loaded_again():
    with forwarding() as (fpga, tables):
        assert tables.write(rule(tables, 53, 1, 7)) == [OK]
        assert fpga.pass_through([(0, to_port(53))]) == [(7, to_port(53))]
        fpga.reset()
        assert fpga.pass_through([(0, to_port(53))]) == [None]
        with pytest.raises(grpc.RpcError, match="No forwarding pipeline"):
            tables.read(table_entry={})
        tables.load(tables.config)
        tables.add("ports", {"ingress_port": 0}, "admit", 0, 0, 0, 0, 0, priority=1)
        assert tables.write(rule(tables, 53, 1, 7)) == [OK]
        assert fpga.pass_through([(0, to_port(53))]) == [None]  # exits is empty again
        cell = {"counter_id": tables.info.counters[0].preamble.id, "index": {"index": 100}}
        assert tables.read(counter_entry=cell)[0].data.packet_count == 1


@pytest.mark.long
def test_another_program_is_refused_and_the_running_one_stays():
    with forwarding() as (fpga, tables):
        assert tables.write(rule(tables, 53, 1, 7)) == [OK]
        for binary, message in (
            (build_of("router").binary.read_bytes(), "has no table 'classes'"),
            (tables.config.p4_device_config.replace(b"0x88a8", b"0x88a9"), "another program"),
            (b"\xff", "not p4c's JSON"),
        ):
            with pytest.raises(grpc.RpcError) as caught:
                tables.load({"p4info": tables.info, "p4_device_config": binary})
            assert message in caught.value.details()
        assert fpga.pass_through([(0, to_port(53))]) == [(7, to_port(53))]


@given(st.sets(st.integers(0, 39)), st.lists(st.integers(0, 40), max_size=40))
def test_slots_are_spread_in_order_and_moved_only_for_want_of_room(taken, insertions):
    slots = sorted(taken)
    for position in insertions[: 40 - len(taken)]:
        slots.insert(position, None)
    result = spread(slots, 40)
    assert result == sorted(set(result)) and set(result) <= set(range(40))
    assert len(result) == len(slots)
    if None not in slots:
        assert result == slots
