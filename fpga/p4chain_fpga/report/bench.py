"""p4chain's pipeline on a simulated board, with one port for each thing that it does to a frame."""

from __future__ import annotations

import contextlib
from collections.abc import Sequence
from enum import StrEnum
from pathlib import Path
from typing import NamedTuple

from p4chain.base.errors import Failure
from p4chain.base.layout import FIRST_PLANNED_CLASS, TAG_SIZE
from p4chain.compiler.entries import Entry
from p4chain.config.target import Target
from p4chain.p4rt.switch_client import SwitchClient
from p4chain.pipeline import tag
from p4chain_fpga.boards import FIRST_HOST_PORT, Board
from p4chain_fpga.simulation.simulator import Passage
from p4chain_fpga.simulation.switch import SimulatedSwitch


class Way(StrEnum):
    FORWARDED = "forwarded"
    TAGGED = "tagged"
    UNTAGGED = "untagged"


# The switch ports that each enters and leaves by.
PORTS = {
    Way.FORWARDED: (0, 1),
    Way.TAGGED: (1, FIRST_HOST_PORT),
    Way.UNTAGGED: (FIRST_HOST_PORT, 1),
}


class Rate(NamedTuple):
    packets_per_clock: float
    beats_per_clock: float  # on the busier side


def udp_frame(size: int, fill: bytes = b"\0") -> bytes:
    lengths = (size - 14).to_bytes(2).hex(), (size - 34).to_bytes(2).hex()
    head = "020000000002 020000000001 0800"
    head += "4500 {} 00000000 40110000 0a000005 c6336407 9c400035 {} 0000"
    return (bytes.fromhex(head.format(*lengths)) + fill * (size // len(fill) + 1))[:size]


def _entries() -> list[Entry]:
    settings = {"routed": 0, "sessions": 0, "bucket_mask": 0, "hash_seed": 1}
    action = {"class_id": FIRST_PLANNED_CLASS, "service_path": 0, "port": 1}
    core = {"egress_port": FIRST_HOST_PORT, "core_mac": 2}
    return [
        *(
            Entry("ports", (("ingress_port", n, -1),), "admit", settings | {"port": n}, 1)
            for n in (0, 1)
        ),
        Entry("ports", (("ingress_port", FIRST_HOST_PORT, -1),), "admit_worker", {}, 1),
        Entry("classes", (("port", 0, 0xFF),), "forward", action, 1),
        Entry("classes", (("port", 1, 0xFF),), "to_core", action, 1),
        Entry("buckets", (("bucket", 0, -1),), "set_core", core),
        Entry("exits", (("to", 1, -1),), "send", {"egress_port": 1}),
    ]


class Bench(contextlib.ExitStack):
    def __init__(self, target: Target, board: Board, model: Path) -> None:
        super().__init__()
        assert target.hardware is not None
        self._beat_bytes = board.beat_bytes
        switch = self.enter_context(SimulatedSwitch(model, target.hardware, board))
        self.simulator = switch.simulator
        self.client = SwitchClient(switch.endpoint, target.build)
        self.callback(self.client.close)
        self.client.insert(_entries())

    def carry(self, frames: Sequence[tuple[Way, bytes]]) -> tuple[list[Passage], list[Passage]]:
        """Raises a failure unless each comes out whole. The tag counts toward no frame's size."""
        for mark, (way, frame) in enumerate(frames):
            head = tag.pack(egress_port=1) if way == Way.UNTAGGED else b""
            self.simulator.send(PORTS[way][0], head + frame, mark)
        entered, left = self.simulator.drain()
        found = {p.mark: (p.port, p.data[TAG_SIZE * (p.port == FIRST_HOST_PORT) :]) for p in left}
        for mark, (way, frame) in enumerate(frames):
            if found.get(mark) != (PORTS[way][1], frame) or len(left) != len(frames):
                raise Failure(f"a frame of {len(frame)} bytes was not {way} whole")
        return entered, left

    def rate(self, way: Way, size: int, count: int) -> Rate:
        """Of frames offered back to back."""
        entered, left = self.carry([(way, udp_frame(size))] * count)
        busier = entered if way == Way.UNTAGGED else left
        cycles = busier[-1].last_cycle - busier[0].first_cycle + 1
        beats = -(-(size + TAG_SIZE * (way != Way.FORWARDED)) // self._beat_bytes)
        return Rate(count / cycles, count * beats / cycles)

    def latency(self, way: Way, frame: bytes) -> int:
        """From its first beat in to its first beat out, in an empty core."""
        (entered,), (left,) = self.carry([(way, frame)])
        return left.first_cycle - entered.first_cycle


def deepest_frame() -> bytes:
    """Two VLAN tags, and as many IPv6 extension headers as the parser follows, each as long."""
    extensions = b"".join(bytes([following, 31]) + bytes(254) for following in (60, 60, 44))
    extensions += bytes([60]) + bytes(7) + bytes([6, 31]) + bytes(254)
    payload = extensions + bytes(12) + b"\x50" + bytes(7)
    head = f"020000000002 020000000001 88a80001 81000002 86dd 60000000 {len(payload):04x} 0040"
    return bytes.fromhex(head) + bytes(32) + payload
