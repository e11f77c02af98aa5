"""`p4chain function`: starts and builds stream functions and services of your own."""

from __future__ import annotations

import os
import subprocess
from pathlib import Path
from typing import Annotated

import typer

from p4chain.base.errors import Failure, InputError, Location
from p4chain.base.layout import SDK
from p4chain.client.panels import Panel
from p4chain.functions.commands import Commands

# Without unique symbols, a new build can be loaded beside the old.
_FLAGS = (
    "-std=c++20",
    "-O2",
    "-Wall",
    "-fPIC",
    "-shared",
    "-fvisibility=hidden",
    "-fno-gnu-unique",
)


class PluginCommands(Commands):
    def add_to(self, app: typer.Typer) -> None:
        own = typer.Typer(
            help="Write a stream function or a service of your own.", no_args_is_help=True
        )
        own.command()(new)
        own.command()(build)
        app.add_typer(own, name="function", rich_help_panel=Panel.EXTEND)


def new(
    name: Annotated[str, typer.Argument(show_default=False)],
    service: Annotated[
        bool, typer.Option("--service", help="One that ends connections: an echo server.")
    ] = False,
) -> None:
    """Write NAME.cpp from a template."""
    from p4chain.functions.plugin.function import parse_name

    path = Path(f"{parse_name(name.removesuffix('.cpp'))}.cpp")
    try:
        with path.open("x") as file:
            template = "service_template.cpp" if service else "function_template.cpp"
            file.write((SDK / template).read_text())
    except OSError as error:
        cause = f"cannot write it: {error.strerror}"
        raise InputError(cause, "choose another name or folder", Location(str(path))) from None
    print(f"Edit {path}, and then: p4chain function build {path}")


def build(
    source: Annotated[Path, typer.Argument(metavar="NAME.cpp", show_default=False)],
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="[default: the first that chains look in]")
    ] = None,
) -> None:
    """Compile it, and put it where chains find it."""
    from p4chain.functions.plugin.function import folders, parse_name

    library = (out or folders()[0]) / f"{parse_name(source.stem)}.so"
    if not source.is_file():
        fix = f"start one with: p4chain function new {source.stem}"
        raise InputError("there is no such file", fix, Location(str(source)))
    try:
        library.parent.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        cause = f"cannot write there: {error.strerror}"
        raise InputError(cause, "choose another --out", Location(str(library.parent))) from None
    compiler, fresh = os.environ.get("CXX", "c++"), library.with_suffix(".new")
    try:
        command = [compiler, *_FLAGS, f"-I{SDK}", str(source.absolute()), "-o", str(fresh)]
        failed = subprocess.run(command).returncode
    except OSError:
        raise Failure(f"cannot run {compiler}", "apt-get install g++, or set CXX") from None
    if failed:
        raise InputError("it does not compile", "see the messages above", Location(str(source)))
    fresh.replace(library)
    print(f"{library} is ready. In a chain: - plugin: {{load: {source.stem}}}")
