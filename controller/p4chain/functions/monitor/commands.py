"""`p4chain monitor` and `p4chain blocks`."""

from __future__ import annotations

from typing import Annotated

import typer

from p4chain.base.errors import InputError
from p4chain.base.output import counted, say, say_table, short_time
from p4chain.client.options import (
    DEFAULT_API,
    Address,
    AsJson,
    Authority,
    TokenFile,
    connect,
    path_of,
    show,
)
from p4chain.functions.commands import Commands, Json


class MonitorCommands(Commands):
    def add_to(self, app: typer.Typer) -> None:
        app.command()(monitor)
        app.command()(blocks)

    def say_replay(self, record: Json) -> None:
        _say_monitors(record["monitors"])


def monitor(
    start: Annotated[str | None, typer.Option(metavar="ANALYSIS", help="Run it now.")] = None,
    stop: Annotated[str | None, typer.Option(metavar="ANALYSIS", help="Undo --start.")] = None,
    block: Annotated[str | None, typer.Option(metavar="ADDRESS", help="Drop its packets.")] = None,
    unblock: Annotated[str | None, typer.Option(metavar="ADDRESS", help="Lift a block.")] = None,
    duration: Annotated[
        str, typer.Option("--for", metavar="TIME", help="How long either lasts.")
    ] = "60s",
    chain: Annotated[str | None, typer.Option(metavar="NAME", help="Only its monitors.")] = None,
    top: Annotated[int, typer.Option(min=1, help="Addresses to list.")] = 10,
    as_json: AsJson = False,
    api: Address = DEFAULT_API,
    token_file: TokenFile = None,
    ca: Authority = None,
) -> None:
    """Show what the monitors see, start an analysis, or block a source."""
    from p4chain.base.options import SECOND, parse_duration

    body, client = {"seconds": parse_duration(duration) / SECOND}, connect(api, token_file, ca)
    for folder, undone, done in (("analyses", stop, start), ("blocks", unblock, block)):
        if undone:
            client.call("DELETE", path_of(folder, undone), chain=chain)
        if done:
            client.call("PUT", path_of(folder, done), body, chain=chain)
    monitors = [m for m in client.call("GET", "monitors", top=top) if chain in (None, m["chain"])]
    if not (monitors or as_json):
        raise InputError("there is no monitor", "add '- monitor' to a chain's functions")
    show(monitors, as_json, _say_monitors)


def blocks(
    address: Annotated[
        str | None, typer.Argument(help="Only this one, or those of a network.")
    ] = None,
    chain: Annotated[str | None, typer.Option(metavar="NAME", help="Only its monitors.")] = None,
    as_json: AsJson = False,
    api: Address = DEFAULT_API,
    token_file: TokenFile = None,
    ca: Authority = None,
) -> None:
    """List the sources that the monitors have blocked."""
    listed = connect(api, token_file, ca).call("GET", "blocks", address=address, chain=chain)
    show(listed, as_json, _say_blocks)


def _say_monitors(monitors: list[Json]) -> None:
    for monitor in monitors:
        flows = "" if monitor["flows"] is None else f": about {counted(monitor['flows'], 'flow')}"
        say(f"\n{monitor['function']} on line {monitor['line']}{flows}")
        protocols = ((*tally.values(), name) for name, tally in monitor["protocols"].items())
        say_table([("packets", "bytes", ""), *protocols])
        say_table((round(rate), name) for name, rate in monitor["rates"].items())
        for analysis in monitor["analyses"]:
            state = "running" if analysis["running"] else "not running"
            say(f"  {analysis['name']} ({analysis['when']}): {state}")
            for name, entries in analysis["top"].items():
                rows = [(*[*entry.values()][1:], entry["address"]) for entry in entries]
                say_table([(*analysis["total"], name), *rows] if rows else [], indent=4)
        for block in monitor["blocks"]:
            say(f"  {block['address']} is blocked until {block['until']} ({block['cause']})")


def _say_blocks(blocks: list[Json]) -> None:
    rows = [
        (b["address"], short_time(b["until"]), b["cause"], f"{b['function']} of {b['chain']}")
        for b in blocks
    ]
    say_table([("source", "until", "cause", "blocked by"), *rows] if rows else [], 0)
    say(counted(len(rows), "block") + ".")
