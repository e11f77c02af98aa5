"""The compiler's entry point and its result."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

from p4chain.base.collector import without_collections
from p4chain.base.layout import FIRST_PLANNED_CLASS, MAX_BUCKETS, constant
from p4chain.base.memo import Memo
from p4chain.compiler import steering
from p4chain.compiler.counter_keys import CounterKeys
from p4chain.compiler.merge import Leaf, merge
from p4chain.compiler.numbering import Numbering, number_classes
from p4chain.compiler.steering import Steering
from p4chain.config.chains import Config
from p4chain.config.narrowness import Narrowness
from p4chain.config.service_paths import ServicePath, service_paths_of
from p4chain.functions.base import Case, Function
from p4chain.functions.kinds import (
    PortTransform,
    of_kind,
)
from p4chain.match import boxes, ternary
from p4chain.match.boxes import Box
from p4chain.match.fields import Key
from p4chain.match.overlaps import OverlapIndex
from p4chain.match.ternary import Match
from p4chain.ports.topology import Port

DROP, FORWARD, CORE = "drop", "forward", "core"
# A class takes at least one entry, so this bounds both.
DEFAULT_BUDGET = constant("MAX_CLASSES") - FIRST_PLANNED_CLASS


class TrafficClass(NamedTuple):
    id: int
    priority: int
    leaf: Leaf
    service_path: ServicePath | None  # None if even the service path is left to the workers
    verdict: str
    matches: tuple[Match, ...]

    @property
    def steps(self) -> Iterator[tuple[Function, int]]:
        """Each function that its packets meet, and the number of the case there."""
        return zip(
            self.service_path.functions if self.service_path else (),
            self.leaf.path[1:],
            strict=False,
        )

    @property
    def cases(self) -> list[Case]:
        return [function.cases[number] for function, number in self.steps]

    @property
    def drop_reason(self) -> str:
        return (
            self.cases[-1].drop
            if self.leaf.ended
            else self.service_path.drop
            if self.service_path
            else ""
        )


@dataclass(frozen=True)
class Plan:
    config: Config
    service_paths: tuple[ServicePath, ...]
    classes: tuple[TrafficClass, ...]  # first match wins
    steering: Steering
    session_levels: dict[tuple[int, int], int]
    budget: int
    # A port layer routes, and sees to MTUs and the ports' own VLAN tags.
    has_port_layer: bool
    identities: Sequence[Hashable] = field(repr=False)  # what tells that a class is unchanged
    memo: Memo = field(compare=False, repr=False)
    has_elements: bool = False  # the target has them
    has_next_hops: bool = False  # the pipeline does a port layer's work. With neither, workers do

    @property
    def uses_elements(self) -> bool:
        return any(map(self.is_on_elements, self.config.functions))

    def is_on_elements(self, function: Function) -> bool:
        return self.has_elements and function.on_fpga

    @property
    def numbering(self) -> Numbering:
        return Numbering([c.id for c in self.classes], [c.priority for c in self.classes])

    @cached_property
    def counter_keys(self) -> CounterKeys:
        return CounterKeys(self)

    @cached_property
    def by_id(self) -> dict[int, TrafficClass]:
        return {traffic.id: traffic for traffic in self.classes}

    @cached_property
    def by_chain(self) -> dict[str, list[TrafficClass]]:
        found: dict[str, list[TrafficClass]] = {chain.name: [] for chain in self.config.chains}
        for traffic in self.classes:
            if traffic.service_path and traffic.service_path.chain:
                found[traffic.service_path.chain.name].append(traffic)
        return found

    @cached_property
    def most_switch_sessions(self) -> int:
        """The elements get every tagged packet first, and have flow entries of their own."""
        has_sessions = any(service_path.stateful for service_path in self.service_paths)
        return self.config.sessions.cached if has_sessions and not self.uses_elements else 0

    @cached_property
    def forwards_to(self) -> set[int]:
        """The ports by which the packets that need no core can leave."""
        paths = (c.service_path for c in self.classes if c.verdict == FORWARD)
        routed = [port.index for port in self.config.topology.ports if port.routed]
        return {port for path in paths if path for port in path.exits or routed}

    @property
    def entry_count(self) -> int:
        return sum(len(traffic.matches) for traffic in self.classes)

    @cached_property
    def index(self) -> OverlapIndex:
        return OverlapIndex([traffic.leaf.region for traffic in self.classes])

    def class_of(self, key: Key) -> TrafficClass:
        point = boxes.point(key)
        nearby = (self.classes[position] for position in self.index.near([point]))
        return next(c for c in nearby if any(boxes.includes(b, point) for b in c.leaf.region))

    def session_level(self, port: int, family: int) -> int:
        sees_own_tags = self.has_port_layer or self.has_next_hops
        if not sees_own_tags and self.config.topology.ports[port].options.vlan:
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


@without_collections()
def compile_plan(
    config: Config,
    *,
    budget: int = DEFAULT_BUDGET,
    seed: int = 0,
    has_port_layer: bool = True,
    narrowness: Narrowness | None = None,
    previous: Plan | None = None,
    has_elements: bool = False,
    has_next_hops: bool = False,
) -> Plan:
    """`budget` is the most entries that the classifier may take; `seed` keys the hash."""
    service_paths, memo = service_paths_of(config), Memo(previous.memo if previous else None)
    drafts, identities = [], []
    for leaf in merge(service_paths, budget, memo, narrowness):
        service_path = service_paths[leaf.path[0]] if leaf.path else None
        matches, digest = memo.get(id(leaf.region), _matches, leaf.region)
        verdict = _verdict(leaf, service_path)
        if (
            verdict == FORWARD
            and not (has_port_layer or has_next_hops)
            and service_path
            and not _is_plain_wire(config, service_path)
        ):
            verdict = CORE
        if verdict == FORWARD and service_path and _may_need_sealing(config, service_path, leaf):
            verdict = CORE
        drafts.append((leaf, service_path, verdict, matches))
        # The pipeline counts for the rules of a class that it finishes, so those must be the same.
        counted = _rules_met(leaf, service_path) if service_path and verdict != CORE else ()
        identities.append((digest, verdict, counted))
    earlier = (previous.identities, previous.numbering) if previous else ((), None)
    ids, priorities = number_classes(identities, *earlier)
    return Plan(
        config,
        service_paths,
        tuple(
            TrafficClass(n, p, *draft) for n, p, draft in zip(ids, priorities, drafts, strict=True)
        ),
        # Sessions hold NAT ports that name their buckets, so those can merge but never split.
        steering.plan_steering(
            config, seed, previous.steering.buckets if previous else MAX_BUCKETS
        ),
        steering.session_levels(config),
        budget,
        has_port_layer,
        identities,
        memo,
        has_elements,
        has_next_hops,
    )


def renumbered(plan: Plan, numbering: Numbering, buckets: int) -> Plan:
    """The plan as it stood after the changes that led to it, if it still has as many classes."""
    fewer = replace(plan.steering, buckets=min(buckets, plan.steering.buckets))
    if len(numbering.ids) != len(plan.classes):
        return replace(plan, steering=fewer)
    classes = (
        c._replace(id=n, priority=p) for c, n, p in zip(plan.classes, *numbering, strict=True)
    )
    return replace(plan, classes=tuple(classes), steering=fewer)


def _matches(region: list[Box]) -> tuple[tuple[Match, ...], int]:
    matches = tuple(dict.fromkeys(ternary.matches(region)))
    return matches, hash(matches)


def _rules_met(leaf: Leaf, service_path: ServicePath) -> Hashable:
    steps = zip(service_path.functions, leaf.path[1:], strict=False)
    return (
        service_path.name,
        service_path.exits,
        *[(f.identity, f.cases[n].text) for f, n in steps],
    )


def _is_plain_wire(config: Config, service_path: ServicePath) -> bool:
    ways_out = [config.topology.ports[port] for port in service_path.exits]
    return bool(ways_out) and all(map(is_plain, ways_out))


def is_plain(port: Port) -> bool:
    """Whether frames leave by it as they are, whatever their size."""
    return not (port.options.address or port.options.vlan or port.options.mtu)


def _may_need_sealing(config: Config, service_path: ServicePath, leaf: Leaf) -> bool:
    """A tunnel's own chain has sorted its packets out already."""
    own = [function.tunnel for function in of_kind(PortTransform, service_path.functions)]
    return any(
        tunnel not in own
        and (tunnel.port in service_path.exits or not service_path.exits)
        and boxes.product(leaf.region, tunnel.outbound.boxes)
        for tunnel in config.tunnels
    )


def _verdict(leaf: Leaf, service_path: ServicePath | None) -> str:
    if service_path is None or leaf.undecided or service_path.local:
        return CORE
    # No drop moves ahead of a function that would have seen the packet.
    for function, number in zip(service_path.functions, leaf.path[1:], strict=False):
        if function.cases[number].needs_core:
            return CORE
    if leaf.ended or service_path.drop:
        return DROP
    return CORE if service_path.stateful or len(service_path.exits) > 1 else FORWARD
