"""`p4chain cache`."""

from __future__ import annotations

from typing import Annotated

import typer

from p4chain.base.errors import InputError
from p4chain.base.output import counted, say, say_table
from p4chain.client.options import (
    DEFAULT_API,
    Address,
    AsJson,
    Authority,
    TokenFile,
    connect,
    show,
)
from p4chain.functions.commands import Commands, Json


class CacheCommands(Commands):
    def add_to(self, app: typer.Typer) -> None:
        app.command()(cache)


def cache(
    purge: Annotated[
        str | None, typer.Option(metavar="URL", help="Forget it. A last * takes any rest.")
    ] = None,
    chain: Annotated[str | None, typer.Option(metavar="NAME", help="Only its caches.")] = None,
    as_json: AsJson = False,
    api: Address = DEFAULT_API,
    token_file: TokenFile = None,
    ca: Authority = None,
) -> None:
    """Show what the caches hold, or purge them."""
    client = connect(api, token_file, ca)
    if purge is not None:
        show(client.call("DELETE", "caches", url=purge, chain=chain), as_json, _say_purge)
    elif (caches := client.call("GET", "caches", chain=chain)) or as_json:
        show(caches, as_json, _say_caches)
    else:
        raise InputError("there is no cache", "add '- cache' to a chain's functions")


def _say_purge(answer: Json) -> None:
    say(f"Purged {counted(answer['purged'], 'response')}.")


def _say_caches(caches: list[Json]) -> None:
    for cache in caches:
        say(f"{cache['function']} of {cache['chain']}, line {cache['line']}")
        say_table((cache[name], name) for name in list(cache)[4:])
