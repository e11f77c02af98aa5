"""A plan as table entries, by the names in the P4 source."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from p4chain.compiler import steering, ternary
from p4chain.compiler.plan import CORE, DROP, Plan, TrafficClass
from p4chain.compiler.ternary import Match
from p4chain.layout import IPV4, IPV6, NO_PORT, constant
from p4chain.match.boxes import boxes_of
from p4chain.match.tree import within

# Priorities spread over this range, which leaves room to put a new rule between two others.
TOP_PRIORITY = 1 << 28
_EXACT = -1
_FIRST_SERVICE_INDEX = 255


class Entry(NamedTuple):
    table: str
    match: Match
    action: str
    parameters: dict[str, int]
    priority: int = 0


class Core(NamedTuple):
    switch_port: int
    mac: int


@dataclass(frozen=True)
class Wiring:
    """How the switch reaches the cores, and where it shows what it drops."""

    cores: Sequence[Core]
    drop_port: int | None = None

    @classmethod
    def local(cls, cores: int, *, show_drops: bool) -> Wiring:
        first, mac = constant("SWITCH_PORT_FIRST_CORE"), constant("TAG_SOURCE_MAC")
        return cls(
            [Core(first + core, mac + 0x100 + core) for core in range(cores)],
            constant("SWITCH_PORT_DROPPED") if show_drops else None,
        )


def entries_of(plan: Plan, wiring: Wiring) -> Iterator[Entry]:
    """The ports come last, so that no packet gets in before the rest is there."""
    yield from _classes(plan)
    for route in plan.config.topology.routes:
        for match in ternary.matches(boxes_of(within("dst", route.network))):
            yield Entry("routes", match, "route_to", {"port": route.port}, route.network.length + 1)
    for side, rules in plan.steering.roles.items():
        for position, rule in enumerate(rules):
            for match in ternary.matches(rule.expression.boxes):
                priority = len(rules) - position
                yield Entry(
                    f"{side}_roles", match, f"set_{side}_role", {"role": rule.role}, priority
                )
    for bucket, owner in enumerate(plan.steering.owners(len(wiring.cores))):
        core = wiring.cores[owner]
        parameters = {"egress_port": core.switch_port, "core_mac": core.mac}
        yield Entry("buckets", (("bucket", bucket, _EXACT),), "set_core", parameters)
    exits = {port.index: port.switch_id for port in plan.config.topology.ports}
    if wiring.drop_port is not None:
        exits[NO_PORT] = wiring.drop_port
    for port, switch_port in exits.items():
        yield Entry("exits", (("to", port, _EXACT),), "send", {"egress_port": switch_port})
    yield from _ports(plan)


def _classes(plan: Plan) -> Iterator[Entry]:
    step = TOP_PRIORITY // (len(plan.classes) + 1)
    for position, traffic in enumerate(plan.classes):
        action, parameters = _action(traffic)
        for match in traffic.matches:
            yield Entry("classes", match, action, parameters, TOP_PRIORITY - step * (position + 1))


def _action(traffic: TrafficClass) -> tuple[str, dict[str, int]]:
    # NSH's path is the lane counted from 1, and its index falls by one for each decided function.
    path = traffic.leaf.path
    service_path = (path[0] + 1) << 8 | _FIRST_SERVICE_INDEX - len(path[1:]) if path else 0
    parameters = {"class_id": traffic.id, "service_path": service_path}
    if traffic.verdict in (CORE, DROP):
        return "to_core" if traffic.verdict == CORE else "deny", parameters
    if traffic.lane and traffic.lane.exits:
        return "forward", parameters | {"port": traffic.lane.exits[0]}
    return "forward_by_route", parameters


def _ports(plan: Plan) -> Iterator[Entry]:
    for port in plan.config.topology.ports:
        this_port = ("ingress_port", port.switch_id, _EXACT)
        settings = {
            "port": port.index,
            "routed": int(port.routed),
            "sessions": steering.NO_SESSIONS,
            "bucket_mask": plan.steering.buckets - 1,
            "hash_seed": plan.steering.seed,
        }
        yield Entry("ports", (this_port,), "admit", settings, 1)
        for family in (IPV4, IPV6):
            if level := plan.session_levels[port.index, family]:
                match = (this_port, ("family", family, 0xFF))
                yield Entry("ports", match, "admit", settings | {"sessions": level}, 2)
