"""What each board asks of the core, and the switch ports that it has."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from p4chain.base.layout import constant
from p4chain.pipeline.traffic import ELEMENT_PORT
from p4chain_fpga.backend.design import Shape

FOLDER = Path(__file__).parent
FIRST_HOST_PORT = constant("SWITCH_PORT_FIRST_CORE")
UNKNOWN_PORT = 509
SHORTEST_FRAME = 60

# By the bit in tuser: the even ones are the MACs, and the odd ones the DMA queues.
SUME_PORTS = tuple(first + n for n in range(4) for first in (0, FIRST_HOST_PORT))


class OpenNicLane(NamedTuple):
    name: str
    port: int
    destination: int  # for tuser_dst


OPENNIC_LANES = (
    *(OpenNicLane(f"mac{n}", n, 1 << 6 + n) for n in range(2)),
    *(OpenNicLane(f"host{n}", FIRST_HOST_PORT + n, 1 << n) for n in range(4)),
    OpenNicLane("element", ELEMENT_PORT, 0),
)


@dataclass(frozen=True)
class Board:
    name: str
    shape: Shape
    tuser_bits: int
    megahertz: int
    wrapper: str = ""  # the file with the module that the board's design takes in

    @property
    def beat_bytes(self) -> int:
        return self.shape.beat_bytes

    @property
    def module(self) -> str:
        """The generated one."""
        return f"p4chain_{self.name}"

    @property
    def top(self) -> str:
        return Path(self.wrapper).stem or self.module


CORE = Board("core", Shape(32, 32), 64, 200)
SUME = Board(
    "sume", Shape(32, 104, (*SUME_PORTS, ELEMENT_PORT)), 128, 160, "nic_output_port_lookup.v"
)
OPENNIC = Board(
    "opennic",
    Shape(64, 16, tuple(lane.port for lane in OPENNIC_LANES)),
    48,
    250,
    "p4chain_plugin.sv",
)
BOARDS = {board.name: board for board in (CORE, SUME, OPENNIC)}
