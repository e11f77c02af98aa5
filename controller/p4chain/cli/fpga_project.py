"""What `p4chain fpga` does with a program and a board."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Sequence
from pathlib import Path

from p4chain.base.children import Stopping
from p4chain.base.endpoints import GrpcEndpoint
from p4chain.base.errors import InputError, Location
from p4chain.base.layout import P4_SOURCE
from p4chain.base.output import complain, say, say_table, start_logging
from p4chain.cli.servers import numbered_devices
from p4chain.config.hardware import HardwareSizes, sizes_in
from p4chain.config.target import MAX_SWITCH_PORT
from p4chain.pipeline.compiled import build_in
from p4chain.pipeline.fabric_profile import COPIER_PORT, FPGA_CPU_PORT
from p4chain.pipeline.traffic import ELEMENT_PORT
from p4chain_fpga.backend.design import Design
from p4chain_fpga.backend.program import Program
from p4chain_fpga.backend.stores import Bank
from p4chain_fpga.boards import BOARDS
from p4chain_fpga.driver.buses import open_bus
from p4chain_fpga.export import export
from p4chain_fpga.simulation.cables import Cables, cpu_port_on
from p4chain_fpga.simulation.model import model_of
from p4chain_fpga.simulation.simulator import Simulator
from p4chain_fpga.simulation.switch import serve
from p4chain_hls.chain import run_live, start_elements


class Project:
    def __init__(
        self, board: str, pipeline: Path | None, program: Path | None, sizes: Path | None
    ) -> None:
        if pipeline and program:
            raise InputError("--pipeline and --program both name the P4", "keep one")
        folder, self.board = pipeline or P4_SOURCE, BOARDS[board]
        self.sizes = HardwareSizes(sizes) if sizes or program else sizes_in(folder)
        read = Program.read(program or build_in(folder, "bmv2").binary)
        self.is_chain = program is None
        self.design = Design(read, self.sizes, self.board.shape)

    def build(self, out: Path) -> None:
        try:
            files = export(self.design, self.board, out)
        except OSError as error:
            cause = f"cannot write there: {error.strerror or error}"
            raise InputError(cause, "choose another --out", Location(str(out))) from None
        say("Memories")
        say_table(
            (store.name, store.depth, "rows of", store.data_bits, "bits")
            + ((f"behind {len(store.places)} ternary bits",) if isinstance(store, Bank) else ("",))
            for store in self.design.stores
        )
        stages = self.design.schedule.cycles
        say(f"\n{stages} stages. The top module is {self.board.top}, in {files[0]}.")

    def serve_board(
        self, device: str, base: int | None, endpoint: GrpcEndpoint, cpu_interface: str = ""
    ) -> None:
        if self.design.has_copier != bool(cpu_interface):
            fix = f"name the interface of switch port {FPGA_CPU_PORT}, or leave out both"
            raise InputError("--cpu-interface and --fabric go together", fix)
        start_logging()
        stopping, cpu = Stopping(), cpu_port_on(cpu_interface) if cpu_interface else None
        bus = open_bus(self.board.name, device, base)
        server = serve(bus, self.sizes, self.board, endpoint, cpu)
        say(f"Serving {device}: device 1 at {endpoint.address}")
        stopping.wait_for_signal()
        server.stop(1).wait()

    def simulate(self, ports: Sequence[str], endpoint: GrpcEndpoint) -> None:
        interfaces, known = (
            numbered_devices("--port", ports, MAX_SWITCH_PORT),
            self.board.shape.ports,
        )
        for port in (port for port in interfaces if known and port not in known):
            fix = f"use {', '.join(map(str, sorted(known or ())))}"
            raise InputError(f"--port: {self.board.name} has no port {port}", fix)
        if self.design.has_copier and (own := interfaces.keys() & {COPIER_PORT, FPGA_CPU_PORT}):
            raise InputError(f"--port: a node keeps port {min(own)} for itself", "use another")
        with contextlib.ExitStack() as stack:
            cables = stack.enter_context(Cables(interfaces))
            cpu = cables.add_cpu_port(FPGA_CPU_PORT) if self.design.has_copier else None
            model = model_of(self.design, self.board, lambda text: complain("note", text))
            simulator = stack.enter_context(contextlib.closing(Simulator(model, self.board)))
            elements = None
            if self.is_chain and ELEMENT_PORT not in interfaces:
                started = start_elements(lambda text: complain("note", text))
                elements = functools.partial(run_live, stack.enter_context(started))
            start_logging()
            stopping = Stopping()
            server = serve(simulator, self.sizes, self.board, endpoint, cpu)
            stack.callback(lambda: server.stop(1).wait())
            say(f"Simulating on {', '.join(interfaces.values())}: device 1 at {endpoint.address}")
            cables.carry(simulator, stopping, elements)
