"""Gives the kernel the ports' addresses and routes that it lacks, and takes them back.

They are known by their marks, so a data plane also takes back what a killed one has left.
"""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Sequence
from typing import Any

from p4chain.base.addresses import Address, Network
from p4chain.base.layout import IPV6
from p4chain.host import kernel
from p4chain.host.links import addresses_of
from p4chain.host.routes import MAIN_TABLE, OWN_PROTOCOL, UNICAST, Route
from p4chain.proto import values as messages
from p4chain.proto.host_pb2 import HostPort

Json = dict[str, Any]

# Worse than any route that the host has set up for itself. It also marks our addresses.
_LAST_RESORT = 60000


def address(link: Json, port: HostPort, routes: Sequence[Route]) -> None:
    changes = [*_address_changes(link, port), *_route_changes(link, port, routes)]
    with _keeping_secondary_addresses(link["ifname"], changes):
        for change in changes:
            # A kernel with IPv6 switched off refuses those, and needs none.
            kernel.run_tool("ip", *change, "dev", link["ifname"], may_fail=True)


def take_back(link: Json, routes: Sequence[Route]) -> None:
    address(link, HostPort(), routes)


@contextlib.contextmanager
def _keeping_secondary_addresses(name: str, changes: Sequence[Sequence[str]]) -> Iterator[None]:
    """Linux would delete the host's later addresses in a subnet along with ours."""
    setting = f"ipv4/conf/{name}/promote_secondaries"
    with contextlib.ExitStack() as undo:
        if any(own[:2] == ["address", "delete"] for own in changes) and not kernel.setting(setting):
            kernel.set_setting(setting, 1)
            undo.callback(kernel.set_setting, setting, 0)
        yield


def _address_changes(link: Json, port: HostPort) -> Iterator[list[str]]:
    present, wanted = addresses_of(link), [*map(messages.read_network, port.addresses)]
    kept = set[Address]()
    for network, details in present.items():
        if details.get("metric") == _LAST_RESORT and network not in wanted:
            yield ["address", "delete", str(network)]
        else:
            kept.add(network.address)
    for network in (network for network in wanted if network.address not in kept):
        options = ["noprefixroute", "metric", str(_LAST_RESORT)]
        yield ["address", "add", str(network), *options, *["nodad"] * (network.family == IPV6)]


def _route_changes(link: Json, port: HostPort, routes: Sequence[Route]) -> Iterator[list[str]]:
    here = [r for r in routes if r.ifindex == link["ifindex"] and r.table == MAIN_TABLE]
    connected = {r.network for r in here if r.kind == UNICAST and r.is_direct and not r.is_own}
    present = {(route.network, route.gateway, route.mtu) for route in here if route.is_own}
    mtu = min(link["mtu"], port.mtu or link["mtu"])
    wanted: list[tuple[Network, Address | None, int]] = []
    for route in port.routes:
        network = messages.read_network(route.network)
        gateway = messages.read_address(route.gateway) if route.HasField("gateway") else None
        if gateway or network not in connected:
            wanted.append((network, gateway, route.added_bytes and mtu - route.added_bytes))
    missing = [route for route in wanted if route not in present and "UP" in link["flags"]]
    for verb, chosen in (("delete", present - set(wanted)), ("prepend", missing)):
        for network, gateway, size in chosen:
            words = ["route", verb, str(network), "protocol", str(OWN_PROTOCOL)]
            words += ["via", str(gateway), "onlink"] if gateway else []
            yield [*words, "metric", str(_LAST_RESORT), *["mtu", str(size)] * bool(size)]
