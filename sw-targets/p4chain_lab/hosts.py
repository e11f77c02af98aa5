"""The hosts that a chain file implies: one behind each port, and one for each server."""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field

from p4chain.base.addresses import Address, Network
from p4chain.base.errors import InputError
from p4chain.base.layout import NO_PORT, TCP
from p4chain.config.chains import Config
from p4chain.ports.topology import LINK_LOCAL, Port

MAX_SERVERS = 64
_WIRE_NETWORKS = ("192.0.2.{}/24", "2001:db8:ffff::{}/64")


@dataclass
class Host:
    name: str
    port: Port
    addresses: list[Network]
    gateways: list[Address]
    # The protocols and ports that it answers on.
    services: set[tuple[int, int]] = field(default_factory=lambda: {(TCP, 80)})
    servers: list[Host] = field(default_factory=list)  # on its side of the port

    def is_on_link(self, address: Address) -> bool:
        return any(network.holds(address) for network in self.addresses)


def unused_name(wanted: str, config: Config) -> str:
    while wanted in config.topology.ids:
        wanted += "_"
    return wanted


def plan_hosts(config: Config) -> list[Host]:
    """One for each port, in order."""
    hosts = [
        _router_peer(config, port) if port.routed else _wire_end(config, port)
        for port in config.topology.ports
    ]
    by_address = {net.address: host for host in hosts for net in host.addresses}
    numbers = defaultdict[str, Iterator[int]](lambda: itertools.count(1))
    for function in config.translators:
        kind = function.server_noun
        checked = [(TCP, function.health_port)] if function.health_port else []
        for protocol, (address, port) in function.servers:
            way = function.place.exit_towards(next(iter(function.place.exits)), address)
            if way == NO_PORT or any(net.holds(address) for net in config.own_networks):
                continue
            if address not in by_address:
                name = unused_name(f"{kind}{next(numbers[kind])}", config)
                by_address[address] = _server(name, address, hosts[way])
            by_address[address].services |= {(protocol, port), *checked}
        if sum(len(host.servers) for host in hosts) > MAX_SERVERS:
            cause = f"the lab builds at most {MAX_SERVERS} servers"
            raise InputError(cause, "try it with fewer", function.where)
    return hosts


def _server(name: str, address: Address, peer: Host) -> Host:
    """One that is not on the port's link is reached through the port's host."""
    shared = [net for net in peer.port.options.address or peer.addresses if net.holds(address)]
    if shared and peer.port.routed:
        gateways = [shared[0].address]
    else:
        gateways = [n.address for n in peer.addresses if n.family == address.family][:1]
    own = Network(address, shared[0].length) if shared else Network.host(address)
    peer.servers.append(server := Host(name, peer.port, [own], gateways))
    return server


def _wire_addresses(index: int) -> list[Network]:
    return [Network.parse(form.format(index + 1)) for form in _WIRE_NETWORKS]


def _wire_end(config: Config, port: Port) -> Host:
    pairs = [pair for chain in config.chains for pair in chain.exits.items()]
    peers = [b if a == port.index else a for a, b in pairs if a != b and port.index in (a, b)]
    gateways = [net.address for peer in peers[:1] for net in _wire_addresses(peer or 0)]
    return Host(port.name, port, _wire_addresses(port.index), gateways)


def _router_peer(config: Config, port: Port) -> Host:
    """It is every gateway on the port, or else takes each network's first free address."""
    options = port.options
    next_hops = list(dict.fromkeys([*options.gateway, *options.routes.values()]))
    addresses = []
    for network in options.address:
        own = [hop for hop in next_hops if network.holds(hop)] or _free_address(config, network)
        addresses += [Network(address, network.length) for address in own]
    addresses += [
        Network(hop, LINK_LOCAL[hop.family].length)
        for hop in next_hops
        if all(hop != network.address for network in addresses)
    ]
    gateways = {network.family: network.address for network in reversed(options.address)}
    return Host(port.name, port, addresses, list(gateways.values()))


def _free_address(config: Config, network: Network) -> list[Address]:
    used = {service.endpoint.address for service in config.fixed_endpoints}
    step = 1 << (128 - network.address.bits)
    first, last = network.span
    # Only the smallest networks can use their first and last addresses.
    margin = step * (network.address.bits - network.length > 1)
    candidates = (
        Address(network.family, n) for n in range(first + margin, last + 1 - margin, step)
    )
    free = (
        address
        for address in candidates
        if address not in used and not any(net.holds(address) for net in config.own_networks)
    )
    return list(itertools.islice(free, 1))
