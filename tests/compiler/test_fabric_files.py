"""Topology files, and the planner that writes them."""

import csv
import json
from pathlib import Path
from xml.etree import ElementTree

import networkx as nx
import pytest

from p4chain.base.errors import InputError
from p4chain.config.fabric_topology import End, parse_layout, read_layout
from p4chain.config.target import describe_target
from p4chain.fabric import planner
from p4chain.fabric.shapes import SHAPES
from tests.support.docs import page
from tests.support.shared import ROOT, p4chain

CUBE = ROOT / "examples/fabrics/hypercube.yaml"
HEAD = "version: 1\nnodes: [alpha, beta]\n"


def test_the_manuals_example_however_it_is_saved(tmp_path):
    text = page("fabric.md").block("yaml")
    (path := tmp_path / "fabric.yaml").write_text(text)
    clean = read_layout(path)
    assert clean.cables[End("beta", 1)] == End("alpha", 1)
    assert [host.vlans for host in clean.hosts.values()] == [{10}, {10, 20}]
    path.write_bytes(text.replace("\n", "\r\n").replace("  ", "\t").encode("utf-16"))
    assert read_layout(path) == clean


@pytest.mark.parametrize(
    "link", ["alpha:1 beta:2", "ALPHA:1 - beta:2", "alpha:1, beta:2", '["alpha:1", "beta:2"]']
)
def test_ways_to_write_a_link(link):
    layout = parse_layout(f"{HEAD}links:\n  - {link}", Path("f"))
    assert layout.cables[End("alpha", 1)] == End("beta", 2)


@pytest.mark.parametrize(
    ("text", "line", "message"),
    [
        ("version: 1\nports: {}", 1, "not a topology file"),
        ("version: 2\nnodes: [a]", 1, "reads version 1"),
        ("version: 1\nnodes: []", 2, "1 to 1,024 nodes"),
        ("version: 1\nnodes: [a, A]", 2, "is taken"),
        ("version: 1\nnodes: [a, a]", 2, "twice"),
        ("version: 1\nnodes: ['a;b']", 2, "not a usable name"),
        ("version: 1\nnodes:\n a: {address: 'x:1'}\n b: {address: 'x:1'}", 4, "two nodes"),
        (HEAD + "links:\n- alpha:1 betta:1", 4, "did you mean 'beta'"),
        (HEAD + "links:\n- alpha:1 beta", 4, "not NODE:PORT"),
        (HEAD + "links:\n- alpha:1 alpha:2", 4, "joins two nodes"),
        (HEAD + "links:\n- alpha:1 beta:1\n- alpha:1 beta:2", 5, "line 4 uses alpha:1"),
        (HEAD + "links:\n- alpha:254 beta:1", 4, "keeps port 254"),
        (HEAD + "hosts:\n h: {at: 'alpha:1', vlan: 4095}", 4, "4094"),
        (HEAD + "hosts:\n alpha: {at: 'alpha:1'}", 4, "is taken"),
        (HEAD + "hello: 1ms", 3, "too short"),
        (HEAD + "trees: 9", 3, "8"),
        (
            HEAD + "hosts: {h: {at: 'beta:1', vlan: 4094}}\n"
            "chain: {switch: 'alpha:1', workers: {1: 'beta:2'}}",
            3,
            "carries the chain's tags",
        ),
        (f"version: 1\nnodes:\n a: {{ports: {list(range(63))}}}", 3, "more than 62 ports"),
        (HEAD + f"hosts: {{h: {{at: 'beta:1', tagged: {list(range(1, 1400))}}}}}", 3, "1,365"),
    ],
    ids=lambda value: str(value)[-24:],
)
def test_a_fault_is_named_with_its_line(text, line, message):
    with pytest.raises(InputError, match=message) as caught:
        parse_layout(text, Path("fabric.yaml"))
    assert caught.value.where.line == line


def test_a_target_file_takes_its_workers_from_a_fabric(tmp_path):
    def target(workers):
        (tmp_path / "switch.yaml").write_text(f"address: 127.0.0.1:9559\nworkers: {workers}")
        return describe_target(str(tmp_path / "switch.yaml"))

    assert target(f"{{fabric: {CUBE}, uplink: 9}}").switch.worker_ports == (1, 2)
    with pytest.raises(InputError, match="go together"):
        target(f"{{fabric: {CUBE}}}")
    (tmp_path / "bare.yaml").write_text(HEAD)
    with pytest.raises(InputError, match="no place for a chain"):
        target("{fabric: bare.yaml, uplink: 9}")


@pytest.mark.parametrize(
    ("name", "nodes", "links", "distance", "ports", "failures"),
    [
        ("hypercube", 64, 192, 192 / 63, 6, 6),
        ("hypercube", 5, 5, 16 / 10, 3, 1),
        ("fat_tree", 20, 32, 26 / 7, 4, 2),
        ("fat_tree", 45, 108, 64 / 17, 6, 3),
        ("full_mesh", 9, 36, 1, 8, 8),
    ],
)
def test_known_values(name, nodes, links, distance, ports, failures):
    shape = SHAPES[name](nodes)
    found = planner.figures(shape, ports)
    assert (found["links"], found["mean_distance"]) == (links, pytest.approx(distance))
    assert found["failures_to_cut_off_a_node"] == failures == nx.edge_connectivity(shape.graph)
    assert found["fits"] and not planner.figures(shape, ports - 1)["fits"]


@pytest.mark.parametrize("name", SHAPES)
def test_any_number_of_nodes_is_connected(name):
    for nodes in range(2, 90):
        graph = SHAPES[name](nodes).graph
        assert len(graph) == nodes and nx.is_connected(graph), nodes


def test_the_command_writes_files_that_agree_and_overwrites_none(tmp_path):
    command = ["fabric", "plan", "--nodes=12", "--ports=4", f"--out={tmp_path}"]
    figures = json.loads(p4chain(*command, "--json").stdout)
    assert [own["fits"] for own in figures.values()] == [False, True, True]
    for name in ("fat_tree", "hypercube"):
        with (tmp_path / f"{name}.csv").open() as file:
            listed = {
                End(row["node"], int(row["port"])): End(row["to_node"], int(row["to_port"]))
                for row in csv.DictReader(file)
            }
        assert listed.items() < read_layout(tmp_path / f"{name}.yaml").cables.items()
        drawn = ElementTree.parse(tmp_path / f"{name}.svg").find("{*}path").get("d").count("L")
        assert len(listed) == drawn == figures[name]["links"]
    (tmp_path / "hypercube.yaml").write_text("edited")
    assert "has been edited" in p4chain(*command).stderr
    assert (tmp_path / "hypercube.yaml").read_text() == "edited"


def test_status_names_the_nodes_that_do_not_answer(tmp_path):
    (tmp_path / "f.yaml").write_text(f"version: 1\nnodes: {{a: {{address: 'unix:{tmp_path}/a'}}}}")
    result = p4chain("fabric", "status", tmp_path / "f.yaml")
    assert result.returncode == 1 and "cannot reach" in result.stdout
