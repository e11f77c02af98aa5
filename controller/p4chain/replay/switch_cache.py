"""The controller's part in a replay: it gives the switch next hops and flow entries between frames.

Frames pass the switch in runs, and the worker then has those that were for it. A run ends wherever
what the worker does with one frame could matter to the switch for the next. So the replay is a live
system whose round trips take no time.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable, Sequence

from p4chain.base.addresses import Address
from p4chain.base.layout import TCP
from p4chain.base.options import SECOND
from p4chain.compiler.plan import Plan
from p4chain.config.target import Target
from p4chain.deploy.flow_slots import FlowSlots
from p4chain.deploy.next_hops import NextHopKeeper
from p4chain.model.packet import Dropped, Packet, parse_frame
from p4chain.p4rt.switch_client import SwitchClient
from p4chain.p4rt.tables import Tables
from p4chain.pipeline.traffic import Frame
from p4chain.workers.client import WorkerClient

_CONTROL_FLAGS, _ACK = 0x17, 0x10
_LONGEST_RUN = 256
_MOST_REMEMBERED = 1 << 16


class ReplayCache:
    def __init__(
        self, switch: SwitchClient, worker: WorkerClient, plan: Plan, target: Target
    ) -> None:
        self._worker, self._plan = worker, plan
        self._encoder = switch.encoder
        self._tables = Tables(switch, target, is_atomic=False)
        self._next_hops = NextHopKeeper(target, switch.encoder, has_epochs=False)
        self._flows = None
        if target.flow_slots and plan.most_switch_sessions:
            self._flows = FlowSlots(switch, target, 0)
        self._longest_run = _LONGEST_RUN if self._flows is None else target.least_flow_packets
        ports = plan.config.topology.ports
        self._routes = any(ports[port].routed for port in plan.forwards_to)
        self._tries = Counter[Hashable]()  # the frames so far for each unresolved next hop
        self._keys: dict[bytes, Hashable] = {}  # of the flow entries, by their matches
        self._flow_keys = set[Hashable]()
        self._now = 0
        self._left = 0  # frames until it is due to be tended
        self._follow_next_hops()
        self.tend()

    @property
    def has_flows(self) -> bool:
        return self._flows is not None and len(self._flows) > 0

    @property
    def is_due(self) -> bool:
        return self._left <= 0

    def starts_second(self, frame: Frame) -> bool:
        return frame.time // SECOND > self._now // SECOND

    def take_frames(self, frames: Sequence[Frame], start: int) -> Sequence[Frame]:
        run = frames[start : start + self._left]
        length = self._run_length(run) if self._routes or self.has_flows else len(run)
        self._left -= length
        self._now = max(self._now, *(frame.time for frame in run[:length]))
        return run[:length]

    def _run_length(self, frames: Sequence[Frame]) -> int:
        second = max(self._now, frames[0].time) // SECOND
        keys, needs_worker = self._flow_keys, False
        for n, frame in enumerate(frames):
            if keys and frame.time // SECOND > second:
                return n
            try:
                packet = parse_frame(frame.data)
            except Dropped:
                needs_worker = True
                continue
            key = packet.key | {"port": frame.port}
            hits = _flow_key(key) in keys
            if hits and needs_worker:
                return n
            if not hits and self._tries_next_hop(packet):
                self._left = 0
                return n + 1
            if keys and packet.is_fragment:
                return n + 1
            is_control = key["protocol"] == TCP and key["tcp_flags"] & _CONTROL_FLAGS != _ACK
            needs_worker |= is_control or not hits
        return len(frames)

    def _tries_next_hop(self, packet: Packet) -> bool:
        """Ever more seldom, since frames that are dropped or translated resolve none."""
        if not self._routes or not packet.is_ip:
            return False
        destination = Address(packet.key["family"], packet.key["dst"])
        if (route := self._plan.config.topology.route(destination)) is None:
            return False
        if (hop := (route.port, route.gateway or destination)) in self._next_hops.known.macs:
            return False
        if len(self._tries) > _MOST_REMEMBERED:
            self._tries.clear()
        self._tries[hop] += 1
        return self._tries[hop].bit_count() == 1

    def _follow_next_hops(self) -> None:
        self._next_hops.learn(self._plan, [self._worker])
        if not self._next_hops.is_written:
            self._next_hops.write(self._plan, lambda write: write(self._tables))

    def tend(self, *, counts: bool = False) -> None:
        """The worker may then have orders for the switch."""
        if self._routes:
            self._follow_next_hops()
        if self._flows is not None:
            most = 0 if counts else self._plan.most_switch_sessions
            self._flows.tend([self._worker], self._now / SECOND, counts=counts, admits_up_to=most)
            self._keys = {
                entry.match: self._keys.get(entry.match)
                or _flow_key(_joined(self._encoder.exact_key(entry)))
                for entry in self._flows.entries
            }
            self._flow_keys = set(self._keys.values())
        if not counts:
            self._left = self._longest_run


def _joined(key: dict[str, int]) -> dict[str, int]:
    return key | {end: key[f"{end}_high"] << 64 | key[f"{end}_low"] for end in ("src", "dst")}


def _flow_key(key: dict[str, int]) -> Hashable:
    return key["port"], key["protocol"], key["src"], key["dst"], key["src_port"], key["dst_port"]
