"""Finds the kinds of traffic that two plans treat differently, with a packet of each."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from p4chain.base.addresses import Address
from p4chain.base.errors import Location
from p4chain.base.layout import IPV4, IPV6, NO_PORT, RARP, TCP, UDP
from p4chain.compiler.plan import Plan, TrafficClass
from p4chain.functions.base import Function
from p4chain.match import values
from p4chain.match.boxes import Box, without
from p4chain.match.diagrams import Diagrams, Packets
from p4chain.match.fields import FIELD_BITS, Key
from p4chain.match.ternary import Match
from p4chain.match.tree import within

_PROBES = 1000
_FEW_CLASSES = 16
_ADDRESSES = (
    (IPV4, "src", "10.0.0.5"),
    (IPV4, "dst", "198.51.100.7"),
    (IPV6, "src", "2001:db8:1::5"),
    (IPV6, "dst", "2001:db8:9::7"),
)


def _exactly(field: str, value: int) -> Match:
    return ((field, value, (1 << FIELD_BITS[field]) - 1),)


# What an example should look like, as far as it can.
_WISHES = (
    *(_exactly("family", family) for family in (IPV4, IPV6)),
    *(_exactly("protocol", protocol) for protocol in (TCP, UDP)),
    _exactly("dst_port", 80),
    _exactly("src_port", 40000),
    _exactly("tcp_flags", 2),
    _exactly("ttl", 64),
    *(
        (("family", family, 255), *_exactly(side, Address.parse(text).value))
        for family, side, text in _ADDRESSES
    ),
    *(
        (("family", family, 255), (side, last << shift, 255 << shift))
        for family, shift in ((IPV4, 96), (IPV6, 0))
        for side, last in (("src", 5), ("dst", 7))
    ),
    *(_exactly(field, 0) for field in FIELD_BITS),
)


class Verdict(NamedTuple):
    """Of a packet that belongs to no session."""

    outcome: str
    left_to_cores: int  # a digest of the functions that have yet to decide
    rule: str  # that decided
    where: Location | None


class Difference(NamedTuple):
    example: Key
    before: Verdict
    after: Verdict


def verdict_of(plan: Plan, traffic: TrafficClass, to: int) -> Verdict:
    """`to` is the port that the packet's destination lies behind."""
    service_path, leaf, steps = traffic.service_path, traffic.leaf, list(traffic.steps)
    if service_path is None:
        return Verdict(
            "decided by the cores",
            hash(tuple(w.condition.key for w in plan.service_paths)),
            "",
            None,
        )
    if service_path.preliminary:
        return Verdict(service_path.preliminary, 0, "", None)
    if service_path.local or service_path.drop:
        return Verdict(
            f"dropped ({service_path.drop})" if service_path.drop else "goes to the box",
            0,
            "",
            None,
        )
    ruling = [f.cases[n] for f, n in steps if f.cases[n].drop or f.cases[n].is_rule][-1:]
    rule, where = (
        (ruling[0].text, ruling[0].where)
        if ruling
        else ("", service_path.chain.where if service_path.chain else None)
    )
    effects = [effect for function, case in steps if (effect := function.effect(case))]
    if leaf.ended:
        return Verdict(f"dropped ({effects[-1]})", 0, rule, where)
    if leaf.undecided:
        rest = service_path.functions[len(steps) :]
        digest = plan.memo.get(rest, _digest, rest)
        return Verdict("; ".join([*effects, "decided by the cores"]), digest, rule, where)
    ways = [n for first, last in leaf.known.get("to", ((to, to),)) for n in range(first, last + 1)]
    names = " or ".join(map(plan.config.topology.name_of, service_path.exits or ways))
    leaving = "dropped (no_route)" if ways == [NO_PORT] else f"leaves by {names}"
    opens = ["opens a session"] * (service_path.stateful and ways != [NO_PORT])
    return Verdict("; ".join([*effects, *opens, leaving]), 0, rule, where)


def _digest(functions: Sequence[Function]) -> int:
    cases = ((c.expression.key, f.effect(n)) for f in functions for n, c in enumerate(f.cases))
    return hash(tuple(cases))


def differences(old: Plan, new: Plan, is_out_of_time: Callable[[], bool]) -> Iterator[Difference]:
    """One for each pair of verdicts. Raises `TimeoutError` if it could not look everywhere."""
    sets = Diagrams()
    search = _Search(sets, is_out_of_time)
    routes = (_by_route(plan, sets).items() for plan in (old, new))
    for (old_to, behind_old), (new_to, behind_new) in itertools.product(*routes):
        if (part := behind_old & behind_new).satisfiable():
            yield from search.between(_Table(old, old_to), _Table(new, new_to), part)


def _by_route(plan: Plan, sets: Diagrams) -> dict[int, Packets]:
    """All real packets, by the value of `to` that the pipeline gives them."""
    topology = plan.config.topology
    left = sets.of_box(
        {"port": values.between(0, len(topology.ports) - 1), "family": values.between(0, RARP)}
    )
    routed = sets.of_values("port", values.one_of(*(p.index for p in topology.ports if p.routed)))
    parts: dict[int, Packets] = {}
    for route in topology.routes:
        taken = left & routed & sets.of_tree(within("dst", route.network))
        parts[route.port] = parts.get(route.port, sets.nothing) | taken
        left &= ~taken
    return parts | {NO_PORT: left}


