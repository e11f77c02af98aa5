"""The topologies that the planner compares, for any number of nodes."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable
from typing import NamedTuple

import networkx as nx

Point = tuple[float, float]


class Shape(NamedTuple):
    graph: nx.Graph[int]  # of the nodes 0, 1, ...
    is_complete: bool
    edge_nodes: list[int]  # those that are meant to have hosts
    places: dict[int, Point]  # in a drawing, at any scale


def full_mesh(nodes: int) -> Shape:
    angles = (2 * math.pi * node / nodes for node in range(nodes))
    places = {node: (math.sin(angle), -math.cos(angle)) for node, angle in enumerate(angles)}
    return Shape(nx.complete_graph(nodes), True, list(range(nodes)), places)


def hypercube(nodes: int) -> Shape:
    """An incomplete one has the lowest corners of the next, as Katseff's does."""
    dimensions = (nodes - 1).bit_length()
    graph: nx.Graph[int] = nx.empty_graph(nodes)
    graph.add_edges_from(
        (node ^ 1 << bit, node)
        for node in range(nodes)
        for bit in range(dimensions)
        if node >> bit & 1
    )
    # Each axis has its own direction and length, so that no two corners fall together.
    axes = [(1.35**bit, math.pi * (bit * 0.382 % 1)) for bit in range(dimensions)]
    places = {
        node: (
            sum(
                size * math.cos(angle) for bit, (size, angle) in enumerate(axes) if node >> bit & 1
            ),
            sum(
                size * math.sin(angle) for bit, (size, angle) in enumerate(axes) if node >> bit & 1
            ),
        )
        for node in graph
    }
    return Shape(graph, nodes == 1 << dimensions, list(range(nodes)), places)


def fat_tree(nodes: int) -> Shape:
    """The smallest that holds them. An incomplete one lacks its last pods, or their last nodes."""
    half = next(half for half in itertools.count(1) if 5 * half * half >= nodes)
    core, middle, edge = range(3)

    def pod(number: int, *levels: int) -> list[tuple[int, int, int]]:
        return [(level, number, n) for n in range(half) for level in levels]

    cores = [(core, n, group) for n in range(half) for group in range(half)]
    later = (member for number in range(1, 2 * half) for member in pod(number, middle, edge))
    members = [*pod(0, edge, middle), *cores, *later][:nodes]
    members.sort(key=lambda m: (-m[0], *(m[:0:-1] if m[0] == core else m[1:])))
    numbers = {member: node for node, member in enumerate(members)}
    graph: nx.Graph[int] = nx.empty_graph(nodes)
    for _, number, group in (member for member in members if member[0] == middle):
        ends = [end for n in range(half) for end in ((edge, number, n), (core, n, group))]
        own = numbers[middle, number, group]
        graph.add_edges_from((own, numbers[end]) for end in ends if end in numbers)
    rows = [[numbers[m] for m in members if m[0] == level] for level in (core, middle, edge)]
    places = {
        node: (2 * (n + 0.5) / len(row), 0.4 * level)
        for level, row in enumerate(rows)
        for n, node in enumerate(row)
    }
    return Shape(graph, nodes == 5 * half * half, rows[edge], places)


SHAPES: dict[str, Callable[[int], Shape]] = {
    "full_mesh": full_mesh,
    "fat_tree": fat_tree,
    "hypercube": hypercube,
}
