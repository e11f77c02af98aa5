"""The whole box: sessions first, then the first chain that fits, one function after another."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass
from typing import Any, NamedTuple

from p4chain.addresses import Address, Service
from p4chain.compiler.steering import plan_steering
from p4chain.config.chains import Config
from p4chain.config.lanes import Lane, lanes_of
from p4chain.config.options import SECOND
from p4chain.functions.base import Function
from p4chain.layout import NO_PORT, TCP, UDP
from p4chain.match.fields import SESSION_FIELDS, Key, end_of
from p4chain.model.fragments import TIMEOUT_SECONDS, Fragments
from p4chain.model.link import Link
from p4chain.model.mappings import Mapping, Mappings
from p4chain.model.packet import ACK, ICMP_ANSWERS, SYN, Dropped, Packet, parse_frame, parse_quote
from p4chain.model.rewrite import ends_of, outer_ends, reversed_key, rewrite, rewrite_error
from p4chain.model.sessions import FORWARD, Name, Session, Sessions
from p4chain.model.tunnels import Tunnels
from p4chain.model.visit import Visit
from p4chain.traffic import NO_FUNCTION, Event, Frame, Kind, Statistics, pack_key

_NAMING_FIELDS = sorted(SESSION_FIELDS - {"to"})


class Step(NamedTuple):
    """A function's work on a packet, for `explain`."""

    function: Function
    case: int
    before: Key
    after: Key


class _Refused(Dropped):
    def __init__(self, reason: str, function: int, case: int) -> None:
        super().__init__(reason)
        self.function, self.case = function, case


@dataclass
class _Journey:
    packet: Packet
    bucket: int
    hairpin: Mapping | None = None


