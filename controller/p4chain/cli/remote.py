"""The arguments of the commands that drive a running controller."""

from __future__ import annotations

import contextlib
import json
import re
import time
from pathlib import Path
from typing import Annotated, Any

import typer

from p4chain.base.errors import Failure, InputError, quoted
from p4chain.cli import screens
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
from p4chain.client.panels import Panel

File = Annotated[Path, typer.Argument(help="The chain file.", show_default=False)]
Confirm = Annotated[
    str | None,
    typer.Option(metavar="TIME", help="Roll back unless 'p4chain confirm' follows in this time."),
]
Words = Annotated[list[str] | None, typer.Argument(metavar="[EXPRESSION]", show_default=False)]


def _bundle(file: Path) -> object:
    from p4chain.config.source import Source

    source = Source.read(file)
    return {"name": source.name, "text": source.text, "files": source.files}


def apply(
    file: File,
    confirm: Confirm = None,
    after: Annotated[
        int | None, typer.Option(metavar="REVISION", help="Only if this is still the one in force.")
    ] = None,
    as_json: AsJson = False,
    api: Address = DEFAULT_API,
    token_file: TokenFile = None,
    ca: Authority = None,
) -> None:
    """Put a chain file in force, without losing a packet."""
    change = connect(api, token_file, ca).call(
        "PUT", "bundle", _bundle(file), after, confirm=confirm
    )
    show(change, as_json, screens.say_change)


def diff(
    file: File,
    as_json: AsJson = False,
    api: Address = DEFAULT_API,
    token_file: TokenFile = None,
    ca: Authority = None,
) -> None:
    """Tell what applying a chain file would change, with a packet for each changed fate."""
    change = connect(api, token_file, ca).call("PUT", "bundle", _bundle(file), dry_run=True)
    show(change, as_json, screens.say_rehearsal)


def confirm(
    as_json: AsJson = False,
    api: Address = DEFAULT_API,
    token_file: TokenFile = None,
    ca: Authority = None,
) -> None:
    """Keep the change that was applied with --confirm."""
    show(connect(api, token_file, ca).call("POST", "confirm"), as_json, screens.say_confirmed)


def rollback(
    revision: Annotated[int | None, typer.Argument(help="[default: the one before]")] = None,
    confirm: Confirm = None,
    as_json: AsJson = False,
    api: Address = DEFAULT_API,
    token_file: TokenFile = None,
    ca: Authority = None,
) -> None:
    """Put an earlier revision in force again."""
    change = connect(api, token_file, ca).call(
        "POST", "rollback", {"revision": revision}, confirm=confirm
    )
    show(change, as_json, screens.say_change)


def history(
    as_json: AsJson = False,
    api: Address = DEFAULT_API,
    token_file: TokenFile = None,
    ca: Authority = None,
) -> None:
    """List the revisions, the latest first."""
    show(connect(api, token_file, ca).call("GET", "history"), as_json, screens.say_history)


def status(
    as_json: AsJson = False,
    api: Address = DEFAULT_API,
    token_file: TokenFile = None,
    ca: Authority = None,
) -> None:
    """Show the revision in force, the switch and the workers."""
    show(connect(api, token_file, ca).call("GET", "status"), as_json, screens.say_status)


def sessions(
    words: Words = None,
    limit: Annotated[int, typer.Option(min=1, help="The most to list.")] = 100,
    delete: Annotated[bool, typer.Option("--delete", help="End those that match.")] = False,
    as_json: AsJson = False,
    api: Address = DEFAULT_API,
    token_file: TokenFile = None,
    ca: Authority = None,
) -> None:
    """List or end the sessions that match an expression or an address."""
    client, expression = connect(api, token_file, ca), " ".join(words or ())
    if delete and not expression.strip():
        raise InputError("--delete needs an expression", "write 'all' to end every session")
    if delete:
        show(client.call("DELETE", "sessions", filter=expression), as_json, screens.say_ended)
        return
    found: dict[str, Any] = {"sessions": [], "next": ""}
    while found["next"] is not None and (left := limit - len(found["sessions"])):
        page = client.call(
            "GET", "sessions", filter=expression, limit=min(left, 10000), cursor=found["next"]
        )
        found = page | {"sessions": found["sessions"] + page["sessions"]}
    show(found, as_json, screens.say_sessions)


