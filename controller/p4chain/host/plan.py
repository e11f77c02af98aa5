"""The part of a plan that says how the ports share a machine with its kernel."""

from __future__ import annotations

from collections.abc import Collection, Iterator

from p4chain.base.addresses import Address, Network
from p4chain.base.layout import TCP, UDP
from p4chain.compiler.worker_plan import selectors
from p4chain.config.chains import Config
from p4chain.functions.kinds import (
    services_of,
)
from p4chain.functions.pools import DYNAMIC_PORTS
from p4chain.host.devices import full_name
from p4chain.match import values
from p4chain.match.values import Values
from p4chain.ports.topology import MAX_MTU, Port
from p4chain.proto import values as messages
from p4chain.proto.host_pb2 import Claim, Host, HostPort, HostRoute

_ESP_PADDING = 3
_EPHEMERAL_PORTS = 32768, 60999  # Linux's, unless it is told otherwise
# Peers expect these daemons to send from their own port: OpenVPN, L2TP, RADIUS, STUN, IKE and SIP.
_DAEMON_PORTS = 1194, 1701, 1812, 1813, 3478, 4500, 5060
_HOSTS_PORTS = values.merged([_EPHEMERAL_PORTS, *values.one_of(*_DAEMON_PORTS)])


def host_plan(
    config: Config,
    holder: Host.Holder,
    interfaces: Collection[str] = (),
    *,
    is_fenced: bool = False,
) -> Host:
    """`interfaces` are those of the ports' devices that the kernel has."""
    ports = [_port(config, port, interfaces) for port in config.topology.ports]
    return Host(holder=holder, is_fenced=is_fenced, ports=ports, claims=_claims(config))


def _port(config: Config, port: Port, interfaces: Collection[str]) -> HostPort:
    options = port.options
    return HostPort(
        index=port.index,
        name=port.name,
        device=full_name(options.device) or port.name,
        interface=options.device if options.device in interfaces else "",
        vlan=options.vlan,
        mac=options.mac,
        mtu=options.mtu,
        driver=options.driver,
        addresses=map(messages.network, options.address),
        routes=[
            HostRoute(
                network=messages.network(network),
                gateway=messages.address(gateway) if gateway else None,
                added_bytes=added,
            )
            for network, gateway, added in _routes(config, port)
        ],
        tunnelled=[s for t in config.tunnels if t.port == port.index for s in selectors(t)],
    )


def _routes(config: Config, port: Port) -> Iterator[tuple[Network, Address | None, int]]:
    """Each with the bytes that a tunnel adds. The gateways come last, as they need the others."""
    routes = {r.network: (r.gateway, 0) for r in config.topology.routes if r.port == port.index}
    for tunnel in (tunnel for tunnel in config.tunnels if tunnel.port == port.index):
        added = MAX_MTU - tunnel.inner_mtu(MAX_MTU) + _ESP_PADDING
        for family, _, _, *far in tunnel.selectors:
            for value, mask in values.prefixes(values.between(*far), 128):
                network = Network(Address(family, value), mask.bit_count())
                if (route := config.topology.route(network.address, port.index)) and route.gateway:
                    routes[network] = route.gateway, added
    yield from sorted(((net, *way) for net, way in routes.items()), key=lambda r: r[1] is not None)


def _claims(config: Config) -> Iterator[Claim]:
    """The addresses that functions use, and their ports there."""
    pools: dict[Address, list[tuple[int, int]]] = {tunnel.local: [] for tunnel in config.tunnels}
    services: dict[tuple[Address, int], list[int]] = {}
    for own in config.pools:
        for address in own.addresses:
            pools.setdefault(address, []).append(own.ports)
    for offered in (service for function in config.functions for service in services_of(function)):
        for protocol, (address, port) in offered.at(config.own_addresses):
            pools.setdefault(address, [])
            services.setdefault((address, protocol), []).append(port)
    of_ports = {net.address for port in config.topology.ports for net in port.options.address}
    for address, ranges in pools.items():
        pool, kept, spare = _shared(values.merged(ranges))
        tcp, udp = (values.one_of(*services.get((address, p), ())) for p in (TCP, UDP))
        yield Claim(
            address=messages.address(address),
            is_ports=address in of_ports,
            tcp_services=messages.intervals(tcp),
            udp_services=messages.intervals(udp),
            pool=messages.intervals(pool),
            kept=messages.intervals(kept),
            first_spare=spare[0],
            last_spare=spare[1],
        )


def _shared(pool: Values) -> tuple[Values, Values, tuple[int, int]]:
    """How a pool shares its ports if the kernel has its address too.

    Gives the pool's ports, those that it gives up, and the spare ones; see `Claim`.
    """

    def size(ports: Values) -> int:
        return sum(last - first + 1 for first, last in ports)

    left = values.intersection(pool, values.complement(_HOSTS_PORTS, 16))
    if 2 * size(left) >= size(pool):
        return left, values.intersection(pool, _HOSTS_PORTS), _EPHEMERAL_PORTS
    # Whoever has chosen mostly ephemeral ports has left many others.
    free = values.intersection(values.complement(pool, 16), values.between(*DYNAMIC_PORTS))
    return pool, (), max(free, key=lambda own: own[1] - own[0])
