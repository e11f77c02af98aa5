"""The elements that stand behind the P4 core in a chain's data plane, simulated."""

from __future__ import annotations

import time
from collections.abc import Callable

from p4chain_hls.compiler import library_of
from p4chain_hls.generate import CARDS
from p4chain_hls.graph import read_graph
from p4chain_hls.library import FOLDER
from p4chain_hls.simulator import Simulator

GRAPH = FOLDER / "chain.graph"
CORE = "core"


def start_elements(tell: Callable[[str], None] = lambda _: None) -> Simulator:
    graph = read_graph(GRAPH)
    return Simulator(graph, library_of(graph, CARDS["sume"], tell))


def run_live(elements: Simulator, frames: list[bytes]) -> list[bytes]:
    """Gives what the elements have for the core by now."""
    elements.set_time(time.monotonic_ns())
    for frame in frames:
        elements.send(CORE, frame)
    elements.run(elements.now)
    return [departure.data for departure in elements.take() if departure.port == CORE]
