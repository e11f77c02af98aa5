"""The kernel's routes, neighbours and forwarding entries, as one table each."""

from __future__ import annotations

import socket
from collections.abc import Iterator
from typing import NamedTuple

from p4chain.base.addresses import parse_mac
from p4chain.base.layout import IPV4, IPV6
from p4chain.follow.links import Json, Links
from p4chain.host import kernel

MOST_ENTRIES = 65_536  # of routes and neighbours together, and of MAC addresses
_FLAGS = {IPV4: "-4", IPV6: "-6"}
_NEVER_FORWARDED = ("0.0.0.0/8", "127.0.0.0/8", "169.254.0.0/16", "224.0.0.0/3")
_NEVER_FORWARDED_6 = ("::/8", "fe80::/10", "ff00::/8")
_PLAIN_KEYS = {"dst", "gateway", "via", "dev", "protocol", "scope", "prefsrc", "metric", "flags"}
_PLAIN_KEYS |= {"pref", "nhid", "table", "type"}
_USABLE = {"REACHABLE", "STALE", "DELAY", "PROBE", "PERMANENT", "NOARP"}


class Prefix(NamedTuple):
    family: int
    value: int  # IPv4 fills the top
    length: int

    @classmethod
    def parse(cls, text: str, family: int = 0) -> Prefix:
        if text == "default":
            return cls(family, 0, 0)
        address, _, length = text.partition("/")
        is_ipv6 = ":" in address
        packed = socket.inet_pton(socket.AF_INET6 if is_ipv6 else socket.AF_INET, address)
        value = int.from_bytes(packed.ljust(16, b"\0"))
        return cls(IPV6 if is_ipv6 else IPV4, value, int(length or 8 * len(packed)))

    def within(self, length: int) -> Prefix:
        return Prefix(self.family, self.value >> (128 - length) << (128 - length), length)


class Route(NamedTuple):
    link: str = ""  # none if only the kernel can tell the way
    gateway: Prefix | None = None
    is_special: bool = False  # the host's own, or never routed


class Neighbour(NamedTuple):
    link: str
    address: Prefix


class Known(NamedTuple):
    mac: int
    ages: bool


class Station(NamedTuple):
    bridge: str
    mac: int


class Place(NamedTuple):
    port: str
    ages: bool


class Hop(NamedTuple):
    port: str
    mac: int
    neighbour: Neighbour


def read_routes() -> tuple[dict[Prefix, Route], list[str]]:
    """Also says what stays with the kernel."""
    routes, hindrances = dict[Prefix, Route](), []
    for family, flag in _FLAGS.items():
        rules = [(r.pop("priority"), r) for r in _query(flag, "rule", "show")]
        tables = [rule.get("table") for _, rule in rules if len(rule) == 2 and rule["src"] == "all"]
        if len(tables) != len(rules) or tables[:2] not in (["local", "main"], []):
            hindrances.append(f"IPv{flag[1]} routing, as there are policy rules")
            continue
        listed = _query(flag, "route", "show", "table", "all")
        if len(listed) > MOST_ENTRIES // 2:
            hindrances.append(
                f"IPv{flag[1]} routing, as there are over {MOST_ENTRIES // 2:,} routes"
            )
        else:
            routes |= _best(listed, family)
    return routes, hindrances


def _query(*arguments: str) -> list[Json]:
    """A kernel may lack IPv6, or policy rules."""
    return kernel.query("ip", *arguments, may_fail=arguments[0] == "-6" or "rule" in arguments)


def _best(listed: list[Json], family: int) -> dict[Prefix, Route]:
    special = {Prefix.parse(own) for own in (_NEVER_FORWARDED, _NEVER_FORWARDED_6)[family - 1]}
    by_prefix: dict[Prefix, list[Json]] = {}
    for route in listed:
        prefix, table = Prefix.parse(route["dst"], family), route.get("table", "main")
        if table == "local" or route.get("type") in ("local", "broadcast", "anycast"):
            special.add(prefix)
        elif table == "main":
            by_prefix.setdefault(prefix, []).append(route)
    # The local table comes first, however short its prefix is.
    lengths = {prefix.length for prefix in special}
    return {
        prefix: _route(rivals)
        for prefix, rivals in by_prefix.items()
        if not any(prefix.within(n) in special for n in lengths if n <= prefix.length)
    } | dict.fromkeys(special, Route(is_special=True))


def _route(rivals: list[Json]) -> Route:
    best, *others = sorted(rivals, key=lambda route: route.get("metric", 0))
    is_plain = all(route.keys() <= _PLAIN_KEYS for route in rivals) and "type" not in best
    is_alone = not others or others[0].get("metric") != best.get("metric")
    if not (is_plain and is_alone and "dev" in best and set(best["flags"]) <= {"onlink"}):
        return Route()
    gateway = best.get("gateway") or best.get("via", {}).get("host")
    return Route(best["dev"], Prefix.parse(gateway) if gateway else None)


def read_neighbours(links: Links) -> dict[Neighbour, Known]:
    return {
        Neighbour(own["dev"], Prefix.parse(own["dst"])): Known(
            parse_mac(own["lladdr"]), not {"PERMANENT", "NOARP"} & {*own["state"]}
        )
        for own in kernel.query("ip", "neighbour", "show", "nud", "all")
        if own["dev"] in links.links and "lladdr" in own and _USABLE & {*own.get("state", ())}
    }


def read_stations(links: Links) -> dict[Station, Place]:
    has_bridge = any(link.is_bridge for link in links.links.values())
    entries = kernel.query("bridge", "fdb", "show") if has_bridge else []
    stations = (
        (Station(own["master"], parse_mac(own["mac"])), Place(own["ifname"], not own["state"]))
        for own in entries
        if own.get("master") in links.links and own["ifname"] in links.ports
        if own["state"] in ("", "static") and "vlan" not in own and int(own["mac"][:2], 16) % 2 == 0
    )
    return dict(pair for pair, _ in zip(stations, range(MOST_ENTRIES), strict=False))


def hops(
    routes: dict[Prefix, Route],
    neighbours: dict[Neighbour, Known],
    stations: dict[Station, Place],
    links: Links,
) -> Iterator[tuple[Prefix, Hop]]:
    """The prefixes for which the pipeline knows all that it needs."""

    def hop_to(neighbour: Neighbour) -> Iterator[Hop]:
        if known := neighbours.get(neighbour):
            if not links.links[neighbour.link].is_bridge:
                yield Hop(neighbour.link, known.mac, neighbour)
            elif place := stations.get(Station(neighbour.link, known.mac)):
                yield Hop(place.port, known.mac, neighbour)

    for prefix, route in routes.items():
        if route.gateway:
            yield from ((prefix, hop) for hop in hop_to(Neighbour(route.link, route.gateway)))
    lengths = sorted({prefix.length for prefix in routes}, reverse=True)
    for neighbour, _ in zip(neighbours, range(MOST_ENTRIES - len(routes)), strict=False):
        around = (neighbour.address.within(n) for n in lengths if n <= neighbour.address.length)
        if next((routes[p] for p in around if p in routes), None) == Route(neighbour.link):
            yield from ((neighbour.address, hop) for hop in hop_to(neighbour))
