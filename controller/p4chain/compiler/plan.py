"""The compiler's entry point and its result."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from p4chain.compiler import steering, ternary
from p4chain.compiler.merge import Leaf, merge
from p4chain.compiler.steering import Steering
from p4chain.compiler.ternary import Match
from p4chain.config.chains import Config
from p4chain.config.lanes import Lane, lanes_of
from p4chain.functions.base import Case, Function
from p4chain.layout import FIRST_PLANNED_CLASS, constant
from p4chain.match import boxes
from p4chain.match.boxes import OverlapIndex
from p4chain.match.fields import Key

DROP, FORWARD, CORE = "drop", "forward", "core"
# A class takes at least one entry, so this bounds both.
DEFAULT_BUDGET = constant("MAX_CLASSES") - FIRST_PLANNED_CLASS


@dataclass(frozen=True, slots=True)
class TrafficClass:
    id: int
    leaf: Leaf
    lane: Lane | None  # None if even the lane is left to the workers
    verdict: str
    matches: tuple[Match, ...]

    @property
    def steps(self) -> Iterator[tuple[Function, int]]:
        """Each function that its packets meet, and the number of the case there."""
        return zip(self.lane.functions if self.lane else (), self.leaf.path[1:], strict=False)

    @property
    def cases(self) -> list[Case]:
        return [function.cases[number] for function, number in self.steps]

    @property
    def drop_reason(self) -> str:
        return self.cases[-1].drop if self.leaf.ended else self.lane.drop if self.lane else ""


@dataclass(frozen=True)
class Plan:
    config: Config
    lanes: tuple[Lane, ...]
    classes: tuple[TrafficClass, ...]  # first match wins
    steering: Steering
    session_levels: dict[tuple[int, int], int]
    budget: int
    # Without one, the workers do what it does: routing, MTUs, and the ports' own VLAN tags.
    has_port_layer: bool

    @property
    def entry_count(self) -> int:
        return sum(len(traffic.matches) for traffic in self.classes)

    def class_by_id(self, class_id: int) -> TrafficClass:
        return self.classes[class_id - FIRST_PLANNED_CLASS]

    @cached_property
    def _index(self) -> OverlapIndex:
        return OverlapIndex([traffic.leaf.region for traffic in self.classes])

    def class_of(self, key: Key) -> TrafficClass:
        point = boxes.point(key)
        nearby = (self.classes[position] for position in self._index.near([point]))
        return next(c for c in nearby if any(boxes.includes(b, point) for b in c.leaf.region))

    def session_level(self, port: int, family: int) -> int:
        if not self.has_port_layer and self.config.topology.ports[port].options.vlan:
            return steering.ANY_PACKET
        return self.session_levels.get((port, family), steering.NO_SESSIONS)

    def needs_core(self, key: Key, *, is_icmp_error: bool) -> bool:
        """Whether the pipeline tags this packet, which is whole and no fragment."""
        level = self.session_level(key["port"], key["family"])
        return (
            level == steering.ANY_PACKET
            or (level != steering.NO_SESSIONS and is_icmp_error)
            or (level == steering.TO_POOL and self.steering.role(key, "dst") == steering.POOL)
            or self.class_of(key).verdict == CORE
        )


def compile_plan(
    config: Config, *, budget: int = DEFAULT_BUDGET, seed: int = 0, has_port_layer: bool = True
) -> Plan:
    """`budget` is the most entries that the classifier may take; `seed` keys the hash."""
    lanes = lanes_of(config)
    classes = []
    for class_id, leaf in enumerate(merge(lanes, budget), start=FIRST_PLANNED_CLASS):
        lane = lanes[leaf.path[0]] if leaf.path else None
        matches = tuple(dict.fromkeys(ternary.matches(leaf.region)))
        verdict = _verdict(leaf, lane)
        if verdict == FORWARD and not has_port_layer and lane and not _is_plain_wire(config, lane):
            verdict = CORE
        classes.append(TrafficClass(class_id, leaf, lane, verdict, matches))
    return Plan(
        config,
        lanes,
        tuple(classes),
        steering.plan_steering(config, seed),
        steering.session_levels(config),
        budget,
        has_port_layer,
    )


def _is_plain_wire(config: Config, lane: Lane) -> bool:
    ways_out = [config.topology.ports[port].options for port in lane.exits]
    return bool(ways_out) and not any(way.address or way.vlan or way.mtu for way in ways_out)


def _verdict(leaf: Leaf, lane: Lane | None) -> str:
    if lane is None or leaf.undecided or lane.local:
        return CORE
    # No drop moves ahead of a function that would have seen the packet.
    if any(f.cases[n].needs_core for f, n in zip(lane.functions, leaf.path[1:], strict=False)):
        return CORE
    if leaf.ended or lane.drop:
        return DROP
    return CORE if lane.stateful or len(lane.exits) > 1 else FORWARD