class Model:
    def __init__(self, config: Config, seed: int = 0, *, encrypts: bool = True) -> None:
        """If it does not encrypt, it takes and gives tunnels' packets as they are inside."""
        self._topology = config.topology
        self._lanes = [lane for lane in lanes_of(config) if not lane.is_tunnel]
        self._tunnels = Tunnels(config.tunnels if encrypts else ())
        self.steering = plan_steering(config, seed)
        self._mappings = Mappings(self.steering, config.fixed_endpoints)
        self.sessions = Sessions(config.sessions, self._mappings)
        self._fragments = Fragments()
        self._link = Link(config, self._tunnels, self._emit)
        self._memory: defaultdict[int, dict[Any, Any]] = defaultdict(dict)
        self._events: list[Event] = []
        self._second = 0
        self.statistics = Statistics()
        # What became of the latest frame.
        self.arrived: Packet | None = None
        self.lane: Lane | None = None
        self.direction: int | None = None  # None unless a session claimed it
        self.steps: list[Step] = []

    def receive(self, frame: Frame, own_fields: Key | None = None) -> list[Event]:
        """Only the P4 knows how to find the fields that a user added, so they must be given."""
        position = self.statistics.received
        self.statistics.received += 1
        self._events, self.steps, self.arrived, self.lane, self.direction = [], [], None, None, None
        self._advance(frame.time)
        try:
            packet = self._arrival(self._link.receive(frame.port, frame.data), frame.port, position)
            packet.key |= own_fields or {}
            self.arrived = packet
            if opened := self._tunnels.open(packet):
                packet = self._arrival(opened[1], frame.port, position)
                if not opened[0].inbound.tree.matches(packet.key):
                    raise Dropped("ipsec_policy")
        except Dropped as drop:
            self._emit(Event(position, Kind.DROPPED, reason=drop.reason))
            return self._events
        ready = (
            self._fragments.accept(packet, self._second) if packet.is_fragment else [(packet, "")]
        )
        for piece, fault in ready:
            self._handle(piece, fault)
        self.statistics.sessions = len(self.sessions)
        return self._events

    def _arrival(self, data: bytes, port: int, position: int) -> Packet:
        packet = parse_frame(data)
        packet.position, packet.key["port"], packet.key["to"] = position, port, NO_PORT
        if self._topology.ports[port].routed:
            packet.key["to"] = self._topology.port_towards(packet.address("dst"))
        return packet

    def finish(self) -> list[Event]:
        self._events = []
        self._expire_fragments(self._second + TIMEOUT_SECONDS + 1)
        return self._events

    def _advance(self, time: int) -> None:
        self._link.now = max(self._link.now, time)
        if self._link.now // SECOND > self._second:
            self._second = self._link.now // SECOND
            self.sessions.expire(self._second)
            self._expire_fragments(self._second)
            self.statistics.sessions = len(self.sessions)

    def _expire_fragments(self, second: int) -> None:
        for packet in self._fragments.expire(second):
            self._emit(Event(packet.position, Kind.DROPPED, reason="fragment_timeout"))

    def _emit(self, event: Event) -> None:
        self._events.append(event)
        if event.kind in (Kind.SENT, Kind.MADE):
            self.statistics.sent[event.port] += 1
        elif event.kind == Kind.DROPPED:
            self.statistics.dropped[event.reason] += 1
        elif event.kind == Kind.ANSWERED:
            self.statistics.answered += 1

    def _handle(self, packet: Packet, fault: str) -> None:
        try:
            if fault:
                raise Dropped(fault)
            journey = _Journey(packet, self.steering.bucket(packet.key))
            if not self._follow_session(journey):
                self._choose_lane(journey)
        except Dropped as drop:
            rule = (drop.function, drop.case) if isinstance(drop, _Refused) else (NO_FUNCTION, 0)
            self._emit(Event(packet.position, Kind.DROPPED, 0, b"", drop.reason, *rule))

    def name_of(self, key: Key, bucket: int) -> Name:
        on_wire = not self._topology.ports[key["port"]].routed
        tags = (key["vlan"], key["inner_vlan"]) if on_wire else (0, 0)
        return (bucket, *tags, *(key[field] for field in _NAMING_FIELDS))

    def _follow_session(self, journey: _Journey) -> bool:
        packet, key = journey.packet, journey.packet.key
        quote = parse_quote(packet) if packet.is_icmp_error and not packet.is_fragment else None
        if quote is not None:
            link = {field: key[field] for field in ("port", "vlan", "inner_vlan")}
            key = reversed_key(quote.key) | link
        bucket = self.steering.bucket(key) if quote else journey.bucket
        found = self.sessions.by_name.get(self.name_of(key, bucket))
        if found is None:
            return False
        session, direction = found
        if quote is None and session.is_closed and key["tcp_flags"] & (SYN | ACK) == SYN:
            self.sessions.end(session)
            return False
        self.lane, self.direction = session.lane, direction
        self._count_entry(session.lane)
        views = session.views if direction == FORWARD else [*map(reversed_key, session.views)]
        leaving = views[-1] if direction == FORWARD else views[0]
        egress = session.egress if direction == FORWARD else session.views[0]["port"]
        is_established = session.replied or direction != FORWARD or quote is not None
        stops = list(zip(session.lane.functions, views, strict=False))
        for function, view in stops if direction == FORWARD else reversed(stops):
            if function.every_packet and (is_established or not function.awaits_answer):
                ends = outer_ends(packet.key, key, view) if quote else ends_of(view)
                to = view["to"] if direction == FORWARD else egress
                self._visit(journey, function, packet.key | ends | {"to": to}, session)
        data = bytearray(packet.data)
        if quote is not None:
            rewrite_error(data, packet, quote, leaving)
        else:
            self.sessions.touch(session, direction, key, self._second)
            rewrite(data, packet, leaving)
        self._link.forward(packet, egress, bytes(data), Address(key["family"], leaving["dst"]))
        return True

    def _choose_lane(self, journey: _Journey) -> None:
        key = journey.packet.key
        fitting = (lane for lane in self._lanes if lane.guard.tree.matches(key))
        self.lane = next(fitting)
        if self.lane.local:
            journey.hairpin = self._mapping_addressed(key)
            if journey.hairpin is None:
                self._link.deliver_locally(journey.packet)
                return
            # The sender's own mapping, and so the session, lives in the sender's bucket.
            journey.bucket = self.steering.bucket_of_ends(key, ["src"])
            if self._follow_session(journey):
                return
            self.lane = next(lane for lane in fitting if not lane.local)
        if self.lane.drop:
            raise Dropped(self.lane.drop)
        self._run_lane(journey, self.lane)

    def _mapping_addressed(self, key: Key) -> Mapping | None:
        """Only the inside can reach a mapping without a session of its own."""
        if key["protocol"] not in (TCP, UDP) or key["to"] == key["port"]:
            return None
        return self._mappings.by_outside.get(Service(key["protocol"], end_of(key, "dst")))

    def _run_lane(self, journey: _Journey, lane: Lane) -> None:
        packet, key = journey.packet, journey.packet.key
        opens = packet.is_ip and (
            not packet.is_icmp or key["icmp_type"] in ICMP_ANSWERS[key["family"]]
        )
        self._count_entry(lane)
        session = Session(lane)
        keeps = lane.stateful and opens
        try:
            for function in lane.functions:
                session.views.append(key := self._with_exit(key, lane))
                if not function.awaits_answer:
                    key = self._visit(journey, function, key, session if keeps else None)
                if function.ends_lane and not function.cases[self.steps[-1].case].skips:
                    self._emit(Event(packet.position, Kind.ANSWERED))
                    return
            session.views.append(key := self._with_exit(key, lane))
            if key["to"] == NO_PORT:
                raise Dropped("no_route")
            if keeps:
                self._open(session, journey)
        except Dropped:
            self.sessions.end(session)
            raise
        data = bytearray(packet.data)
        rewrite(data, packet, key)
        for egress in lane.exits or (key["to"],):
            self._link.forward(packet, egress, bytes(data), Address(key["family"], key["dst"]))

    def _count_entry(self, lane: Lane) -> None:
        if lane.chain:
            self.statistics.entered[lane.name] += 1

    def _with_exit(self, key: Key, lane: Lane) -> Key:
        destination = Address(key["family"], key["dst"])
        return key | {
            "to": lane.exits[0] if lane.exits else self._topology.port_towards(destination)
        }

    def _open(self, session: Session, journey: _Journey) -> None:
        first, last = session.views[0], session.views[-1]
        session.egress = last["to"]
        forward = self.name_of(first, journey.bucket)
        reply = self.name_of(reversed_key(last) | {"port": session.egress}, journey.bucket)
        if reply == forward or reply in self.sessions.by_name:
            raise Dropped("session_clash")
        if not self.sessions.make_room():
            raise Dropped("session_limit")
        session.names = (forward, reply)
        self.sessions.add(session)
        self.sessions.touch(session, FORWARD, first, self._second)

    def _visit(
        self, journey: _Journey, function: Function, key: Key, session: Session | None
    ) -> Key:
        packet, index = journey.packet, function.index
        number = next(
            n for n, case in enumerate(function.cases) if case.expression.tree.matches(key)
        )
        self.statistics.cases.add((index, number), 1, len(packet.data))
        visit = Visit(
            key,
            number,
            len(packet.data),
            self._link.now,
            journey.bucket,
            self.steering.seed,
            self._memory[index],
            session.states.setdefault(index, {}) if session else None,
            session,
            self._mappings,
            journey.hairpin,
        )
        reason = "" if function.cases[number].skips else function.reference(visit)
        self.steps.append(Step(function, number, key, visit.key))
        for level, group in visit.counted:
            self.statistics.groups.add((index, level, group), 1, visit.size)
        if visit.alerted:
            self._emit(Event(packet.position, Kind.ALERT, 0, pack_key(key), "", index, number))
        if visit.rejected:
            self._link.reject(packet, visit.answer)
        if reason:
            self.statistics.stopped[index] += 1
            raise _Refused(reason, index, number)
        return visit.key
