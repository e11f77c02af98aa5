"""What a fabric's nodes hold, read from them alone, whether a controller runs or not."""

from __future__ import annotations

import contextlib
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

from p4chain.base.errors import Failure
from p4chain.config.fabric_topology import End, Layout, Node
from p4chain.fabric import entries
from p4chain.fabric.entries import Codec, Tables
from p4chain.p4rt.switch_client import SwitchReader, await_server
from p4chain.pipeline import fabric_profile as profile
from p4chain.pipeline.compiled import FABRIC_BUILDS

_AT_ONCE = 64


class _Reading(NamedTuple):
    tables: Tables
    drops: dict[str, int]
    trouble: str = ""


def _read(node: Node) -> _Reading:
    empty: Tables = {name: {} for name in entries.TABLES}
    try:
        await_server(node.endpoint, 0)
        reader = SwitchReader(node.endpoint, FABRIC_BUILDS[node.pipeline], node.device_id)
        with contextlib.closing(reader):
            if not reader.runs_the_build():
                return _Reading(empty, {}, "it does not run this p4chain's fabric profile")
            tables = Codec(reader.encoder).tables(reader.read_entries())
            counts = reader.read_counter("drop_counter", list(profile.DROPS))
    except Failure as failure:
        return _Reading(empty, {}, failure.cause)
    return _Reading(tables, {profile.DROPS[n]: t.packets for n, t in counts.items() if t.packets})


def survey(layout: Layout) -> dict[str, Any]:
    with ThreadPoolExecutor(_AT_ONCE) as pool:
        readings = dict(zip(layout.nodes, pool.map(_read, layout.nodes.values()), strict=True))
    ends = {
        (admit.arguments[1], admit.arguments[0]): End(name, port)
        for name, reading in readings.items()
        for (port,), admit in reading.tables["ports"].items()
    }
    found = {
        End(name, port): ends[peer]
        for name, reading in readings.items()
        for port, peer in entries.peers_in(reading.tables)
        if peer in ends
    }
    up = {(a, b) for a, b in found.items() if a < b}
    planned = {(a, b) for a, b in layout.cables.items() if a < b}
    nodes, stations = [], []
    for name, (tables, drops, trouble) in readings.items():
        nickname = entries.nickname_in(tables)
        routes = len(tables["routes"])
        nodes.append(
            {
                "name": name,
                "nickname": nickname,
                "routes": routes,
                "dropped": drops,
                "trouble": trouble,
            }
        )
        for (vlan, mac), seen in sorted(tables["sources"].items()):
            at = ends.get((nickname or 0, seen.arguments[0]))
            stations.append({"vlan": vlan, "mac": mac.to_bytes(6).hex(":"), "at": str(at)})
    links = [
        {"ends": list(map(str, link)), "up": link in up, "planned": link in planned}
        for link in sorted(up | planned)
    ]
    return {"nodes": nodes, "links": links, "stations": stations}
