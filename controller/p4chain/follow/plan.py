"""The kernel's state as entries for the router profile and for XDP."""

from __future__ import annotations

import struct
from typing import NamedTuple

from p4chain.base.layout import IPV4
from p4chain.compiler.entries import Entry
from p4chain.follow import routes as routing
from p4chain.follow.links import BOTH, Links
from p4chain.follow.routes import Neighbour, Prefix, Route, Station
from p4chain.host import netlink

USE_MARKS = 1 << 16
# follow.bpf.c's.
PORT, WAY = struct.Struct("6s7B"), struct.Struct("HHBx")
_NO_LINK, _SPECIAL = 254, 255
_EXACT, _ALL_BITS = -1, (1 << 128) - 1
_NEW_NEIGHBOUR, _IS_USED, _OF_MASTER, _REACHABLE = 28, 1, 4, 2
_SOCKET_FAMILIES = {1: 2, 2: 10, 0: 7}  # IPv4, IPv6, bridge


class FollowPlan(NamedTuple):
    entries: list[Entry]
    ports: dict[bytes, bytes]
    routes: dict[Prefix, bytes]
    stations: dict[bytes, bytes]
    # By mark, the netlink messages which say that an entry is still in use.
    reminders: dict[int, set[bytes]]


def plan_for(links: Links, routes: dict[Prefix, Route], tracked: int) -> FollowPlan:
    """Reads the neighbours and the forwarding entries, which change the most often."""
    neighbours, stations = routing.read_neighbours(links), routing.read_stations(links)
    plan = FollowPlan([], {}, {}, {}, {})
    _add_ports(plan, links, tracked)
    for prefix, route in routes.items():
        number = links.links[route.link].number if route.link in links.links else _NO_LINK
        plan.routes[prefix] = WAY.pack(0, 0, _SPECIAL if route.is_special else number)
    for prefix, hop in routing.hops(routes, neighbours, stations, links):
        port, link = links.ports[hop.port], links.links[hop.neighbour.link]
        mtu = min(port.mtu, link.mtus[prefix.family - 1])
        plan.routes[prefix] = WAY.pack(mtu, mark := hash(hop.neighbour) % USE_MARKS, link.number)
        if neighbours[hop.neighbour].ages:
            plan.reminders.setdefault(mark, set()).add(_of_neighbour(hop.neighbour, link.ifindex))
        destination = ("dst", prefix.value, _ALL_BITS ^ _ALL_BITS >> prefix.length)
        way = {"egress_port": port.number, "src_mac": link.mac, "dst_mac": hop.mac}
        match = (("family", prefix.family, 0xFF), destination)
        plan.entries.append(Entry("routes", match, "route_to", way, prefix.length + 1))
    for station, place in stations.items():
        port, bridge = links.ports[place.port], links.links[station.bridge].number
        key, mark = station.mac.to_bytes(6) + bytes([bridge, 0]), hash(station) % USE_MARKS
        plan.stations[key] = WAY.pack(
            min(port.mtu, links.links[station.bridge].mtus[0]), mark, port.number
        )
        if place.ages:
            plan.reminders.setdefault(mark, set()).add(_of_station(station, port.ifindex))
        match = (("bridge", bridge, _EXACT), ("ether_dst", station.mac, _EXACT))
        plan.entries.append(Entry("macs", match, "bridge_to", {"egress_port": port.number}))
    return plan


def _add_ports(plan: FollowPlan, links: Links, tracked: int) -> None:
    for port in links.ports.values():
        link = links.links[port.link]
        plan.ports[struct.pack("I", port.ifindex)] = PORT.pack(
            link.mac.to_bytes(6),
            port.number,
            link.number,
            link.routes,
            BOTH * link.is_bridge,
            link.filters_bridged,
            IPV4 * (link.reverse_path != 0),
            IPV4 * (link.reverse_path == 1) | tracked,
        )
        match = (("ingress_port", port.number, _EXACT),)
        plan.entries.append(
            Entry("ports", match, "admit", {"bridge": link.number, "mac": link.mac})
        )


def _reminder(family: int, interface: int, flags: int, attribute: bytes) -> bytes:
    head = struct.pack("B3xiHBx", _SOCKET_FAMILIES[family], interface, _REACHABLE, _IS_USED | flags)
    return netlink.message(_NEW_NEIGHBOUR, 0, head + attribute)


def _of_neighbour(neighbour: Neighbour, interface: int) -> bytes:
    family, value, length = neighbour.address
    return _reminder(family, interface, 0, netlink.attribute(1, value.to_bytes(16)[: length // 8]))


def _of_station(station: Station, interface: int) -> bytes:
    return _reminder(0, interface, _OF_MASTER, netlink.attribute(2, station.mac.to_bytes(6)))