def top(
    interval: Annotated[float, typer.Option(min=0.05, max=3600, help="Seconds between looks.")] = 1,
    count: Annotated[
        int | None,
        typer.Option(min=1, help="How many looks.  [default: 1, or on a terminal until Ctrl-C]"),
    ] = None,
    as_json: AsJson = False,
    api: Address = DEFAULT_API,
    token_file: TokenFile = None,
    ca: Authority = None,
) -> None:
    """Show rates by port, core, chain, place, drop reason and rule."""
    from p4chain.cli.top import watch_rates

    with contextlib.suppress(KeyboardInterrupt):
        watch_rates(connect(api, token_file, ca), interval, count, as_json=as_json)


def trace(
    words: Words = None,
    seconds: Annotated[float, typer.Option(min=0.05, max=3600, help="For how long.")] = 3600,
    count: Annotated[int, typer.Option(min=1, max=1_000_000, help="The most packets.")] = 1000,
    as_json: AsJson = False,
    api: Address = DEFAULT_API,
    token_file: TokenFile = None,
    ca: Authority = None,
) -> None:
    """Tell the way of each live packet that matches an expression, by file and line."""
    client, expression = connect(api, token_file, ca), " ".join(words or ())
    request = client.stream("POST", "trace", filter=expression, seconds=seconds, count=count)
    with contextlib.suppress(KeyboardInterrupt), request as answer:
        typer.echo("Tracing; Ctrl-C ends it.", err=True)
        for line in answer.iter_lines():
            show(json.loads(line), as_json, screens.say_trace)


def scale(
    count: Annotated[
        str | None,
        typer.Argument(metavar="[N|auto]", help="With auto, the chain file's limits hold again."),
    ] = None,
    chain: Annotated[
        str | None, typer.Option(metavar="NAME", help="One that has cores of its own.")
    ] = None,
    as_json: AsJson = False,
    api: Address = DEFAULT_API,
    token_file: TokenFile = None,
    ca: Authority = None,
) -> None:
    """Show or set how many cores are in use. Sessions move, and none breaks."""
    is_auto = (count or "").lower() == "auto"
    if count is not None and not is_auto and not re.fullmatch("0*[1-9][0-9]{0,5}", count):
        raise InputError(f"{quoted(count)} is not a number of cores", "write 1 or more, or auto")
    client = connect(api, token_file, ca)
    if count is None:
        groups = client.call("GET", "scale")
    elif is_auto:
        groups = client.call("DELETE", "scale", chain=chain)
    else:
        groups = client.call("PUT", "scale", {"cores": int(count)}, chain=chain)
    show(groups, as_json, screens.say_scale)


def drain(
    worker: Annotated[str, typer.Argument(help="Its name or its switch port.", show_default=False)],
    undo: Annotated[bool, typer.Option("--undo", help="Let it have buckets again.")] = False,
    wait: Annotated[
        float, typer.Option(min=0, max=86400, help="Seconds to wait for pinned sessions to end.")
    ] = 300,
    as_json: AsJson = False,
    api: Address = DEFAULT_API,
    token_file: TokenFile = None,
    ca: Authority = None,
) -> None:
    """Move all sessions off a worker, so that it can be stopped."""
    client, deadline = connect(api, token_file, ca), time.monotonic() + wait
    record = client.call("DELETE" if undo else "PUT", path_of("drains", worker))
    port, told = record["switch_port"], ""
    while not undo and (record["buckets"] or record["pinned_sessions"]):
        left = screens.left_on(record)
        if time.monotonic() >= deadline:
            raise Failure(
                f"{record['name']} still has {left}", "run this again, or stop it and lose them"
            )
        if told != (told := left):
            typer.echo(f"Waiting for {left}.", err=True)
        time.sleep(0.2)
        record = next(w for w in client.call("GET", "workers") if w["switch_port"] == port)
    show(record, as_json, screens.say_drained)


def add_commands(app: typer.Typer) -> None:
    for panel, commands in (
        (Panel.CHANGE, (diff, apply, confirm, rollback, history)),
        (Panel.WATCH, (status, top, sessions, trace)),
        (Panel.SCALE, (scale, drain)),
    ):
        for command in commands:
            app.command(rich_help_panel=panel)(command)
