"""Only segments that fit a connection's windows pass, and change its state."""

import random

import pytest
from scapy.layers.inet import fragment
from scapy.layers.l2 import Ether

from p4chain.replay.targets import ModelTarget
from tests.support.box import assert_same, dpdk_target, outcome, plan_of, wire
from tests.support.changes import ChangingBox
from tests.support.scenarios import seeds
from tests.support.tcp_ends import CLIENT, RST, SERVER, Connection
from tests.support.tcp_talk import Talk, segment, talk_through, troubled_connections

NAT = "nat: {address: [203.0.113.1, '2001:db8::1']}"
EDGE = wire("firewall: {rules: [allow from lan]}", NAT, "count: {per: session}")
FAR = 10**9


def is_established(box):
    """Only such a session outlasts five idle minutes."""
    box.wait(300)
    box.send("lan", b"")
    return box.statistics.sessions == 1


@pytest.mark.parametrize("side", ["", "<"])
@pytest.mark.parametrize(
    ("flags", "off", "passes"),
    [
        ("R", {"seq": FAR}, False),
        ("R", {"seq": -1}, False),
        ("R", {"seq": 100}, True),
        ("RA", {"seq": 1, "ack": FAR}, False),
        ("FA", {"seq": FAR}, False),
        ("FA", {"seq": -FAR}, True),
        ("FA", {"ack": 1}, False),
        ("A", {"seq": 8192}, True),
        ("A", {"seq": 2 * 8192}, False),
        ("A", {"ack": -FAR}, True),
        ("F", {"seq": 1}, False),
        ("SF", {"seq": 1}, False),
        ("", {"seq": 1}, False),
    ],
)
def test_a_stray_segment_changes_nothing(make_box, side, flags, off, passes):
    talk = talk_through(box := make_box(EDGE)).run("S <SA A <A")
    assert talk.say(side + flags, **off) == passes
    assert box.statistics.dropped == ({} if passes else {"tcp_invalid": 1})
    talk.run("FA" if side else "<FA")  # a stray FIN that counted would now close it
    assert is_established(box)
    talk.run("A <A")


@pytest.mark.parametrize("script", ["S <SA A R", "S <SA A <RA", "S <RA", "S R", "A <R"])
def test_a_reset_with_the_right_number_closes(make_box, script):
    talk = talk_through(box := make_box(EDGE)).run(script)
    assert not talk.say("<S") and box.statistics.sessions == 0


@pytest.mark.parametrize("flags", ["", "F", "SF", "SR", "FRA"])
def test_flags_that_no_tcp_sends_open_no_session_and_end_none(make_box, flags):
    talk = talk_through(box := make_box(EDGE))
    assert not talk.say(flags, seq=1) and box.statistics.sessions == 0
    assert not talk.run("S <SA A R").say(flags, seq=1) and box.statistics.sessions == 1
    assert box.statistics.dropped == {"tcp_invalid": 2}


@pytest.mark.parametrize(("script", "lasts"), [("A <A", True), ("A A", False), ("A <R", False)])
def test_a_connection_that_is_picked_up_is_established_once_answered(make_box, script, lasts):
    talk_through(box := make_box(EDGE)).run(script)
    assert is_established(box) == lasts


def test_a_wrong_answer_to_a_syn_does_not_count(make_box):
    talk = talk_through(box := make_box(EDGE)).run("S")
    assert not any([talk.say("<SA", seq=9, ack=1), talk.say("<RA", ack=1), talk.say("<FA", seq=9)])
    assert talk.say("<SA", seq=FAR, ack=-FAR)
    talk.run("<SA A")
    assert is_established(box)


@pytest.mark.parametrize(
    ("scales", "passes"), [((7, 7), True), ((None, 7), False), ((7, 0), False)]
)
def test_windows_are_scaled_only_if_both_ends_offer_it(make_box, scales, passes):
    talk = talk_through(make_box(EDGE))
    talk.run("S", scale=scales[0]).run("<SA", scale=scales[1]).run("A <A")
    assert talk.say("A", seq=100 * 8192) == passes


@pytest.mark.parametrize("before", ["S", "S <SA", "S <SA A", "S <SA A FA", "A <A A <FA"])
@pytest.mark.parametrize("shift", [FAR, -FAR])
def test_a_new_connection_on_the_same_ports_inherits_nothing(make_box, before, shift):
    talk = talk_through(box := make_box(EDGE)).run(before)
    talk.next = [number + shift for number in talk.next]
    talk.run("S <SA A").run("A <A", size=1000).run("<FA" if before.endswith(" FA") else "FA")
    assert not talk.say("<A", seq=FAR) and is_established(box)


