"""What users kept from the first release still works. tests/released/README.md tells its origin."""

import contextlib
import json
import shutil

import pytest
from scapy.layers.inet import IP
from scapy.layers.ipsec import ESP

from p4chain.config.fabric_topology import read_layout
from p4chain.service.store import Store
from p4chain_hls.graph import read_graph
from tests.support.box import routed, wire
from tests.support.packets import ends, tcp
from tests.support.scripts import Script
from tests.support.service import Service
from tests.support.shared import ROOT, p4chain
from tests.support.tcp_ends import CLIENT, Connection

RELEASED = ROOT / "tests/released"
EXAMPLES = RELEASED / "examples"
ANSWERS = json.loads((RELEASED / "answers.json").read_text())
REDACT = "plugin: {load: function_template, options: {label: pw=}}"
ECHO = "plugin: {load: service_template, service: 'tcp 10.0.0.1:7', options: {greeting: hi}}"


def succeed(*arguments, **options):
    result = p4chain(*arguments, **options)
    assert (result.returncode, result.stderr) == (0, "")
    return result.stdout


def as_far_as(released, now):
    """An object may have gained keys."""
    if isinstance(released, dict):
        return {key: as_far_as(value, now.get(key)) for key, value in released.items()}
    if isinstance(released, list):
        return [as_far_as(*pair) for pair in zip(released, now, strict=True)]
    return now


@pytest.mark.parametrize(
    ("name", "ports"), [("edge", "lan:wan"), ("wire", "inside:outside"), ("proxy", "lan:wan")]
)
def test_the_chain_files_replay_as_they_did(name, ports):
    printed = succeed("replay", f"{name}.yaml", f"--in={ports}=edge.pcap", "--json", cwd=EXAMPLES)
    released = ANSWERS["replays"][name]
    assert as_far_as(released, json.loads(printed)) == released


def test_the_topology_file_is_still_a_cube():
    layout = read_layout(EXAMPLES / "fabrics/hypercube.yaml")
    assert (len(layout.nodes), len(layout.cables)) == (8, 24)


def test_the_graphs_still_load():
    graphs = {path.stem: read_graph(path) for path in EXAMPLES.glob("graphs/*")}
    assert len(graphs) == 5 and all(len(graph.elements) > 3 for graph in graphs.values())


@pytest.mark.long
@pytest.mark.parametrize("graph", sorted(EXAMPLES.glob("graphs/*")), ids=lambda path: path.stem)
def test_the_graphs_pass_their_check(graph):
    assert "with no heap use" in succeed("hls", "check", graph)


def test_the_key_file_seals_a_tunnel(make_box):
    tunnel = f"ipsec: {{peer: 192.0.2.1, remote: [172.16.0.0/16], file: {EXAMPLES}/tunnel.keys}}"
    sent = make_box(routed(tunnel)).send("lan", tcp("10.0.0.5:1", "172.16.0.7:80")).by("wan")
    assert (sent[IP].dst, sent[ESP].spi) == ("192.0.2.1", 0x1001)


@pytest.fixture(scope="module")
def libraries(tmp_path_factory):
    folder = tmp_path_factory.mktemp("libraries")
    for name in ("function_template", "service_template"):
        succeed("function", "build", RELEASED / f"{name}.cpp", "--out", folder)
    return folder


@pytest.fixture
def templates(libraries, monkeypatch):
    monkeypatch.setenv("P4CHAIN_FUNCTIONS", str(libraries))


def test_a_function_and_a_service_load_into_one_fresh_data_plane(templates, tmp_path):
    (chains := tmp_path / "chains.yaml").write_text(routed(REDACT, ECHO))
    succeed("replay", chains, f"--in=lan={EXAMPLES}/edge.pcap", "--out", tmp_path / "out")


def test_the_function_template_builds_and_hides_a_secret(templates, make_plane):
    plane = make_plane(wire(REDACT))
    assert Connection(plane, 21).open().say(CLIENT, b"pw=secret\nid\n", 2) == b"pw=(hidden)\nid\n"
    assert [record["alert"]["signature"] for record in plane.alerts] == ["a secret was hidden"]


def test_the_service_template_builds_greets_and_echoes(templates, make_plane):
    Script(make_plane(routed(ECHO)), to=("10.0.0.1", 7)).play(
        """c< S 0; c> S. 0; c< . 1 ack 1; c> . 1+2 text hi
        c< . 1+3 ack 3 text abc; c> . 3+3 ack 4 text abc"""
    )


@pytest.fixture
def site(tmp_path):
    return shutil.copytree(RELEASED / "site", tmp_path / "site")


def test_the_state_folder_has_its_history_and_every_revisions_files(site, switches):
    with Service(site / "chains.yaml", switches()) as service:
        history = service.get("/v1/history")
        assert as_far_as(ANSWERS["history"], history) == ANSWERS["history"]
        for number, bundle in ANSWERS["bundles"].items():
            assert as_far_as(bundle, service.get(f"/v1/history/{number}")) == bundle


def test_the_stored_priorities_come_down_to_24_bits(site, switches):
    with contextlib.closing(Store(site / "state")) as store:
        stored_ids, stored_priorities, _ = store.note("numbering")
    with Service(site / "chains.yaml", switches()) as service:
        ids, priorities = service.controller.reconciler.plan.numbering
    assert ids == stored_ids and max(priorities) < 1 << 24 < max(stored_priorities)


def test_the_stored_changes_are_in_force_and_can_be_rolled_back(site, switches):
    def fates(port):
        """Of mail, and the NAT's address and the backend for the service."""
        mail = service.send("lan", tcp(f"10.0.0.5:{port}", "198.51.100.7:25")).fate
        web = service.send("lan", tcp(f"10.0.0.5:{port}", "198.51.100.10:80")).by("wan")
        return mail, *(end.partition(":")[0] for end in ends(web))

    with Service(site / "chains.yaml", switches()) as service:
        assert fates(1) == ("firewall", "203.0.113.1", "198.51.100.12")
        service.http.post("/v1/rollback", json={"revision": 5}).raise_for_status()
        assert fates(2) == ("wan", "203.0.113.2", "198.51.100.11")
        service.http.post("/v1/rollback", json={"revision": 2}).raise_for_status()
    with Service(site / "chains.yaml", switches()) as service:
        assert service.get("/v1/history")[0]["revision"] == 8
        assert fates(3) == ("firewall", "203.0.113.1", "198.51.100.11")


def test_an_edit_of_the_rule_file_does_not_undo_the_stored_changes(site, switches):
    (site / "edge.rules").write_text("allow tcp\n")
    with Service(site / "chains.yaml", switches()) as service:
        assert service.get("/v1/history")[0]["revision"] == 6
        assert service.send("lan", tcp("10.0.0.5:1", "198.51.100.7:25")).fate == "firewall"
