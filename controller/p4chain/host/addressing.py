"""Gives the kernel the ports' addresses and routes that it lacks, and takes them back.

They are known by their marks, so a data plane also takes back what a killed one has left.
"""

from __future__ import annotations

import contextlib
import time
from collections.abc import Iterable, Iterator, Sequence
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
_GRACE_SECONDS = 5


class Addressing:
    """An address that the host has set itself is left to it for a while when it goes.

    The host usually sets it again, as on a new interface, and ifupdown gives up if it is there.
    """

    def __init__(self) -> None:
        self._hosts: dict[Address, float | None] = {}  # when each was first missed
        self.is_waiting = False

    def follow(self, ports: Iterable[tuple[Json, HostPort]], routes: Sequence[Route]) -> None:
        """Each port comes with its link."""
        self.is_waiting = False
        for link, port in ports:
            wanted = [*map(messages.read_network, port.addresses)]
            due = [network for network in wanted if not self._awaits(link, network.address)]
            self.is_waiting |= due != wanted
            _change(link, [*_address_changes(link, due), *_route_changes(link, port, routes)])

    def _awaits(self, link: Json, address: Address) -> bool:
        present = [own for net, own in addresses_of(link).items() if net.address == address]
        if any(own.get("metric") != _LAST_RESORT for own in present):
            self._hosts[address] = None
        if present or address not in self._hosts:
            return False
        self._hosts[address] = missed = self._hosts[address] or time.monotonic()
        return time.monotonic() < missed + _GRACE_SECONDS


def _change(link: Json, changes: Sequence[Sequence[str]]) -> None:
    with _keeping_secondary_addresses(link["ifname"], changes):
        for change in changes:
            # A kernel with IPv6 switched off refuses those, and needs none.
            kernel.run_tool("ip", *change, "dev", link["ifname"], may_fail=True)


def take_back(link: Json, routes: Sequence[Route]) -> None:
    _change(link, [*_address_changes(link, []), *_route_changes(link, HostPort(), routes)])


@contextlib.contextmanager
def _keeping_secondary_addresses(name: str, changes: Sequence[Sequence[str]]) -> Iterator[None]:
    """Linux would delete the host's later addresses in a subnet along with ours."""
    setting = f"ipv4/conf/{name}/promote_secondaries"
    with contextlib.ExitStack() as undo:
        if any(own[:2] == ["address", "delete"] for own in changes) and not kernel.setting(setting):
            kernel.set_setting(setting, 1)
            undo.callback(kernel.set_setting, setting, 0)
        yield


def _address_changes(link: Json, wanted: Sequence[Network]) -> Iterator[list[str]]:
    present, kept = addresses_of(link), set[Address]()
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
