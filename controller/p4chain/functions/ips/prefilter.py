"""What the FPGA's matcher looks for, so that a core need not scan packets that lack it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from p4chain.base.memo import fingerprint
from p4chain.functions.ips.automaton import Automaton
from p4chain.functions.ips.buffers import RAW
from p4chain.functions.ips.encoding import filter_of
from p4chain.functions.ips.rule import Rule

STATES = 2048  # as in chain.graph
MAX_PREFIX = 16


class Prefilter(NamedTuple):
    strings: list[bytes]  # the starts of the rules' patterns
    longest: int  # of the whole patterns
    hindrance: str = ""

    @property
    def name(self) -> int:
        """Even, and not 0. The matcher adds 1 for a packet that a core must scan."""
        return 0 if self.hindrance else 2 + fingerprint(repr(self.strings)) % 0x7FFF * 2

    def rows(self) -> bytes:
        return b"".join(Automaton(self.strings, ignores_case=True).rows())


def prefilter_for(rules: Sequence[Rule]) -> Prefilter:
    filters = [(rule, c) for rule in rules if (c := filter_of(rule)) and c.buffer.name == RAW]
    for rule, _ in (item for item in filters if item[1].regex_flags is not None):
        return Prefilter([], 0, f"sid {rule.name[1]} has no content to look for")
    if not (patterns := {condition.text.lower() for _, condition in filters}):
        return Prefilter([], 0, "no rule has a content outside HTTP's buffers")
    size, states = 0, 1
    while size < MAX_PREFIX:
        states += len({pattern[: size + 1] for pattern in patterns if len(pattern) > size})
        if states > STATES:
            break
        size += 1
    return Prefilter(sorted({pattern[:size] for pattern in patterns}), max(map(len, patterns)))
