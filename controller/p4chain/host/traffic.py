"""Which packets on a routed port are surely the kernel's. The guard and nftables pass just these.

What is in doubt goes to the cores, which hand it back if it turns out to be the kernel's.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

from p4chain.base.addresses import Network
from p4chain.base.layout import IPV4, IPV6, TCP, UDP
from p4chain.host import routes as routing
from p4chain.host.routes import Route
from p4chain.match import values
from p4chain.match.values import Values
from p4chain.proto import values as messages
from p4chain.proto.host_pb2 import Claim, Host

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
    plan: Host, routes: Sequence[Route], ports: Collection[int], forwarding: Collection[int]
) -> dict[int, HostTraffic]:
    """`ports` are the indexes of the ports' interfaces, and `forwarding` the kernel's families."""
    traffic = {}
    for family in (IPV4, IPV6):
        local = routing.local_addresses(routes, family, routing.LOCAL, routing.ANYCAST)
        spans = [*local, *routing.local_addresses(routes, family, routing.BROADCAST)]
        spans += [network.span for network in _NEVER_ROUTED if network.family == family]
        if family in forwarding:
            spans += _behind_other_interfaces(plan, routes, ports, family)
        claims = [claim for claim in plan.claims if claim.address.family == family]
        traffic[family] = HostTraffic(
            _without(values.merged(spans), claims),
            {
                messages.read_address(c.address).value: _free_ports(c)
                for c in shared_claims(claims, routes)
            },
            _without(local, (claim for claim in claims if not claim.is_ports)),
        )
    return traffic


def shared_claims(claims: Iterable[Claim], routes: Sequence[Route]) -> list[Claim]:
    """Those for an address that the kernel has too."""
    local = {f: routing.local_addresses(routes, f, routing.LOCAL) for f in (IPV4, IPV6)}
    addresses = ((claim, messages.read_address(claim.address)) for claim in claims)
    return [claim for claim, (family, value) in addresses if values.holds(local[family], value)]


def _free_ports(claim: Claim) -> dict[int, Values]:
    # Unless it is a port's, the address may have come after sessions have taken any of its ports.
    kept = () if claim.is_ports else messages.read_intervals(claim.kept)
    pool = [*messages.read_intervals(claim.pool), *kept]
    return {
        protocol: values.complement(values.merged([*pool, *messages.read_intervals(services)]), 16)
        for protocol, services in ((TCP, claim.tcp_services), (UDP, claim.udp_services))
    }


def _without(spans: Values, claims: Iterable[Claim]) -> Values:
    taken = (Network.host(messages.read_address(claim.address)).span for claim in claims)
    return values.intersection(spans, values.complement(values.merged(taken), 128))


def _behind_other_interfaces(
    plan: Host, routes: Sequence[Route], ports: Collection[int], family: int
) -> Values:
    """The longest prefix wins, and the chain file's among equals. A default route never does."""
    leads_elsewhere = {
        network: route.kind == routing.UNICAST and route.ifindex not in ports
        for network, route in routing.best_routes(routes, routing.MAIN_TABLE).items()
        if network.length
    }
    for port in plan.ports:
        leads_elsewhere |= {messages.read_network(own.network): False for own in port.routes}
    return routing.by_longest_prefix(leads_elsewhere, family).get(True, ())
