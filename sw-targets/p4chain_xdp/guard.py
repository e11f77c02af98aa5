"""Keeps guard.bpf.c on a data plane's Linux interfaces, and in step with its plan."""

from __future__ import annotations

import contextlib
import struct
import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

from p4chain.addresses import Address, parse_mac
from p4chain.errors import Failure
from p4chain.layout import VLAN_PRESENT
from p4chain.runtime import kernel
from p4chain.traffic import Tallies
from p4chain_xdp.bpf import Kind, Link, Map, Program
from p4chain_xdp.classifier import PLACE_BYTES, classifier_maps, place
from p4chain_xdp.interface import XdpInterface, shaping_on

Json = dict[str, Any]

_PRESENCE_BYTES = 24 + (2 << 22)
_ROW, _PORT = struct.Struct("HH4x"), struct.Struct("6sBBB")
_SHARDS, _TALLY_BYTES, _SOURCE_BYTES = 8, 16, 24
_MOST_BLOCKED, _MOST_HOST_ADDRESSES = 1 << 18, 1 << 16
_FOREIGN, _CLAIMED = b"\1", b"\2"


@dataclass
class _Edition:
    """The tables of one plan. A change swaps the program, and so all of them at once."""

    plan: Json
    maps: dict[str, Map]
    native: set[int] = field(default_factory=set)
    programs: dict[str, Program] = field(default_factory=dict)

    def add_counts_to(self, totals: Tallies[str]) -> None:
        outcomes = (outcome for rows in self.plan["rows"] for _, outcome in rows)
        with memoryview(self.maps["tallies"].memory) as raw, raw.cast("Q") as numbers:
            for row, (_, _, *both) in enumerate(outcomes):
                for kind, names in enumerate(both):
                    start = (row * 2 + kind) * _SHARDS * 2
                    if names and any(own := numbers[start : start + _SHARDS * 2].tolist()):
                        for name in names:
                            totals.add(name, sum(own[::2]), sum(own[1::2]))


