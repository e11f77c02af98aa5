"""The fabric controller's paths, trees, hellos and stations."""

from collections import Counter
from pathlib import Path

import networkx as nx
import pytest
from hypothesis import given
from hypothesis import strategies as st

from p4chain.config.fabric_topology import End, parse_layout
from p4chain.fabric import entries, planner
from p4chain.fabric.hellos import STREAK, Neighbours
from p4chain.fabric.paths import Paths, Socket, bits_of
from p4chain.fabric.shapes import hypercube
from p4chain.fabric.stations import MAX_PORT_STATIONS, Stations

A, B, C = End("a", 1), End("b", 1), End("c", 1)


@st.composite
def fabrics(draw):
    """Islands and parallel links included."""
    vlans = draw(st.dictionaries(st.integers(1, 40), st.sets(st.integers(1, 3)), min_size=2))
    pairs = st.lists(st.sampled_from(sorted(vlans)), min_size=2, max_size=2, unique=True)
    used, peers = Counter(), {}
    for pair in draw(st.lists(pairs, max_size=40)):
        used.update(pair)
        one, other = (Socket(node, used[node]) for node in pair)
        peers |= {one: other, other: one}
    graph = nx.empty_graph(vlans)
    graph.add_edges_from((a.nickname, b.nickname) for a, b in peers.items())
    links = [(a, b) for a, b in peers.items() if a < b]
    return vlans, peers, graph, Paths(vlans, links, draw(st.integers(1, 4)))


@given(fabrics())
def test_routes_are_all_the_shortest_paths(fabric):
    _, peers, graph, paths = fabric
    lengths = dict(nx.all_pairs_shortest_path_length(graph))
    for node in graph:
        assert {to: set(bits_of(ports)) for to, ports in paths.routes(node).items()} == {
            to: {
                own.port
                for own, peer in peers.items()
                if own.nickname == node and lengths[peer.nickname][to] < length
            }
            for to, length in lengths[node].items()
            if length
        }


@given(fabrics())
def test_a_flood_reaches_its_vlan_once_and_passes_every_check(fabric):
    vlans, peers, graph, paths = fabric
    floods = {node: paths.floods(node) for node in graph}
    upstreams = {node: set(paths.upstreams(node)) for node in graph}
    for source, vlan in ((node, vlan) for node, own in vlans.items() for vlan in own):
        tree, reached, arrivals = paths.tree_of[source], [], [Socket(source, 0)]
        while arrivals:
            node, port = arrivals.pop()
            assert node not in reached
            assert node == source or (tree, source, port) in upstreams[node]
            reached.append(node)
            onward = set(bits_of(floods[node][tree, vlan])) - {port}
            assert onward or vlan in vlans[node], "a branch with no hosts is pruned"
            arrivals += [peers[Socket(node, out)] for out in onward]
        island = nx.node_connected_component(graph, source)
        assert {node for node in island if vlan in vlans[node]} <= set(reached)


@pytest.mark.parametrize("count", [2, 3, 16, 40])
def test_a_route_shares_its_slots_evenly(count):
    taken = Counter()
    for destination in range(count):
        halves = entries.route((1 << count) - 1 << 1, destination).arguments
        slots = Counter(b"".join(half.to_bytes(8) for half in halves))
        assert max(slots.values()) - min(slots.values()) <= 1
        taken += slots
    assert set(taken) == set(range(1, count + 1))


@pytest.mark.long
def test_every_node_of_1024_has_its_routes():
    layout = parse_layout(planner.topology_file(hypercube(1024)), Path("plan"))
    sizes = {(len(t["routes"]), len(t["upstreams"])) for t in planner.every_nodes_paths(layout)}
    assert sizes == {(1023, 1023)}


def rounds(neighbours, count, *heard, answering="abc"):
    for _ in range(count):
        for port, peer in heard:
            neighbours.hear(port, peer)
        for node in answering:
            neighbours.note_echo(node)
        neighbours.end_round()
    return neighbours.links()


def test_a_link_needs_both_ways_and_outlasts_a_lost_hello():
    both, up, neighbours = [(A, B), (B, A)], {A: B, B: A}, Neighbours()
    assert rounds(neighbours, 9, (A, B)) == rounds(neighbours, STREAK - 1, *both) == {}
    assert rounds(neighbours, 1, *both) == rounds(neighbours, STREAK - 1) == up
    assert rounds(neighbours, 1, *both) == up
    assert rounds(neighbours, 99, answering="") == up, "the controller is cut off"
    assert rounds(neighbours, STREAK, (A, B)) == {}


def test_a_flapping_link_stays_down_and_a_moved_cable_is_followed():
    neighbours = Neighbours()
    for _ in range(5):
        assert rounds(neighbours, STREAK - 1, (A, B), (B, A)) == rounds(neighbours, 1) == {}
    rounds(neighbours, STREAK, (A, B), (B, A))
    assert rounds(neighbours, 2 * STREAK, (A, C), (C, A)) == {A: C, C: A}


def test_stations_move_age_and_have_their_share():
    told = []
    stations = Stations(lambda key, *both: told.append((key, *(s and s.at for s in both))), 2000)
    for key, at in (("x", A), ("x", A), ("x", B), ("y", B)):
        stations.learn(key, at, now=0)
    slot = stations.known["y"].slot
    stations.note_counts("b", {0: 5, 1: 5}, now=1)
    stations.note_counts("b", {0: 5, 1: 5, slot: 6}, now=9)
    stations.forget_idle(since=5)
    assert told == [("x", None, A), ("x", A, B), ("y", None, B), ("x", B, None)]
    assert sum(stations.learn(n, A, now=9) for n in range(3000)) == MAX_PORT_STATIONS
    assert sum(stations.learn(-n, C, now=9) for n in range(1, 3000)) == 1999 - MAX_PORT_STATIONS
