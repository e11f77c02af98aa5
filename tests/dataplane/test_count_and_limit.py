import pytest
from scapy.layers.l2 import ARP

from p4chain.base.errors import InputError
from p4chain.functions.rates import parse_rate
from tests.support.box import WIRE, wire
from tests.support.packets import SENDER_MAC, ether, reply_to, udp

SERVER = "198.51.100.7:53"


def queries(host, count, size=18):
    """Each is a session of its own, so they spread over the cores."""
    return [udp(f"{host}:{port}", SERVER, bytes(size)) for port in range(1000, 1000 + count)]


def test_levels_add_up_across_cores(make_box):
    box = make_box(wire("count: {per: [session, source, pair, source/16]}"))
    box.send("lan", *queries("10.0.0.5", 30), *queries("10.0.1.6", 20))
    box.send("wan", reply_to(queries("10.0.0.5", 1)[0]))
    assert box.groups("source") == {
        "10.0.0.5": (30, 1800),
        "10.0.1.6": (20, 1200),
        "198.51.100.7": (1, 47),
    }
    assert box.groups("source/16")["10.0.0.0/16"] == (50, 3000)
    assert box.groups("pair")["10.0.0.5 <> 198.51.100.7"] == (31, 1847)
    box.wait(1000)
    box.send("lan", b"")
    assert box.statistics.sessions == 0
    assert box.groups("session")[f"udp 10.0.0.5:1000 > {SERVER}"] == (2, 107), (
        "counts outlast their session"
    )


def test_a_count_sees_addresses_as_the_function_before_left_them(make_box):
    forward = f"nat: {{forward: ['udp {SERVER} > 192.0.2.1']}}"
    box = make_box(wire(forward, "count: {per: pair}", "nat: {address: 203.0.113.1}"))
    for _ in range(2):
        box.send("wan", reply_to(box.send("lan", *queries("10.0.0.5", 1)).by("wan")))
    assert box.groups("pair") == {"10.0.0.5 <> 192.0.2.1": (4, 214)}


def test_no_drop_moves_ahead_of_a_count(make_box):
    box = make_box(wire("count", "count: {per: source}", "firewall: {stateful: false}", "count"))
    assert box.send("lan", *queries("10.0.0.5", 3)).dropped == ["firewall"] * 3
    assert box.groups("source") == {"10.0.0.5": (3, 180)}
    assert dict(box.statistics.cases) == {(0, 0): (3, 180), (1, 0): (3, 180), (2, 0): (3, 180)}


def test_a_plain_count_needs_no_core(make_box):
    box = make_box(wire("count: {match: src port 1000}"))
    box.send("lan", *queries("10.0.0.5", 3))
    assert (box.statistics.cases[0, 0], box.statistics.to_cores) == ((1, 60), 0)


def test_two_levels_of_limit_hold_across_cores(make_box):
    box = make_box(wire("limit: {rate: 10pps, per: address}", "limit: {rate: 15pps, per: prefix}"))
    passed = [
        len(box.send("lan", *queries(host, 40)).sent)
        for host in ("10.0.0.5", "10.0.0.6", "10.0.1.7")
    ]
    assert passed == [10, 5, 10]
    box.wait(0.2)
    assert len(box.send("lan", *queries("10.0.1.7", 40)).sent) == 2


def test_a_limit_in_bytes_for_each_session(make_box):
    box = make_box(wire("limit: {rate: 16kbit/s, burst: 3kB, per: session}"))
    one, other = queries("10.0.0.5", 2, size=958)
    assert box.send("lan", *[one] * 5, other).dropped == ["limit"] * 2
    box.wait(0.499)
    assert box.send("lan", one).fate == "limit"
    box.wait(0.001)
    assert box.send("lan", one).fate == "wan"


@pytest.mark.parametrize(
    ("text", "per_second", "in_bytes"),
    [
        ("100", 100, False),
        ("2kpps", 2000, False),
        ("120/min", 2, False),
        ("8Mbit/s", 10**6, True),
        ("8 mbps", 10**6, True),
        ("1.5MB/s", 1_500_000, True),
        ("1KiB/s", 1024, True),
    ],
)
def test_rates_as_people_write_them(text, per_second, in_bytes):
    assert (parse_rate(text).per_second, parse_rate(text).in_bytes) == (per_second, in_bytes)


@pytest.mark.parametrize("text", ["0", "-1pps", "fast", "10/week", "9999999G", "1,5MB/s"])
def test_other_rates_are_refused(text):
    with pytest.raises(InputError, match="not a rate"):
        parse_rate(text)


def test_a_count_sees_only_the_arp_that_its_chain_would_take(make_box):
    box = make_box(f"""
version: 1
{WIRE}
chains:
  - {{from: lan, to: wan, match: tcp, functions: [count]}}
  - {{from: lan, to: wan, match: host 10.0.0.5, functions: [count]}}
  - {{from: lan, to: wan, match: not host 10.0.0.7, functions: [count]}}
""")
    requests = (ether() / ARP(hwsrc=SENDER_MAC, psrc=f"10.0.0.{n}") for n in (5, 6, 6, 7))
    assert len(box.send("lan", *requests).sent) == 4
    assert {key[0]: tally.packets for key, tally in box.statistics.cases.items()} == {1: 1, 2: 2}
