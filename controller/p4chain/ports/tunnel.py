"""A tunnel on a port, and which packets belong in it."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar, Protocol

from p4chain.base.addresses import Address, Network
from p4chain.base.layout import IPV4, IPV6
from p4chain.match import values
from p4chain.match.boxes import WHOLE_FIELD
from p4chain.match.parser import Expression
from p4chain.match.tree import Test, Tree, all_of, any_of, equals, within
from p4chain.proto import plan_pb2


class TunnelEnd(Protocol):
    """The model of what a tunnel does to packets. Text in place of bytes is a drop's reason."""

    def seal(self, packet: bytes) -> bytes | str:
        """Gives the IP packet that carries this one."""

    def claims(self, payload: bytes) -> bool:
        """Several tunnels can have the same two addresses."""

    def open(self, payload: bytes) -> tuple[int, bytes] | str:
        """Gives the family and the IP packet that was inside."""


@dataclass(frozen=True, eq=False)
class Tunnel(ABC):
    protocol: ClassVar[int]  # of the packets that it sends
    # The reasons for dropping what should have come through it, and what none of its kind claims.
    policy_reason: ClassVar[str]
    invalid_reason: ClassVar[str]

    port: int
    local: Address
    peer: Address
    outbound: Expression  # of addresses only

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
        return all_of(equals("port", self.port), equals("protocol", self.protocol), *ends)

    @property
    def arrivals(self) -> Tree:
        """What comes from the peer, and what should have."""
        return any_of(self.sealed, all_of(equals("port", self.port), self.inbound.tree))

    @abstractmethod
    def inner_mtu(self, mtu: int) -> int: ...

    @abstractmethod
    def keys_message(self, taken: set[int]) -> plan_pb2.Tunnel:
        """Its keys, for the plan. It names each with a number that is not taken, and takes it."""

    @abstractmethod
    def reference(self) -> TunnelEnd:
        """A fresh model of this end."""
