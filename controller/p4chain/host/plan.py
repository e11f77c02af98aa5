"""The part of a plan that says how the ports share a machine with its kernel."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from typing import Literal

from p4chain.base.addresses import Address, Network
from p4chain.base.layout import TCP, UDP
from p4chain.config.chains import Config
from p4chain.functions.base import Json
from p4chain.functions.kinds import (
    services_of,
)
from p4chain.functions.pools import DYNAMIC_PORTS
from p4chain.host.devices import full_name
from p4chain.match import values
from p4chain.match.values import Values
from p4chain.ports.topology import MAX_MTU, Port

# Who has the ports' devices: this data plane, a switch on the same machine, or one elsewhere.
Holder = Literal["data plane", "local switch", "remote switch"]

_ESP_PADDING = 3
_EPHEMERAL_PORTS = 32768, 60999  # Linux's, unless it is told otherwise
# Peers expect these daemons to send from their own port: OpenVPN, L2TP, RADIUS, STUN, IKE and SIP.
_DAEMON_PORTS = 1194, 1701, 1812, 1813, 3478, 4500, 5060
_HOSTS_PORTS = values.merged([_EPHEMERAL_PORTS, *values.one_of(*_DAEMON_PORTS)])


def host_plan(
    config: Config, holder: Holder, interfaces: Collection[str] = (), *, is_fenced: bool = False
) -> Json:
    """`interfaces` are those of the ports' devices that the kernel has."""
    return {
        "holder": holder,
        "is_fenced": is_fenced,
        "ports": [_port(config, port, interfaces) for port in config.topology.ports],
        "claims": [*_claims(config)],
    }


def _port(config: Config, port: Port, interfaces: Collection[str]) -> Json:
    device = port.options.device
    return port.options.model_dump(include={"vlan", "mac", "mtu", "driver"}) | {
        "device": full_name(device) or port.name,
        "interface": device if device in interfaces else "",
        "index": port.index,
        "name": port.name,
        "addresses": [str(network) for network in port.options.address],
        "routes": [(str(net), str(via or ""), added) for net, via, added in _routes(config, port)],
        "tunnelled": [s for t in config.tunnels if t.port == port.index for s in t.selectors],
    }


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


def _claims(config: Config) -> Iterator[Json]:
    """The addresses that functions use, and their ports there."""
    pools: dict[Address, list[tuple[int, int]]] = {tunnel.local: [] for tunnel in config.tunnels}
    services: dict[tuple[Address, int], list[int]] = {}
    for pool in config.pools:
        for address in pool.addresses:
            pools.setdefault(address, []).append(pool.ports)
    for offered in (service for function in config.functions for service in services_of(function)):
        for protocol, (address, port) in offered.at(config.own_addresses):
            pools.setdefault(address, [])
            services.setdefault((address, protocol), []).append(port)
    of_ports = {net.address for port in config.topology.ports for net in port.options.address}
    for address, ranges in pools.items():
        yield _shared(values.merged(ranges)) | {
            "family": address.family,
            "address": address.value,
            "is_ports": address in of_ports,
            "services": [values.one_of(*services.get((address, p), ())) for p in (TCP, UDP)],
        }


def _shared(pool: Values) -> Json:
    """How a pool shares its ports if the kernel has its address too.

    It gives up the ports that are `kept`, and the host's other connections move to `spare` ones.
    """

    def size(ports: Values) -> int:
        return sum(last - first + 1 for first, last in ports)

    left = values.intersection(pool, values.complement(_HOSTS_PORTS, 16))
    if 2 * size(left) >= size(pool):
        return {
            "pool": left,
            "kept": values.intersection(pool, _HOSTS_PORTS),
            "spare": _EPHEMERAL_PORTS,
        }
    # Whoever has chosen mostly ephemeral ports has left many others.
    free = values.intersection(values.complement(pool, 16), values.between(*DYNAMIC_PORTS))
    return {"pool": pool, "kept": (), "spare": max(free, key=lambda own: own[1] - own[0])}
