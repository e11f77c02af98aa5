"""One packet's stay in one function: a `kinds.Visit` and a `pools.Translation`."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

from p4chain.base.addresses import Endpoint
from p4chain.base.layout import SCTP, TCP, UDP
from p4chain.functions.pools import Pool
from p4chain.match.fields import Key, describe, with_end
from p4chain.model.mappings import Mapping, Mappings
from p4chain.model.packet import is_icmp
from p4chain.model.sessions import Session


@dataclass
class Visit:
    key: Key  # a function that rewrites the packet replaces this
    case: int
    size: int
    now: int
    bucket: int
    seed: int
    memory: dict[Any, Any]  # the function's own, across packets
    state: dict[Any, Any] | None  # the function's own in this session, if there is one
    session: Session | None
    mappings: Mappings
    hairpin: Mapping | None = None  # the mapping that an inside host addressed

    rejected: bool = False
    answer: tuple[int, int] | None = None  # see rules.ANSWERS
    alerted: bool = False
    pool: Pool | None = None  # the one that has given the source a port
    counted: list[tuple[str, str]] = field(default_factory=list)

    def alert(self) -> None:
        self.alerted = True

    def reject(self, answer: tuple[int, int] | None) -> None:
        self.rejected, self.answer = True, answer

    def hairpin_target(self, destination: Endpoint) -> Endpoint | None:
        return self.hairpin.inside if self.hairpin and self.hairpin.outside == destination else None

    def count_for(self, level: str, group: str) -> None:
        self.counted.append((level, group))

    def count_for_session(self) -> None:
        if self.session is not None:
            self.count_for("session", describe(self.session.views[0]))

    def translate_source(self, pool: Pool) -> str:
        if self.session is None or self.key["protocol"] == SCTP:
            return "nat_protocol"
        if not (self.key["protocol"] in (TCP, UDP) or is_icmp(self.key)):
            self.key = self.key | {"src": self.mappings.address_for(self.key, pool).value}
            return ""
        mapping = self.mappings.acquire(self.key, self.bucket, pool)
        if mapping is None:
            return "nat_exhausted"
        self.session.mappings.append(mapping)
        self.pool = pool
        self.key = with_end(self.key, "src", mapping.outside)
        return ""
