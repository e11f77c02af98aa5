"""The arguments of `p4chain fpga`."""

from __future__ import annotations

from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from p4chain.base.endpoints import SWITCH_ADDRESS, GrpcEndpoint, Tls
from p4chain.base.errors import InputError, quoted
from p4chain.base.output import say

if TYPE_CHECKING:
    from p4chain.cli.fpga_project import Project

app = typer.Typer(help="Compile P4 to Verilog, and run it.", no_args_is_help=True)


class BoardName(StrEnum):
    CORE = "core"
    SUME = "sume"
    OPENNIC = "opennic"


class Part(StrEnum):
    RATES = "rates"
    SIZE = "size"
    ROUTE = "route"


Board = Annotated[
    BoardName, typer.Option(case_sensitive=False, help="core is the pipeline with no board.")
]
Pipeline = Annotated[
    Path | None, typer.Option(metavar="DIR", help="Your own build of the P4 source.")
]
Program = Annotated[
    Path | None, typer.Option(metavar="JSON", help="Any other program, from p4c-bm2-ss.")
]
Sizes = Annotated[Path | None, typer.Option(metavar="FILE", help="How large its tables are.")]
PemFile = Annotated[Path | None, typer.Option(metavar="PEM", help="For mutual TLS.")]
Fabric = Annotated[bool, typer.Option("--fabric", help="The fabric profile, for a node.")]
Out = Annotated[Path, typer.Option(metavar="DIR", help="Where the files go.")]


def _project(
    board: str, pipeline: Path | None, program: Path | None, sizes: Path | None, fabric: bool
) -> Project:
    from p4chain.cli.fpga_project import Project
    from p4chain.pipeline.compiled import FABRIC_BUILDS

    if fabric and (pipeline or program):
        raise InputError("--fabric names the P4 already", "leave out --pipeline and --program")
    program = FABRIC_BUILDS["fpga"].binary if fabric else program
    return Project(board, pipeline, program, sizes)


@app.command()
def build(
    out: Out,
    board: Board = BoardName.CORE,
    pipeline: Pipeline = None,
    program: Program = None,
    sizes: Sizes = None,
    fabric: Fabric = False,
) -> None:
    """Write the Verilog, and the files that put it on the board."""
    _project(board, pipeline, program, sizes, fabric).build(out)


@app.command()
def bitstream(
    out: Out,
    board: Board,
    shell: Annotated[
        str, typer.Option(metavar="DIR", help="A checkout of NetFPGA-SUME-live or open-nic-shell.")
    ] = "",
    card: Annotated[str, typer.Option(help="OpenNIC's name for the Alveo card.")] = "au250",
    elements: Annotated[bool, typer.Option(help="Build the HLS elements in, with Vitis.")] = True,
    pipeline: Pipeline = None,
    program: Program = None,
    sizes: Sizes = None,
    fabric: Fabric = False,
) -> None:
    """Build a bitstream with Vivado."""
    from p4chain.cli import fpga_bitstream as vendor

    project = _project(board, pipeline, program, sizes, fabric)
    vendor.make_bitstream(project, out, shell, card, elements=elements)


@app.command()
def load(file: Annotated[Path, typer.Argument(metavar="BITSTREAM", show_default=False)]) -> None:
    """Program the board on this machine's JTAG cable, with Vivado."""
    from p4chain.cli import fpga_bitstream as vendor

    vendor.load(file)


@app.command()
def patch_driver(
    folder: Annotated[Path, typer.Argument(metavar="DIR", show_default=False)],
) -> None:
    """Change the source of sume_riffa or onic, so that it works with p4chain."""
    from p4chain_fpga.boards import linux_drivers

    changed = ", ".join(map(str, linux_drivers.patch_driver(folder)))
    done = f"Changed {changed}" if changed else "It is changed already"
    say(f"{done}. Build and load the driver as its manual describes.")


@app.command()
def report(
    only: Annotated[
        list[Part] | None, typer.Option(case_sensitive=False, help="May be repeated.")
    ] = None,
    pipeline: Pipeline = None,
) -> None:
    """Measure rates and latency in simulation, size with Yosys, and a clock rate with nextpnr."""
    from p4chain.config.target import FPGA, describe_target
    from p4chain_fpga.report import command

    command.report(describe_target(FPGA, pipeline), only or list(Part))


@app.command()
def switch(
    board: Board = BoardName.CORE,
    device: Annotated[
        str, typer.Option(help="The board: nf0 for SUME, a PCI address for OpenNIC.")
    ] = "",
    base: Annotated[
        str, typer.Option(metavar="ADDRESS", help="Of its registers, if not the usual.")
    ] = "",
    ports: Annotated[
        list[str] | None,
        typer.Option("--port", metavar="NUMBER=INTERFACE", help="Simulate it, on these."),
    ] = None,
    listen: Annotated[str, typer.Option(metavar="HOST:PORT")] = SWITCH_ADDRESS,
    pipeline: Pipeline = None,
    program: Program = None,
    sizes: Sizes = None,
    ca: PemFile = None,
    certificate: PemFile = None,
    key: PemFile = None,
    fabric: Fabric = False,
    cpu_interface: Annotated[
        str, typer.Option(metavar="NAME", help="With --fabric: the board's last host queue.")
    ] = "",
) -> None:
    """Serve P4Runtime for a board or for its simulation, until SIGINT or SIGTERM."""
    endpoint = GrpcEndpoint.parse(listen, Tls.read(ca, certificate, key))
    endpoint.check_may_serve("add --ca, --certificate and --key")
    if bool(device) == bool(ports) or (device and board == BoardName.CORE):
        fix = "give --board and --device for a board, or --port to simulate one"
        raise InputError("it is not clear what to serve", fix)
    try:
        address = int(base, 16) if base else None
    except ValueError:
        raise InputError(f"--base {quoted(base)} is no address", "write it like 0x100000") from None
    project = _project(board, pipeline, program, sizes, fabric)
    if ports:
        project.simulate(ports, endpoint)
    else:
        project.serve_board(device, address, endpoint, cpu_interface)
