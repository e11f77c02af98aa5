from collections import Counter

import pytest

from p4chain.functions.balance.settings_pb2 import Update
from p4chain.pipeline.traffic import Frame
from tests.support.box import START, config_of, routed, wire
from tests.support.changes import ChangingBox
from tests.support.packets import ends, reply_to, tcp, udp
from tests.support.tcp_talk import talk_through

SERVICE = "203.0.113.10:443"
CLIENTS = [f"198.51.100.{host}:{port}" for host in range(1, 31) for port in range(1000, 1040)]
A, B, C = (f"192.168.1.{host}:8443" for host in (10, 11, 12))


def balance(backends, options=""):
    return f"balance: {{service: tcp {SERVICE}, backends: [{backends}], {options}}}"


@pytest.mark.parametrize("method", ["maglev", "round-robin"])
@pytest.mark.long
def test_sessions_spread_by_weight_and_keep_their_backend(make_box, method):
    backends = f"'{A}', {{address: '{B}', weight: 2}}, {{address: '{C}', drain: true}}"
    box = make_box(routed(balance(backends, f"method: {method}")))
    first = [
        ends(packet) for _, packet in box.send("wan", *(tcp(c, SERVICE) for c in CLIENTS)).sent
    ]
    shares = Counter(backend for _, backend in first)
    assert [client for client, _ in first] == CLIENTS
    assert shares.keys() == {A, B} and 350 < shares[A] < 450
    assert [
        ends(p) for _, p in box.send("wan", *(tcp(c, SERVICE, "A") for c in CLIENTS[:50])).sent
    ] == first[:50]
    answers = box.send("dmz", *(tcp(backend, client, "SA") for client, backend in first[:50])).sent
    assert [ends(packet) for _, packet in answers] == [(SERVICE, client) for client in CLIENTS[:50]]


def test_a_source_makes_the_backend_answer_the_box(make_box):
    box = make_box(routed(balance(f"'{A}'", "source: 192.168.1.1")))
    sent = box.send("wan", tcp(CLIENTS[0], SERVICE)).by("dmz")
    assert ends(sent)[0].startswith("192.168.1.1:")
    assert ends(box.send("dmz", reply_to(sent)).by("wan")) == (SERVICE, CLIENTS[0])


def test_with_no_backend_left_new_sessions_are_dropped(make_box):
    box = make_box(wire(balance(f"{{address: '{A}', weight: 0}}")))
    assert box.send("lan", tcp(CLIENTS[0], SERVICE)).fate == "no_backend"
    assert box.send("lan", tcp(CLIENTS[0], "203.0.113.10:80")).fate == "wan"


OTHER_SERVICE = "203.0.113.11:443"
TWO_SERVICES = wire(balance(f"'{A}'"), balance(f"'{A}'").replace(SERVICE, OTHER_SERVICE))


def test_live_connections_that_would_share_their_replies_get_other_source_ports(make_box):
    box = make_box(TWO_SERVICES)
    talks = [talk_through(box, CLIENTS[0], to).run("S") for to in (A, SERVICE, OTHER_SERVICE)]
    for talk in talks:
        talk.run("<SA A <A")
    sources = [talk.far_ends[0] for talk in talks]
    assert len(set(sources)) == 3 and {s.address for s in sources} == {talks[0].ends[0].address}


@pytest.mark.parametrize("end", ["FA <FA A", "R", "<R"])
def test_a_closed_session_gives_way(make_box, end):
    box = make_box(TWO_SERVICES)
    talk_through(box, CLIENTS[0], SERVICE).run(f"S <SA A {end}")
    talk = talk_through(box, CLIENTS[0], OTHER_SERVICE).run("S <SA A")
    assert (talk.far_ends[0], box.statistics.sessions) == (talk.ends[0], 1)


def test_another_source_port_outlasts_a_change(switches):
    with ChangingBox(TWO_SERVICES, switches(cores=2)) as box:
        talks = [talk_through(box, CLIENTS[0], to).run("S <SA A") for to in (A, SERVICE)]
        box.change(TWO_SERVICES + "      - count\n")
        for talk in talks:
            talk.run("<A A")


def test_one_flow_that_comes_by_two_ports_is_not_translated(make_box):
    box, packet = make_box(routed("firewall: {default: allow}")), tcp("10.0.0.5:1", CLIENTS[0])
    assert [box.send(port, packet).fate for port in ("lan", "dmz")] == ["wan", "session_clash"]


@pytest.mark.parametrize(
    ("kind", "is_answered", "moves"), [(udp, True, True), (tcp, False, True), (tcp, True, False)]
)
def test_udp_and_unanswered_syns_leave_a_backend_that_is_down(switches, kind, is_answered, moves):
    text = wire(balance(f"'{A}', '{B}'").replace("tcp", kind.__name__))
    with ChangingBox(text, switches(cores=2)) as box:

        def backends():
            sent = box.send("lan", *(kind(client, SERVICE) for client in CLIENTS[:12])).sent
            box.send("wan", *(reply_to(packet) for _, packet in sent if is_answered))
            return [ends(packet)[1] for _, packet in sent]

        assert set(before := backends()) == {A, B}
        box.reconciler.update_function(0, Update(choices=[1]))
        box.process([Frame(START + 10**9, 0, b"")])
        assert box.statistics.sessions == before.count(B) + before.count(A) * (not moves)
        assert backends() == ([B] * 12 if moves else before)


def test_maglev_moves_few_others_when_a_backend_goes():
    (function,) = config_of(
        wire(balance(", ".join(f"192.168.1.{n}" for n in range(1, 11))))
    ).functions
    before, after = function.choices([1] * 10), function.choices([0] + [1] * 9)
    assert max(Counter(before).values()) - min(Counter(before).values()) <= 1
    assert 0 not in after
    assert (
        sum(old not in (0, new) for old, new in zip(before, after, strict=True))
        < len(before) // 100
    )
