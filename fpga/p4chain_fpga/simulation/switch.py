"""The simulated core as a P4Runtime switch."""

from __future__ import annotations

import contextlib
import functools
import tempfile
import threading
from collections.abc import Callable
from pathlib import Path

import grpc

from p4chain.base.endpoints import GrpcEndpoint
from p4chain.config.hardware import HardwareSizes
from p4chain.config.target import Target
from p4chain_fpga.backend.design import Design
from p4chain_fpga.backend.program import Program
from p4chain_fpga.boards import CORE, Board
from p4chain_fpga.driver.back_end import FpgaPipeline
from p4chain_fpga.driver.device import Bus, Device
from p4chain_fpga.simulation.model import model_of
from p4chain_fpga.simulation.simulator import Simulator
from p4chain_p4runtime.cpu_port import CpuPort
from p4chain_p4runtime.service import p4runtime_server


def serve(
    bus: Bus, sizes: HardwareSizes, board: Board, endpoint: GrpcEndpoint, cpu: CpuPort | None = None
) -> grpc.Server:
    """For a real board too."""
    back_end = functools.partial(FpgaPipeline, device=Device(bus), sizes=sizes, shape=board.shape)
    server = p4runtime_server(endpoint, back_end, threading.Lock(), cpu)
    server.start()
    return server


def model_for(target: Target, tell: Callable[[str], None], board: Board = CORE) -> Path:
    assert target.hardware is not None
    design = Design(Program.read(target.build.binary), target.hardware, board.shape)
    return model_of(design, board, tell)


class SimulatedSwitch(contextlib.ExitStack):
    """In this process, with its frames passed by calls."""

    def __init__(self, model: Path, sizes: HardwareSizes, board: Board = CORE) -> None:
        super().__init__()
        # Only its owner can enter the folder, and so reach the socket.
        folder = self.enter_context(tempfile.TemporaryDirectory(prefix="p4chain-"))
        self.endpoint = GrpcEndpoint(f"unix:{folder}/switch")
        self.simulator = self.enter_context(contextlib.closing(Simulator(model, board)))
        server = serve(self.simulator, sizes, board, self.endpoint)
        self.callback(lambda: server.stop(0).wait())

    def open_frames(self) -> contextlib.AbstractContextManager[Simulator]:
        return contextlib.nullcontext(self.simulator)
