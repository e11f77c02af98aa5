"""TCP, UDP and IP under stream functions, against a model that has each stream whole."""

import json
import random

import pytest
from scapy.layers.inet import ICMP, IP, UDP, defragment, fragment
from scapy.layers.inet6 import IPv6, IPv6ExtHdrFragment, defragment6, fragment6
from scapy.layers.l2 import Ether

from p4chain.pipeline.traffic import Kind
from tests.support.box import routed, wire
from tests.support.packets import ether, has_right_checksums, udp
from tests.support.scenarios import seeds
from tests.support.streams import EDITS, GUARD, WATCH
from tests.support.tcp_ends import ACK, CLIENT, FIN, RST, SERVER, SYN, Connection, Segment, transfer

GROW = "replace: {find: cat, with: tiger}"
HERE, THERE = "10.0.0.5:40000", "198.51.100.7:53"


@pytest.mark.parametrize("seed", seeds(14, 600))
def test_any_splits_overlaps_orders_and_losses_give_the_whole_streams_result(make_plane, seed):
    chance = random.Random(seed)
    edits = chance.sample(EDITS, chance.choice([0, 1, 1, 1, 2, 3]))
    functions = [
        WATCH,
        *[GUARD] * (seed % 2),
        *(f"replace: {json.dumps(options)}" for options, _ in edits),
    ]
    for other in ("count: {per: session}", "nat: {address: [203.0.113.9, '2001:db8::9']}"):
        if chance.random() < 0.4:
            functions.insert(chance.randint(1, len(functions)), other)
    plane = make_plane(chance.choice([wire, routed])(*functions, extra="streams: {wait: 1h}"))
    connection = Connection(
        plane,
        family=chance.choice([4, 6]),
        isns=[chance.choice([7, 2**32 - 900, 2**31 - 900]) for _ in range(2)],
        mss=chance.choice([100, 536]),
        scale=chance.choice([0, 3]),
        room=chance.choice([700, 4000]),
        is_modern=chance.random() < 0.7,
        clock=chance.choice([0, 2**32 - 50]),
    ).open()
    texts = [
        bytes(chance.choices(b"aabbc", k=chance.choice([0, 40, 2500, 2500]))) for _ in range(2)
    ]
    transfer(connection, texts, chance, loss=chance.choice([0, 0.05, 0.2]))
    expected = list(texts)
    for (_, there), (_, back) in zip(edits, reversed(edits), strict=True):
        expected = [there(expected[0]), back(expected[1])]
    assert [connection.server.stream, connection.client.stream] == expected
    assert (
        plane.sids == [1] * ((b"abba" in texts[0]) + (b"abba" in expected[1])) and not plane.dropped
    )


@pytest.mark.parametrize("function", [WATCH, GUARD, GROW])
def test_traffic_that_no_function_changes_leaves_as_it_came(make_plane, function):
    plane = make_plane(wire(function))
    connection = Connection(plane, scale=7).open()
    for side in (CLIENT, SERVER, SERVER, CLIENT):
        frame = connection.ends[side].frame(None, b"just words")
        assert plane.send(side, frame) == [(1 - side, frame)]
        connection.ends[1 - side].take(frame)


def test_acknowledgements_and_sack_blocks_are_in_the_senders_terms(make_plane):
    plane = make_plane(wire(GROW))
    client, server = (connection := Connection(plane).open()).ends
    sent = [plane.send(CLIENT, client.frame(None, b"a cat.."))[0][1] for _ in range(4)]
    for frame in (sent[0], sent[2], sent[3]):
        server.take(frame)
    ((_, answer),) = plane.send(SERVER, server.frame())
    client.take(answer)
    assert (server.next, client.acked, client.sacked) == (9, 7, set(range(14, 28)))
    connection.put(CLIENT, 7, b"smuggle")
    assert server.stream == b"a tiger.." * 4 and client.acked == 28


def test_held_bytes_are_acknowledged_and_then_ours_to_send_again(make_plane):
    plane = make_plane(wire(GROW, extra="streams: {wait: 1s}"))
    client, server = (connection := Connection(plane).open()).ends
    assert connection.say(CLIENT, b"a ca") == b"a " and client.acked == 4
    assert plane.wait(0.9) == []
    lost = [plane.wait(seconds) for seconds in (0.2, 0.03, 0.03, 0.03)]
    assert [[Segment.read(frame).payload for _, frame in sent] for sent in lost] == [
        [b"ca"],
        [b"ca"],
        [],
        [b"ca"],
    ]
    connection.wait(1)
    assert server.stream == b"a ca" and plane.wait(100) == []


