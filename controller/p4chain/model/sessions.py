"""Sessions: what names them, how long they last, and which one goes when the table is full."""

from __future__ import annotations

import copy
from dataclasses import dataclass, field
from typing import Any

from p4chain.base.layout import UDP
from p4chain.config.chains import SessionOptions
from p4chain.config.service_paths import ServicePath
from p4chain.match.fields import Key
from p4chain.model.mappings import Mapping, Mappings
from p4chain.model.packet import Packet, is_icmp
from p4chain.model.rewrite import ends_of
from p4chain.model.tcp import REPLY as REPLY
from p4chain.model.tcp import Connection, Segment, Verdict

Name = tuple[int, ...]


@dataclass(eq=False)
class Session:
    service_path: ServicePath
    # The first packet as each function saw it, and last as it left.
    views: list[Key] = field(default_factory=list)
    states: dict[int, dict[Any, Any]] = field(default_factory=dict)
    mappings: list[Mapping] = field(default_factory=list)
    names: tuple[Name, ...] = ()
    egress: int = 0
    last_seen: int = 0
    tcp: Connection | None = None
    has_replies: bool = False  # if it is not TCP

    @property
    def is_closed(self) -> bool:
        return self.tcp is not None and self.tcp.is_closed

    @property
    def replied(self) -> bool:
        return self.tcp.replied if self.tcp else self.has_replies

    @property
    def confirmed(self) -> bool:
        return self.tcp.confirmed if self.tcp else self.has_replies

    @property
    def is_sheddable(self) -> bool:
        return self.is_closed or not self.confirmed

    @property
    def translates(self) -> bool:
        return ends_of(self.views[0]) != ends_of(self.views[-1])

    def leave_from(self, port: int) -> None:
        """The functions after the last that can translate see that port from now on."""
        functions = enumerate(self.service_path.functions, 1)
        after = max(
            (n for n, f in functions if f.rewrites), default=len(self.service_path.functions)
        )
        self.views[after:] = [view | {"src_port": port} for view in self.views[after:]]

    def is_invalid(self, direction: int, packet: Packet) -> bool:
        if self.tcp is None or (segment := Segment.of(packet)) is None:
            return False
        trial = copy.copy(self.tcp)
        trial.senders = tuple(map(copy.copy, trial.senders))
        return trial.follow(direction, segment) == Verdict.INVALID

    @property
    def timeout_name(self) -> str:
        first = self.views[0]
        if self.tcp is None:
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
        self._sheddable[session] = None

    def note(self, session: Session, direction: int, packet: Packet, second: int) -> None:
        """The packet has passed. If it is invalid, it may be of a connection with gaps."""
        if session.tcp is None:
            session.has_replies |= direction == REPLY
        elif (
            not (own := Segment.of(packet)) or session.tcp.follow(direction, own) == Verdict.IGNORED
        ):
            return
        session.last_seen = second
        if session.is_sheddable:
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
