"""Keeps the program of guard.h on a data plane's Linux interfaces, and in step with its plan."""

from __future__ import annotations

import contextlib
import struct
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from p4chain.base.addresses import Address
from p4chain.base.layout import ICMP, ICMP6, IPV4, MAX_PORTS, VLAN_PRESENT
from p4chain.host.ports import PortView, tunnelled
from p4chain.host.traffic import HostTraffic
from p4chain.match import values
from p4chain.pipeline.traffic import Tallies
from p4chain.proto import host_pb2
from p4chain.proto import values as messages
from p4chain_xdp._libbpf import Kind, Program
from p4chain_xdp.bpf import Map
from p4chain_xdp.classifier import PLACE_BYTES, classifier_maps, place
from p4chain_xdp.interface import HookedInterface

_PRESENCE_BYTES = 24 + (2 << 22)
_FLOW_TABLE_BYTES = 64 + (32 << 15) + (336 << 16)  # see flow_table.h
_ROW, _PORT, _EXIT = struct.Struct("HH4x"), struct.Struct("6sBBBBBB4x"), struct.Struct("IHH")
_CHUNK_BYTES = 520
_SHARDS, _TALLY_BYTES, _SOURCE_BYTES = 8, 16, 24
_MOST_BLOCKED, _MOST_HOST_PREFIXES = 1 << 18, 1 << 20
_DESTINATION, _TARGET, _TUNNEL_SOURCE = range(3)
_HOST_KEY = struct.Struct("=IBBBx16sB2s")


class Exit(NamedTuple):
    interface: int = 0  # its index
    vlan: int = 0
    has_queues: bool = False


class _Guarded(NamedTuple):
    interface: HookedInterface
    ports: Map
    exits: Map


@dataclass
class _Edition:
    """The tables of one plan. A change swaps the program, and so all of them at once."""

    plan: host_pb2.Guard
    maps: dict[str, Map]
    programs: dict[_Guarded, Program] = field(default_factory=dict)

    def add_counts_to(self, totals: Tallies[str]) -> None:
        with memoryview(self.maps["tallies"].memory) as raw, raw.cast("Q") as numbers:
            for number, row in enumerate([*self.plan.ipv4_rows, *self.plan.ipv6_rows]):
                for kind in range(2):
                    start = (number * 2 + kind) * _SHARDS * 2
                    if any(own := numbers[start : start + _SHARDS * 2].tolist()):
                        for name in row.blocked if kind else row.denied:
                            totals.add(name, sum(own[::2]), sum(own[1::2]))