@pytest.mark.parametrize(
    ("pieces", "passed"),
    [
        (["x aa", "ab", "c"], ["x aa", "x aaa", "x aaaXY"]),
        (["a", "a", "a", "a", "b", "d"], ["a", "aa", "aaa", "aaaa", "aaaa", "aaaabd"]),
        (["aa", "bca", "abc"], ["aa", "aaXYa", "aaXYaaXY"]),
    ],
)
def test_a_start_that_the_substitute_shares_is_not_held(make_plane, pieces, passed):
    connection = Connection(make_plane(wire("replace: {find: aabc, with: aaXY}"))).open()
    assert [connection.say(CLIENT, piece.encode()).decode() for piece in pieces] == passed


@pytest.mark.parametrize("size", [3, 1400])
def test_a_whole_segment_is_replaced_by_one_of_its_size(make_plane, size):
    chain = wire(f"replace: {{find: {'a' * size}, with: {'b' * size}}}")
    assert (
        Connection(make_plane(chain)).open().say(CLIENT, b"a" * size * 5, size) == b"b" * size * 5
    )


def test_a_receiver_that_never_answers_is_given_up(make_plane):
    plane = make_plane(wire(GROW))
    connection = Connection(plane).open()
    connection.say(CLIENT, b"ca")
    for _ in range(20):
        connection.settle([(side, f) for side, f in plane.wait(31) if side == CLIENT])
    assert connection.client.is_reset


def test_one_direction_goes_on_after_the_other_has_closed(make_plane):
    connection = Connection(make_plane(wire(GROW))).open()
    assert (
        connection.say(CLIENT, b"cat ca", closes=True) == b"tiger ca" and connection.server.has_all
    )
    assert connection.say(SERVER, b"cat" * 900, closes=True) == b"tiger" * 900
    assert [end.acked for end in connection.ends] == [7, 2701]


@pytest.mark.parametrize("function", [WATCH, GUARD, GROW])
def test_only_an_exact_reset_is_believed(make_plane, function):
    plane = make_plane(wire(function))
    connection = Connection(plane).open()
    connection.say(CLIENT, b"cat ab")
    connection.put(CLIENT, 50, b"", RST)
    assert connection.say(CLIENT, b"ba").endswith(b" abba") and not connection.server.is_reset
    assert plane.sids == [1] * (function == WATCH)
    connection.put(CLIENT, None, b"", RST)
    assert connection.server.is_reset


def test_a_new_syn_cannot_cut_a_match_in_two(make_plane):
    plane = make_plane(wire(GUARD))
    client, server = (connection := Connection(plane).open()).ends
    connection.say(CLIENT, b"ev")
    plane.send(CLIENT, client.frame(None, flags=RST), client.frame(1, flags=SYN))  # both get lost
    assert connection.say(CLIENT, b"il") == b"ev" and plane.dropped == ["stream_window"]
    assert server.fin is None


@pytest.mark.parametrize("first", [b"cat", b"evil"])
def test_the_same_ports_can_be_used_again_without_a_goodbye(make_plane, first):
    plane = make_plane(wire(GUARD, GROW))
    Connection(plane).open().say(CLIENT, first)
    assert Connection(plane, isns=(90000, 70000)).open().say(CLIENT, b"a cat") == b"a tiger"


@pytest.mark.parametrize("function", [WATCH, GUARD])
def test_bytes_that_the_receiver_would_refuse_are_not_the_first_to_come(make_plane, function):
    plane = make_plane(wire(function))
    client = (connection := Connection(plane).open()).client
    assert (
        plane.send(CLIENT, client.frame(0, b"decoy")[:-1] + b"?", client.frame(1 << 29, b"far"))
        == []
    )
    client.sent = 0
    assert connection.say(CLIENT, b"words") == b"words"
    assert plane.dropped == ["stream_checksum", "stream_window"]


