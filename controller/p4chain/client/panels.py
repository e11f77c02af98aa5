"""Groups the commands in `--help` by what the reader wants to do."""

from __future__ import annotations

from enum import StrEnum
from typing import Any

from typer.core import TyperGroup


class Panel(StrEnum):
    WRITE = "Write and try a chain file"
    RUN = "Run it"
    CHANGE = "Change what runs"
    WATCH = "See what it does"
    FUNCTIONS = "Operate single functions"
    SCALE = "Use more cores and servers"
    LINUX = "Work with Linux's own forwarding"
    EXTEND = "Write your own functions and pipelines"


class PanelledGroup(TyperGroup):
    """Typer draws its panels only with Rich, which takes longer to load than all the rest."""

    def format_commands(self, ctx: Any, formatter: Any) -> None:
        width = max(map(len, self.commands))
        panels: dict[str, list[tuple[str, str]]] = {panel: [] for panel in Panel}
        for name, command in self.commands.items():
            panel = getattr(command, "rich_help_panel", None) or Panel.FUNCTIONS
            summary = command.get_short_help_str(formatter.width - 6 - width)
            panels[panel].append((name.ljust(width), summary))
        for title, lines in panels.items():
            with formatter.section(title):
                formatter.write_dl(lines)
