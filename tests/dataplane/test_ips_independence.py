"""What a rule finds does not depend on which others are loaded."""

import gzip
import random

import pytest

from tests.support.box import wire
from tests.support.http_messages import OK, chunked, sized
from tests.support.ips import ANY, ips
from tests.support.scenarios import seeds
from tests.support.tcp_ends import CLIENT, SERVER, Connection

HEADERS = ["any any -> any 80", "any 80 -> any any"] * 2 + ["any any <> any any"]
FLOWS = ["", "", "", "flow:established;", "flow:not_established;", "flow:to_client;"]
PLACES = ["", "depth:2;", "depth:3;", "offset:1; depth:4;", "startswith;", "endswith;"]
# These match nothing, but change what is read and held, and the TCP layer.
BYSTANDERS = [
    f'{action} {ANY} ({buffer} content:"never";)'
    for action in ("alert", "drop", "pass")
    for buffer in ("", "flow:to_client;", "http.uri;", "http.server;", "file.data;")
]


def word(chance, size):
    return "".join(chance.choices("ab", k=size))


def random_rule(chance):
    def content():
        return f'content:"{word(chance, 2)}"; {chance.choice(PLACES)}'

    options = chance.choice(
        [
            "",
            content(),
            content(),
            f'content:"{word(chance, 2)}"; depth:2;',
            f'content:"{word(chance, 3)}"; depth:4;',
            f'pcre:"/^{word(chance, 2)}/";',
            f'{content()} content:!"{word(chance, 4)}";',
            f"{chance.choice(['http.uri', 'http.host', 'http.server', 'file.data'])}; {content()}",
            f'http.accept_enc; content:"br"; pkt_data; content:"{word(chance, 3)}";',
            f'file.data; {content()} content:!"{word(chance, 5)}";',
        ]
    )
    return f"alert tcp {chance.choice(HEADERS)} ({chance.choice(FLOWS)} {options})"


def plain_turns(chance):
    sides = [CLIENT] if chance.random() < 0.1 else [CLIENT, SERVER]
    return [(chance.choice(sides), word(chance, chance.randint(2, 6)).encode()) for _ in range(14)]


def http_turns(chance, *, has_faults):
    def message(start):
        body = word(chance, 9).encode()
        codings = [(b"", body), (b"Content-Encoding: gzip\r\n", gzip.compress(body))]
        codings += [(b"Content-Encoding: %s\r\n" % c, body) for c in (b"gzip", b"br")] * has_faults
        fields, coded = chance.choice(codings)
        return chance.choice([sized, chunked])(start.encode(), coded, fields)

    turns = []
    for _ in range(3):
        extras = ["Accept-Encoding: gzip, br\r\n", ""]
        extras += ["Host: ba\r\n", " folded\r\n"] * has_faults
        request = f"PUT /{word(chance, 3)} HTTP/1.1\r\nHost: {word(chance, 3)}\r\n"
        turns.append((CLIENT, message(request + chance.choice(extras))))
        turns.append((SERVER, message(f"{OK.decode()}Server: {word(chance, 3)}\r\n")))
    return turns


@pytest.mark.parametrize("seed", seeds(4, 300))
def test_a_rule_alerts_alike_alone_and_among_any_others(make_plane, seed):
    chance, has_faults = random.Random(seed), seed % 3 == 2
    turns = http_turns(chance, has_faults=has_faults) if seed % 3 else plain_turns(chance)
    step = chance.choice([2, 1400] if seed % 3 == 0 else [23, 1400])
    rules = [random_rule(chance) for _ in range(16)]
    sets = [[rule] for rule in rules] + [rules]
    sets += [chance.sample(rules, 8) + chance.sample(BYSTANDERS, 3) for _ in range(4)]
    unreadable = "pass" if has_faults else "reject"
    functions = (
        ips(*own, match=f"src port {port}", unreadable=unreadable)
        for port, own in enumerate(sets, start=1)
    )
    plane = make_plane(wire(*functions), cores=1)

    def alerts(port):
        """For each rule, the turns in which it alerts."""
        found = {rule: [] for rule in rules if rule in sets[port - 1]}
        connection = Connection(plane, source_port=port).open()
        for number, (side, data) in enumerate([(CLIENT, b""), *turns, (CLIENT, 0), (SERVER, 0)]):
            connection.say(side, data or b"", step, closes=data == 0)
            for sid in sorted(plane.sids):
                found[sets[port - 1][sid - 1]].append(number)
            plane.alerts = []
        return {rule: sorted(set(numbers)) for rule, numbers in found.items()}

    alone = {}
    for port in range(1, len(rules) + 1):
        alone |= alerts(port)
    for port in range(len(rules) + 1, len(sets) + 1):
        together = alerts(port)
        assert together == {rule: alone[rule] for rule in together}
    assert any(alone.values()) and not plane.dropped
