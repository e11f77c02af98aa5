"""Compares topologies by their figures, and writes down how to build each."""

from __future__ import annotations

import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import networkx as nx

from p4chain.base.options import SECOND
from p4chain.config.fabric_topology import DEFAULT_HELLO, End, Layout, parse_layout
from p4chain.fabric.entries import Tables, path_tables
from p4chain.fabric.hellos import ETHERNET_SIZE, STREAK
from p4chain.fabric.paths import Paths, Socket
from p4chain.fabric.shapes import Shape
from p4chain.pipeline import fabric_profile as profile

Cable = tuple[End, End]
_MTU = 1500
# Each end of a failed link loses its neighbour in two tables.
_PORT_UPDATES = 4


def name_of(node: int) -> str:
    return f"n{node}"


def cables_of(shape: Shape) -> list[Cable]:
    """Each node's ports count from 1."""
    ports = dict.fromkeys(shape.graph, 0)

    def next_end(node: int) -> End:
        ports[node] += 1
        return End(name_of(node), ports[node])

    return [
        (next_end(one), next_end(other)) for one, other in sorted(map(sorted, shape.graph.edges))
    ]


def ports_needed(shape: Shape) -> int:
    return max(len(shape.graph[node]) for node in shape.graph)


def _is_buildable(shape: Shape) -> bool:
    """With one more port, for a host."""
    return ports_needed(shape) < profile.MAX_NODE_PORTS


def cabling_list(shape: Shape) -> str:
    rows = (
        f"{n},{a.node},{a.port},{b.node},{b.port}"
        for n, (a, b) in enumerate(cables_of(shape), start=1)
    )
    return "\n".join(["cable,node,port,to_node,to_port", *rows, ""])


def topology_file(shape: Shape) -> str:
    host_port = ports_needed(shape) + 1
    lines = ["version: 1", "nodes:  # each at NAME:9559, unless you give it an address"]
    lines += [f"  {name_of(node)}: {{}}" for node in shape.graph]
    lines += ["links:", *(f"  - {one} {other}" for one, other in cables_of(shape))]
    lines += ["hosts:  # the addresses are only for the lab"]
    for node in shape.edge_nodes:
        address = f"10.0.{node // 250}.{node % 250 + 1}/16"
        lines.append(f'  h{node}: {{at: "{name_of(node)}:{host_port}", address: {address}}}')
    return "\n".join([*lines, ""])


def _distances(graph: nx.Graph[int], among: Sequence[int]) -> Iterator[int]:
    for source in among:
        lengths = nx.single_source_shortest_path_length(graph, source)
        yield from (lengths[other] for other in among if other != source)


def every_nodes_paths(layout: Layout, without: Cable | None = None) -> Iterator[Tables]:
    """As the controller works them out."""
    nicknames = {name: number for number, name in enumerate(layout.nodes, start=1)}

    def socket(end: End) -> Socket:
        return Socket(nicknames[end.node], layout.nodes[end.node].indexes[end.port])

    cables = [(a, b) for a, b in layout.cables.items() if a < b and a not in (without or ())]
    vlans = {nicknames[name]: node.vlans for name, node in layout.nodes.items()}
    paths = Paths(vlans, [(socket(a), socket(b)) for a, b in cables], layout.trees)
    return (path_tables(node, nicknames[name], paths) for name, node in layout.nodes.items())


def _failure_of_a_link(shape: Shape) -> tuple[int, float]:
    """The entries that change when the first fails, and the seconds to work them out here."""
    layout = parse_layout(topology_file(shape), Path("plan"))
    start = time.process_time()
    after = list(every_nodes_paths(layout, cables_of(shape)[0]))
    seconds, changed = time.process_time() - start, _PORT_UPDATES
    for old, new in zip(every_nodes_paths(layout), after, strict=True):
        changed += sum(len({key for key, _ in old[t].items() ^ new[t].items()}) for t in old)
    return changed, seconds


def figures(shape: Shape, ports: int) -> dict[str, Any]:
    graph, hello = shape.graph, DEFAULT_HELLO / SECOND
    nodes, links = len(graph), graph.number_of_edges()
    among = shape.edge_nodes if len(shape.edge_nodes) > 1 else list(graph)
    distances = list(_distances(graph, among))
    updates, seconds = _failure_of_a_link(shape) if _is_buildable(shape) else (None, None)
    return {
        "nodes": nodes,
        "edge_nodes": len(shape.edge_nodes),
        "complete": shape.is_complete,
        "ports_needed": ports_needed(shape),
        "fits": ports_needed(shape) <= ports and _is_buildable(shape),
        "links": links,
        "mean_distance": sum(distances) / len(distances),
        "diameter": max(distances),
        "failures_to_cut_off_a_node": min(len(graph[node]) for node in graph),
        "hellos_per_second": (2 * links + nodes) / hello,
        "hello_bits_per_second_on_a_link": 8 * (ETHERNET_SIZE + _MTU + profile.OVERHEAD) / hello,
        "link_state_records": 2 * links,
        # Each end floods a packet, and every node passes it on by all links but one.
        "link_state_frames_per_failure": max(0, 2 * (2 * (links - 1) - nodes + 1)),
        "updates_per_failure": updates,
        "convergence_seconds": None if seconds is None else (STREAK + 1) * hello + seconds,
    }
