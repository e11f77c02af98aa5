"""A worker fails, and with `replicas: 2` its sessions go on."""

import random

import pytest

from p4chain.compiler.worker_plan import classifier
from p4chain.functions.base import ALWAYS
from tests.support.box import routed, wire
from tests.support.fleet import FleetPlane
from tests.support.packets import ends, reply_to, tcp, udp
from tests.support.tcp_ends import CLIENT, Connection

FUNCTIONS = (
    "balance: {service: 'tcp 10.0.0.100:80', backends: [198.51.100.1, 198.51.100.2, 198.51.100.3], method: round-robin}",
    "firewall: {rules: [allow from lan]}",
    "nat: {address: 203.0.113.1}",
)
REPLICATED = routed(*FUNCTIONS, extra="replicas: 2")
REQUESTS = [
    packet
    for n in range(12)
    for packet in (
        tcp(f"10.0.0.{5 + n}:40000", "10.0.0.100:80"),
        udp(f"10.0.0.{5 + n}:40000", "198.51.100.7:53"),
    )
]


def opened(fleet, requests=REQUESTS):
    return [fleet.send("lan", request).by("wan") for request in requests]


def answered(fleet, leaving):
    """The inside ends that the replies reach."""
    return [ends(packet)[::-1] for _, packet in fleet.send("wan", *map(reply_to, leaving)).sent]


def wait(fleet, seconds):
    for _ in range(seconds):
        fleet.now += 10**9
        fleet.process()


@pytest.mark.parametrize("place", [0, 1])
def test_firewall_nat_and_balancer_sessions_go_on_at_the_standby(make_fleet, place):
    leaving = opened(fleet := make_fleet(REPLICATED))
    assert sum(fleet.heartbeats("replicas")) == len(REQUESTS) and all(fleet.heartbeats("replicas"))
    fleet.fail(place)
    assert answered(fleet, leaving) == [ends(request) for request in REQUESTS]
    assert opened(fleet) == leaving
    fresh = opened(fleet, [udp(f"10.0.0.{5 + n}:40001", "198.51.100.7:53") for n in range(12)])
    assert not {ends(packet) for packet in fresh} & {ends(packet) for packet in leaving}


def test_without_replicas_the_buckets_go_on_without_their_sessions(make_fleet):
    leaving = opened(fleet := make_fleet(routed(*FUNCTIONS)))
    kept = sum(fleet.heartbeats("sessions")[0])
    assert fleet.heartbeats("replicas") == [0, 0] and 0 < kept < len(REQUESTS)
    fleet.fail(1)
    assert len(answered(fleet, leaving)) == kept
    assert len(answered(fleet, opened(fleet))) == len(REQUESTS)


@pytest.mark.long
def test_sessions_outlast_moves_and_then_one_failure_after_another(make_fleet):
    leaving = opened(fleet := make_fleet(REPLICATED, 3))
    for place in (0, 2):
        fleet.shuffle(random.Random(place))
        wait(fleet, 1)
        fleet.fail(place)
        assert answered(fleet, leaving) == [ends(request) for request in REQUESTS]


def test_a_session_that_has_ended_does_not_come_back(make_fleet):
    (fleet := make_fleet(REPLICATED)).gather_on(0)
    reset, idle = opened(fleet, REQUESTS[:2])
    fleet.send("wan", reply_to(reset, "RA"))
    for _ in range(8):
        fleet.now += 60 * 10**9
        fleet.process()
    assert fleet.heartbeats("replicas") == [0, 0]
    fleet.fail(0)
    assert answered(fleet, [reset, idle]) == []


def test_copies_that_the_standby_missed_reach_it_within_ten_seconds(make_fleet):
    (fleet := make_fleet(REPLICATED)).gather_on(0)
    wait(fleet, 1)
    fleet.machines[1].has_link = False
    leaving = opened(fleet)
    fleet.machines[1].has_link = True
    assert fleet.heartbeats("replicas") == [0, 0]
    wait(fleet, 11)
    fleet.fail(0)
    assert len(answered(fleet, leaving)) == len(REQUESTS)


@pytest.mark.parametrize("chains", [REPLICATED, routed(*FUNCTIONS)], ids=["replicas", "none"])
def test_a_worker_that_was_cut_off_does_not_use_its_old_mappings(make_fleet, chains):
    (fleet := make_fleet(chains)).gather_on(0)
    (old,) = opened(fleet, [request := udp("10.0.0.5:40000", "198.51.100.7:53")])
    fleet.fail(0, keeps_cable=True)
    fleet.machines[1].direct.find_sessions(classifier([ALWAYS]), 99, ends_them=True)
    assert sum(fleet.heartbeats("sessions")[0]) == 1
    wait(fleet, 11)  # it goes on telling its standby
    fleet.bring_back(0)
    assert sum(fleet.heartbeats("sessions")[0]) == 0
    fleet.gather_on(0)
    assert answered(fleet, [old]) == []
    assert answered(fleet, opened(fleet, [request])) == [ends(request)]


def test_an_inspected_connection_is_taken_up_anew_and_still_inspected(make_fleet):
    guard = """ips: {rules: 'drop tcp any any <> any any (content:"evil"; sid:2;)'}"""
    (fleet := make_fleet(wire(guard, extra="replicas: 2"))).gather_on(0)
    connection = Connection(plane := FleetPlane(fleet)).open()
    connection.say(CLIENT, b"one ")
    assert fleet.heartbeats("replicas") == [0, 0]
    fleet.fail(0)
    assert connection.say(CLIENT, b"two ") == b"one two "
    assert b"evil" not in connection.say(CLIENT, b"evil") and plane.sids == [2]
