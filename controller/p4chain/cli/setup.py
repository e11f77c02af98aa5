"""The arguments of the commands that help to set up a machine and an editor."""

from __future__ import annotations

import json
from enum import StrEnum
from typing import Annotated

import typer

from p4chain.base.layout import MAX_CORES
from p4chain.client.panels import Panel

AsJson = Annotated[bool, typer.Option("--json", help="Print one JSON object.")]
_CORES = "As for run; a DPDK device gets a queue for each."


class Driver(StrEnum):
    AUTO = "auto"
    XDP = "xdp"
    PACKET = "packet"


def add_commands(app: typer.Typer) -> None:
    app.command(rich_help_panel=Panel.RUN)(doctor)
    app.command(rich_help_panel=Panel.RUN)(selftest)
    app.command(rich_help_panel=Panel.WRITE)(schema)


def doctor(
    devices: Annotated[
        list[str] | None,
        typer.Option(
            "--device", metavar="DEVICE", help="Examine this NIC instead. May be repeated."
        ),
    ] = None,
    cores: Annotated[int, typer.Option(min=1, max=MAX_CORES, help=_CORES)] = 1,
    as_json: AsJson = False,
) -> None:
    """Say what this machine or a NIC lacks, and how to get it."""
    if devices:
        from p4chain.cli.doctor_devices import examine_devices

        raise typer.Exit(examine_devices(devices, cores, as_json=as_json))
    from p4chain.cli import doctor as command

    raise typer.Exit(command.doctor(as_json=as_json))


def selftest(
    a: Annotated[str, typer.Argument(metavar="A", help="An interface or a DPDK device.")],
    b: Annotated[str, typer.Argument(metavar="B", help="The one at the cable's other end.")],
    driver: Annotated[
        Driver, typer.Option(case_sensitive=False, help="For interfaces, as in a chain file.")
    ] = Driver.AUTO,
    cores: Annotated[
        int | None,
        typer.Option(min=1, max=MAX_CORES, help=f"{_CORES}  [default: 2 for PCI devices, else 1]"),
    ] = None,
    mtu: Annotated[
        int | None, typer.Option(min=1280, max=16000, help="The largest to try.  [default: 9000]")
    ] = None,
    seconds: Annotated[
        float, typer.Option(min=0.01, max=3600, help="For each of the four rates.")
    ] = 1,
    min_rate: Annotated[
        str | None, typer.Option(metavar="RATE", help="Fail below it, such as 9Gbit/s or 2Mpps.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Test two unused ports that are cabled to each other, and print a report for a bug."""
    from p4chain.cli import selftest as command

    raise typer.Exit(
        command.selftest([a, b], driver.value, cores, mtu, seconds, min_rate, as_json=as_json)
    )


def schema() -> None:
    """Print the chain file's JSON Schema, for editors."""
    from p4chain.config.schema import chain_file_schema

    print(json.dumps(chain_file_schema(), indent=2))
