"""Ports and the routes between them."""

from __future__ import annotations

import itertools
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Literal, NamedTuple

from pydantic import BeforeValidator, Field

from p4chain.base.addresses import Address, Network, parse_mac
from p4chain.base.document import Node
from p4chain.base.errors import InputError, Location, quoted
from p4chain.base.layout import IPV4, IPV6, MAX_PORTS, NO_PORT, constant
from p4chain.base.options import AddressText, Lowered, NetworkText, OneOrMore, Options, parsed_by
from p4chain.match import values
from p4chain.match.fields import OwnFields
from p4chain.match.parser import KEYWORDS, Expression, parse_expression
from p4chain.match.tree import Test, Tree, all_of, any_of, equals
from p4chain.match.values import Values

LINK_LOCAL = {IPV4: Network.parse("169.254.0.0/16"), IPV6: Network.parse("fe80::/10")}
MAX_ROUTES = constant("MAX_ROUTES")
MAX_ID = constant("SWITCH_PORT_FIRST_CORE") - 1
MAX_MTU = 65000
_DEFAULT_MAC = 0x027034000000


class PortOptions(Options):
    device: str = ""
    address: OneOrMore[NetworkText] = []
    gateway: OneOrMore[AddressText] = []
    routes: Annotated[dict[NetworkText, AddressText], BeforeValidator(lambda v: v or {})] = {}
    vlan: int | None = Field(None, ge=1, le=4094)
    mtu: int | None = Field(None, ge=68, le=MAX_MTU)
    id: int | None = Field(None, ge=0, le=MAX_ID)
    mac: Annotated[int | None, parsed_by(parse_mac)] = None
    driver: Annotated[Literal["auto", "xdp", "packet"], Lowered] = "auto"
    guard: bool = True


class Route(NamedTuple):
    network: Network
    port: int
    gateway: Address | None


@dataclass(frozen=True)
class Port:
    index: int  # its number in the key
    name: str
    switch_id: int  # its own
    link_id: int  # the same, unless it is a further VLAN of another port's link
    options: PortOptions
    where: Location

    @property
    def routed(self) -> bool:
        return bool(self.options.address)

    @property
    def mac(self) -> int:
        """A live port that has a device of our own takes that one's address."""
        return self.options.mac or _DEFAULT_MAC + 1 + self.index


@dataclass(frozen=True)
class Topology:
    ports: tuple[Port, ...]
    routes: tuple[Route, ...]  # longest prefix first
    fields: OwnFields  # what the pipeline lets rules test beyond the usual

    @cached_property
    def ids(self) -> dict[str, int]:
        return {port.name.lower(): port.index for port in self.ports}

    def parse(self, expression: str) -> Expression:
        return parse_expression(expression, self.ids, self.fields, self._reverse_path)

    def _reverse_path(self, is_loose: bool) -> Tree:
        parts = []
        for family in (IPV4, IPV6):
            taken: Values = ()
            behind: dict[int, list[tuple[int, int]]] = {}
            routes = (route for route in self.routes if route.network.family == family)
            for _, equally_long in itertools.groupby(routes, lambda route: route.network.length):
                free, spans = values.complement(taken, 128), list(taken)
                for route in equally_long:
                    spans.append(span := route.network.span)
                    behind.setdefault(route.port, []).extend(values.intersection(free, (span,)))
                taken = values.merged(spans)
            own = (all_of(equals("port", p), Test("src", values.merged(behind[p]))) for p in behind)
            sources = Test("src", taken) if is_loose else any_of(*own)
            parts.append(all_of(equals("family", family), sources))
        return any_of(*parts)

    def route(self, address: Address, by_port: int | None = None) -> Route | None:
        for route in self.routes:
            if route.network.holds(address) and by_port in (None, route.port):
                return route
        return None

    def port_towards(self, address: Address) -> int:
        route = self.route(address)
        return route.port if route else NO_PORT

    def name_of(self, index: int) -> str:
        return self.ports[index].name if index < len(self.ports) else "nowhere"


