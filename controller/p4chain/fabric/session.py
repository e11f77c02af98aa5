"""Keeps one node's tables as they are wanted, on a thread of its own, so none waits for another."""

from __future__ import annotations

import contextlib
import threading
import time
from collections.abc import Iterable, Iterator, Mapping
from typing import Protocol

from finsy.proto import p4r

from p4chain.base.errors import Failure, Unreachable
from p4chain.base.faults import as_failure
from p4chain.config.fabric_topology import Node
from p4chain.fabric.entries import TABLES, Action, Codec, Key, Tables
from p4chain.p4rt.switch_client import SwitchClient
from p4chain.pipeline import fabric_profile as profile
from p4chain.pipeline.compiled import FABRIC_BUILDS

_RETRY_SECONDS = 0.5
# A node that has lost its pipeline, as an FPGA does in a reset, may not say so.
_MOST_HELLOS_WITHOUT_ECHO = 40
INSERT, MODIFY, DELETE = p4r.Update.INSERT, p4r.Update.MODIFY, p4r.Update.DELETE


class Listener(Protocol):
    def joined(self, node: Node, held: Tables) -> None: ...

    def lost(self, node: Node, failure: Failure) -> None: ...

    def received(self, node: Node, index: int, reason: int, frame: bytes) -> None: ...

    def counted(self, node: Node, counts: Mapping[int, int]) -> None: ...


class Session:
    def __init__(self, node: Node, listener: Listener, term: int, count_seconds: float) -> None:
        self.written = 0
        self._node, self._listener, self._term = node, listener, term
        self._count_seconds = count_seconds
        self._news = threading.Condition()
        self._wanted: Tables = {name: {} for name in TABLES}
        self._stale: dict[str, set[Key]] = {name: set() for name in TABLES}
        self._is_released = self._is_writing = False
        self._unanswered = 0
        self._client: SwitchClient | None = None
        self._stopping = threading.Event()

    def start(self) -> None:
        threading.Thread(target=self._run, daemon=True).start()

    def stop(self) -> None:
        with self._news:
            self._stopping.set()
            self._news.notify()
            if self._client:
                self._client.close()

    @property
    def is_connected(self) -> bool:
        return self._client is not None

    @property
    def is_current(self) -> bool:
        with self._news:
            return self.is_connected and not (self._is_writing or any(self._stale.values()))

    def replace(self, tables: Tables) -> None:
        with self._news:
            for name, table in tables.items():
                if table != self._wanted[name]:
                    self._stale[name] |= {
                        key for key, _ in table.items() ^ self._wanted[name].items()
                    }
                    self._wanted[name] = table
                    self._news.notify()

    def change(self, table: str, key: Key, what: Action | None) -> None:
        with self._news:
            if what is None:
                self._wanted[table].pop(key, None)
            else:
                self._wanted[table][key] = what
            self._stale[table].add(key)
            self._news.notify()

    def release(self) -> None:
        """Until now, not all that is wanted was known, and the node was left as it is."""
        with self._news:
            self._is_released = True
            self._news.notify()

    def send(self, indexes: Iterable[int], frame: bytes) -> None:
        ports = sum(1 << index for index in indexes)
        if (client := self._client) and ports:
            self._unanswered += ports >> profile.CPU_INDEX & 1
            client.send_packet(frame, ports, profile.PACKET_OUT_MARK)

    def _receive(self, frame: bytes, metadata: list[int]) -> None:
        index, reason = metadata
        if index == profile.CPU_INDEX:
            self._unanswered = 0
        self._listener.received(self._node, index, reason, frame)

    def _run(self) -> None:
        node = self._node
        while not self._stopping.is_set():
            try:
                client = SwitchClient(
                    node.endpoint,
                    FABRIC_BUILDS[node.pipeline],
                    node.device_id,
                    afresh=False,
                    election_id=self._term,
                    on_packet=self._receive,
                    closes_when_silent=True,
                )
                with contextlib.closing(client):
                    self._serve(client)
            except Exception as error:
                self._client = None
                if not self._stopping.is_set():
                    self._listener.lost(node, as_failure(error))
            self._stopping.wait(_RETRY_SECONDS)

    def _serve(self, client: SwitchClient) -> None:
        codec = Codec(client.encoder)
        if self._node.pipeline == "bmv2":
            _make_copier_group(client, len(self._node.indexes))
        held = codec.tables(client.read_entries())
        with self._news:
            self._stale = {name: {*held[name], *self._wanted[name]} for name in TABLES}
            self._client, self._unanswered = client, 0
        self._listener.joined(self._node, {name: dict(table) for name, table in held.items()})
        next_count = time.monotonic() + self._count_seconds
        while not self._stopping.is_set():
            if client.is_outranked:
                raise Failure("another controller has taken it over")
            if not client.is_primary or self._unanswered > _MOST_HELLOS_WITHOUT_ECHO:
                raise Unreachable("it has stopped answering")
            steps = self._take_steps(held, min(_RETRY_SECONDS, self._count_seconds))
            client.write(codec.update(*step) for step in steps)
            self.written += len(steps)
            self._is_writing = False
            if time.monotonic() >= next_count:
                slots = [seen.arguments[1] for seen in held["sources"].values()]
                tallies = client.read_counter("source_counter", slots)
                self._listener.counted(self._node, {n: t.packets for n, t in tallies.items()})
                next_count = time.monotonic() + self._count_seconds

    def _take_steps(self, held: Tables, seconds: float) -> list[tuple[int, str, Key, Action]]:
        """`held` is then as it will be. Deletions come first, so that the rest has room."""
        with self._news:
            if not self._news.wait_for(self._has_work, seconds) or self._stopping.is_set():
                return []
            self._is_writing = True
            return sorted(self._differences(held), key=lambda step: step[0] != DELETE)

    def _has_work(self) -> bool:
        return self._stopping.is_set() or (self._is_released and any(self._stale.values()))

    def _differences(self, held: Tables) -> Iterator[tuple[int, str, Key, Action]]:
        for name in TABLES:
            for key in self._stale[name]:
                if (what := self._wanted[name].get(key)) is None:
                    if key in held[name]:
                        yield DELETE, name, key, held[name].pop(key)
                elif held[name].get(key) != what:
                    yield MODIFY if key in held[name] else INSERT, name, key, what
                    held[name][key] = what
            self._stale[name] = set()


def copier_group(ports: int) -> p4r.Entity:
    entity = p4r.Entity()
    group = entity.packet_replication_engine_entry.multicast_group_entry
    group.multicast_group_id = profile.COPIER_GROUP
    for index in range(ports + 1):
        group.replicas.add(egress_port=profile.COPIER_PORT, instance=index + 1)
    return entity


def _make_copier_group(client: SwitchClient, ports: int) -> None:
    try:
        client.write([p4r.Update(type=INSERT, entity=copier_group(ports))])
    except Unreachable:
        raise
    except Failure:
        client.write([p4r.Update(type=MODIFY, entity=copier_group(ports))])
