"""The command line of each switch that we can start on Linux interfaces."""

from __future__ import annotations

import sys
from collections.abc import Callable, Mapping
from pathlib import Path

from p4chain.config.hardware import HardwareSizes
from p4chain.config.target import BMV2, FPGA, Target
from p4chain.pipeline.compiled import FABRIC_BUILDS
from p4chain.pipeline.fabric_profile import CPU_PORT
from p4chain_bmv2 import process as bmv2

NAMES = {BMV2: "BMv2", FPGA: "the simulated FPGA"}


def prepare_switch(target: Target, tell: Callable[[str], None]) -> None:
    """Fails if its program is missing, and builds what takes long."""
    if target.name == BMV2:
        bmv2.find_program()
    elif target.name == FPGA:
        from p4chain_fpga.simulation.switch import model_for
        from p4chain_hls.chain import start_elements

        model_for(target, tell)
        start_elements(tell).close()


def switch_command(target: Target, folder: Path, interfaces: Mapping[int, str]) -> list[str]:
    """It serves P4Runtime on `folder`/switch, as device 1."""
    if target.name == BMV2:
        return bmv2.command_line(folder, interfaces)
    words = ["switch", f"--engine={target.engine}"]
    if target.name == FPGA:
        words = ["fpga", "switch", f"--pipeline={target.build.binary.resolve().parents[1]}"]
    return _own_command(words, folder, interfaces)


def prepare_nodes(pipeline: str, tell: Callable[[str], None]) -> None:
    if pipeline == BMV2:
        bmv2.find_program()
    elif pipeline == FPGA:
        from p4chain_fpga.simulation.switch import model_for

        model_for(Target(FPGA, FABRIC_BUILDS[FPGA], hardware=HardwareSizes()), tell)


def node_command(
    pipeline: str, engine: str, folder: Path, interfaces: Mapping[int, str]
) -> list[str]:
    """As `switch_command`, for a node of a fabric."""
    if pipeline == BMV2:
        return [*bmv2.command_line(folder, interfaces), "--cpu-port", str(CPU_PORT)]
    words = ["fpga", "switch"] if pipeline == FPGA else ["switch", f"--engine={engine}"]
    return _own_command([*words, "--fabric"], folder, interfaces)


def _own_command(words: list[str], folder: Path, interfaces: Mapping[int, str]) -> list[str]:
    ports = (f"--port={number}={device}" for number, device in interfaces.items())
    return [sys.executable, "-P", "-m", "p4chain", *words, f"--listen=unix:{folder}/switch", *ports]