def read_topology(node: Node, fields: OwnFields) -> Topology:
    if node.kind != "map" or not 0 < len(node.children) <= MAX_PORTS:
        raise InputError(
            f"'ports' must name 1 to {MAX_PORTS} ports", "write 'lan: {}' under it", node.where
        )
    options = {str(name): PortOptions.read(child) for name, child in node.children.items()}
    free_ids = (n for n in range(MAX_ID) if all(given.id != n for given in options.values()))
    ports: list[Port] = []
    for name, given in options.items():
        is_free = given.id is not None and all(p.switch_id != given.id for p in ports)
        switch_id = given.id if is_free and given.id is not None else next(free_ids)
        on_device = (p.link_id for p in ports if given.device and p.options.device == given.device)
        link_id = next(on_device, switch_id) if given.id is None else given.id
        port = Port(len(ports), name, switch_id, link_id, given, node.at(name).where)
        _check_port(port, ports, node.at(name))
        ports.append(port)
    routes: dict[Network, Route] = {}
    for port in ports:
        for route, where in _routes_of(port, node.at(port.name)):
            if routes.setdefault(route.network, route) != route:
                other = ports[routes[route.network].port].name
                raise InputError(
                    f"port {other} already has a route to {route.network}", "keep one", where
                )
            if len(routes) > MAX_ROUTES:
                raise InputError(f"more than {MAX_ROUTES} routes", "use wider networks", where)
    longest_first = sorted(routes.values(), key=lambda route: -route.network.length)
    return Topology(tuple(ports), tuple(longest_first), fields)


def _check_port(port: Port, earlier: list[Port], node: Node) -> None:
    name, options = port.name, port.options
    is_word = name.isascii() and name.replace("-", "_").isidentifier() and len(name) <= 32
    if not is_word or name.lower() in KEYWORDS:
        raise InputError(
            f"{quoted(name)} cannot be a port's name",
            "use a word of up to 32 letters, digits, '_' and '-' that is no keyword of expressions",
            port.where,
        )
    for other in earlier:
        if other.options.device == options.device != "" and other.options.driver != options.driver:
            cause = f"ports {other.name} and {name} share a device, but not its driver"
            raise InputError(cause, "give both the same", node.at("driver").where)
        same_vlan = other.options.vlan == options.vlan
        for what, clashes in (
            ("name", other.name.lower() == name.lower()),
            ("device", same_vlan and other.options.device == options.device != ""),
            ("id", same_vlan and other.link_id == port.link_id),
        ):
            if clashes:
                raise InputError(
                    f"ports {other.name} and {name} have the same {what}",
                    "give each its own" + (", or its own vlan" if what != "name" else ""),
                    node.at(what).where,
                )
    if (options.mtu or 1280) < 1280 and any(net.family == IPV6 for net in options.address):
        raise InputError("IPv6 needs an MTU of at least 1280", "raise it", node.at("mtu").where)


def _routes_of(port: Port, node: Node) -> list[tuple[Route, Location]]:
    options = port.options
    result = [
        (Route(network.prefix, port.index, None), node.at("address", position).where)
        for position, network in enumerate(options.address)
        if not (network.family == IPV6 and LINK_LOCAL[IPV6].holds(network.address))
    ]
    indirect = [
        (Network(Address(gateway.family, 0), 0), gateway, node.at("gateway", position).where)
        for position, gateway in enumerate(options.gateway)
    ]
    for spelled, child in node.at("routes").children.items() if options.routes else ():
        network = Network.parse(str(spelled))
        indirect.append((network.prefix, options.routes[network], child.where))
    for network, gateway, where in indirect:
        own = [net for net in options.address if net.family == network.family]
        if not own or gateway.family != network.family:
            raise InputError(
                f"the route to {network} needs a gateway and a port address of its own family",
                f"give port {port.name} such an address, or remove the route",
                where,
            )
        if not any(net.holds(gateway) for net in (*own, LINK_LOCAL[gateway.family])):
            raise InputError(
                f"the gateway {gateway} is in none of port {port.name}'s networks",
                f"check it against {own[0]}",
                where,
            )
        result.append((Route(network, port.index, gateway), where))
    return result
