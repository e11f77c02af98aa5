"""The arguments of `p4chain fabric`."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

import typer

from p4chain.pipeline.fabric_profile import MAX_NODES

app = typer.Typer(help="Join servers' pipelines into a TRILL fabric.", no_args_is_help=True)
File = Annotated[Path, typer.Argument(metavar="TOPOLOGY", show_default=False)]
AsJson = Annotated[bool, typer.Option("--json", help="Print one JSON object.")]


@app.command()
def plan(
    nodes: Annotated[int, typer.Option(min=2, max=MAX_NODES, help="How many servers.")],
    ports: Annotated[int, typer.Option(min=1, max=MAX_NODES, help="Ports for links, on each.")],
    out: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Write drawings, cabling lists and topology files."),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Compare full mesh, fat tree and hypercube."""
    from p4chain.cli import fabric_plan

    fabric_plan.plan(nodes, ports, out, as_json=as_json)


@app.command()
def run(file: File) -> None:
    """Control the nodes, until SIGINT or SIGTERM. They go on forwarding when it stops."""
    from p4chain.cli import fabric_live
    from p4chain.config.fabric_topology import read_layout

    fabric_live.run(read_layout(file))


@app.command()
def status(file: File, as_json: AsJson = False) -> None:
    """Show the nodes, links and learned addresses. Exits with 1 if a node or link is missing."""
    from p4chain.cli import fabric_live
    from p4chain.config.fabric_topology import read_layout

    raise typer.Exit(fabric_live.status(read_layout(file), as_json=as_json))
