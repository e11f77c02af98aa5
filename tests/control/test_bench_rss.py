"""The benchmarks' traffic: its TCP flags, and how it is spread over queues."""

import pytest
from scapy.layers.inet import TCP
from scapy.layers.l2 import Ether

from bench import frames, rss
from bench.workload import Work, Workload


def test_each_bit_of_the_input_adds_a_window_of_the_key():
    key = bytes.fromhex("0123456789ab")
    assert rss.toeplitz(key, b"\x80\x00") == 0x01234567
    assert rss.toeplitz(key, b"\x08\x00") == 0x12345678
    assert rss.toeplitz(key, b"\x80\x80") == 0x01234567 ^ 0x23456789


def test_each_flow_has_one_queue_and_the_queues_have_equal_shares():
    sample = [frame for frame, _ in Workload(Work()).sample]
    one, other = rss.spread(sample * 2, 2)
    assert sorted(one + other) == sorted(sample * 2)
    assert not set(one) & set(other)
    assert 0.45 < len(one) / len(one + other) < 0.55


@pytest.mark.parametrize(("work", "flags"), [(Work(), "A"), (Work(tcp_flags=frames.SYN), "S")])
def test_known_flows_are_in_mid_stream_unless_the_work_says_otherwise(work, flags):
    packets = [Ether(frame) for frame, _ in Workload(work).sample[:50]]
    assert {str(packet[TCP].flags) for packet in packets if TCP in packet} == {flags}
