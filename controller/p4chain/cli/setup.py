"""The arguments of the commands that help to set up a machine and an editor."""

from __future__ import annotations

import json
from typing import Annotated

import typer

from p4chain.client.panels import Panel


def add_commands(app: typer.Typer) -> None:
    app.command(rich_help_panel=Panel.RUN)(doctor)
    app.command(rich_help_panel=Panel.WRITE)(schema)


def doctor(
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object.")] = False,
) -> None:
    """Say what this machine lacks, and how to get it."""
    from p4chain.cli import doctor as command

    raise typer.Exit(command.doctor(as_json=as_json))


def schema() -> None:
    """Print the chain file's JSON Schema, for editors."""
    from p4chain.config.schema import chain_file_schema

    print(json.dumps(chain_file_schema(), indent=2))
