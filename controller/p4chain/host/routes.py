"""Reads the kernel's routes. A full Internet table is too large to take through iproute2."""

from __future__ import annotations

import socket
import struct
from collections import defaultdict
from collections.abc import Collection, Hashable, Iterable, Iterator, Mapping
from typing import NamedTuple, TypeVar

from p4chain.base.addresses import Address, Network
from p4chain.base.layout import IPV4, IPV6
from p4chain.host import netlink
from p4chain.match import values
from p4chain.match.values import Values

Label = TypeVar("Label", bound=Hashable)

FAMILIES: dict[int, int] = {socket.AF_INET: IPV4, socket.AF_INET6: IPV6}
MAIN_TABLE, LOCAL_TABLE = 254, 255
UNICAST, LOCAL, BROADCAST, ANYCAST = 1, 2, 3, 4
BLACKHOLE, UNREACHABLE, PROHIBIT, THROW = 6, 7, 8, 9
OWN_PROTOCOL = 112  # marks the routes that p4chain adds
_GET_ROUTES, _HEAD = 26, struct.Struct("8B4x")
_DST, _OIF, _GATEWAY, _METRIC, _METRICS, _MULTIPATH, _TABLE, _VIA = 1, 4, 5, 6, 8, 9, 15, 18
_MTU, _DST_AT = 2, 24


class Route(NamedTuple):
    table: int
    network: Network
    kind: int
    metric: int
    ifindex: int
    gateway: Address | None
    is_direct: bool
    is_own: bool
    mtu: int  # 0 for the interface's


def prefix_of(family: int, packed: bytes, length: int) -> Network:
    return Network(Address(family, int.from_bytes(packed.ljust(16, b"\0"))), length).prefix


def _parse(body: bytes) -> Route | None:
    family, length, source_length, tos, _, protocol, _, kind = _HEAD.unpack_from(body)
    if family not in FAMILIES or source_length or tos:
        return None
    found = netlink.attributes(body[_HEAD.size :])
    return Route(
        netlink.number(found[_TABLE]),
        prefix_of(FAMILIES[family], found.get(_DST, b""), length),
        kind,
        netlink.number(found.get(_METRIC, b"")),
        netlink.number(found.get(_OIF) or found.get(_MULTIPATH, b"")[4:8]),
        Address.unpack(found[_GATEWAY]) if _GATEWAY in found else None,
        not found.keys() & {_GATEWAY, _MULTIPATH, _VIA},
        protocol == OWN_PROTOCOL,
        netlink.number(netlink.attributes(found.get(_METRICS, b"")).get(_MTU, b"")),
    )


def _groups() -> Iterator[tuple[Route, list[bytes]]]:
    """Routes that differ only in their addresses, which spares parsing a million of them."""
    groups: defaultdict[tuple[bytes, bytes], list[bytes]] = defaultdict(list)
    for body in netlink.dump(netlink.ROUTING, _GET_ROUTES, bytes(_HEAD.size)):
        # The kernel puts the table first, and then the destination if there is one.
        end = _DST_AT + (body[_DST_AT - 4] - 4 if body[1] else 0)
        groups[body[:_DST_AT], body[end:]].append(body[_DST_AT:end])
    for (head, tail), destinations in groups.items():
        if route := _parse(head + destinations[0] + tail):
            yield route, destinations


def _spread(route: Route, destinations: Iterable[bytes]) -> Iterator[Route]:
    family, length = route.network.family, route.network.length
    return (route._replace(network=prefix_of(family, own, length)) for own in destinations)


def read_routes(ports: Collection[int]) -> list[Route]:
    """`ports` are the indexes of the ports' interfaces.

    A main route through a gateway on one of them says only that the chain may forward. So those
    are left out, unless they make an exception to another kind of route.
    """
    kept: list[Route] = []
    needless = []
    special: defaultdict[tuple[int, int], set[int]] = defaultdict(set)  # by family and length
    for route, destinations in _groups():
        is_main, (address, length) = route.table == MAIN_TABLE, route.network
        is_ordinary = route.kind == UNICAST and (route.ifindex in ports or not length)
        if is_main and is_ordinary and length and not (route.is_direct or route.is_own):
            needless.append((route, destinations))
            continue
        kept += _spread(route, destinations)
        if is_main and not is_ordinary:
            shift = address.bits - length
            special[address.family, length].update(int.from_bytes(d) >> shift for d in destinations)
    for route, destinations in needless:
        address, own_length = route.network
        inside = set[bytes]()
        for (family, length), starts in special.items():
            if family == address.family and length <= own_length:
                shift = address.bits - length
                inside.update(d for d in destinations if int.from_bytes(d) >> shift in starts)
        kept += _spread(route, inside)
    return kept


def best_routes(routes: Iterable[Route], table: int) -> dict[Network, Route]:
    own = sorted((route for route in routes if route.table == table), key=lambda r: -r.metric)
    return {route.network: route for route in own}


def by_longest_prefix(labels: Mapping[Network, Label], family: int) -> dict[Label, Values]:
    """For each label, the addresses whose longest prefix has it."""
    spans: dict[Label, list[tuple[int, int]]] = {}
    around: list[tuple[int, Label]] = []  # the prefixes that hold `position`, and their ends
    position = 0

    def advance(stop: int) -> None:
        nonlocal position
        while around:
            last, label = around[-1]
            if position <= min(last, stop - 1):
                spans.setdefault(label, []).append((position, min(last, stop - 1)))
            if last >= stop:
                break
            position = max(position, around.pop()[0] + 1)
        position = stop

    for network in sorted(network for network in labels if network.family == family):
        advance(network.span[0])
        around.append((network.span[1], labels[network]))
    advance(1 << 128)
    return {label: values.merged(own) for label, own in spans.items()}


def local_addresses(routes: Iterable[Route], family: int, *kinds: int) -> Values:
    """A VRF keeps its addresses in its own table. A wider prefix there is a transparent proxy's."""
    return values.merged(
        route.network.span
        for route in routes
        if route.kind in kinds and route.network.family == family
        if route.table == LOCAL_TABLE or route.network.length == route.network.address.bits
    )
