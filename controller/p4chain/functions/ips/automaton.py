"""Many strings as one automaton, for the FPGA's matcher."""

from __future__ import annotations

import struct
from collections import deque
from collections.abc import Iterator, Sequence

ACCEPTS, ROW = 0x8000, 32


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

    def rows(self) -> Iterator[bytes]:
        """Each state's next states, in rows of 32. It also completes `endings`."""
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
        for _, own in sorted(moves.items()):
            row = [own[byte] | ACCEPTS * bool(self.endings[own[byte]]) for byte in read_as]
            yield from (struct.pack(f">{ROW}H", *row[at : at + ROW]) for at in range(0, 256, ROW))
