"""The matcher against Hyperscan."""

import itertools
import random
import struct

import hyperscan
import pytest
from scapy.layers.inet import TCP

from p4chain.base.errors import InputError
from p4chain.functions.ips.automaton import Automaton
from tests.support.packets import tcp, udp
from tests.support.scenarios import seeds

CLIENT, SERVER = "10.0.0.5:40000", "198.51.100.7:80"
CLEAN, MATCHED, UNSURE = range(3)
PAYLOAD_AT = 54
_EMPTY = bytes(tcp(CLIENT, SERVER, "A"))


def segment(port, is_reply, number, payload):
    addresses, ports = [_EMPTY[26:30], _EMPTY[30:34]], [port.to_bytes(2), _EMPTY[36:38]]
    ends = b"".join(addresses[:: 1 - 2 * is_reply] + ports[:: 1 - 2 * is_reply])
    head = _EMPTY[:16] + (40 + len(payload)).to_bytes(2) + _EMPTY[18:26] + ends
    return head + (number % 2**32).to_bytes(4) + _EMPTY[42:] + payload


def hyperscans_finds(patterns, text, ignores_case):
    database, finds = hyperscan.Database(), set()
    database.compile(
        expressions=[b"".join(b"\\x%02x" % byte for byte in pattern) for pattern in patterns],
        ids=list(range(len(patterns))),
        flags=hyperscan.HS_FLAG_CASELESS * ignores_case,
    )
    database.scan(text, lambda number, _start, end, *_: finds.add((number, end)))
    return finds


@pytest.mark.parametrize("seed", seeds(12, 200))
def test_it_agrees_with_hyperscan_on_random_patterns_and_splits(make_bench, tmp_path, seed):
    chance, ignores_case = random.Random(seed), seed % 3 == 0
    letters = chance.choice([b"ab", b"aAbB\0\xff\xc1\xe1", b"abcdef"])
    sizes = chance.choices([1, 2, 3, 4, 5, 6, 9, 40], k=chance.randint(1, 20))
    patterns = [bytes(chance.choices(letters, k=size + seed % 3)) for size in sizes]
    (tmp_path / "patterns").write_text("".join(f"|{pattern.hex()}|\n" for pattern in patterns))
    bench = make_bench(stall=seed % 4 * 15, matcher=f"file patterns, nocase {ignores_case}")
    texts, waiting = {}, []
    for stream in itertools.product((1000, 1001, 1002), (False, True)):
        parts = (
            chance.choice([*patterns, bytes(chance.choices(letters, k=30))]) for _ in range(30)
        )
        texts[stream] = text = b"".join(parts)
        cuts = sorted([0, len(text), *chance.choices(range(len(text)), k=chance.choice([2, 60]))])
        waiting.append([(stream, *span) for span in itertools.pairwise(cuts)])
    endings = (automaton := Automaton(patterns, ignores_case=ignores_case)).endings
    list(automaton.rows())
    found = {stream: set() for stream in texts}
    while waiting := [spans for spans in waiting if spans]:
        stream, start, end = chance.choice(waiting).pop(0)
        left = bench.run(
            "matcher", [frame := segment(*stream, start - 50, texts[stream][start:end])]
        )
        finds = [struct.unpack(">4xHH", each.data) for each in left if each.port == "finds"]
        found[stream] |= {
            (n, start + at - PAYLOAD_AT) for state, at in finds for n in endings[state]
        }
        assert [each[1:3] for each in left if each.port == "matcher"] == [(frame, int(bool(finds)))]
    assert found == {s: hyperscans_finds(patterns, text, ignores_case) for s, text in texts.items()}
    assert all(found.values())


def test_it_says_when_it_could_have_missed_a_string(make_bench):
    bench = make_bench(matcher="pattern evil, pattern GET |0d 0a|")
    out_of_order = [segment(1, False, n, text) for n, text in [(0, b"e"), (2, b"il"), (1, b"v")]]
    assert bench.marks("matcher", out_of_order) == [CLEAN, UNSURE, UNSURE]
    fragment = udp(CLIENT, SERVER, b"ev" * 4, flags="MF")
    assert bench.marks("matcher", [fragment, _EMPTY[:40]]) == [UNSURE] * 2
    opening = tcp(CLIENT, SERVER)
    opening[TCP].seq = 9
    in_order = [opening, segment(40000, False, 10, b"GET \r"), segment(40000, False, 15, b"\n")]
    assert bench.marks("matcher", in_order) == [CLEAN, CLEAN, MATCHED]


def test_datagrams_and_later_sessions_start_afresh(make_bench):
    bench = make_bench(matcher="pattern evil")
    datagrams = [udp(CLIENT, SERVER, text) for text in (b"ev", b"il", b"evil")]
    padded = bytes(udp(CLIENT, SERVER, b"ev")) + b"il"
    assert bench.marks("matcher", [*datagrams, padded]) == [CLEAN, CLEAN, MATCHED, CLEAN]
    assert bench.marks("matcher", [segment(1, False, 0, b"ev")]) == [CLEAN]
    bench.wait(61)
    assert bench.marks("matcher", [segment(1, False, 2, b"il")]) == [CLEAN]


def test_too_many_states_are_refused(make_bench):
    with pytest.raises(InputError, match="matcher is full: it needs 1,025 states"):
        make_bench(matcher=f"pattern {'a' * 1024}")
