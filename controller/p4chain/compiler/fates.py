"""Finds the kinds of traffic that two plans treat differently, with a packet of each."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import NamedTuple

from p4chain.addresses import Address
from p4chain.compiler.diagrams import Diagrams, Packets
from p4chain.compiler.plan import Plan, TrafficClass
from p4chain.compiler.ternary import Match
from p4chain.errors import Location
from p4chain.layout import IPV4, IPV6, NO_PORT, RARP, TCP, UDP
from p4chain.match import values
from p4chain.match.fields import FIELD_BITS, Key
from p4chain.match.tree import within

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


class Fate(NamedTuple):
    """Of a packet that belongs to no session."""

    outcome: str
    left_to_cores: int  # a digest of the functions that have yet to decide
    rule: str  # that decided
    where: Location | None


class Difference(NamedTuple):
    example: Key
    before: Fate
    after: Fate


def fate_of(plan: Plan, traffic: TrafficClass, to: int) -> Fate:
    """`to` is the port that the packet's destination lies behind."""
    lane, leaf, steps = traffic.lane, traffic.leaf, list(traffic.steps)
    if lane is None:
        return Fate("decided by the cores", hash(tuple(w.guard.key for w in plan.lanes)), "", None)
    if lane.is_tunnel:
        return Fate(f"must come through the {lane.name}", 0, "", None)
    if lane.local or lane.drop:
        return Fate(f"dropped ({lane.drop})" if lane.drop else "goes to the box", 0, "", None)
    ruling = [f.cases[n] for f, n in steps if f.cases[n].drop or f.cases[n].is_rule][-1:]
    rule, where = (
        (ruling[0].text, ruling[0].where)
        if ruling
        else ("", lane.chain.where if lane.chain else None)
    )
    effects = [effect for function, case in steps if (effect := function.effect(case))]
    if leaf.ended:
        return Fate(f"dropped ({effects[-1]})", 0, rule, where)
    if leaf.undecided:
        rest = lane.functions[len(steps) :]
        cases = ((c.expression.key, f.effect(n)) for f in rest for n, c in enumerate(f.cases))
        return Fate("; ".join([*effects, "decided by the cores"]), hash(tuple(cases)), rule, where)
    ways = [n for first, last in leaf.known.get("to", ((to, to),)) for n in range(first, last + 1)]
    names = " or ".join(map(plan.config.topology.name_of, lane.exits or ways))
    leaving = "dropped (no_route)" if ways == [NO_PORT] else f"leaves by {names}"
    opens = ["opens a session"] * (lane.stateful and ways != [NO_PORT])
    return Fate("; ".join([*effects, *opens, leaving]), 0, rule, where)


def differences(old: Plan, new: Plan, is_out_of_time: Callable[[], bool]) -> Iterator[Difference]:
    """One for each pair of fates. Raises `TimeoutError` if it could not look everywhere."""
    sets, seen = Diagrams(), set()
    for packets, before, after in _Comparison(old, new, sets, is_out_of_time).pairs():
        if before[:2] != after[:2] and (before, after) not in seen:
            seen.add((before, after))
            for wish in _WISHES:
                if (narrower := packets & sets.of_matches([wish])).satisfiable():
                    packets = narrower
            yield Difference(sets.example(packets), before, after)


class _Comparison:
    def __init__(
        self, old: Plan, new: Plan, sets: Diagrams, is_out_of_time: Callable[[], bool]
    ) -> None:
        self._plans = old, new
        self._sets = sets
        self._is_out_of_time = is_out_of_time

    def pairs(self) -> Iterator[tuple[Packets, Fate, Fate]]:
        old, new = self._plans
        for old_to, behind_old in self._by_route(old).items():
            for new_to, behind_new in self._by_route(new).items():
                if (part := behind_old & behind_new).satisfiable():
                    yield from (
                        (packets, before, after)
                        for packets, after, before in self._changed(new, new_to, old, old_to, part)
                    )
                    yield from self._changed(old, old_to, new, new_to, part)

    def _by_route(self, plan: Plan) -> dict[int, Packets]:
        """All real packets, by the value of `to` that the pipeline gives them."""
        sets, topology = self._sets, plan.config.topology
        left = sets.of_box(
            {"port": values.between(0, len(topology.ports) - 1), "family": values.between(0, RARP)}
        )
        routed = sets.of_values(
            "port", values.one_of(*(p.index for p in topology.ports if p.routed))
        )
        parts: dict[int, Packets] = {}
        for route in topology.routes:
            taken = left & routed & sets.of_tree(within("dst", route.network))
            parts[route.port] = parts.get(route.port, sets.nothing) | taken
            left &= ~taken
        return parts | {NO_PORT: left}

    def _changed(
        self, plan: Plan, to: int, other: Plan, other_to: int, part: Packets
    ) -> Iterator[tuple[Packets, Fate, Fate]]:
        """A packet whose fate changes meets a changed class in one plan or the other."""
        for position, traffic in enumerate(plan.classes):
            fate, twin = fate_of(plan, traffic, to), other.by_id.get(traffic.id)
            is_same = twin and (to, traffic.priority) == (other_to, twin.priority)
            if twin and is_same and fate[:2] == fate_of(other, twin, to)[:2]:
                continue
            region, left = traffic.leaf.region, part & self._packets(traffic, to)
            for earlier in plan.index.near(region, position) if left.satisfiable() else ():
                left &= ~self._packets(plan.classes[earlier], to)
            wide = [{f: wanted for f, wanted in box.items() if f != "to"} for box in region]
            for number in other.index.near(wide) if left.satisfiable() else ():
                if (both := left & self._packets(other.classes[number], other_to)).satisfiable():
                    yield both, fate, fate_of(other, other.classes[number], other_to)
                    left &= ~both

    def _packets(self, traffic: TrafficClass, to: int) -> Packets:
        if self._is_out_of_time():
            raise TimeoutError
        return self._sets.union(
            self._sets.of_box({field: wanted for field, wanted in box.items() if field != "to"})
            for box in traffic.leaf.region
            if "to" not in box or values.includes(box["to"], values.one_of(to))
        )
