"""The ways that a packet of no session can take, in the order in which they are tried."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from p4chain.base.addresses import Network
from p4chain.base.layout import ARP, ICMP6, IPV4, IPV6, NO_PORT
from p4chain.config.chains import Chain, Config
from p4chain.functions.base import Function
from p4chain.functions.kinds import (
    PacketFunction,
    checks_tcp,
    of_kind,
    services_of,
)
from p4chain.match import values
from p4chain.match.boxes import boxes_of
from p4chain.match.parser import NEIGHBOUR_DISCOVERY, Expression
from p4chain.match.tree import ANY_IP, EVERYTHING, Not, Test, Tree, all_of, any_of, equals, within
from p4chain.ports.topology import LINK_LOCAL, Port

_LINK_TRAFFIC = {
    "arp": equals("family", ARP),
    "nd": all_of(
        equals("family", IPV6), equals("protocol", ICMP6), Test("icmp_type", NEIGHBOUR_DISCOVERY)
    ),
}
_NEVER_ROUTED = (Network.parse("224.0.0.0/3"), Network.parse("ff00::/8"), LINK_LOCAL[IPV6])
# RFC 1812 5.3.7 and RFC 4291 2.5.
_NOWHERE = [*map(Network.parse, ("0.0.0.0", "127.0.0.0/8", "::/127"))]
_NO_SOURCES = [*_NOWHERE, *map(Network.parse, ("224.0.0.0/4", "255.255.255.255", "ff00::/8"))]


@dataclass(frozen=True)
class ServicePath:
    name: str
    condition: Expression
    chain: Chain | None = None
    functions: tuple[Function, ...] = ()
    exits: tuple[int, ...] = ()  # none means by route
    stateful: bool = False
    local: bool = False  # for the box itself
    drop: str = ""
    # If set, it only brings packets to a core, where they take another path. This is their verdict.
    preliminary: str = ""
    drops_invalid: bool = False  # TCP segments that do not fit their session


def service_paths_of(config: Config) -> tuple[ServicePath, ...]:
    ports = config.topology.ports
    service_paths = [
        _preliminary(name := f"tunnel from {t.peer}", t.arrivals, f"must come through the {name}")
        for t in config.tunnels
    ]
    service_paths += [
        service_path
        for port in ports
        if not port.routed
        for service_path in _link_service_paths(config, port)
    ]
    if routed := [port for port in ports if port.routed]:
        service_paths += _local_service_paths(config, routed)
        from_routed = _from(config, (port.index for port in routed))
        condition = Expression.of(all_of(from_routed, Not(ANY_IP)))
        service_paths.append(ServicePath("neither IP nor ARP", condition, drop="not_routable"))
    for chain in config.chains:
        drops = config.sessions.tcp_invalid == "drop" and any(map(checks_tcp, chain.functions))
        for way_out in dict.fromkeys(chain.exits.values()):
            sources = _from(config, (p for p, out in chain.exits.items() if out == way_out))
            condition = Expression.of(all_of(sources, chain.match.tree))
            exits = () if way_out is None else (way_out,)
            if way_out is None and not chain.stateful:
                service_paths += _unrouted(config, chain, condition.tree)
            own = chain, chain.functions, exits, chain.stateful
            service_paths.append(ServicePath(chain.name, condition, *own, drops_invalid=drops))
    return (*service_paths, ServicePath("no chain", Expression.of(EVERYTHING), drop="no_chain"))


def _preliminary(name: str, packets: Tree, verdict: str) -> ServicePath:
    return ServicePath(name, Expression.of(packets), local=True, preliminary=verdict)


def _unrouted(config: Config, chain: Chain, packets: Tree) -> Iterator[ServicePath]:
    """The pipeline would drop these by itself, but only a core can tell their senders."""
    topology = config.topology
    families = {net.family for port in chain.exits for net in topology.ports[port].options.address}
    families -= {route.network.family for route in topology.routes if not route.network.length}
    if families:
        condition = all_of(packets, equals("family", *families), equals("to", NO_PORT))
        yield _preliminary(f"no route in {chain.name}", condition, "dropped (no_route)")


def _from(config: Config, ports: Iterable[int]) -> Tree:
    chosen = set(ports)
    return EVERYTHING if len(chosen) == len(config.topology.ports) else equals("port", *chosen)


def _link_service_paths(config: Config, port: Port) -> Iterator[ServicePath]:
    """ARP and neighbour discovery cross a wire both ways, or nothing else would."""
    outward = [chain for chain in config.chains if port.index in chain.exits]
    inward = [chain for chain in config.chains if port.index in chain.exits.values()]
    peers = {chain.exits[port.index] for chain in outward}
    peers |= {p for chain in inward for p, out in chain.exits.items() if out == port.index}
    exits = tuple(sorted(peer for peer in peers if peer is not None))
    for kind, tree in _LINK_TRAFFIC.items() if exits else ():
        rest = _link_functions(outward or inward, kind, None)
        name = f"{kind} from {port.name}"
        ways: list[tuple[str, Tree, tuple[Function, ...]]] = []
        # What only watches a chain's traffic sees those frames that the chain would take.
        for chain in outward:
            if (match := chain.match.tree) == EVERYTHING:
                rest = _link_functions(outward, kind, chain)
                break
            if boxes_of(all_of(tree, match)):
                ways.append(
                    (f"{name} for {chain.name}", match, _link_functions(outward, kind, chain))
                )
        while ways and ways[-1][2] == rest:
            ways.pop()
        for own, match, functions in (*ways, (name, EVERYTHING, rest)):
            condition = Expression.of(all_of(equals("port", port.index), tree, match))
            yield ServicePath(own, condition, None, functions, exits)


def _link_functions(chains: list[Chain], kind: str, taker: Chain | None) -> tuple[Function, ...]:
    return tuple(
        function
        for chain in chains
        for function in of_kind(PacketFunction, chain.functions)
        if function.sees_link_traffic(kind, own_direction=chain is taker)
    )


def _local_service_paths(config: Config, routed: list[Port]) -> Iterator[ServicePath]:
    from_routed = _from(config, (port.index for port in routed))
    broadcasts = [
        Network(net.address._replace(value=net.span[1]), 32).prefix
        for port in routed
        for net in port.options.address
        if net.family == IPV4 and net.length < 31
    ]
    # A network's first address is that of its routers (RFC 4291 2.6.1, RFC 6164).
    anycasts = [
        Network.host(net.prefix.address)
        for port in routed
        for net in port.options.address
        if net.family == IPV6 and net.length < 127
        if not any(own.holds(net.prefix.address) for own in config.own_networks)
    ]
    groups = any_of(*(within("dst", net) for net in (*_NEVER_ROUTED, *broadcasts, *anycasts)))
    condition = all_of(from_routed, any_of(equals("family", ARP), groups))
    yield ServicePath("link-local", Expression.of(condition), local=True)

    of_ports = [
        net.address for port in routed for net in port.options.address if net.family == IPV4
    ]
    martians = (
        *(within("src", net) for net in (*_NO_SOURCES, *broadcasts, *map(Network.host, of_ports))),
        *(within("dst", net) for net in _NOWHERE),
    )
    yield ServicePath(
        "martians", Expression.of(all_of(from_routed, any_of(*martians))), drop="martian"
    )

    offers = [
        (own, f.place.exits)
        for f in config.functions
        for service in services_of(f)
        for own in service.at(config.own_addresses)
    ]
    claimed = {service.endpoint.address for service, _ in offers}
    for family in (IPV4, IPV6):
        own = values.merged(net.span for net in config.own_networks if net.family == family)
        taken = values.merged(Network.host(a).span for a in claimed if a.family == family)
        if rest := values.intersection(own, values.complement(taken, 128)):
            condition = all_of(from_routed, equals("family", family), Test("dst", rest))
            yield ServicePath("to the box", Expression.of(condition), local=True)
    for address in sorted(a for a in claimed if any(n.holds(a) for n in config.own_networks)):
        services = (
            all_of(
                _from(config, sources),
                equals("protocol", service.protocol),
                equals("dst_port", service.endpoint.port),
            )
            for service, sources in offers
            if service.endpoint.address == address
        )
        condition = all_of(
            from_routed, within("dst", Network.host(address)), Not(any_of(*services))
        )
        yield ServicePath(f"to the box at {address}", Expression.of(condition), local=True)
