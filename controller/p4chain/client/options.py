"""The options that all such commands have. The HTTP client loads only once one runs."""

from __future__ import annotations

import json
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any
from urllib.parse import quote

import typer

if TYPE_CHECKING:
    from p4chain.client.api import Api

DEFAULT_API = "http://127.0.0.1:8080"
Address = Annotated[
    str,
    typer.Option(
        "--api",
        envvar="P4CHAIN_API",
        metavar="URL",
        help="The controller, or several with commas; or unix:PATH.",
    ),
]
TokenFile = Annotated[
    Path | None,
    typer.Option(
        envvar="P4CHAIN_TOKEN_FILE", metavar="FILE", help="Holds its token; or set P4CHAIN_TOKEN."
    ),
]
Authority = Annotated[
    Path | None,
    typer.Option("--ca", envvar="P4CHAIN_CA", metavar="PEM", help="Vouches for its certificate."),
]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]


def connect(address: str, token_file: Path | None, ca: Path | None) -> Api:
    from p4chain.client.api import leader_among

    return leader_among(address, token_file, ca)


def show(record: Any, as_json: bool, say_it: Callable[[Any], None]) -> None:
    if as_json:
        print(json.dumps(record), flush=True)
    else:
        say_it(record)


def path_of(folder: str, name: str) -> str:
    return f"{folder}/" + quote(name, safe="").replace(".", "%2E")
