"""A fabric's controller: it finds the links, names the nodes, and keeps their tables right."""

from __future__ import annotations

import itertools
import threading
import time
from collections import Counter
from collections.abc import Callable, Collection, Mapping

from p4chain.base.errors import Failure
from p4chain.base.faults import as_failure
from p4chain.base.layout import constant
from p4chain.base.output import Tell
from p4chain.compiler.entries import Server
from p4chain.config.fabric_topology import End, Layout, Node
from p4chain.fabric import entries
from p4chain.fabric.entries import ConfigVersion, Key, Tables, action
from p4chain.fabric.hellos import STREAK, Hellos, Neighbours
from p4chain.fabric.paths import Paths, Socket
from p4chain.fabric.session import Session
from p4chain.fabric.stations import Station, Stations, key_of
from p4chain.pipeline import fabric_profile as profile

# How long the others may take to answer, once the first node has.
GRACE_SECONDS = 2
# A port that tells of more frames than this in a second is not heard for the next.
MOST_FRAMES_A_SECOND = 200
_ROUNDS_PER_SHORT_HELLO = 8
_COUNTS_PER_AGEING = 4


class FabricController:
    """Any thread may call it. When it stops, the nodes go on with the tables that they have."""

    def __init__(self, layout: Layout, tell: Tell, term: int) -> None:
        self._layout, self._tell = layout, tell
        self._lock = threading.RLock()
        self._stopping = threading.Event()
        count_seconds = layout.ageing / _COUNTS_PER_AGEING
        self._sessions = {
            n: Session(node, self, term, count_seconds) for n, node in layout.nodes.items()
        }
        self._hellos, self._neighbours = Hellos(layout.link_mtu), Neighbours()
        self._fixed = dict(self._chain_stations())
        self._stations = Stations(self._place_station, profile.MAX_STATIONS - len(self._fixed))
        self._nicknames: dict[str, int] = {}
        self._named: dict[int, Node] = {}
        self._links: dict[End, End] = {}
        self._paths = Paths({}, (), layout.trees)
        # What the nodes held when they came, until all have come.
        self._found: dict[str, Tables] | None = {}
        self._first_came_at: float | None = None
        self._rounds, self._next_second = 0, 0.0
        self._frames = Counter[End]()  # in this second
        self._muted: dict[End, float] = {}
        self._fenced: set[End] = set()
        self._notes: dict[object, str] = {}
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._thread.start()
        for session in self._sessions.values():
            session.start()

    def close(self) -> None:
        self._stopping.set()
        self._thread.join()
        for session in self._sessions.values():
            session.stop()

    # Looking

    @property
    def is_settled(self) -> bool:
        """Whether the planned links are up or have had their time, and the nodes have it all."""
        with self._lock:
            is_whole = self._links and self._links == self._layout.cables
            has_waited = self._rounds > STREAK + GRACE_SECONDS / self._layout.hello
            sessions = [each for each in self._sessions.values() if each.is_connected]
            return bool(is_whole or has_waited) and all(each.is_current for each in sessions)

    @property
    def extent(self) -> str:
        with self._lock:
            present = sum(session.is_connected for session in self._sessions.values())
            return f"{present} of {len(self._sessions)} nodes and {len(self._links) // 2:,} links"

    @property
    def written(self) -> int:
        return sum(session.written for session in self._sessions.values())

    def troubles(self) -> list[str]:
        with self._lock:
            away = [name for name, session in self._sessions.items() if not session.is_connected]
            cables = self._layout.cables.items()
            down = [(a, b) for a, b in cables if a < b and self._links.get(a) != b]
        down = [(a, b) for a, b in down if a.node not in away and b.node not in away]
        return [f"node {n} is away" for n in away] + [f"link {a} {b} is down" for a, b in down]

    def worker_distances(self) -> dict[int, int]:
        """In links from the chain's switch. One that it cannot reach is farthest."""
        with self._lock:
            switch = self._layout.switch and self._nicknames.get(self._layout.switch.at.node)
            distances = dict.fromkeys(self._layout.workers, profile.MAX_NODES)
            for number, worker in self._layout.workers.items():
                own = self._nicknames.get(worker.at.node)
                if switch and own and (hops := self._paths.distance(switch, own)) is not None:
                    distances[number] = hops
            return distances

    def admit_workers(self, numbers: Collection[int]) -> None:
        """The fabric takes nothing from the others."""
        with self._lock:
            fenced = {host.at for n, host in self._layout.workers.items() if n not in numbers}
            changed, self._fenced = fenced ^ self._fenced, fenced
            for end in changed:
                self._set_ports(self._layout.nodes[end.node])

    # What the sessions tell

    def joined(self, node: Node, held: Tables) -> None:
        with self._lock:
            if node.name in self._notes:
                self._note(node.name, "repair", f"node {node.name} is back")
            self._first_came_at = self._first_came_at or time.monotonic()
            if self._found is not None:
                self._found[node.name] = held
            elif node.name not in self._nicknames:
                self._take_in({node.name: held})

    def lost(self, node: Node, failure: Failure) -> None:
        with self._lock:
            self._note(node.name, "trouble", f"node {node.name}: {failure.cause}")

    def counted(self, node: Node, counts: Mapping[int, int]) -> None:
        with self._lock:
            self._stations.note_counts(node.name, counts, time.monotonic())

    def received(self, node: Node, index: int, reason: int, frame: bytes) -> None:
        with self._lock:
            if index == profile.CPU_INDEX:
                self._neighbours.note_echo(node.name)
            elif index in node.ports and node.name in self._nicknames:
                port = End(node.name, node.ports[index])
                if reason == profile.REASON_CONTROL:
                    self._take_control_frame(node, port, frame)
                if (
                    (host := node.hosts.get(port.port))
                    and host.is_learned
                    and port not in self._muted
                ):
                    if (
                        reason == profile.REASON_NEW_SOURCE
                        and (key := key_of(frame))[0] in host.vlans
                    ):
                        self._learn(key, port)
                    self._ration(node, port)

    def _take_control_frame(self, node: Node, port: End, frame: bytes) -> None:
        socket = entries.socket_of(self._hellos.sender_of(frame) or 0)
        if (peer := self._end_of(socket)) is None:
            return
        if port.port in node.hosts:
            self._note(port, "warning", f"{port} is a host's port, and its cable leads to {peer}")
        elif len(frame) >= len(self._hellos.full):
            self._neighbours.hear(port, peer)
        elif port not in self._neighbours:
            fix = f"set its MTU to {self._layout.link_mtu}"
            self._note(port, "warning", f"only short frames get from {peer} to {port}: {fix}")

    def _end_of(self, socket: Socket | None) -> End | None:
        node = self._named.get(socket.nickname) if socket else None
        port = node.ports.get(socket.port) if node and socket else None
        return End(node.name, port) if node and port in node.link_ports else None

    def _note(self, subject: object, kind: str, text: str) -> None:
        if self._notes.get(subject) != text:
            self._tell(kind, text)
        self._notes[subject] = text

    # Stations

    def _chain_stations(self) -> list[tuple[Key, End]]:
        """They are never learned: the switch passes on frames with a worker's source address."""
        if (switch := self._layout.switch) is None:
            return []
        macs = {Server(n, 1).first_mac: host.at for n, host in self._layout.workers.items()}
        macs[constant("TAG_SOURCE_MAC")] = switch.at
        return [(entries.station_key(switch.untagged, mac), at) for mac, at in macs.items()]

    def _learn(self, key: Key, port: End) -> None:
        if not self._stations.learn(key, port, time.monotonic()):
            self._note((port, "full"), "warning", f"no room for more of the addresses at {port}")

    def _ration(self, node: Node, port: End) -> None:
        self._frames[port] += 1
        if self._frames[port] > MOST_FRAMES_A_SECOND:
            self._muted[port] = time.monotonic() + 1
            self._set_ports(node)

    def _place_station(self, key: Key, before: Station | None, now: Station | None) -> None:
        if before:
            self._sessions[before.at.node].change("sources", key, None)
        if now:
            index = self._layout.nodes[now.at.node].indexes[now.at.port]
            self._sessions[now.at.node].change("sources", key, action("seen_at", index, now.slot))
        self._lead_to(key, now.at if now else None)

    def _lead_to(self, key: Key, at: End | None) -> None:
        for node in (node for node in self._layout.nodes.values() if key[0] in node.vlans):
            way = None
            if at and at.node == node.name:
                way = action("at_port", node.indexes[at.port])
            elif at:
                way = action("at_node", self._nicknames[at.node])
            self._sessions[node.name].change("stations", key, way)

    # Nodes and links

    def _take_in(self, found: Mapping[str, Tables]) -> None:
        """Goes on from what they hold, so that a controller's restart changes nothing."""
        held = {name: entries.nickname_in(tables) for name, tables in found.items()}
        for name in sorted(self._layout.nodes.keys() & found, key=self._naming_order(held)):
            free = (n for n in itertools.count(1) if n not in self._named)
            own = held[name]
            self._nicknames[name] = own if own and own not in self._named else next(free)
            self._named[self._nicknames[name]] = self._layout.nodes[name]
        for name, tables in found.items():
            if held[name] == self._nicknames[name]:
                self._recover(self._layout.nodes[name], tables)
        for key, at in self._fixed.items():
            if at.node in found:
                self._lead_to(key, at)
        self._reroute(is_news=False)
        for name in found:
            self._sessions[name].release()

    def _naming_order(self, held: Mapping[str, int | None]) -> Callable[[str], tuple[bool, int]]:
        places = {name: place for place, name in enumerate(self._layout.nodes)}
        return lambda name: (held[name] is None, places[name])

    def _recover(self, node: Node, tables: Tables) -> None:
        for port, socket in entries.peers_in(tables):
            if port in node.link_ports and (peer := self._end_of(socket)):
                self._neighbours.assume(End(node.name, port), peer)
        indexes = {port: admit.arguments[0] for (port,), admit in tables["ports"].items()}
        hosts = {i: host for p, host in node.hosts.items() if (i := indexes.get(p)) is not None}
        for key, seen in tables["sources"].items():
            index, slot = seen.arguments
            host = hosts.get(index)
            if (
                host
                and host.is_learned
                and key[0] in host.vlans
                and key not in self._stations.known
            ):
                self._stations.learn(key, host.at, time.monotonic(), slot)
        silenced = {host.at for index, host in hosts.items() if (index, 0) not in tables["vlans"]}
        self._fenced |= silenced & {worker.at for worker in self._layout.workers.values()}

    def _socket(self, end: End) -> Socket:
        return Socket(self._nicknames[end.node], self._layout.nodes[end.node].indexes[end.port])

    def _reroute(self, *, is_news: bool) -> None:
        before, self._links = self._links, self._neighbours.links()
        self._paths = Paths(
            {nickname: node.vlans for nickname, node in self._named.items()},
            [(self._socket(a), self._socket(b)) for a, b in self._links.items() if a < b],
            self._layout.trees,
        )
        for nickname, node in self._named.items():
            self._set_ports(node, entries.path_tables(node, nickname, self._paths))
        for one, other in sorted(before.items() ^ self._links.items()) if is_news else ():
            if one < other:
                self._tell_of_link(one, other)
        for end, peer in sorted(self._links.items() - before.items()):
            if (planned := self._layout.cables.get(end, peer)) != peer:
                self._note(end, "warning", f"{end} leads to {peer}, and the file has {planned}")

    def _tell_of_link(self, one: End, other: End) -> None:
        if self._links.get(one) != other:
            self._note((one, other), "trouble", f"link {one} {other} is down")
        elif (one, other) in self._notes:
            self._note((one, other), "repair", f"link {one} {other} is back")

    def _set_ports(self, node: Node, more: Tables | None = None) -> None:
        if (nickname := self._nicknames.get(node.name)) is None:
            return
        ends = [End(node.name, port) for port in node.indexes]
        config_version = ConfigVersion(
            nickname,
            self._paths.tree_of[nickname],
            min(len(self._layout.nodes), profile.MAX_HOPS),
            {end.port: self._socket(self._links[end]) for end in ends if end in self._links},
            {end.port for end in ends if end in self._muted},
            {end.port for end in ends if end in self._fenced},
        )
        self._sessions[node.name].replace(entries.port_tables(node, config_version) | (more or {}))

    # Rounds

    def _run(self) -> None:
        while not self._stopping.wait(self._layout.hello):
            with self._lock:
                try:
                    self._step(time.monotonic())
                except Exception as error:
                    self._note(self, "trouble", f"the fabric: {as_failure(error)}")

    def _step(self, now: float) -> None:
        if self._found is None:
            self._round()
        elif self._first_came_at and (
            len(self._found) == len(self._sessions) or now > self._first_came_at + GRACE_SECONDS
        ):
            found, self._found = self._found, None
            self._take_in(found)
        if now >= self._next_second:
            self._frames.clear()
            self._stations.forget_idle(now - self._layout.ageing)
            self._next_second = now + 1
        for port in [port for port, until in self._muted.items() if until <= now]:
            del self._muted[port], self._frames[port]
            self._set_ports(self._layout.nodes[port.node])

    def _round(self) -> None:
        if self._neighbours.end_round() and self._neighbours.links() != self._links:
            self._reroute(is_news=True)
        self._rounds += 1
        for node in self._named.values():
            session, indexes = self._sessions[node.name], node.indexes
            session.send(
                [profile.CPU_INDEX, *(indexes[p] for p in node.link_ports)], self._hellos.full
            )
            if self._rounds % _ROUNDS_PER_SHORT_HELLO == 0:
                lonely = (p for p in node.link_ports if End(node.name, p) not in self._links)
                session.send((indexes[port] for port in lonely), self._hellos.short)
