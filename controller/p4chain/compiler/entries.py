"""A plan as table entries, by the names in the P4 source."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from p4chain.base.addresses import Address
from p4chain.base.layout import IPV4, IPV6, MAX_PORTS, NO_PORT, OTHER, VLAN_PRESENT, constant
from p4chain.compiler.bucket_map import BucketMap, CoreId
from p4chain.compiler.numbering import TOP_PRIORITY
from p4chain.compiler.plan import CORE, DROP, Plan, TrafficClass, is_plain
from p4chain.compiler.steering import RoleRule
from p4chain.match import ternary, values
from p4chain.match.boxes import boxes_of
from p4chain.match.ternary import Match
from p4chain.match.tree import within
from p4chain.match.values import Values
from p4chain.pipeline.traffic import ELEMENT_EXIT, ELEMENT_PORT, FIRST_WORKER_EXIT, WORKER_EXITS
from p4chain.ports.topology import Port

_EXACT = -1
_FIRST_SERVICE_INDEX = 255
_FIRST_CORE_MAC = 0x027035000000
_ANY_SIZE = 0xFFFF
_ABOVE_ANY_ROUTE = 130
# In the order of writing, since an epoch in the last one lets the others run.
NEXT_HOP_TABLES = ("neighbours", "next_hops", "interfaces")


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


class Link(NamedTuple):
    mac: int
    takes_any_mac: bool  # as in a replay
    mtu: int
    is_up: bool


@dataclass(frozen=True)
class NextHops:
    """What the workers know of the ports, and of what lies behind them."""

    links: Mapping[int, Link] = field(default_factory=dict)
    macs: Mapping[tuple[int, Address], int] = field(default_factory=dict)  # by port and neighbour
    # By family, the destinations that the host's discard routes or IPsec policy may stop.
    covered: Mapping[int, Values] = field(default_factory=dict)


def entries_of(plan: Plan, wiring: Wiring) -> Iterator[Entry]:
    """The ports come last, so that no packet gets in before the rest is there."""
    for traffic in plan.classes:
        yield from entries_of_class(traffic)
    yield from entries_beside_classes(plan, wiring)


def entries_beside_classes(plan: Plan, wiring: Wiring) -> Iterator[Entry]:
    yield from bucket_entries(plan, wiring, wiring.first_bucket_map.owners, wiring.worker_exits)
    yield from interface_entries(plan, NextHops())
    yield from next_hop_entries(plan, NextHops(), {"next_hops": MAX_PORTS, "neighbours": 0})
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


def interface_entries(plan: Plan, known: NextHops, epoch: int = 0) -> Iterator[Entry]:
    for port in plan.config.topology.ports if plan.has_next_hops else ():
        link = known.links.get(port.index)
        mac = 0 if not port.routed or (link and link.takes_any_mac) else (link or port).mac
        settings = {"vlan": port.options.vlan or 0, "mac": mac, "epoch": epoch}
        yield Entry("interfaces", (("port", port.index, _EXACT),), "set_interface", settings)


def next_hop_entries(plan: Plan, known: NextHops, room: Mapping[str, int]) -> Iterator[Entry]:
    """And those of the neighbours. A packet that finds none of them goes to a core."""
    if not plan.has_next_hops:
        return
    # What is left out for lack of room must never be the exception to an entry that is there.
    ranked = sorted(_ways_out(plan, known), key=lambda entry: -entry.priority)
    yield from ranked[: room["next_hops"]]
    on_link = {e.match[0][1] for e in ranked[: room["next_hops"]] if e.action == "route_on_link"}
    neighbours = [(*hop, mac) for hop, mac in known.macs.items() if hop[0] in on_link]
    for to, (family, address), mac in neighbours[: room["neighbours"]]:
        halves = zip(("dst_high", "dst_low"), divmod(address, 1 << 64), strict=True)
        match = tuple((*pair, _EXACT) for pair in (("to", to), ("family", family), *halves))
        yield Entry("neighbours", match, "set_neighbour", {"mac": mac})


def _ways_out(plan: Plan, known: NextHops) -> Iterator[Entry]:
    for port in (port for port in plan.config.topology.ports if port.index in plan.forwards_to):
        link = known.links.get(port.index)
        if is_plain(port):
            yield _bridge(port, _ANY_SIZE)
        elif link and link.is_up:
            yield from (
                _routes(plan, port, link, known) if port.routed else [_bridge(port, link.mtu)]
            )


def _bridge(port: Port, mtu: int) -> Entry:
    settings = {"vlan": port.options.vlan or 0, "mtu": mtu}
    return Entry(
        "next_hops", (("to", port.index, _EXACT),), "bridge", settings, _ABOVE_ANY_ROUTE + 1
    )


def _routes(plan: Plan, port: Port, link: Link, known: NextHops) -> Iterator[Entry]:
    settings = {"vlan": port.options.vlan or 0, "mtu": link.mtu, "src_mac": link.mac}

    def towards(family: int, destinations: Values) -> Iterator[Match]:
        head = ("to", port.index, _EXACT), ("family", family, 0xFF)
        for value, mask in values.prefixes(destinations, 128):
            yield (*head, ("dst", value, mask)) if mask else head

    for family in (IPV4, IPV6):
        routes = [
            route
            for route in plan.config.topology.routes
            if route.port == port.index and route.network.family == family
        ]
        own = (network.span for network in plan.config.own_networks if network.family == family)
        excepted = values.intersection(
            values.merged([*own, *known.covered.get(family, ())]),
            values.merged(route.network.span for route in routes),
        )
        for match in towards(family, excepted):
            yield Entry("next_hops", match, "punt", {}, _ABOVE_ANY_ROUTE)
        for network, _, gateway in routes:
            (match,), priority = towards(family, (network.span,)), network.length + 1
            if gateway is None:
                yield Entry("next_hops", match, "route_on_link", settings, priority)
            elif mac := known.macs.get((port.index, gateway)):
                yield Entry("next_hops", match, "route_via", settings | {"dst_mac": mac}, priority)
            else:
                yield Entry("next_hops", match, "punt", {}, priority)
