"""Shortest paths and distribution trees. Nodes are nicknames here, and sets of ports are bits."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import NamedTuple, cast

import networkx as nx
import numpy as np

_UNREACHABLE = -2  # so that nothing is one step nearer


class Socket(NamedTuple):
    nickname: int
    port: int  # the pipeline's own number for it


def bits_of(number: int) -> Iterator[int]:
    while number:
        yield (number & -number).bit_length() - 1
        number &= number - 1


class Paths:
    def __init__(
        self,
        vlans: Mapping[int, Collection[int]],
        links: Iterable[tuple[Socket, Socket]],
        trees: int,
    ) -> None:
        """`vlans` has every node, with the VLANs of its hosts."""
        self._nicknames = np.array(order := sorted(vlans))
        self._place = {nickname: n for n, nickname in enumerate(order)}
        self._graph: nx.Graph[int] = nx.Graph()
        self._graph.add_nodes_from(order)
        # To each neighbour. Both ends list parallel links in the same order.
        self._ports: dict[int, dict[int, list[int]]] = {nickname: {} for nickname in order}
        for one, other in sorted(map(sorted, links)):
            self._graph.add_edge(one.nickname, other.nickname)
            self._ports[one.nickname].setdefault(other.nickname, []).append(one.port)
            self._ports[other.nickname].setdefault(one.nickname, []).append(other.port)
        self._distances = np.full((len(order), len(order)), _UNREACHABLE, np.int16)
        for source, lengths in nx.all_pairs_shortest_path_length(self._graph):
            places = list(map(self._place.__getitem__, lengths))
            self._distances[self._place[source], places] = list(lengths.values())
        self._own_vlans = {n: sum(1 << vlan for vlan in set(own)) for n, own in vlans.items()}
        self.tree_of: dict[int, int] = {}  # the root of the one that a node floods on
        self._trees: dict[int, list[_Tree]] = {}
        for island in nx.connected_components(self._graph):
            self._plant(sorted(island), trees)

    def distance(self, one: int, other: int) -> int | None:
        hops = int(self._distances[self._place[one], self._place[other]])
        return None if hops == _UNREACHABLE else hops

    def routes(self, nickname: int) -> dict[int, int]:
        """For each other node that it reaches, the ports on a shortest path."""
        nearer = self._distances[self._place[nickname]] - 1
        ports = np.zeros(len(nearer), np.uint64)
        for neighbour, indexes in self._ports[nickname].items():
            bits = np.uint64(sum(1 << index for index in indexes))
            ports[self._distances[self._place[neighbour]] == nearer] |= bits
        found = ports.nonzero()
        return dict(zip(self._nicknames[found].tolist(), ports[found].tolist(), strict=True))

    def upstreams(self, nickname: int) -> Iterator[tuple[int, int, int]]:
        """Each other node's tree, that node, and the port by which its floods come."""
        for tree in self._trees[nickname]:
            for neighbour, behind in tree.sides(nickname):
                port = self._port_in(tree, nickname, neighbour)
                yield from ((tree.root, n, port) for n in behind if self.tree_of[n] == tree.root)

    def floods(self, nickname: int) -> dict[tuple[int, int], int]:
        """By tree and VLAN, the links that lead to hosts in that VLAN, or none."""
        floods: dict[tuple[int, int], int] = {}
        for tree in self._trees[nickname]:
            floods |= {(tree.root, vlan): 0 for vlan in bits_of(self._own_vlans[nickname])}
            for neighbour, vlans in tree.vlans_behind(nickname):
                port = 1 << self._port_in(tree, nickname, neighbour)
                for vlan in bits_of(vlans):
                    floods[tree.root, vlan] = floods.get((tree.root, vlan), 0) | port
        return floods

    def _port_in(self, tree: _Tree, nickname: int, neighbour: int) -> int:
        parallel = self._ports[nickname][neighbour]
        return parallel[tree.number % len(parallel)]

    def _plant(self, island: list[int], count: int) -> None:
        """The roots depend on no link, so that a failure moves only branches."""
        roots = list(dict.fromkeys(island[n * len(island) // count] for n in range(count)))
        trees = [_Tree(self._graph, root, n, self._own_vlans) for n, root in enumerate(roots)]
        for nickname in island:
            self._trees[nickname] = trees
            self.tree_of[nickname] = min((self.distance(nickname, r) or 0, r) for r in roots)[1]


class _Tree:
    def __init__(
        self, graph: nx.Graph[int], root: int, number: int, vlans: Mapping[int, int]
    ) -> None:
        self.root, self.number = root, number
        # Among equal parents each tree takes another, as in RFC 6325, 4.5.1.
        choices = cast("dict[int, list[int]]", nx.predecessor(graph, root))
        self._parents = {n: sorted(own)[number % len(own)] for n, own in choices.items() if own}
        tree: nx.DiGraph[int] = nx.DiGraph((p, n) for n, p in self._parents.items())
        tree.add_node(root)
        self._children = {node: list(tree.successors(node)) for node in tree}
        # In this order a node's descendants follow it directly.
        self._order = list(nx.dfs_preorder_nodes(tree, root))
        self._first = {node: place for place, node in enumerate(self._order)}
        self._sizes = dict.fromkeys(self._order, 1)
        self._below = {node: vlans[node] for node in self._order}
        for node in reversed(self._order[1:]):
            self._sizes[self._parents[node]] += self._sizes[node]
            self._below[self._parents[node]] |= self._below[node]
        self._above = {root: 0}
        for node in self._order[1:]:
            parent = self._parents[node]
            self._above[node] = self._above[parent] | vlans[parent]
            for sibling in self._children[parent]:
                self._above[node] |= self._below[sibling] * (sibling != node)

    def sides(self, node: int) -> Iterator[tuple[int, list[int]]]:
        """Each neighbour in the tree, with the nodes that lie that way."""
        for child in self._children[node]:
            yield child, self._order[self._first[child] : self._first[child] + self._sizes[child]]
        if node != self.root:
            first = self._first[node]
            yield (
                self._parents[node],
                self._order[:first] + self._order[first + self._sizes[node] :],
            )

    def vlans_behind(self, node: int) -> Iterator[tuple[int, int]]:
        yield from ((child, self._below[child]) for child in self._children[node])
        if node != self.root:
            yield self._parents[node], self._above[node]
