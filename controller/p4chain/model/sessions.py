"""Sessions: what names them, how long they last, and which one goes when the table is full."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

from p4chain.config.chains import SessionOptions
from p4chain.config.lanes import Lane
from p4chain.layout import TCP, UDP
from p4chain.match.fields import Key
from p4chain.model.mappings import Mapping, Mappings
from p4chain.model.packet import ACK, FIN, RST, is_icmp

Name = tuple[int, ...]
FORWARD, REPLY = 0, 1


@dataclass(eq=False)
class Session:
    lane: Lane
    # The first packet as each function saw it, and last as it left.
    views: list[Key] = field(default_factory=list)
    states: dict[int, dict[Any, Any]] = field(default_factory=dict)
    mappings: list[Mapping] = field(default_factory=list)
    names: tuple[Name, ...] = ()
    egress: int = 0
    last_seen: int = 0
    replied: bool = False
    confirmed: bool = False
    reset: bool = False
    finished: set[int] = field(default_factory=set)

    @property
    def is_closed(self) -> bool:
        return self.reset or len(self.finished) == 2

    def note(self, direction: int, key: Key) -> None:
        self.replied |= direction == REPLY
        if key["protocol"] != TCP:
            self.confirmed = self.replied
            return
        flags = key["tcp_flags"]
        self.confirmed |= self.replied and direction == FORWARD and bool(flags & ACK)
        # Traffic after a reset shows that the ends did not believe it (RFC 7857).
        self.reset = bool(flags & RST)
        if flags & FIN:
            self.finished.add(direction)

    @property
    def timeout_name(self) -> str:
        first = self.views[0]
        if first["protocol"] != TCP:
            return "udp" if first["protocol"] == UDP else "icmp" if is_icmp(first) else "other"
        if self.is_closed:
            return "tcp_closed"
        return "tcp_established" if self.confirmed else "tcp_opening"


class Sessions:
    def __init__(self, options: SessionOptions, mappings: Mappings) -> None:
        self._limit = options.limit
        self._timeouts = options.timeouts.seconds()
        self._mappings = mappings
        self._sheddable: dict[Session, None] = {}  # half-open or closed, oldest first
        self.by_name: dict[Name, tuple[Session, int]] = {}

    def __len__(self) -> int:
        return len(self.by_name) // 2

    def make_room(self) -> bool:
        if len(self) >= self._limit and self._sheddable:
            self.end(next(iter(self._sheddable)))
        return len(self) < self._limit

    def add(self, session: Session) -> None:
        for direction, name in enumerate(session.names):
            self.by_name[name] = session, direction

    def touch(self, session: Session, direction: int, key: Key, second: int) -> None:
        session.last_seen = second
        session.note(direction, key)
        if session.is_closed or not session.confirmed:
            self._sheddable.setdefault(session)
        else:
            self._sheddable.pop(session, None)

    def end(self, session: Session) -> None:
        for name in session.names:
            del self.by_name[name]
        self._sheddable.pop(session, None)
        for mapping in session.mappings:
            self._mappings.release(mapping)

    def expire(self, second: int) -> None:
        for session in {session for session, _ in self.by_name.values()}:
            if second > session.last_seen + self._timeouts[session.timeout_name]:
                self.end(session)
