"""The data plane with the router profile, and follow.bpf.c in front of it."""

from __future__ import annotations

import contextlib
import struct
import tempfile
import threading
import time
from collections.abc import Iterator, Sequence

from finsy.proto import p4r

from p4chain.base.endpoints import GrpcEndpoint
from p4chain.base.errors import Failure
from p4chain.base.layout import MAX_PORTS
from p4chain.compiler.plan import compile_plan
from p4chain.compiler.worker_plan import worker_plan
from p4chain.config.loader import config_of_ports
from p4chain.follow.plan import PORT, USE_MARKS, WAY, FollowPlan
from p4chain.follow.routes import MOST_ENTRIES
from p4chain.host.devices import Devices
from p4chain.host.interfaces import claim
from p4chain.match.xdp_rows import Match
from p4chain.p4rt.encoding import EncodedEntry
from p4chain.p4rt.switch_client import SwitchClient
from p4chain.pipeline.compiled import ROUTER_BUILD
from p4chain.proto.host_pb2 import Device
from p4chain.proto.workers_pb2 import Report
from p4chain_agent.launch import start_data_plane, switch_server
from p4chain_xdp._libbpf import Kind
from p4chain_xdp.bpf import Map
from p4chain_xdp.classifier import PLACE_BYTES, classifier_maps, place
from p4chain_xdp.interface import XdpInterface

# Where the parts of follow.bpf.c's control begin.
_COUNTS, _MARKS, _SHARDS = 64, 576, 8
_VALID_SECONDS = 1
_DRAIN_SECONDS = 0.005  # by then the cores have taken what XDP gave them
_BUFFERS = 4096


class FastPath:
    """It starts suspended."""

    def __init__(self, names: Sequence[str], cores: int, undo: contextlib.ExitStack) -> None:
        self._maps = {
            "ports": Map(Kind.HASH, PORT.size, MAX_PORTS),
            "routes": Map(Kind.PREFIXES, WAY.size, 2 * MOST_ENTRIES, PLACE_BYTES),
            "stations": Map(Kind.HASH, WAY.size, MOST_ENTRIES, 8),
            "control": Map(Kind.ARRAY, _MARKS + USE_MARKS, 1),
        }
        self._control = self._maps["control"].memory
        self._entries: set[EncodedEntry] = set()
        self._suspended_at = 0.0
        self.interfaces: list[XdpInterface] = []
        rules = _rule_maps([[], []])
        for name in names:
            undo.enter_context(claim(name))
            try:
                self.interfaces.append(interface := XdpInterface(name, "follow", undo))
                interface.attach(interface.load(self._maps | rules))
            except OSError as error:
                raise Failure(f"{name} cannot have XDP: {error.strerror}", "leave it out") from None
        self._start_data_plane(cores, undo)
        undo.callback(self._drain)

    def _start_data_plane(self, cores: int, undo: contextlib.ExitStack) -> None:
        # To the data plane these are wires that no chain uses.
        wires = {f"port{n}": {"id": n, "device": own.name} for n, own in enumerate(self.interfaces)}
        config = config_of_ports(wires)
        setup = worker_plan(compile_plan(config), cores)
        setup.devices.extend(Devices(config.topology).descriptions)
        for device, interface in zip(setup.devices, self.interfaces, strict=True):
            device.kind, device.is_veth = Device.XDP, interface.is_veth
        self._data_plane = data_plane = start_data_plane(cores, _BUFFERS)
        try:
            data_plane.configure(setup.SerializeToString())
        except RuntimeError as error:
            raise Failure(str(error)) from None
        undo.callback(data_plane.stop)
        self.mtus = [mtu for _, mtu in data_plane.links()]
        folder = undo.enter_context(tempfile.TemporaryDirectory(prefix="p4chain-"))
        endpoint = GrpcEndpoint(f"unix:{folder}/switch")
        server = switch_server(endpoint, data_plane, "tuned", threading.Lock())
        server.start()
        undo.callback(server.stop, 0)
        self._switch = SwitchClient(endpoint, ROUTER_BUILD, takes_large_writes=True)
        undo.callback(self._switch.close)
        for interface in self.interfaces:
            interface.lead_to(data_plane.descriptors(interface.name))
        data_plane.start()

    def _set_valid_until(self, nanoseconds: int) -> None:
        with memoryview(self._control) as raw, raw.cast("Q") as words:
            words[0] = nanoseconds

    def keep_going(self) -> None:
        """For a second more."""
        self._suspended_at = 0
        self._set_valid_until(time.monotonic_ns() + _VALID_SECONDS * 10**9)

    def suspend(self) -> None:
        """All packets go to the kernel."""
        self._set_valid_until(0)
        self._suspended_at = self._suspended_at or time.monotonic()

    def _drain(self) -> None:
        self.suspend()
        time.sleep(max(0, self._suspended_at + _DRAIN_SECONDS - time.monotonic()))

    def set_rules(self, rows: Sequence[Sequence[tuple[Match, int]]]) -> None:
        maps = self._maps | _rule_maps(rows)
        for interface in self.interfaces:
            with interface.unless_gone():
                interface.attach(interface.load(maps))

    def install(self, plan: FollowPlan) -> None:
        """Unless it only adds entries, it leaves the fast path suspended."""
        encoder = self._switch.encoder
        entries = set(encoder.encode_all(plan.entries))
        if gone := self._entries - entries:
            self._drain()
        for kind, chosen in (
            (p4r.Update.DELETE, gone),
            (p4r.Update.INSERT, entries - self._entries),
        ):
            self._switch.write(encoder.serialized_update(kind, entry) for entry in chosen)
        self._entries = entries
        self._maps["routes"].replace({place(*prefix): way for prefix, way in plan.routes.items()})
        self._maps["stations"].replace(plan.stations)
        self._maps["ports"].replace(plan.ports)

    def take_used(self, marks: Sequence[int]) -> Iterator[int]:
        for mark in (mark for mark in marks if self._control[_MARKS + mark]):
            self._control[_MARKS + mark] = 0
            yield mark

    def counts(self) -> dict[str, int]:
        numbers = struct.unpack_from(f"{8 * _SHARDS}Q", self._control, _COUNTS)
        to_kernel, _, dropped = (sum(numbers[action::8]) for action in range(3))
        report = Report.FromString(self._data_plane.report(b""))
        lost = sum(sum(core.dropped.values()) + core.pipeline_drops for core in report.cores)
        return {
            "forwarded": sum(sum(core.sent) for core in report.cores),
            "dropped": dropped,
            "to_kernel": to_kernel,
            "lost": lost + report.missed,
        }


def _rule_maps(rows: Sequence[Sequence[tuple[Match, int]]]) -> dict[str, Map]:
    actions = b"".join(struct.pack("B7x", action) for own in rows for _, action in own)
    maps = classifier_maps([[match for match, _ in own] for own in rows])
    return maps | {"rows": Map.array_of(8, actions)}
