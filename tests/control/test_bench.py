"""The benchmarks' checks refuse wrong output. Nothing here is timed."""

import ipaddress

import pytest
from scapy.layers.inet import IP, TCP, UDP
from scapy.layers.inet6 import IPv6
from scapy.layers.l2 import Ether

from bench import frames
from bench.checks import (
    PASSES,
    Expected,
    WrongResult,
    answered_requests,
    check_counters,
    check_output,
)
from bench.contenders.openvswitch import masks
from bench.contenders.p4chain import check_statistics
from bench.figures import factor, share
from bench.rules import as_ipv6
from bench.workload import Work
from p4chain.processes.switch_process import held_frames


def flow(source, port, protocol=frames.TCP, destination_port=80):
    ends = (ipaddress.ip_address(text).packed for text in (source, "198.51.100.7"))
    return frames.Flow(*ends, port, destination_port, protocol)


POOL = flow("203.0.113.1", 0).src
FLOWS = [flow("10.0.0.1", 1), flow("10.0.0.2", 2), flow("10.0.0.3", 3, frames.UDP)]
SAMPLE = [(frames.build(own, n.to_bytes(4)), n != 2) for n, own in enumerate(FLOWS)]


def translated(serial, payload=b"", hops=frames.HOPS, **changes):
    own = FLOWS[serial]._replace(src=POOL, src_port=2000 + serial)._replace(**changes)
    return frames.build(own, serial.to_bytes(4) + payload, hops)


def flipped(frame, place):
    return frame[:place] + bytes([frame[place] ^ 1]) + frame[place + 1 :]


@pytest.mark.parametrize("protocol", [frames.TCP, frames.UDP])
@pytest.mark.parametrize("widen", [bytes, as_ipv6])
def test_frames_have_the_checksums_that_scapy_gives(protocol, widen):
    own = flow("10.0.0.1", 1234, protocol)
    own = own._replace(src=widen(own.src), dst=widen(own.dst))
    packet = Ether(frame := frames.build(own, b"odd"))
    del packet[TCP if protocol == frames.TCP else UDP].chksum
    if IPv6 not in packet:
        del packet[IP].chksum
    assert bytes(packet) == frame
    assert frames.parse(frame) == (own, frames.HOPS, b"odd", True)


def test_right_output_passes_in_any_order():
    check_output(SAMPLE, [translated(1), translated(0)] * PASSES, Expected(pool={POOL}))
    check_output(SAMPLE, [frame for frame, _ in SAMPLE] * PASSES, Expected(filters=False))


@pytest.mark.parametrize(
    ("second", "complaint"),
    [
        ([], "allowed flow 1 left 0 times"),
        ([translated(1)], "allowed flow 1 left 1 times"),
        ([translated(1)] * 3, "allowed flow 1 left 3 times"),
        ([translated(1), translated(2)] * 2, "denied flow 2 left"),
        ([SAMPLE[1][0]] * 2, "not translated"),
        ([flipped(translated(1), 24)] * 2, "wrong checksum"),
        ([flipped(translated(1), 50)] * 2, "wrong checksum"),
        ([translated(1), translated(1, src_port=9)], "unlike each other"),
        ([translated(1, src_port=2000)] * 2, "shares its mapping"),
        ([translated(1, dst_port=81)] * 2, "changed where"),
        ([translated(1, payload=b"!")] * 2, "changed where"),
        ([translated(1, hops=1)] * 2, "changed where"),
        ([translated(1), frames.build(FLOWS[0], b"none")] * 2, "never went in"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_wrong_output_is_refused(second, complaint):
    with pytest.raises(WrongResult, match=complaint):
        check_output(SAMPLE, [translated(0)] * PASSES + second, Expected(pool={POOL}))


@pytest.mark.parametrize("counters", [(10**6, 900_000, 5, 5), (0, 0, 5, 5), (10**6, 10**6, 4, 5)])
def test_lost_packets_and_sessions_are_refused(counters):
    check_counters(10**6, 10**6 - 64, 5, 5)
    with pytest.raises(WrongResult):
        check_counters(*counters)


def statistics(opened=10, counted=500, **changes):
    rules = [
        {"function": "firewall", "packets": opened},
        {"function": "count0", "packets": counted},
    ]
    fixed = {"in": 500, "out": {"wan": 500}, "dropped": {}, "answered": 0, "sessions": 10}
    return fixed | {"rules": rules} | changes


@pytest.mark.parametrize(
    ("work", "wrong", "complaint"),
    [
        (Work(flows=10), statistics(dropped={"nat_exhausted": 1}), "dropped"),
        (Work(flows=10), statistics(dropped={"queue_full": 1}), "dropped"),
        (Work(flows=10), statistics(counted=499), "counters say"),
        (Work(flows=10), statistics(out={"wan": 501}), "counters say"),
        (Work(flows=10, routed=True), statistics(out={"wan": 507}), "counters say"),
        (Work(flows=10, counters=2), statistics(), "counters say"),
        (Work(flows=10), statistics(opened=11), "opened a session"),
        (Work(flows=100, session_limit=10), statistics(opened=100), "opened a session"),
    ],
)
def test_p4chains_own_counters_must_add_up(work, wrong, complaint):
    check_statistics(Work(flows=10), statistics())
    check_statistics(Work(flows=10, routed=True), statistics(out={"wan": 506}))
    check_statistics(Work(flows=100, session_limit=10), statistics(opened=500))
    with pytest.raises(WrongResult, match=complaint):
        check_statistics(work, wrong)


@pytest.mark.parametrize(
    ("more", "served"),
    [("", 99), ("Socket errors: connect 0, read 2", 100), ("Non-2xx or 3xx responses: 7", 100)],
)
def test_requests_count_only_if_a_backend_answered_them(more, served):
    report = "  100 requests in 1.00s, 15.00KB read\n"
    assert answered_requests(report, 101) == 100
    with pytest.raises(WrongResult):
        answered_requests(report + more, served)


@pytest.mark.parametrize("ports", [range(1024), range(1024, 65536), range(5, 6), range(3, 1300)])
def test_masks_make_up_their_range(ports):
    covered = [p for value, mask in masks(ports) for p in range(65536) if p & mask == value]
    assert covered == list(ports)


def test_a_target_is_judged_by_the_median():
    assert share("", [0.1, 0.45, 0.5], 0.45).is_met
    assert "**missed**" in factor("", [1, 2.9, 30], 3).row("name")


def test_a_repeating_pcap_port_gets_a_buffer_for_each_frame(tmp_path):
    path = frames.write_capture(tmp_path / "three.pcap", [frame for frame, _ in SAMPLE])
    assert held_frames(f"net_pcap0,rx_pcap={path},infinite_rx=1") == 3
    assert held_frames(f"net_pcap0,rx_pcap={path}") == held_frames("eth0") == 0
