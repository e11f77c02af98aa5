"""The arguments of every command, and how a failure reaches the user.

Each command's module loads only when it runs, which keeps the others quick to start.
"""

from __future__ import annotations

import os
import sys
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from p4chain import __version__
from p4chain.errors import Failure, InputError
from p4chain.layout import MAX_CORES

app = typer.Typer(
    help="Chains of network functions, merged into one P4 pipeline.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)


class TargetName(StrEnum):
    DPDK = "dpdk"
    MODEL = "model"


class EngineName(StrEnum):
    TUNED = "tuned"
    SWX = "swx"


File = Annotated[Path, typer.Argument(help="The chain file.", show_default=False)]
Target = Annotated[TargetName, typer.Option(case_sensitive=False, help="What runs the chains.")]
Engine = Annotated[
    EngineName,
    typer.Option(case_sensitive=False, help="What runs the P4 on DPDK; swx is the slow reference."),
]
Cores = Annotated[
    int, typer.Option(min=1, max=MAX_CORES, help="How many cores share the sessions.")
]


def _show_version(wanted: bool) -> None:
    if wanted:
        print(f"p4chain {__version__}")
        raise typer.Exit


@app.callback()
def _common(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    pass


@app.command()
def check(
    file: File,
    target: Target = TargetName.DPDK,
    emit: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Write the entries as P4Runtime text.")
    ] = None,
) -> None:
    """Validate, compile and prove a chain file; show the plan and the rules that never match."""
    from p4chain.commands import check as command

    command.check(file, emit)


@app.command()
def explain(
    file: File,
    packet: Annotated[str, typer.Argument(help="Such as 'tcp 10.0.0.5:40000 > 198.51.100.7:80'.")],
    port: Annotated[
        str, typer.Option("--from", metavar="PORT", help="The port that it comes in by.")
    ],
) -> None:
    """Tell one packet's way and its reply's, by file and line."""
    from p4chain.commands import explain as command

    command.explain(file, port, packet)


@app.command()
def replay(
    file: File,
    sources: Annotated[
        list[str],
        typer.Option(
            "--in",
            metavar="PORT=CAPTURE",
            help="A capture to feed in; lan:wan=CAPTURE takes a two-way one.",
        ),
    ],
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Write what leaves and what is dropped.")
    ] = None,
    target: Target = TargetName.DPDK,
    engine: Engine = EngineName.TUNED,
    cores: Cores = 1,
    loop: Annotated[
        int, typer.Option(min=1, max=10**9, help="Run the captures this many times, from memory.")
    ] = 1,
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object.")] = False,
) -> None:
    """Run captures through the real data plane."""
    from p4chain.commands import replay as command

    chosen = None if target == TargetName.MODEL else engine.value
    command.replay(file, sources, out, chosen, cores, loop, as_json=as_json)


@app.command()
def run(
    file: File,
    target: Target = TargetName.DPDK,
    engine: Engine = EngineName.TUNED,
    cores: Cores = 1,
    listen: Annotated[
        str | None,
        typer.Option(
            metavar="HOST:PORT", help="Where to serve the API.  [default: 127.0.0.1:8080]"
        ),
    ] = None,
) -> None:
    """Run on live ports until SIGINT or SIGTERM."""
    if target == TargetName.MODEL:
        raise InputError("the model can only replay", "leave out --target")
    from p4chain.commands import run as command

    command.run(file, engine.value, cores, listen)


def main() -> None:
    try:
        app()
    except Exception as error:
        if os.environ.get("P4CHAIN_TRACEBACK"):
            raise
        from p4chain.commands.output import complain

        failure = _as_failure(error)
        complain("error", failure)
        sys.exit(failure.exit_status)


def _as_failure(error: Exception) -> Failure:
    if isinstance(error, Failure):
        return error
    if isinstance(error, OSError):
        return Failure(str(error))
    fix = "this is a fault in p4chain; please report it, with P4CHAIN_TRACEBACK=1 set"
    return Failure(f"{type(error).__name__}: {error}", fix)
