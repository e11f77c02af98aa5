"""An IPsec tunnel on a port, and which packets belong in it."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from p4chain.base.addresses import Address, Network
from p4chain.base.layout import IPV4, IPV6
from p4chain.match import values
from p4chain.match.boxes import WHOLE_FIELD
from p4chain.match.parser import Expression
from p4chain.match.tree import Test, Tree, all_of, any_of, equals, within
from p4chain.ports.keys import Association

ESP = 50
ESP_HEADER_BYTES = 16  # with the IV
TRAILER_BYTES = 2
_LEAST_MTU = 68


@dataclass(frozen=True, eq=False)
class Tunnel:
    port: int
    local: Address
    peer: Address
    outbound: Expression  # of addresses only
    outgoing: Association
    incoming: tuple[Association, ...]
    has_window: bool

    @property
    def selectors(self) -> Iterator[tuple[int, int, int, int, int]]:
        """A family, and the first and last address on this side and on the peer's."""
        for box in self.outbound.boxes:
            for family in (
                family for family in (IPV4, IPV6) if values.holds(box["family"], family)
            ):
                for near in box.get("src", WHOLE_FIELD["src"]):
                    yield from ((family, *near, *far) for far in box.get("dst", WHOLE_FIELD["dst"]))

    @cached_property
    def associations(self) -> dict[str, Association]:
        """By the names under which their sequence numbers are kept."""
        named = {f"in-{each.label}": each for each in self.incoming}
        return named | {f"out-{self.outgoing.label}": self.outgoing}

    @cached_property
    def inbound(self) -> Expression:
        mirrored = {"family": "family", "src": "dst", "dst": "src"}
        parts = (
            all_of(*(Test(mirrored[field], wanted) for field, wanted in box.items()))
            for box in self.outbound.boxes
        )
        return Expression.of(any_of(*parts))

    @cached_property
    def sealed(self) -> Tree:
        ends = within("src", Network.host(self.peer)), within("dst", Network.host(self.local))
        return all_of(equals("port", self.port), equals("protocol", ESP), *ends)

    @property
    def arrivals(self) -> Tree:
        """What comes from the peer, and what should have."""
        return any_of(self.sealed, all_of(equals("port", self.port), self.inbound.tree))

    def inner_mtu(self, mtu: int) -> int:
        added = (
            (20 if self.peer.family == IPV4 else 40) + ESP_HEADER_BYTES + self.outgoing.icv_bytes
        )
        return max(_LEAST_MTU, (mtu - added) // 4 * 4 - TRAILER_BYTES)