def test_a_syn_loses_its_data_and_multipath_and_keeps_sack(make_plane):
    plane = make_plane(wire(GUARD))
    client = Connection(plane).client
    ((_, frame),) = plane.send(CLIENT, client.frame(-1, b"evil", SYN, options=bytes([30, 4, 1, 1])))
    assert Segment.read(frame).options.keys() == {2, 3, 4, 8} and not Segment.read(frame).payload


def test_a_connection_is_picked_up_in_mid_stream(make_plane):
    connection = Connection(make_plane(routed(GROW, "nat: {address: 203.0.113.9}")))
    client, server = connection.ends
    client.peer_isn, server.peer_isn = server.isn, client.isn
    assert connection.say(CLIENT, b"ca") == b"" and client.acked == 2
    ((_, frame),) = connection.plane.send(CLIENT, client.frame(None, b"t!"))
    server.peer = type(client.address).parse(Ether(frame)[IP].src), Ether(frame).sport
    connection.settle([(SERVER, frame)])
    assert server.stream == b"tiger!" and connection.say(SERVER, b"cat") == b"tiger"


def test_functions_around_a_stream_function_see_the_packets_at_their_place(make_plane):
    plane = make_plane(wire("count: {name: before}", GROW, "count: {name: after}"))
    connection = Connection(plane).open()
    before = plane.target.statistics().cases
    assert connection.say(CLIENT, b"cat" * 400) == b"tiger" * 400
    after = plane.target.statistics().cases
    assert [after[n, 0].packets - before[n, 0].packets for n in (0, 2)] == [3, 4]
    assert [after[n, 0].bytes - before[n, 0].bytes for n in (0, 2)] == [
        1200 + 3 * 66,
        2000 + 4 * 66,
    ]


def test_a_replay_ends_with_what_was_held(make_plane):
    connection = Connection(plane := make_plane(wire(GROW))).open()
    connection.say(CLIENT, b"a ca")
    assert [Segment.read(e.data).payload for e in plane.target.finish() if e.kind == Kind.MADE] == [
        b"ca"
    ]


@pytest.mark.parametrize("function", [WATCH, GROW])
def test_a_gap_in_a_capture_is_passed_over_once_it_is_acknowledged(make_plane, function):
    plane = make_plane(wire(WATCH, function))
    client, server = (connection := Connection(plane).open()).ends
    connection.say(CLIENT, b"one")
    later = client.frame(6, b"abba")
    left = plane.send(CLIENT, later)
    server.next = 6
    left += plane.send(SERVER, server.frame())
    assert [Segment.read(frame).seq for side, frame in left if side == SERVER] == [client.isn + 7]
    assert set(plane.sids) == {1}


def hoard(plane, port):
    """The server acknowledges nothing, so all that the client sends stays with us."""
    connection = Connection(plane, source_port=port, scale=10, room=1 << 24).open()
    frames = [connection.client.frame(None, bytes(1400)) for _ in range(200)]
    return connection, plane.send(CLIENT, *frames)


@pytest.mark.parametrize("outcome", ["close", "pass"])
def test_memory_for_all_sessions_has_a_limit_and_a_chosen_outcome(make_plane, outcome):
    plane = make_plane(wire(GUARD, extra=f"streams: {{memory: 1MiB, on_limit: {outcome}}}"))
    small = Connection(plane, source_port=9).open()
    arrived = [
        sum(side == SERVER and len(f) > 1400 for side, f in hoard(plane, port)[1])
        for port in range(1, 6)
    ]
    assert arrived[:3] == [200] * 3 and (arrived[3:] == [200] * 2) == (outcome == "pass")
    assert set(plane.dropped) == ({"stream_limit"} if outcome == "close" else set())
    assert small.say(CLIENT, b"fine") == small.say(CLIENT, b"evil") == b"fine"


def test_a_session_that_outgrows_its_memory_is_reset(make_plane):
    function = f"replace: {{find: a, with: {'b' * 2000}}}"
    connection = Connection(
        plane := make_plane(wire(function, extra="streams: {session_memory: 1MiB}"))
    ).open()
    connection.say(CLIENT, b"a" * 1000)
    assert all(end.is_reset for end in connection.ends) and plane.dropped == ["stream_limit"]


