"""The arguments of the commands that start from Linux's own configuration."""

from __future__ import annotations

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from p4chain.base.layout import MAX_CORES
from p4chain.client.panels import Panel

ServiceState = Annotated[
    Path,
    typer.Option(metavar="DIR", help="The state of the 'run' that starts at boot."),
]
_SERVICE_STATE = Path("/var/lib/p4chain")


class Unsupported(StrEnum):
    DENY = "deny"
    SKIP = "skip"


def add_commands(app: typer.Typer) -> None:
    app.command("import", rich_help_panel=Panel.LINUX)(import_dumps)
    app.command(rich_help_panel=Panel.LINUX)(follow)
    app.command(rich_help_panel=Panel.LINUX)(release)
    app.command(rich_help_panel=Panel.LINUX)(fence)


def import_dumps(
    dumps: Annotated[
        list[Path],
        typer.Argument(
            metavar="DUMP...",
            help="From iptables-save, ip6tables-save or ipset save; - reads stdin.",
        ),
    ],
    ports: Annotated[
        list[str] | None,
        typer.Option(
            "--port",
            metavar="IFACE=NAME,ADDRESS...",
            help="Such as eth1=wan,203.0.113.1/24,gateway=203.0.113.254. One for each interface.",
        ),
    ] = None,
    unsupported: Annotated[
        Unsupported | None,
        typer.Option(case_sensitive=False, help="What to do with rules that cannot be expressed."),
    ] = None,
) -> None:
    """Print a chain file that forwards as these iptables rules do."""
    from p4chain.cli import importing

    importing.import_dumps(dumps, ports or [], unsupported)


def follow(
    interfaces: Annotated[
        list[str], typer.Argument(metavar="IFACE...", help="A bridge stands for its ports.")
    ],
    cores: Annotated[int, typer.Option(min=1, max=MAX_CORES)] = 1,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON lines.")] = False,
) -> None:
    """Speed up a Linux router or bridge as it is set up. SIGUSR1 prints the counts."""
    from p4chain.cli import following

    following.follow(interfaces, cores, as_json=as_json)


def release(
    interfaces: Annotated[
        list[str] | None, typer.Argument(metavar="[IFACE]...", help="All, unless some are named.")
    ] = None,
    state: ServiceState = _SERVICE_STATE,
) -> None:
    """Hand interfaces back after 'run', so that the kernel may forward between them again."""
    from p4chain.cli import fencing

    fencing.release(interfaces or [], state)


def fence(state: ServiceState = _SERVICE_STATE) -> None:
    """Keep the kernel from forwarding between the ports of an earlier 'run', as at boot."""
    from p4chain.cli import fencing

    fencing.restore(state)
