"""The whole box: sessions first, then the first chain that fits, one function after another."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from p4chain.base.addresses import Address, Service
from p4chain.base.layout import IPV4, NO_PORT, TCP, UDP, VLAN_PRESENT
from p4chain.base.options import SECOND
from p4chain.compiler.steering import plan_steering
from p4chain.config.chains import Config
from p4chain.config.service_paths import ServicePath, service_paths_of
from p4chain.functions.base import Function
from p4chain.functions.kinds import (
    PacketFunction,
    Translator,
    awaits_answer,
    is_server,
    sees_every_packet,
)
from p4chain.functions.pools import EXHAUSTION_ALERTS, Pool
from p4chain.functions.rates import TokenBucket
from p4chain.match.fields import SESSION_FIELDS, Key, end_of
from p4chain.model.clash import ports_steered_to, take_port
from p4chain.model.fragments import Fragments, renumbered
from p4chain.model.link import Link
from p4chain.model.mappings import Mapping, Mappings
from p4chain.model.packet import ICMP_ANSWERS, SYN, Dropped, Packet, parse_frame, parse_quote
from p4chain.model.rewrite import ends_of, outer_ends, reversed_key, rewrite, rewrite_error
from p4chain.model.sessions import Name, Session, Sessions
from p4chain.model.tcp import CONTROL_FLAGS, FORWARD, Connection, Segment, are_legal
from p4chain.model.tunnels import Tunnels
from p4chain.model.visit import Visit
from p4chain.pipeline.hashing import session_hash
from p4chain.pipeline.traffic import (
    FRAGMENT_TIMEOUT_SECONDS,
    MAX_FRAME,
    NO_FUNCTION,
    Event,
    Frame,
    Kind,
    Statistics,
    pack_key,
)

_NAMING_FIELDS = sorted(SESSION_FIELDS - {"to"})
_NO_TRANSPORT = dict.fromkeys(("protocol", "src_port", "dst_port"), 0)
_DONT_FRAGMENT = 0x40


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
    source: tuple[Pool, int, int] | None = None  # the last to give a port, its function and case


class Model:
    def __init__(self, config: Config, seed: int = 0, *, encrypts: bool = True) -> None:
        """If it does not encrypt, it takes and gives tunnels' packets as they are inside."""
        self._topology = config.topology
        self._service_paths = [
            service_path
            for service_path in service_paths_of(config)
            if not service_path.preliminary
        ]
        self._tunnels = Tunnels(config.tunnels if encrypts else ())
        self.steering = plan_steering(config, seed)
        self._mappings = Mappings(self.steering, config.fixed_endpoints)
        self.sessions = Sessions(config.sessions, self._mappings)
        self._fragments = Fragments()
        self._link = Link(config, self._tunnels, self._emit)
        self._memory: defaultdict[int, dict[Any, Any]] = defaultdict(dict)
        self._alerts = defaultdict[tuple[int, int], TokenBucket](
            lambda: TokenBucket(EXHAUSTION_ALERTS)
        )
        self._events: list[Event] = []
        self._second = 0
        self.statistics = Statistics()
        # What became of the latest frame.
        self.arrived: Packet | None = None
        self.service_path: ServicePath | None = None
        self.direction: int | None = None  # None unless a session claimed it
        self.steps: list[Step] = []

    def receive(self, frame: Frame, own_fields: Key | None = None) -> list[Event]:
        """Only the P4 knows how to find the fields that a user added, so they must be given."""
        position = self.statistics.received
        self.statistics.received += 1
        self._events, self.steps, self.arrived, self.service_path, self.direction = (
            [],
            [],
            None,
            None,
            None,
        )
        self._advance(frame.time)
        try:
            packet = self._arrival(self._link.receive(frame.port, frame.data), frame.port, position)
            packet.key |= own_fields or {}
            self.arrived = packet
            if opened := self._tunnels.open(packet):
                packet = self._arrival(opened[1], frame.port, position)
                if not opened[0].inbound.tree.matches(packet.key):
                    raise Dropped(opened[0].policy_reason)
        except Dropped as drop:
            self._emit(Event(position, Kind.DROPPED, reason=drop.reason))
            return self._events
        ready: Iterable[tuple[Packet, str]] = [(packet, "")]
        if packet.is_fragment:
            # The pipeline steers it by what all fragments share.
            bucket = 0 if opened else self.steering.bucket(packet.key | _NO_TRANSPORT)
            ready = self._fragments.accept(packet, bucket, self._second)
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
        self._expire_fragments(self._second + FRAGMENT_TIMEOUT_SECONDS + 1)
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
                self._choose_service_path(journey)
        except Dropped as drop:
            rule = (drop.function, drop.case) if isinstance(drop, _Refused) else (NO_FUNCTION, 0)
            self._emit(Event(packet.position, Kind.DROPPED, 0, b"", drop.reason, *rule))

    def name_of(self, key: Key, bucket: int) -> Name:
        on_wire = not self._topology.ports[key["port"]].routed
        # VLAN 0 only carries a priority (802.1Q).
        tags = (tag for tag in (key["vlan"], key["inner_vlan"]) if on_wire and tag > VLAN_PRESENT)
        return (bucket, *(key[field] for field in _NAMING_FIELDS), *tags)

    def _follow_session(self, journey: _Journey) -> bool:
        packet, key = journey.packet, journey.packet.key
        quote = parse_quote(packet) if packet.is_icmp_error and not packet.is_fragment else None
        if quote is not None:
            if (
                next(w for w in self._service_paths if w.condition.tree.matches(key)).drop
                == "martian"
            ):
                return False
            link = {field: key[field] for field in ("port", "vlan", "inner_vlan")}
            key = reversed_key(quote.key) | link
        bucket = self.steering.bucket(key) if quote else journey.bucket
        found = self.sessions.by_name.get(self.name_of(key, bucket))
        if found is None:
            return False
        session, direction = found
        if quote is None and session.is_closed and key["tcp_flags"] & CONTROL_FLAGS == SYN:
            self.sessions.end(session)
            return False
        self.service_path, self.direction = session.service_path, direction
        self._count_entry(session.service_path)
        if (
            quote is None
            and session.service_path.drops_invalid
            and session.is_invalid(direction, packet)
        ):
            raise Dropped("tcp_invalid")
        views = session.views if direction == FORWARD else [*map(reversed_key, session.views)]
        leaving = views[-1] if direction == FORWARD else views[0]
        egress = session.egress if direction == FORWARD else session.views[0]["port"]
        is_established = session.replied or direction != FORWARD or quote is not None
        stops = list(zip(session.service_path.functions, views, strict=False))
        for function, view in stops if direction == FORWARD else reversed(stops):
            if sees_every_packet(function) and (is_established or not function.awaits_answer):
                ends = outer_ends(packet.key, key, view) if quote else ends_of(view)
                to = view["to"] if direction == FORWARD else egress
                self._visit(journey, function, packet.key | ends | {"to": to}, session)
        if quote is None:
            self.sessions.note(session, direction, packet, self._second)
            self._forward(journey, egress, leaving)
        else:
            rewrite_error(data := bytearray(packet.data), packet, quote, leaving)
            self._link.forward(packet, egress, bytes(data), Address(key["family"], leaving["dst"]))
        return True

    def _forward(self, journey: _Journey, egress: int, leaving: Key) -> None:
        packet = journey.packet
        rewrite(rewritten := bytearray(packet.data), packet, leaving)
        data = bytes(rewritten)
        # Only a translation can give it the addresses and the identification of another datagram.
        is_translated = any(leaving[side] != packet.key[side] for side in ("src", "dst"))
        if is_translated and (packet.is_fragment or self._must_be_cut(packet, egress, data)):
            number = packet.datagram_number
            number = number if packet.is_fragment else self._fragments.next_number(journey.bucket)
            new = packet, number, leaving["dst"], self.steering.seed
            packet, data = (
                replace(packet, data=renumbered(packet.data, *new)),
                renumbered(data, *new),
            )
        self._link.forward(packet, egress, data, Address(leaving["family"], leaving["dst"]))

    def _must_be_cut(self, packet: Packet, egress: int, rewritten: bytes) -> bool:
        mtu = self._topology.ports[egress].options.mtu or MAX_FRAME
        if tunnel := self._tunnels.taken_by(egress, rewritten):
            mtu = tunnel.inner_mtu(mtu)
        may_be_cut = packet.key["family"] == IPV4 and not packet.key["ip_flags"] & _DONT_FRAGMENT
        return may_be_cut and packet.end - packet.network > mtu

    def _choose_service_path(self, journey: _Journey) -> None:
        key = journey.packet.key
        fitting = (
            service_path
            for service_path in self._service_paths
            if service_path.condition.tree.matches(key)
        )
        self.service_path = next(fitting)
        if self.service_path.local:
            journey.hairpin = self._mapping_addressed(key)
            if journey.hairpin is None:
                self._link.deliver_locally(journey.packet)
                return
            # The sender's own mapping, and so the session, lives in the sender's bucket.
            journey.bucket = self.steering.bucket_of_ends(key, ["src"])
            if self._follow_session(journey):
                return
            self.service_path = next(
                service_path for service_path in fitting if not service_path.local
            )
        if self.service_path.drop:
            raise Dropped(self.service_path.drop)
        self._run_service_path(journey, self.service_path)

    def _mapping_addressed(self, key: Key) -> Mapping | None:
        """Only the inside can reach a mapping without a session of its own."""
        if key["protocol"] not in (TCP, UDP) or key["to"] == key["port"]:
            return None
        return self._mappings.by_outside.get(Service(key["protocol"], end_of(key, "dst")))

    def _run_service_path(self, journey: _Journey, service_path: ServicePath) -> None:
        packet, key = journey.packet, journey.packet.key
        opens = packet.is_ip and (
            not packet.is_icmp or key["icmp_type"] in ICMP_ANSWERS[key["family"]]
        )
        self._count_entry(service_path)
        session = Session(service_path)
        keeps = service_path.stateful and opens
        try:
            for function in service_path.functions:
                session.views.append(key := self._with_exit(key, service_path))
                if not awaits_answer(function):
                    key = self._visit(journey, function, key, session if keeps else None)
                if is_server(function) and not function.cases[self.steps[-1].case].skips:
                    self._emit(Event(packet.position, Kind.ANSWERED))
                    return
            session.views.append(key := self._with_exit(key, service_path))
            if key["to"] == NO_PORT:
                self._link.report_no_route(packet)
                raise Dropped("no_route")
            if keeps:
                self._open(session, journey)
        except Dropped:
            self.sessions.end(session)
            raise
        for egress in service_path.exits or (key["to"],):
            self._forward(journey, egress, session.views[-1])

    def _count_entry(self, service_path: ServicePath) -> None:
        if service_path.chain:
            self.statistics.entered[service_path.name] += 1

    def _with_exit(self, key: Key, service_path: ServicePath) -> Key:
        destination = Address(key["family"], key["dst"])
        return key | {
            "to": service_path.exits[0]
            if service_path.exits
            else self._topology.port_towards(destination)
        }

    def _open(self, session: Session, journey: _Journey) -> None:
        first = session.views[0]
        is_illegal = first["protocol"] == TCP and not are_legal(first["tcp_flags"])
        if is_illegal and session.service_path.drops_invalid:
            raise Dropped("tcp_invalid")
        session.egress, session.last_seen = session.views[-1]["to"], self._second
        forward = self.name_of(first, journey.bucket)
        reply = self.name_of(self._reply_to(session), journey.bucket)
        if reply == forward or reply in self.sessions.by_name:
            self._make_way(session, journey, forward, reply)
        if not self.sessions.make_room():
            raise Dropped("session_limit")
        session.names = (forward, self.name_of(self._reply_to(session), journey.bucket))
        if first["protocol"] == TCP:
            session.tcp = Connection.opened_by(Segment.of(journey.packet) or Segment())
        self.sessions.add(session)

    @staticmethod
    def _reply_to(session: Session) -> Key:
        return reversed_key(session.views[-1]) | {"port": session.egress}

    def _make_way(self, session: Session, journey: _Journey, forward: Name, taken: Name) -> None:
        """Ends a closed session that has the same replies, or else takes another source port."""
        other, _ = self.sessions.by_name.get(taken, (None, 0))
        if other and other.is_closed:
            self.sessions.end(other)
            return
        first, last, reply = session.views[0], session.views[-1], self._reply_to(session)
        start, bucket = session_hash(first, self.steering.seed), journey.bucket
        if journey.source:
            pool, address = journey.source[0], Address(last["family"], last["src"])
            offers = self._mappings.offers(last, bucket, pool, address, start)
            ports: Iterable[int] = (offer.endpoint.port for offer in offers)
        elif first["protocol"] in (TCP, UDP) and other and (session.translates or other.translates):
            ports = ports_steered_to(bucket, reply, start, self.steering)
        else:  # it has no port, or the two are one flow that has come by two ways
            raise Dropped("session_clash")
        names = ((port, self.name_of(reply | {"dst_port": port}, bucket)) for port in ports)
        port = take_port(self.sessions, (own for own in names if own[1] != forward))
        if port is None:
            raise self._exhaustion(journey, first) if journey.source else Dropped("session_clash")
        if journey.source and not self._mappings.move(session.mappings[-1], port):
            session.mappings.pop()
        session.leave_from(port)

    def _exhaustion(self, journey: _Journey, first: Key) -> _Refused:
        assert journey.source is not None
        pool, index, case = journey.source
        if self._alerts[index, case].take(1, self._link.now):
            details = pack_key(first) + pool.alert_text.encode()
            self._emit(Event(journey.packet.position, Kind.ALERT, 0, details, "", index, case))
        self.statistics.stopped[index] += 1
        return _Refused("nat_exhausted", index, case)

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
        reason = ""
        # The model of packets knows nothing of streams.
        if isinstance(function, PacketFunction | Translator) and not function.cases[number].skips:
            reason = function.reference(visit)
        self.steps.append(Step(function, number, key, visit.key))
        if visit.pool:
            journey.source = visit.pool, index, number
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
