"""What a function's `commands.py` gives the command line.

Every command loads these, so they import what is slow, such as pydantic, only where they run.
"""

from __future__ import annotations

from typing import Any

import typer

from p4chain import functions

Json = dict[str, Any]


class Commands:
    def add_to(self, app: typer.Typer) -> None:
        """Its own commands. `--help` lists them together, unless they name a `Panel`."""

    def say_status(self, status: Json) -> None:
        """Its lines in `p4chain status`."""

    def say_replay(self, record: Json) -> None:
        """Its lines in the summary of `p4chain replay`."""


def function_commands() -> list[Commands]:
    return [kind() for kind in functions.classes("commands", Commands)]