class Guard:
    def __init__(self, plan: Json, undo: contextlib.ExitStack) -> None:
        self.drivers: dict[str, str] = {}  # for each interface, "" or why it has no XDP
        self._interfaces: dict[str, XdpInterface] = {}
        self._hosts: dict[str, Map] = {}
        self._undo, self._plan = undo, plan
        self._edition: _Edition | None = None
        self._staged: _Edition | None = None
        self._earlier: list[_Edition] = []
        self._retired = Tallies[str]()
        self._shared: dict[str, Map] = {}
        self._addresses = _kernel_addresses()

    def take(self, device: Json) -> bool:
        """Gives whether the interface now has XDP."""
        name, driver = device["name"], device["driver"]
        if driver == "packet":
            self.drivers[name] = device.get("refusal", "the chain file says so")
            return False
        with contextlib.ExitStack() as undo:
            try:
                self._attach(name, driver, undo)
            except OSError as error:
                self._interfaces.pop(name, None)
                self.drivers[name] = error.strerror or str(error)
                if driver == "xdp":
                    fix = "remove 'driver: xdp', and it takes a packet socket"
                    raise Failure(f"{name} cannot have XDP: {self.drivers[name]}", fix) from None
                return False
            self._undo.enter_context(undo.pop_all())
        self.drivers[name] = ""
        return True

    def _attach(self, name: str, driver: str, undo: contextlib.ExitStack) -> None:
        if driver == "auto" and (shaping := shaping_on(name)):
            raise OSError(0, f"it has the qdisc {shaping}")
        self._interfaces[name] = interface = XdpInterface(name, "guard", undo)
        self._shared = self._shared or {
            "presence": Map(Kind.ARRAY, _PRESENCE_BYTES, 1),
            "blocked": Map(Kind.HASH, 8, _MOST_BLOCKED, _SOURCE_BYTES),
        }
        self._edition = self._edition or self._tables(self._plan)
        self._hosts[name] = Map(Kind.HASH, 1, _MOST_HOST_ADDRESSES, PLACE_BYTES)
        program = self._load(self._edition, interface)
        has_vlans = any(port["vlan"] for port in self._ports_on(name, self._plan))
        if driver == "auto" and has_vlans and not interface.sees_tags:
            raise OSError(0, "this kernel hides a veth's VLAN tags from XDP")
        self._fill_hosts(name)
        interface.attach(program)
        interface.listen_to_all()

    def description_of(self, name: str) -> Json:
        interface = self._interfaces.get(name)
        return {"is_xdp": True, "is_veth": interface.is_veth} if interface else {}

    @property
    def presence(self) -> int:
        """The descriptor of what the cores keep of their sessions, or -1."""
        return self._shared["presence"].descriptor if self._interfaces else -1

    def lead_to(self, sockets: dict[str, Sequence[int]]) -> None:
        for name, interface in self._interfaces.items():
            interface.lead_to(sockets[name])

    def is_native(self, port: int) -> bool:
        device = self._plan["ports"][port]["device"]
        return device in self._interfaces and bool(self._edition and port in self._edition.native)

    def screen(self, tap: int, interface: str) -> Link:
        """Keeps what a TAP device gives the kernel from being routed."""
        assert self._edition is not None
        maps = self._edition.maps | {"hosts": self._hosts[interface]}
        unused = dict.fromkeys(("ports", "sockets"), maps["hosts"])
        return Link(Program("guard", "to_host", maps | unused), tap)

    # Changing

    def stage(self, plan: Json) -> None:
        self._staged = None
        if self._interfaces and plan != self._plan:
            self._addresses, staged = _kernel_addresses(), self._tables(plan)
            for interface in self._interfaces.values():
                self._load(staged, interface)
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
        for name, interface in self._interfaces.items():
            self._fill_hosts(name)
            interface.attach(staged.programs[name])

    def follow_addresses(self) -> None:
        self._addresses = _kernel_addresses()
        for name in self._interfaces:
            self._fill_hosts(name)

    @property
    def wants_blocks(self) -> bool:
        return bool(self._interfaces and self._plan["blocks"])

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
        if self._interfaces:
            until = time.monotonic_ns() + round(seconds * 1e9) if seconds else 0
            self._shared["presence"].memory[:8] = struct.pack("Q", until)

    def counts(self) -> Tallies[str]:
        """By the names that the plans gave."""
        totals = Tallies(self._retired)
        for edition in filter(None, [*self._earlier, self._edition]):
            edition.add_counts_to(totals)
        return totals

    # Filling

    def _tables(self, plan: Json) -> _Edition:
        outcomes = [outcome for rows in plan["rows"] for _, outcome in rows]
        routes = Map(Kind.PREFIXES, 1, len(plan["routes"]), PLACE_BYTES)
        routes.update({place(*network): bytes([port]) for *network, port in plan["routes"]})
        maps = classifier_maps([[tuple(map(tuple, m)) for m, _ in rows] for rows in plan["rows"]])
        maps["rows"] = Map.array_of(_ROW.size, b"".join(_ROW.pack(*o[:2]) for o in outcomes))
        maps["tallies"] = Map(Kind.ARRAY, _TALLY_BYTES, len(outcomes) * 2 * _SHARDS)
        return _Edition(plan, maps | self._shared | {"routes": routes})

    @staticmethod
    def _ports_on(name: str, plan: Json) -> list[Json]:
        return [port for port in plan["ports"] if port["device"] == name]

    def _load(self, edition: _Edition, interface: XdpInterface) -> Program:
        own_mac, held = parse_mac(interface.mac), self._addresses.get(interface.name, set())
        on_it = self._ports_on(interface.name, edition.plan)
        ports = Map(Kind.HASH, _PORT.size, len(on_it))
        for port in on_it:
            mac, addresses = port["mac"] or own_mac, {Address(*a) for a in port["addresses"]}
            if port["may_be_native"] and mac == own_mac and set() < addresses <= held:
                edition.native.add(port["index"])
            value = mac.to_bytes(6), port["index"], bool(addresses), port["index"] in edition.native
            vlan = VLAN_PRESENT | port["vlan"] if port["vlan"] else 0
            ports.update({struct.pack("I", vlan): _PORT.pack(*value)})
        maps = edition.maps | {"ports": ports, "hosts": self._hosts[interface.name]}
        edition.programs[interface.name] = program = interface.load(maps)
        return program

    def _fill_hosts(self, name: str) -> None:
        """A native port also leads to the addresses on the loopback, as routing daemons expect."""

        def is_claimed(address: Address) -> bool:
            spans = self._plan["claimed"]
            return any(f == address.family and a <= address.value <= z for f, a, z in spans)

        reachable = set(self._addresses.get(name, ()))
        if any(self.is_native(port["index"]) for port in self._ports_on(name, self._plan)):
            reachable |= self._addresses.get("lo", set())
        hosts = {
            place(*a): _CLAIMED for own in self._addresses.values() for a in own if is_claimed(a)
        }
        self._hosts[name].replace({place(*address): _FOREIGN for address in reachable} | hosts)


def _kernel_addresses() -> dict[str, set[Address]]:
    return {
        name: {
            Address.parse(a["local"]) for a in link.get("addr_info", ()) if a["scope"] == "global"
        }
        for name, link in kernel.interfaces().items()
    }
