"""The host's side of the elements: their settings, and the signals that load those."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from p4chain.base.errors import InputError, quoted, suggest
from p4chain_hls.drivers import crypto, patterns, tables, traffic
from p4chain_hls.drivers.base import Driver
from p4chain_hls.graph import CONTROL, Element, Graph
from p4chain_hls.simulator import Signal, Simulator

DRIVERS: dict[str, type[Driver]] = {
    "AesCtr": crypto.Aes,
    "AesGcm": crypto.Aes,
    "Capture": traffic.Capture,
    "CountMin": traffic.CountMin,
    "EspIn": crypto.EspIn,
    "EspOut": crypto.EspOut,
    "Generator": traffic.Generator,
    "HyperLogLog": traffic.HyperLogLog,
    "Lpm": tables.Lpm,
    "Maglev": tables.Maglev,
    "Matcher": patterns.Matcher,
    "Nat": tables.Nat,
    "OverlayIn": traffic.Overlay,
    "OverlayOut": traffic.Overlay,
    "Pacer": traffic.Pacer,
    "SessionTable": tables.SessionTable,
    "Sha": crypto.Sha,
    "Tcam": tables.Tcam,
    "TokenBucket": traffic.TokenBucket,
}


class Setup(NamedTuple):
    element: Element
    driver: Driver
    signals: list[Signal]


def setups_of(graph: Graph) -> Iterator[Setup]:
    """A graph with a Control of its own is loaded through that."""
    for element in graph.elements:
        if not element.settings:
            continue
        kind = DRIVERS.get(element.kind.name, Driver)
        known = [*element.kind.parameters, *kind.model_fields]
        for key, node in element.settings.children.items():
            if CONTROL not in graph.outside("From"):
                cause = "settings need the control port, and this graph has a Control of its own"
                raise InputError(cause, "remove one or the other", node.where)
            if key not in known:
                fix = suggest(str(key), known) if known else "it takes none"
                raise InputError(
                    f"{element.kind.name} has no option {quoted(key)}", fix, node.where
                )
        if CONTROL in graph.outside("From"):
            yield _setup(element, kind.read(element.settings), graph.path.parent)


def _setup(element: Element, driver: Driver, folder: Path) -> Setup:
    try:
        return Setup(element, driver, list(driver.signals(element, folder)))
    except InputError as error:
        raise error.at(element.where) from None


def load(simulator: Simulator, setups: list[Setup]) -> None:
    for element, driver, signals in setups:
        if signals and not driver.starts_traffic:
            simulator.ask(element, signals)
    for element, driver, signals in setups:
        if driver.starts_traffic:
            simulator.post(element, signals)