def test_a_syn_that_the_server_challenges_leaves_the_connection_as_it_was(make_box):
    talk = talk_through(box := make_box(EDGE)).run("S <SA A")
    assert talk.say("S", seq=FAR) and not talk.say("<S", seq=FAR)
    talk.run("<A A", size=100)
    assert is_established(box)


def test_a_client_can_reset_what_the_server_has_left_of_an_earlier_connection(make_box):
    talk = talk_through(box := make_box(EDGE)).run("S")
    assert talk.say("<A", ack=FAR) and talk.say("R", seq=FAR) and talk.say("S", seq=-1)
    talk.run("<SA A")
    assert is_established(box)


def test_a_simultaneous_open_works(make_box):
    talk = talk_through(box := make_box(EDGE)).run("S <S")
    assert talk.say("S", seq=-1) and talk.say("SA", seq=-1) and talk.say("<SA", seq=-1)
    talk.run("A <A A <A", size=1400)
    assert not talk.say("<R", seq=FAR) and is_established(box)


def test_a_connection_whose_answers_take_another_way_goes_on(make_box):
    talk = talk_through(make_box(EDGE)).run("S")
    assert not talk.say("A", seq=FAR)
    talk.run("A " * 20 + "FA", size=1400)


def test_a_segment_in_fragments_can_be_acknowledged(make_box):
    talk = talk_through(box := make_box(EDGE)).run("S <SA A")
    pieces = fragment(Ether(segment(*talk.ends, "A", *talk.next, size=3000)), 1000)
    assert len(box.send("lan", *pieces).sent) == 4
    talk.next[0] += 3000
    talk.run("<A A")


@pytest.mark.parametrize(
    "text", [wire("count: {per: session}"), wire(NAT, extra="sessions: {tcp_invalid: pass}")]
)
def test_where_strays_pass_they_are_translated_and_change_nothing(make_box, text):
    talk = talk_through(box := make_box(text)).run("S <SA A")
    assert talk.say("<R", seq=FAR) and talk.say("R", seq=FAR) and is_established(box)


@pytest.mark.parametrize("seed", seeds(4, 200))
def test_the_workers_follow_troubled_connections_as_the_model_does(switches, seed):
    plan = plan_of(EDGE if seed % 2 else wire("limit: {rate: 80pps}", NAT))
    frames = troubled_connections(seed, ModelTarget(plan))
    expected = outcome(ModelTarget(plan), frames)
    assert expected[1].dropped["tcp_invalid"] > 5 and sum(expected[1].sent.values()) > 100
    with dpdk_target(switches(cores=1 + seed % 3), plan) as target:
        assert_same(outcome(target, frames), expected, frames)


def test_windows_outlast_moves_and_changes(switches):
    chance, plan = random.Random(1), plan_of(EDGE)
    frames = troubled_connections(1, ModelTarget(plan))
    with ChangingBox(EDGE, switches(cores=3), plan=plan) as box:
        migrator, events = box.reconciler.migrator, []
        for start in range(0, len(frames), 50):
            events += box.process(frames[start : start + 50])
            if start % 100:
                box.change(EDGE.replace("[allow", f"[deny udp port {start}, allow"))
            else:
                migrator.move(
                    {b: chance.choice(migrator.cores()) for b in range(len(migrator.owners))}
                )
    assert [e[:5] for e in events] == [e[:5] for e in ModelTarget(plan).process(frames)]


def test_windows_go_along_to_another_server_and_a_standby_trusts_the_ends(make_fleet):
    (fleet := make_fleet(wire(NAT, extra="replicas: 2"))).gather_on(0)
    talk = Talk(lambda port, frame: [p for _, p in fleet.send(port, frame).sent]).run("S <SA A")
    fleet.gather_on(1)
    assert not talk.say("<A", seq=FAR)
    fleet.now += 10**9
    talk.run("A <A " * 15, size=1400)  # no copy has these numbers
    fleet.fail(1)
    assert talk.say("<R", seq=FAR)
    talk.run("<A A", size=1400)


@pytest.mark.parametrize(
    "function",
    [
        "replace: {find: cat, with: tiger}",
        """ips: {rules: 'alert tcp any any -> any any (content:"x"; sid:1;)'}""",
    ],
)
def test_a_stray_reset_does_not_end_a_session_with_streams(make_plane, function):
    plane = make_plane(wire("firewall: {default: allow}", function))
    connection = Connection(plane).open()
    got = connection.say(CLIENT, b"cat " * 3000)
    connection.say(SERVER, b"cat " * 3000)
    for side in (CLIENT, SERVER):
        plane.send(side, connection.ends[side].frame(at=FAR, flags=RST))
    plane.wait(300)
    assert len(connection.say(SERVER, b"cat " * 3000)) == 2 * len(got)