class _Run(NamedTuple):
    """Some classes in their order, as a balanced tree. One by one, each would cost as all do."""

    packets: Packets
    by_outcome: dict[tuple[str, int], Packets]
    content: Verdict | tuple[_Run, _Run]

    def then(self, later: _Run) -> _Run:
        by_outcome = dict(self.by_outcome)
        for outcome, packets in later.by_outcome.items():
            own = self.packets.imp_strict(packets)
            by_outcome[outcome] = by_outcome[outcome] | own if outcome in by_outcome else own
        return _Run(self.packets | later.packets, by_outcome, (self, later))

    def split(self, packets: Packets) -> Iterator[tuple[Packets, Verdict]]:
        """By the first class that each meets. All meet some class."""
        if isinstance(self.content, Verdict):
            yield packets, self.content
            return
        earlier, later = self.content
        if (taken := packets & earlier.packets).satisfiable():
            yield from earlier.split(taken)
            packets = earlier.packets.imp_strict(packets)
        if packets.satisfiable():
            yield from later.split(packets)


class _Table(NamedTuple):
    """A plan's classes, for the packets whose destination lies behind one port."""

    plan: Plan
    to: int

    def changed_from(self, other: _Table) -> Iterator[list[Box]]:
        """A packet whose verdict changes meets a changed class in one plan or the other."""
        for traffic in self.plan.classes:
            if region := self.region(traffic):
                twin = other.plan.by_id.get(traffic.id)
                is_same = twin and (self.to, traffic.priority) == (other.to, twin.priority)
                if not (twin and is_same and self.verdict(traffic)[:2] == other.verdict(twin)[:2]):
                    yield region

    def near(self, region: list[Box]) -> list[TrafficClass]:
        positions = self.plan.index.near([box | {"to": values.one_of(self.to)} for box in region])
        return [self.plan.classes[position] for position in positions]

    def verdict(self, traffic: TrafficClass) -> Verdict:
        return verdict_of(self.plan, traffic, self.to)

    def verdict_of_packet(self, key: Key) -> Verdict:
        return self.verdict(self.plan.class_of(key | {"to": self.to}))

    def region(self, traffic: TrafficClass) -> list[Box]:
        own = (b for b in traffic.leaf.region if "to" not in b or values.holds(b["to"], self.to))
        return [without(box, ("to",)) for box in own]


class _Search:
    def __init__(self, sets: Diagrams, is_out_of_time: Callable[[], bool]) -> None:
        self._sets = sets
        self._is_out_of_time = is_out_of_time
        self._wishes = [sets.of_matches([wish]) for wish in _WISHES]
        self._seen: set[tuple[Verdict, Verdict]] = set()

    def between(self, old: _Table, new: _Table, part: Packets) -> Iterator[Difference]:
        """One packet of each changed class shows most differences at once. The rest takes long."""
        changed = [*new.changed_from(old), *old.changed_from(new)]
        for region in changed[:_PROBES]:
            if (packets := part & self._packets(region)).satisfiable():
                key = self._example(packets)
                if self._is_news(
                    *(verdicts := (old.verdict_of_packet(key), new.verdict_of_packet(key)))
                ):
                    yield Difference(key, *verdicts)
        # A few classes overlap few others, while many are quicker to compare all at once.
        for batch in (changed[:_FEW_CLASSES], changed[_FEW_CLASSES:]):
            region = [box for own in batch for box in own]
            if (packets := part & self._packets(region)).satisfiable():
                yield from self._all_among(packets, region, old, new)
                part = packets.imp_strict(part)

    def _all_among(
        self, packets: Packets, region: list[Box], old: _Table, new: _Table
    ) -> Iterator[Difference]:
        bounds = self._sets.of_box(_around(region))
        earlier, later = (self._run(table, table.near(region), bounds) for table in (old, new))
        for outcome in earlier.by_outcome.keys() & later.by_outcome.keys():
            packets = (earlier.by_outcome[outcome] & later.by_outcome[outcome]).imp_strict(packets)
        for own, before in earlier.split(packets) if packets.satisfiable() else ():
            for both, after in later.split(own):
                self._check_time()
                if self._is_news(before, after):
                    yield Difference(self._example(both), before, after)

    def _run(self, table: _Table, classes: list[TrafficClass], bounds: Packets) -> _Run:
        if half := len(classes) // 2:
            earlier, later = (self._run(table, c, bounds) for c in (classes[:half], classes[half:]))
            self._check_time()
            return earlier.then(later)
        verdict, packets = (
            table.verdict(classes[0]),
            bounds & self._packets(table.region(classes[0])),
        )
        return _Run(packets, {verdict[:2]: packets}, verdict)

    def _is_news(self, before: Verdict, after: Verdict) -> bool:
        is_news = before[:2] != after[:2] and (before, after) not in self._seen
        self._seen.add((before, after))
        return is_news

    def _packets(self, region: list[Box]) -> Packets:
        return self._sets.union(map(self._packets_of_box, region))

    def _packets_of_box(self, box: Box) -> Packets:
        self._check_time()
        return self._sets.of_box(box)

    def _example(self, packets: Packets) -> Key:
        for wish in self._wishes:
            if (narrower := packets & wish).satisfiable():
                packets = narrower
        return self._sets.example(packets)

    def _check_time(self) -> None:
        if self._is_out_of_time():
            raise TimeoutError


def _around(region: list[Box]) -> Box:
    fields = set(region[0]).intersection(*region)
    return {
        field: values.between(
            min(box[field][0][0] for box in region), max(box[field][-1][1] for box in region)
        )
        for field in fields
    }
