"""Which packets on a routed port are surely the kernel's. The guard and nftables pass just these.

What is in doubt goes to the cores, which hand it back if it turns out to be the kernel's.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence
from typing import Any, NamedTuple

from p4chain.addresses import Address, Network
from p4chain.host import routes as routing
from p4chain.host.routes import Route
from p4chain.layout import IPV4, IPV6, TCP, UDP
from p4chain.match import values
from p4chain.match.values import Values

Json = dict[str, Any]

_NEVER_ROUTED = [*map(Network.parse, ("224.0.0.0/4", "255.255.255.255", "ff00::/8", "fe80::/10"))]


class HostTraffic(NamedTuple):
    """For one family."""

    # Destinations: the host's addresses, groups, and the networks behind its other interfaces.
    whole: Values
    # The host's addresses that a function uses too. Pings are the host's, and these ports.
    shared: dict[int, dict[int, Values]]
    # The addresses for which the kernel answers ARP or neighbour discovery.
    resolved: Values


def host_traffic(
    plan: Json, routes: Sequence[Route], ports: Collection[int], forwarding: Collection[int]
) -> dict[int, HostTraffic]:
    """`ports` are the indexes of the ports' interfaces, and `forwarding` the kernel's families."""
    traffic = {}
    for family in (IPV4, IPV6):
        local = routing.local_addresses(routes, family, routing.LOCAL, routing.ANYCAST)
        spans = [*local, *routing.local_addresses(routes, family, routing.BROADCAST)]
        spans += [network.span for network in _NEVER_ROUTED if network.family == family]
        if family in forwarding:
            spans += _behind_other_interfaces(plan, routes, ports, family)
        claims = {value: used for f, value, *used in plan["claims"] if f == family}
        of_ports = {Network.parse(a).address for port in plan["ports"] for a in port["addresses"]}
        shared = {
            value: {
                protocol: values.complement(values.merged(map(tuple, own)), 16)
                for protocol, own in zip((TCP, UDP), used, strict=True)
            }
            for value, used in claims.items()
            if values.holds(local, value)
        }
        traffic[family] = HostTraffic(
            _without(values.merged(spans), family, claims),
            shared,
            _without(local, family, (v for v in claims if Address(family, v) not in of_ports)),
        )
    return traffic


def _without(spans: Values, family: int, addresses: Iterable[int]) -> Values:
    taken = values.merged(Network.host(Address(family, value)).span for value in addresses)
    return values.intersection(spans, values.complement(taken, 128))


def _behind_other_interfaces(
    plan: Json, routes: Sequence[Route], ports: Collection[int], family: int
) -> Values:
    """The longest prefix wins, and the chain file's among equals. A default route never does."""
    leads_elsewhere = {
        network: route.kind == routing.UNICAST and route.ifindex not in ports
        for network, route in routing.best_routes(routes, routing.MAIN_TABLE).items()
        if network.length
    }
    for port in plan["ports"]:
        leads_elsewhere |= {Network.parse(network): False for network, *_ in port["routes"]}
    return routing.by_longest_prefix(leads_elsewhere, family).get(True, ())
