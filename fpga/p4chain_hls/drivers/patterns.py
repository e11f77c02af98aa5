"""The matcher's driver."""

from __future__ import annotations

import re
from collections.abc import Iterator
from pathlib import Path

from p4chain.base.errors import InputError, Location, quoted
from p4chain.base.options import OneOrMore
from p4chain.functions.ips.automaton import ACCEPTS, Automaton
from p4chain_hls.drivers.base import Driver, check_room, read_file
from p4chain_hls.graph import Element
from p4chain_hls.simulator import Signal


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
        if sum(map(len, patterns)) > 32 * ACCEPTS:
            raise InputError("the patterns have over 1 MiB", "remove some")
        automaton = Automaton(patterns, ignores_case=self.nocase)
        check_room(element, "states", len(automaton))
        return (Signal("write_row", *row) for row in enumerate(automaton.rows()))
