"""A plan as table entries, by the names in the P4 source."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from p4chain.base.layout import IPV4, IPV6, NO_PORT, OTHER, VLAN_PRESENT, constant
from p4chain.compiler.bucket_map import BucketMap, CoreId
from p4chain.compiler.numbering import TOP_PRIORITY
from p4chain.compiler.plan import CORE, DROP, Plan, TrafficClass
from p4chain.compiler.steering import RoleRule
from p4chain.match import ternary
from p4chain.match.boxes import boxes_of
from p4chain.match.ternary import Match
from p4chain.match.tree import within
from p4chain.pipeline.traffic import ELEMENT_EXIT, ELEMENT_PORT, FIRST_WORKER_EXIT, WORKER_EXITS
from p4chain.ports.topology import Port

_EXACT = -1
_FIRST_SERVICE_INDEX = 255
_FIRST_CORE_MAC = 0x027035000000


class Entry(NamedTuple):
    table: str
    match: Match
    action: str
    parameters: dict[str, int]
    priority: int = 0


class Server(NamedTuple):
    """Cores behind one port of a switch."""

    switch_port: int
    cores: int

    @property
    def first_mac(self) -> int:
        """Of core 0; the others count up."""
        return _FIRST_CORE_MAC + (self.switch_port << 8)


@dataclass(frozen=True)
class Wiring:
    """How the switch reaches the cores, and where it shows what it drops."""

    servers: Sequence[Server]
    drop_port: int | None = None
    # Whether ports that are VLANs of one link arrive by one switch port.
    shares_ports: bool = False
    # Whether the cores are the switch's own, which send nothing back through the pipeline.
    is_local: bool = False
    # The one switch port that leads to all servers, if they sit in a fabric.
    uplink: int | None = None

    @classmethod
    def local(cls, cores: int, *, show_drops: bool) -> Wiring:
        first = constant("SWITCH_PORT_FIRST_CORE")
        drop_port = constant("SWITCH_PORT_DROPPED") if show_drops else None
        return cls([Server(first + core, 1) for core in range(cores)], drop_port, is_local=True)

    @property
    def first_bucket_map(self) -> BucketMap:
        """All cores in turn."""
        if self.is_local:
            own = self.servers[0].switch_port
            return BucketMap.among([CoreId(own, core) for core in range(len(self.servers))])
        return BucketMap.among(
            [CoreId(s.switch_port, core) for s in self.servers for core in range(s.cores)]
        )

    @property
    def worker_exits(self) -> dict[int, int]:
        """For each server, the egress port in a tag that leads to it."""
        exits: dict[int, int] = {}
        for port in () if self.is_local else (server.switch_port for server in self.servers):
            places = (FIRST_WORKER_EXIT + (port + n) % WORKER_EXITS for n in range(WORKER_EXITS))
            exits[port] = next(place for place in places if place not in exits.values())
        return exits

    def way_to(self, server: int) -> int:
        return server if self.uplink is None else self.uplink

    def switch_port(self, port: Port) -> int:
        return port.link_id if self.shares_ports else port.switch_id


def entries_of(plan: Plan, wiring: Wiring) -> Iterator[Entry]:
    """The ports come last, so that no packet gets in before the rest is there."""
    for traffic in plan.classes:
        yield from entries_of_class(traffic)
    yield from entries_beside_classes(plan, wiring)


def entries_beside_classes(plan: Plan, wiring: Wiring) -> Iterator[Entry]:
    yield from bucket_entries(plan, wiring, wiring.first_bucket_map.owners, wiring.worker_exits)
    yield from fixed_entries(plan, wiring)


def bucket_entries(
    plan: Plan, wiring: Wiring, owners: Sequence[CoreId], admitted: Iterable[int]
) -> Iterator[Entry]:
    """Those that change as buckets move and servers fail."""
    for bucket, (port, core) in enumerate(
        owners[: plan.steering.buckets] if wiring.servers else ()
    ):
        server, core = (wiring.servers[core], 0) if wiring.is_local else (Server(port, 1), core)
        way = ELEMENT_PORT if plan.uses_elements else wiring.way_to(server.switch_port)
        parameters = {"egress_port": way, "core_mac": server.first_mac + core}
        yield Entry("buckets", (("bucket", bucket, _EXACT),), "set_core", parameters)
    yield from map(worker_admission, dict.fromkeys(map(wiring.way_to, admitted)))


def worker_admission(switch_port: int) -> Entry:
    return Entry("ports", (("ingress_port", switch_port, _EXACT),), "admit_worker", {}, 1)


def _role_action(plan: Plan, side: str, rule: RoleRule) -> tuple[str, dict[str, int]]:
    if len(plan.steering.groups) == 1:
        return f"set_{side}_role", {"role": rule.role}
    block = rule.group.block(plan.steering.buckets)
    return f"set_{side}_block", {"role": rule.role, "first": block.start, "mask": len(block) - 1}


def fixed_entries(plan: Plan, wiring: Wiring) -> Iterator[Entry]:
    for route in plan.config.topology.routes:
        for match in ternary.matches(boxes_of(within("dst", route.network))):
            yield Entry("routes", match, "route_to", {"port": route.port}, route.network.length + 1)
    for side, rules in plan.steering.roles.items():
        for position, rule in enumerate(rules):
            for match in ternary.matches(rule.expression.boxes):
                action, parameters = _role_action(plan, side, rule)
                yield Entry(f"{side}_roles", match, action, parameters, len(rules) - position)
    exits = {port.index: wiring.switch_port(port) for port in plan.config.topology.ports}
    if wiring.drop_port is not None:
        exits[NO_PORT] = wiring.drop_port
    exits |= {place: wiring.way_to(port) for port, place in wiring.worker_exits.items()}
    if plan.has_elements:
        exits[ELEMENT_EXIT] = ELEMENT_PORT
        yield worker_admission(ELEMENT_PORT)
    for port, switch_port in exits.items():
        yield Entry("exits", (("to", port, _EXACT),), "send", {"egress_port": switch_port})
    yield from _ports(plan, wiring)


def entries_of_class(traffic: TrafficClass) -> Iterator[Entry]:
    action, parameters = action_of(traffic)
    return (Entry("classes", m, action, parameters, traffic.priority) for m in traffic.matches)


def diversion(match: Match, rank: int = 1) -> Entry:
    """Sends packets to the cores unclassified, which changes only the cost."""
    parameters = {"class_id": constant("CLASS_UNCLASSIFIED"), "service_path": 0}
    return Entry("classes", match, "to_core", parameters, TOP_PRIORITY + rank)


def action_of(traffic: TrafficClass) -> tuple[str, dict[str, int]]:
    # NSH counts service paths from 1, and its index falls by one for each decided function.
    path = traffic.leaf.path
    service_path = (path[0] + 1) << 8 | _FIRST_SERVICE_INDEX - len(path[1:]) if path else 0
    parameters = {"class_id": traffic.id, "service_path": service_path}
    if traffic.verdict in (CORE, DROP):
        return "to_core" if traffic.verdict == CORE else "deny", parameters
    if traffic.service_path and traffic.service_path.exits:
        return "forward", parameters | {"port": traffic.service_path.exits[0]}
    return "forward_by_route", parameters


def _ports(plan: Plan, wiring: Wiring) -> Iterator[Entry]:
    for port in plan.config.topology.ports:
        this_port: Match = (("ingress_port", wiring.switch_port(port), _EXACT),)
        usual, priority = plan.session_level(port.index, OTHER), 1
        if wiring.shares_ports and port.options.vlan:
            this_port, priority = (
                (*this_port, ("vlan", VLAN_PRESENT | port.options.vlan, 0xFFFF)),
                3,
            )
        settings = {
            "port": port.index,
            "routed": int(port.routed),
            "sessions": usual,
            "bucket_mask": plan.steering.buckets - 1,
            "hash_seed": plan.steering.seed,
        }
        yield Entry("ports", this_port, "admit", settings, priority)
        for family in (IPV4, IPV6):
            if (level := plan.session_level(port.index, family)) != usual:
                match = (*this_port, ("family", family, 0xFF))
                yield Entry("ports", match, "admit", settings | {"sessions": level}, priority + 1)
