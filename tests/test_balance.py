from collections import Counter

import pytest

from tests.support.box import config_of, routed, wire
from tests.support.packets import ends, reply_to, tcp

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


def test_two_sessions_cannot_share_their_replies(make_box):
    box = make_box(wire(balance(f"'{A}'")))
    assert [box.send("lan", tcp(CLIENTS[0], target)).fate for target in (SERVICE, A)] == [
        "wan",
        "session_clash",
    ]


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
