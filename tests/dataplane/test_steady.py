"""Steady segments take a short way through the stream layers, and nobody can tell."""

import json
import random

import pytest

from tests.support.box import routed, wire
from tests.support.scenarios import seeds
from tests.support.tcp_ends import ACK, CLIENT, PUSH, SERVER, Connection

ECN_ECHO = 64
# A chain with this takes the long way.
NO_LIMIT = "limit: {rate: 1000000pps}"
RULES = """alert tcp any any <> any any (content:"abba"; sid:1;)
alert tcp any any <> any any (content:"cab"; content:"bac"; distance:60; within:300; sid:2;)
alert tcp any any <> any any (content:"bbb"; flow:to_server; sid:3;)"""
WATCH = f"ips: {json.dumps({'window': 512, 'rules': RULES})}"
GUARD = """ips: {rules: 'drop tcp any any <> any any (content:"ccccc"; sid:9;)'}"""
ROWS = [
    [WATCH],
    [WATCH, GUARD],
    [WATCH, "replace: {find: abc, with: abbba}"],
    ["replace: {find: cab, with: '', direction: to_client}", WATCH, GUARD],
    ["replace: {find: 'c+a', with: b, regex: true}", WATCH],
]


def train_of(end, text, chance):
    """Segments as a card cuts them, now and then with a fault."""
    size = chance.choice([33, 200, end.mss - 12, end.mss - 12])
    start = end.acked if chance.random() < 0.08 else end.sent
    stop = min(len(text), end.edge, start + chance.randint(1, 6 * size))
    clock, frames = end.clock, []
    for at in range(start, stop, size):
        end.clock = clock
        flags = chance.choices([ACK, ACK | PUSH, ACK | ECN_ECHO], [70, 30, 1])[0]
        frame = end.frame(at, text[at : min(at + size, stop)], flags)
        faults = [[frame], [], [frame, frame], [frame[:-1] + b"?"], [frame + bytes(3)]]
        frames += chance.choices(faults, [300, 1, 1, 1, 3])[0]
    return frames


def converse(plane, chance):
    connection = Connection(
        plane,
        family=chance.choice([4, 6]),
        isns=[chance.choice([7, 2**32 - 9000]) for _ in range(2)],
        mss=chance.choice([536, 1440]),
        scale=chance.choice([0, 7]),
        room=chance.choice([3000, 30000, 4_000_000]),
        is_modern=chance.random() < 0.7,
    ).open()
    others = chance.choice([8, 40, 400])
    texts = [bytes(chance.choices(b"abc.", [1, 1, 1, others], k=60000)) for _ in range(2)]
    for _ in range(60):
        side = chance.choice([CLIENT, SERVER, SERVER, SERVER])
        arriving = plane.send(side, *train_of(connection.ends[side], texts[side], chance))
        arriving += plane.wait(chance.choices([0, 0.001, 0.1], [20, 5, 1])[0])
        connection.settle([each for each in arriving if chance.random() < 0.995], answers=False)
        for side, end in enumerate(connection.ends):
            if chance.random() < 0.5:
                end.room += chance.choices([0, 256], [9, 1])[0]
                connection.settle(plane.send(side, end.frame()), answers=False)


def outcome(plane):
    counts = plane.target.statistics()
    groups = sorted((key[1:], tuple(tally)) for key, tally in counts.groups.items())
    return plane.alerts, plane.dropped, counts.sent, counts.answered, groups


@pytest.mark.parametrize("seed", seeds(10, 400))
def test_the_short_way_gives_every_frame_alert_and_count_of_the_long_one(make_plane, seed):
    chance = random.Random(seed)
    functions = [*ROWS[seed % len(ROWS)]]
    functions.insert(chance.choice([0, len(functions)]), "count: {per: session}")
    functions += ["nat: {address: [203.0.113.9, '2001:db8::9']}"] * chance.randint(0, 1)
    chain, limits = chance.choice([wire, routed]), "streams: {wait: 1s, session_memory: 2MiB}"
    with make_plane(chain(*functions, extra=limits), cores=1) as short:
        converse(short, chance)
        expected = outcome(short)
    long = make_plane(chain(*functions, NO_LIMIT, extra=limits), cores=1)
    for now, side, frames, result in short.history:
        long.now = now
        assert long.send(side, *frames) == result
    long.dropped = [reason for reason in long.dropped if reason != "truncated"]
    assert outcome(long) == expected and sum(len(turn[3]) for turn in short.history) > 10
