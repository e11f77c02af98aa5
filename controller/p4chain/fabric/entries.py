"""A node's table entries as plain tuples, which are quick to make and to compare."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Mapping
from functools import lru_cache
from typing import NamedTuple

from finsy.proto import p4r

from p4chain.compiler.entries import Entry
from p4chain.config.fabric_topology import Node
from p4chain.fabric.paths import Paths, Socket, bits_of
from p4chain.p4rt.encoding import Encoder
from p4chain.pipeline import fabric_profile as profile

NO_NEIGHBOUR = 0xFFFFFFFFFFFF
_PORT_MACS = 0x027036000000
_EXACT = -1
_ONLY_LOCAL_HOSTS = 0  # as a tree
# So that no frame gets in before its way out is there.
TABLES = ("exits", "routes", "floods", "upstreams", "stations", "sources", "vlans", "ports")


class Action(NamedTuple):
    name: str
    arguments: tuple[int, ...]  # in the P4 source's order


Key = tuple[int, ...]
Table = dict[Key, Action]
Tables = dict[str, Table]


@lru_cache(maxsize=1 << 14)
def action(name: str, *arguments: int) -> Action:
    return Action(name, arguments)


def mac_of(socket: Socket) -> int:
    return _PORT_MACS | socket.nickname << 8 | socket.port


def socket_of(mac: int) -> Socket | None:
    return Socket(mac >> 8 & 0xFFFF, mac & 0xFF) if mac >> 24 == _PORT_MACS >> 24 else None


def station_key(vlan: int, mac: int) -> Key:
    """All cores of a server are one station."""
    return vlan, mac & ~0xFF if mac >> 24 == profile.CORE_MACS >> 24 else mac


@lru_cache(maxsize=1 << 14)
def _route(ports: int, turn: int) -> Action:
    indexes = list(bits_of(ports))
    if len(indexes) == 1:
        return action("by_port", *indexes)
    slots = bytes(indexes[(turn + n) % len(indexes)] for n in range(profile.MAX_PATHS))
    return action("by_paths", int.from_bytes(slots[:8]), int.from_bytes(slots[8:]))


def route(ports: int, destination: int) -> Action:
    """With more paths than a route holds, each destination takes others."""
    return _route(ports, destination * (ports.bit_count() > profile.MAX_PATHS))


def path_tables(node: Node, nickname: int, paths: Paths) -> Tables:
    local = dict.fromkeys(node.vlans, 0)
    for port, host in node.hosts.items():
        for vlan in host.vlans:
            local[vlan] |= 1 << node.indexes[port]
    floods = paths.floods(nickname) | {(_ONLY_LOCAL_HOSTS, vlan): 0 for vlan in local}
    return {
        "routes": {(to,): route(ports, to) for to, ports in paths.routes(nickname).items()},
        "upstreams": {(t, n): action("expect_by", by) for t, n, by in paths.upstreams(nickname)},
        "floods": {
            key: action("flood", bits | local.get(key[1], 0)) for key, bits in floods.items()
        },
    }


class ConfigVersion(NamedTuple):
    """What a node's ports depend on, beside the file."""

    nickname: int
    tree: int
    hops: int
    peers: Mapping[int, Socket]  # by port
    muted: Collection[int]  # ports of which the controller wants to hear nothing
    fenced: Collection[int]  # ports that may send nothing


def port_tables(node: Node, config_version: ConfigVersion) -> Tables:
    nickname, tree, hops, peers, muted, fenced = config_version
    cpu = profile.FPGA_CPU_PORT if node.pipeline == "fpga" else profile.CPU_PORT
    ports: Table = {}
    vlans: Table = {}
    exits: Table = {
        (profile.CPU_INDEX,): action("send", cpu),
        (profile.COPIER_INDEX,): action("send", profile.COPIER_PORT),
    }
    for port, index in node.indexes.items():
        if host := node.hosts.get(port):
            tells = int(host.is_learned and port not in muted)
            ports[port,] = action("admit_host", index, nickname, tree, hops, tells)
            exits[index,] = action("to_host", port, host.untagged)
            for tag in () if port in fenced else {*host.vlans, *[0] * bool(host.untagged)}:
                vlans[index, tag] = action("set_vlan", tag or host.untagged)
        else:
            own = mac_of(Socket(nickname, index))
            peer = mac_of(peers[port]) if port in peers else NO_NEIGHBOUR
            ports[port,] = action("admit_link", index, nickname, own, peer)
            exits[index,] = action("to_link", port, own, peer)
    return {"ports": ports, "exits": exits, "vlans": vlans}


def nickname_in(tables: Tables) -> int | None:
    return next((admit.arguments[1] for admit in tables["ports"].values()), None)


def peers_in(tables: Tables) -> Iterator[tuple[int, Socket]]:
    for (port,), admit in tables["ports"].items():
        if admit.name == "admit_link" and (peer := socket_of(admit.arguments[3])):
            yield port, peer


class Codec:
    """Between those tuples and P4Runtime's messages."""

    def __init__(self, encoder: Encoder) -> None:
        self._encoder = encoder
        info = encoder.info
        self._tables = {table.preamble.id: table.preamble.alias for table in info.tables}
        self._keys = {t.preamble.alias: [f.name for f in t.match_fields] for t in info.tables}
        self._actions = {each.preamble.id: each.preamble.alias for each in info.actions}
        self._parameters = {a.preamble.alias: [p.name for p in a.params] for a in info.actions}

    def update(self, kind: int, table: str, key: Key, what: Action) -> bytes:
        match = tuple((n, value, _EXACT) for n, value in zip(self._keys[table], key, strict=True))
        parameters = dict(zip(self._parameters[what.name], what.arguments, strict=True))
        entry = self._encoder.encode(Entry(table, match, what.name, parameters))
        return self._encoder.serialized_update(kind, entry)

    def tables(self, entries: Iterable[p4r.TableEntry]) -> Tables:
        tables: Tables = {name: {} for name in TABLES}
        for entry in entries:
            given = entry.action.action
            fields = sorted((m.field_id, int.from_bytes(m.exact.value)) for m in entry.match)
            arguments = sorted((p.param_id, int.from_bytes(p.value)) for p in given.params)
            what = action(self._actions[given.action_id], *(value for _, value in arguments))
            tables[self._tables[entry.table_id]][tuple(value for _, value in fields)] = what
        return tables