def test_half_open_sessions_give_way_when_memory_is_short(make_plane):
    plane = make_plane(wire(GUARD, extra="streams: {memory: 1MiB}"), cores=1)
    syns = [
        Connection(plane, source_port=port).client.frame(-1, flags=SYN) for port in range(1, 2000)
    ]
    assert len(plane.send(CLIENT, *syns)) == len(syns) > plane.target.statistics().sessions
    assert Connection(plane).open().say(CLIENT, b"fine") == b"fine"


@pytest.mark.parametrize("ends", [(HERE, THERE), ("[2001:db8:1::5]:1", "[2001:db8:9::7]:53")])
def test_a_datagram_is_edited_by_itself_and_mended(make_plane, ends):
    plane = make_plane(wire("replace: {find: cat, with: tiger, in: udp, direction: to_server}"))
    for given, expected in [(b"a cat, a ca", b"a tiger, a ca"), (b"t", b"t"), (b"", b"")]:
        assert plane.send(CLIENT, udp(*ends, given)) == [(SERVER, bytes(udp(*ends, expected)))]
    assert plane.send(SERVER, answer := udp(*ends[::-1], b"cat")) == [(CLIENT, bytes(answer))]


def test_a_literal_is_found_at_every_place_of_a_long_payload(make_plane):
    plane = make_plane(wire("replace: {find: cat, with: dog, in: udp}"))
    texts = [(b"c" * at + b"cat").ljust(size, b"t") for size in (66, 67, 150) for at in range(148)]
    sent = plane.send(CLIENT, *(udp(HERE, THERE, text) for text in texts))
    assert [frame[42:] for _, frame in sent] == [text.replace(b"cat", b"dog") for text in texts]


def test_fragments_are_joined_for_the_functions_and_cut_again(make_plane):
    plane = make_plane(wire(GUARD, "replace: {find: cat, with: tiger, in: udp}"))

    def through(pieces):
        left = [Ether(frame) for _, frame in plane.send(CLIENT, *pieces)]
        assert max(map(len, left), default=0) <= max(map(len, pieces))
        return left

    pieces = fragment(udp(HERE, THERE, b"cat" * 900), 1000)
    (whole,) = defragment(through([pieces[2], pieces[0], pieces[1]]))
    assert bytes(whole[UDP].payload) == b"tiger" * 900 and has_right_checksums(whole)
    six = (
        ether()
        / IPv6(src="fd00::1", dst="fd00::2")
        / IPv6ExtHdrFragment()
        / UDP(dport=9)
        / (b"cat" * 900)
    )
    assert bytes(defragment6(through(fragment6(six, 1300)))[UDP].payload) == b"tiger" * 900
    assert through(fragment(udp(HERE, THERE, b"." * 14 + b"evil"), 24)) == [] and plane.sids == [2]


def test_a_datagram_that_outgrows_the_mtu_leaves_in_fragments(make_plane):
    text = routed("replace: {find: cat, with: tiger, in: udp}").replace(
        "wan: {", "wan: {mtu: 1500, "
    )
    left = [
        Ether(f)
        for _, f in make_plane(text).send(CLIENT, udp(HERE, THERE, b"cat" * 400, flags="DF"))
    ]
    assert len(left) == 2 and bytes(defragment(left)[0][UDP].payload) == b"tiger" * 400


def test_an_icmp_error_quotes_the_senders_own_number_and_lowers_our_segments(make_plane):
    plane = make_plane(wire(GROW))
    client, server = (connection := Connection(plane).open()).ends
    connection.say(CLIENT, b"cat" * 10)
    ((_, lost),) = plane.send(CLIENT, client.frame(None, bytes(1000)))
    error = (
        ether()
        / IP(src="192.0.2.1", dst="10.0.0.5")
        / ICMP(type=3, code=4, nexthopmtu=600)
        / lost[14:62]
    )
    left = plane.send(SERVER, error)
    again = [frame for side, frame in left if side == SERVER]
    assert [len(frame) - 14 for frame in again] == [600, 504]
    (told,) = [frame for _, frame in left if ICMP in Ether(frame)]
    assert int.from_bytes(told[66:70]) == client.isn + 1 + 1030 and has_right_checksums(
        Ether(told[:42]) / told[42:]
    )
    connection.settle([(SERVER, frame) for frame in again])
    connection.put(CLIENT, None, b"", ACK | FIN)
    assert server.has_all and len(server.stream) == 1050
