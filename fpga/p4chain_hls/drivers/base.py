"""What all drivers share."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path
from typing import ClassVar

from p4chain.base.addresses import Endpoint
from p4chain.base.errors import InputError
from p4chain.base.options import Options
from p4chain.base.textfile import read_text
from p4chain.functions.base import read_beside
from p4chain.match.rules import MAX_FILE_BYTES
from p4chain_hls.graph import Element
from p4chain_hls.simulator import Signal, Simulator


class Driver(Options):
    """Its fields are the element's settings."""

    starts_traffic: ClassVar[bool] = False

    def signals(self, element: Element, folder: Path) -> Iterable[Signal]:
        """`folder` is the graph's."""
        return ()

    def readings(self, element: Element, simulator: Simulator) -> dict[str, int]:
        return simulator.figures(element)


def read_file(element: Element, folder: Path, name: str) -> str:
    assert element.settings is not None
    where = element.settings.at("file").where
    try:
        return read_beside(lambda file: read_text(folder / file, MAX_FILE_BYTES), name, where)
    except InputError as error:
        error.fix = error.fix.replace("chain file", "graph")
        raise


def check_room(element: Element, parameter: str, needed: int) -> None:
    if needed > (size := element.size(parameter)):
        cause = f"{element.name} is full: it needs {needed:,} {parameter} and has {size:,}"
        raise InputError(cause, f"raise '{parameter}'")


def endpoint_bytes(end: Endpoint) -> bytes:
    return end.address.value.to_bytes(16) + end.port.to_bytes(2)


def flow_bytes(src: Endpoint, dst: Endpoint, protocol: int) -> bytes:
    if src.address.family != dst.address.family:
        cause = f"{src.address} and {dst.address} are of different families"
        raise InputError(cause, "use IPv4 for both or IPv6 for both")
    return endpoint_bytes(src) + endpoint_bytes(dst) + bytes([src.address.family, protocol])
