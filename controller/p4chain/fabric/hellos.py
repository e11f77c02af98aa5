"""Hello frames, and the links that they show. This is not IS-IS, and other RBridges ignore it."""

from __future__ import annotations

import secrets
from dataclasses import dataclass

from p4chain.config.fabric_topology import End

# A link comes after this many hellos in a row, and goes after as many missed ones.
STREAK = 3
ETHERNET_SIZE, _SHORTEST_FRAME = 14, 60
# IEEE's address that no bridge forwards, and its EtherType for local experiments.
_NEAREST_BRIDGE, _ETHER_TYPE = bytes.fromhex("0180c200000e"), bytes.fromhex("88b5")


class Hellos:
    """The pipeline fills in the source address, which names the node and the port."""

    def __init__(self, link_mtu: int) -> None:
        self._body = _ETHER_TYPE + b"p4chain fabric " + secrets.token_hex(8).encode()
        self.short = (_NEAREST_BRIDGE + bytes(6) + self._body).ljust(_SHORTEST_FRAME, b"\0")
        # So that a link which would lose the largest frames is never used.
        self.full = self.short.ljust(ETHERNET_SIZE + link_mtu, b"\0")

    def sender_of(self, frame: bytes) -> int | None:
        return int.from_bytes(frame[6:12]) if frame.startswith(self._body, 12) else None


@dataclass(slots=True)
class _Neighbour:
    end: End
    is_up: bool = False
    is_fresh: bool = True
    streak: int = 0  # rounds in a row that speak against `is_up`


class Neighbours:
    """Whom each port hears. It keeps no clock: a round counts only at nodes whose own hello has
    come back, so a controller that stalls or is cut off takes no link for dead.
    """

    def __init__(self) -> None:
        self._at: dict[End, _Neighbour] = {}
        self._echoed: set[str] = set()

    def __contains__(self, port: End) -> bool:
        return port in self._at

    def assume(self, port: End, peer: End) -> None:
        self._at[port] = _Neighbour(peer, is_up=True)

    def note_echo(self, node: str) -> None:
        self._echoed.add(node)

    def hear(self, port: End, peer: End) -> None:
        known = self._at.get(port)
        if known is None or (known.end != peer and not known.is_up):
            self._at[port] = _Neighbour(peer)
        elif known.end == peer:
            known.is_fresh = True

    def end_round(self) -> bool:
        """Gives whether anything has changed."""
        has_changed = False
        for port, known in [pair for pair in self._at.items() if pair[0].node in self._echoed]:
            known.streak = 0 if known.is_fresh == known.is_up else known.streak + 1
            if known.streak == STREAK:
                known.is_up, known.streak, has_changed = known.is_fresh, 0, True
            if not (known.is_up or known.is_fresh):
                del self._at[port]
            known.is_fresh = False
        self._echoed = set()
        return has_changed

    def links(self) -> dict[End, End]:
        """Those that work both ways, from both ends."""
        up = {port: known.end for port, known in self._at.items() if known.is_up}
        return {a: b for a, b in up.items() if up.get(b) == a and a.node != b.node}
