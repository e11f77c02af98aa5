"""The part of a plan that says how the ports share a machine with its kernel."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from typing import Literal

from p4chain.addresses import Address, Network
from p4chain.config.chains import Config
from p4chain.config.ports import MAX_MTU, Port
from p4chain.functions.base import Json
from p4chain.layout import TCP, UDP
from p4chain.match import values
from p4chain.runtime.devices import full_name

# Who has the ports' devices: this data plane, a switch on the same machine, or one elsewhere.
Holder = Literal["data plane", "local switch", "remote switch"]

_ESP_PADDING = 3


def host_plan(
    config: Config, holder: Holder, interfaces: Collection[str] = (), *, is_fenced: bool = False
) -> Json:
    """`interfaces` are those of the ports' devices that the kernel has."""
    return {
        "holder": holder,
        "is_fenced": is_fenced,
        "ports": [_port(config, port, interfaces) for port in config.topology.ports],
        "claims": [(*address, used[TCP], used[UDP]) for address, used in _claims(config).items()],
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


def _claims(config: Config) -> dict[Address, dict[int, list[tuple[int, int]]]]:
    """The addresses that functions use, and their ports there."""
    claims: dict[Address, dict[int, list[tuple[int, int]]]] = {}

    def at(address: Address) -> dict[int, list[tuple[int, int]]]:
        return claims.setdefault(address, {TCP: [], UDP: []})

    for pool in config.pools:
        for used in (ports for address in pool.addresses for ports in at(address).values()):
            used.append(pool.ports)
    for offered in (service for function in config.functions for service in function.services):
        for protocol, (address, port) in offered.at(config.own_addresses):
            at(address)[protocol].append((port, port))
    for tunnel in config.tunnels:
        at(tunnel.local)
    return claims
