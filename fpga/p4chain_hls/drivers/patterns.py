"""The matcher's driver, and its automaton."""

from __future__ import annotations

import re
import struct
from collections import deque
from collections.abc import Iterator, Sequence
from pathlib import Path

from p4chain.config.options import OneOrMore
from p4chain.errors import InputError, Location, quoted
from p4chain_hls.drivers.base import Driver, check_room, read_file
from p4chain_hls.graph import Element
from p4chain_hls.simulator import Signal

_ACCEPTS, _ROW = 0x8000, 32


class Automaton:
    """Aho and Corasick's, with every failure link folded into the moves."""

    def __init__(self, patterns: Sequence[bytes], *, ignores_case: bool = False) -> None:
        children: list[dict[int, int]] = [{}]
        self.endings: list[set[int]] = [set()]  # for each state, the patterns that end in it
        for number, pattern in enumerate(patterns):
            state = 0
            for byte in pattern.lower() if ignores_case else pattern:
                if (state := children[state].setdefault(byte, len(children))) == len(children):
                    children.append({})
                    self.endings.append(set())
            self.endings[state].add(number)
        self._children, self._ignores_case = children, ignores_case

    def __len__(self) -> int:
        return len(self._children)

    def signals(self) -> Iterator[Signal]:
        moves, waiting = {0: [0] * 256}, deque([(0, 0)])
        while waiting:
            state, fallback = waiting.popleft()
            self.endings[state] |= self.endings[fallback]
            otherwise = moves[fallback]
            moves[state] = own = list(otherwise)
            for byte, child in self._children[state].items():
                waiting.append((child, otherwise[byte]))
                own[byte] = child
        read_as = bytes(range(256)).lower() if self._ignores_case else range(256)
        for state, own in moves.items():
            row = [own[byte] | _ACCEPTS * bool(self.endings[own[byte]]) for byte in read_as]
            for part in range(256 // _ROW):
                data = struct.pack(f">{_ROW}H", *row[part * _ROW :][:_ROW])
                yield Signal("write_row", state * 256 // _ROW + part, data)


def parse_pattern(text: str, where: Location) -> bytes:
    """Text, with bytes in hex between bars as in Snort's rules."""
    parts = text.split("|")
    if (
        not text
        or len(parts) % 2 == 0
        or not all(re.fullmatch(r" *([0-9a-fA-F]{2} *)+", part) for part in parts[1::2])
    ):
        raise InputError(f"{quoted(text)} is not a pattern", "write it like GET |0d 0a|", where)
    return b"".join(bytes.fromhex(p) if n % 2 else p.encode() for n, p in enumerate(parts))


class Matcher(Driver):
    pattern: OneOrMore[str] = []
    file: str = ""
    nocase: bool = False

    def signals(self, element: Element, folder: Path) -> Iterator[Signal]:
        patterns = [parse_pattern(text, element.where) for text in self.pattern]
        lines = read_file(element, folder, self.file).split("\n") if self.file else []
        for number, line in enumerate(map(str.strip, lines), start=1):
            if line and not line.startswith("#"):
                patterns.append(parse_pattern(line, Location(str(folder / self.file), number)))
        if sum(map(len, patterns)) > 32 * _ACCEPTS:
            raise InputError("the patterns have over 1 MiB", "remove some")
        automaton = Automaton(patterns, ignores_case=self.nocase)
        check_room(element, "states", len(automaton))
        return automaton.signals()