class Guard:
    def __init__(self, plan: host_pb2.Guard) -> None:
        self._plan = plan
        self._guarded: dict[str, _Guarded] = {}
        self._staged: _Edition | None = None
        self._earlier: list[_Edition] = []
        self._retired = Tallies[str]()
        self._shared: dict[str, Map] = {}
        self._edition: _Edition | None = None
        self._refusal: OSError | None = None
        try:
            self._shared = {
                "presence": Map(Kind.ARRAY, _PRESENCE_BYTES, 1),
                "blocked": Map(Kind.HASH, 8, _MOST_BLOCKED, _SOURCE_BYTES),
                "hosts": Map(Kind.PREFIXES, 1, _MOST_HOST_PREFIXES, _HOST_KEY.size),
                "flows": Map(Kind.ARRAY, _FLOW_TABLE_BYTES, 1),
                "chunk": Map(Kind.ARRAY_PER_CPU, _CHUNK_BYTES, 1),
            }
            self._edition = self._tables(plan)
        except OSError as error:
            self._shared, self._refusal = {}, error

    @property
    def presence(self) -> int:
        """The descriptor of what the cores keep of their sessions, or -1."""
        return self._shared["presence"].descriptor if self._shared else -1

    @property
    def flow_table(self) -> int:
        """The descriptor of the flow entries, or -1."""
        return self._shared["flows"].descriptor if self._shared else -1

    # Interfaces

    def prepare(
        self, interface: HookedInterface, views: Sequence[PortView], undo: contextlib.ExitStack
    ) -> None:
        """Raises OSError, here or in `attach`, if the interface cannot have the program."""
        if self._edition is None:
            raise self._refusal or OSError()
        name, ports = interface.name, Map(Kind.ARRAY, _PORT.size, 2 * VLAN_PRESENT)
        guarded = _Guarded(interface, ports, Map(Kind.ARRAY, _EXIT.size, MAX_PORTS))
        self._guarded = self._guarded | {name: guarded}
        undo.callback(self._forget, name)
        self.set_ports(name, views)
        self._program(self._edition, guarded)

    def attach(self, name: str) -> None:
        assert self._edition is not None
        self._guarded[name].interface.attach(self._program(self._edition, self._guarded[name]))

    def _forget(self, name: str) -> None:
        # A new dictionary, since `stage` may be reading the old one.
        gone, self._guarded = self._guarded[name], self._guarded.copy()
        del self._guarded[name]
        if self._edition:
            self._edition.programs.pop(gone, None)

    def set_ports(self, name: str, views: Sequence[PortView]) -> None:
        interface, ports, _ = self._guarded[name]
        ports.update(
            {
                struct.pack("I", VLAN_PRESENT | v.vlan if v.vlan else 0): _PORT.pack(
                    v.mac.to_bytes(6),
                    v.number,
                    v.is_routed,
                    v.has_host,
                    bool(v.tunnelled),
                    interface.is_veth,
                    1,
                )
                for v in views
            }
        )

    def set_exits(self, name: str, exits: Mapping[int, Exit]) -> None:
        """By the ports that its flow entries may lead to."""
        self._guarded[name].exits.update(
            {struct.pack("I", n): _EXIT.pack(*exits.get(n, Exit())) for n in range(MAX_PORTS)}
        )

    def set_host_traffic(
        self, traffic: Mapping[int, HostTraffic], ports: Sequence[host_pb2.HostPort]
    ) -> None:
        if self._shared:
            hosts, entries = self._shared["hosts"], dict.fromkeys(_host_keys(traffic, ports), b"\1")
            hosts.update(entries)  # first, so that no address is missing for a moment
            hosts.replace(entries)

    # Changing

    def stage(self, plan: host_pb2.Guard) -> None:
        self._staged = None
        if self._shared and plan != self._plan:
            staged = self._tables(plan)
            for guarded in self._guarded.values():
                with guarded.interface.unless_gone():
                    self._program(staged, guarded)
            self._staged = staged

    def commit(self) -> None:
        staged, self._staged = self._staged, None
        if staged is None or self._edition is None:
            return
        # The latest may still be counting its last packet.
        for edition in self._earlier:
            edition.add_counts_to(self._retired)
        self._earlier, self._edition, self._plan = [self._edition], staged, staged.plan
        self._shared["blocked"].replace({})  # the monitors may have other numbers now
        for name, guarded in self._guarded.items():
            with guarded.interface.unless_gone():
                self.attach(name)

    @property
    def wants_blocks(self) -> bool:
        return bool(self._shared and self._plan.has_blocks)

    def block(self, sources: Iterable[tuple[int, Address, float]]) -> None:
        """All of them, each with its monitor's index and the time at which it ends."""
        offset = time.monotonic() - time.time()
        # Rounded, so that the same block is the same entry the next time.
        self._shared["blocked"].replace(
            {
                struct.pack("II", monitor + 1, family) + value.to_bytes(16): struct.pack(
                    "Q", max(0, int((until + offset) * 100)) * 10**7
                )
                for monitor, (family, value), until in list(sources)[:_MOST_BLOCKED]
            }
        )

    def keep_quiet(self, seconds: float) -> None:
        if self._shared:
            until = time.monotonic_ns() + round(seconds * 1e9) if seconds else 0
            self._shared["presence"].memory[:8] = struct.pack("Q", until)

    def counts(self) -> Tallies[str]:
        """By the names that the plans gave."""
        totals = Tallies(self._retired)
        for edition in filter(None, [*self._earlier, self._edition]):
            edition.add_counts_to(totals)
        return totals

    # Filling

    def _tables(self, plan: host_pb2.Guard) -> _Edition:
        families, rows = (plan.ipv4_rows, plan.ipv6_rows), [*plan.ipv4_rows, *plan.ipv6_rows]
        routes = Map(Kind.PREFIXES, 1, len(plan.routes), PLACE_BYTES)
        networks = ((messages.read_network(own.network), own.port) for own in plan.routes)
        routes.update({place(*net.address, net.length): bytes([port]) for net, port in networks})
        maps = classifier_maps([[[*map(_test, row.tests)] for row in own] for own in families])
        maps["rows"] = Map.array_of(
            _ROW.size, b"".join(_ROW.pack(row.action, row.monitor) for row in rows)
        )
        maps["tallies"] = Map(Kind.ARRAY, _TALLY_BYTES, len(rows) * 2 * _SHARDS)
        return _Edition(plan, maps | self._shared | {"routes": routes})

    @staticmethod
    def _program(edition: _Edition, guarded: _Guarded) -> Program:
        if guarded not in edition.programs:
            maps = edition.maps | {"ports": guarded.ports, "exits": guarded.exits}
            edition.programs[guarded] = guarded.interface.load(maps)
        return edition.programs[guarded]


def _test(test: host_pb2.Guard.Test) -> tuple[str, int, int]:
    return test.field, int.from_bytes(test.value), int.from_bytes(test.mask)


def _host_keys(
    traffic: Mapping[int, HostTraffic], ports: Sequence[host_pb2.HostPort]
) -> Iterator[bytes]:
    def prefixes(kind: int, family: int, spans: values.Values, port: int = 0) -> Iterator[bytes]:
        for value, mask in values.prefixes(spans, 128):
            yield _HOST_KEY.pack(
                32 + mask.bit_count(), kind, family, port, value.to_bytes(16), 0, b""
            )

    for family, (whole, shared, resolved) in traffic.items():
        yield from prefixes(_DESTINATION, family, whole)
        yield from prefixes(_TARGET, family, resolved)
        ping = {ICMP: values.one_of(8)} if family == IPV4 else {ICMP6: values.one_of(128)}
        for address, free in shared.items():
            start = _DESTINATION, family, 0, address.to_bytes(16)
            for protocol, numbers in (free | ping).items():
                for number, mask in values.prefixes(numbers, 16):
                    yield _HOST_KEY.pack(
                        168 + mask.bit_count(), *start, protocol, number.to_bytes(2)
                    )
    for port in ports:
        for family, _, _, *far in tunnelled(port):
            yield from prefixes(_TUNNEL_SOURCE, family, values.between(*far), port.index)
