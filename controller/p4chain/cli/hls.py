"""The arguments of `p4chain hls`."""

from __future__ import annotations

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

app = typer.Typer(help="Check, run and synthesize graphs of HLS elements.", no_args_is_help=True)


class CardName(StrEnum):
    SUME = "sume"
    ALVEO = "alveo"


GraphFile = Annotated[Path, typer.Argument(metavar="GRAPH", show_default=False)]
Board = Annotated[CardName, typer.Option(case_sensitive=False, help="For the clock and the width.")]
Out = Annotated[Path, typer.Option(metavar="DIR", help="Where the files go.")]
Sources = Annotated[
    list[str] | None, typer.Option("--in", metavar="PORT=CAPTURE", help="A capture to feed in.")
]
Stall = Annotated[
    int, typer.Option(min=0, max=90, metavar="PERCENT", help="Stall every channel at random.")
]
Cycles = Annotated[int, typer.Option(min=1, max=10**15, help="Give up after these.")]
Json = Annotated[bool, typer.Option("--json", help="Print one JSON object.")]


@app.command()
def elements() -> None:
    """List the library's elements, with their options and ports."""
    from p4chain.cli.hls_project import list_elements

    list_elements()


@app.command()
def check(file: GraphFile) -> None:
    """Check a graph, its settings and its elements' code."""
    from p4chain.cli.hls_project import Project

    Project(file).check()


@app.command()
def run(
    file: GraphFile,
    sources: Sources = None,
    out: Annotated[Path | None, typer.Option(metavar="DIR", help="Write what leaves.")] = None,
    board: Board = CardName.SUME,
    stall: Stall = 0,
    cycles: Cycles = 10**9,
    as_json: Json = False,
) -> None:
    """Run a graph on the CPU, cycle by cycle."""
    from p4chain.cli.hls_project import Project, say_run

    say_run(Project(file).run(sources or [], out, board, stall, cycles), as_json=as_json)


@app.command()
def build(file: GraphFile, out: Out, board: Board = CardName.SUME) -> None:
    """Write the dataflow function, the Vitis projects and the CPU build."""
    from p4chain.cli.hls_project import Project

    Project(file).build(out, board)


@app.command()
def synth(file: GraphFile, out: Out, board: Board = CardName.SUME) -> None:
    """Build, and run Vitis HLS."""
    from p4chain.cli.hls_project import Project

    Project(file).synthesize(out, board)


@app.command()
def cosim(
    file: GraphFile,
    out: Out,
    sources: Sources = None,
    only: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="An element to take, instead of all.")
    ] = None,
    board: Board = CardName.SUME,
    stall: Stall = 0,
    cycles: Cycles = 10**6,
    as_json: Json = False,
) -> None:
    """Make Verilog of the elements with Bambu, and check it against their C++."""
    from p4chain.cli.hls_cosim import cosimulate, say_cosimulation

    record = cosimulate(file, out, sources or [], only or [], board, stall, cycles)
    say_cosimulation(record, as_json=as_json)
