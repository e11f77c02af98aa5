"""Where flows run: what `check` foretells, and what a running controller then shows."""

import json

import pytest
from prometheus_client.parser import text_string_to_metric_families

from p4chain.cli.check import check
from p4chain.cli.summary import say_summary
from p4chain.cli.top import rates
from p4chain.config.target import describe_target
from tests.support.box import routed, wire
from tests.support.packets import udp
from tests.support.service import Service
from tests.support.shared import p4chain

NAT = "nat: {address: 203.0.113.1}"
PLACED_NAT = "nat: {address: 203.0.113.1, place: fpga}"
PLACED_LIMIT = "limit: {rate: 5pps, place: fpga}"
PACKET = udp("10.0.0.5:40000", "198.51.100.7:53")


@pytest.fixture
def foretold(tmp_path, capsys):
    def foretold(text, target="dpdk"):
        """The places, and each function that keeps flows on their owner with whether it keeps all."""
        (tmp_path / "chains.yaml").write_text(text)
        check(tmp_path / "chains.yaml", describe_target(target), None, as_json=True)
        flows = json.loads(capsys.readouterr().out)["chains"][0]["flows"]
        return flows["run_on"], [(own["function"], own["all"]) for own in flows["kept_on_owner"]]

    return foretold


def on_devices(lan, wan):
    return wire(NAT).replace("{}", f"{{device: '{lan}'}}", 1).replace("{}", f"{{device: '{wan}'}}")


@pytest.mark.parametrize(
    ("text", "target", "places", "keepers"),
    [
        (on_devices("eth0", "eth1"), "dpdk", ["kernel"], []),
        (on_devices("eth0", "0000:03:00.0"), "dpdk", ["receiving_core"], []),
        (on_devices("net_null0", "net_null1"), "dpdk", ["receiving_core"], []),
        (wire(PLACED_NAT, PLACED_LIMIT), "fpga", ["elements"], []),
        (wire(PLACED_LIMIT), "fpga", ["elements"], []),
        (wire(PLACED_NAT, PLACED_LIMIT), "bmv2", ["owner"], [("limit", True)]),
        (wire(PLACED_NAT, *[PLACED_LIMIT] * 3), "fpga", ["elements", "owner"], [(None, False)]),
        (wire(NAT, "http"), "dpdk", ["receiving_core", "owner"], [("http", False)]),
        (wire("firewall: {stateful: false, rules: [allow udp]}"), "dpdk", ["pipeline"], []),
        (
            wire("limit: {rate: 5pps, match: udp}"),
            "dpdk",
            ["pipeline", "owner"],
            [("limit", False)],
        ),
    ],
)
def test_check_foretells_the_place_on_each_target(foretold, text, target, places, keepers):
    assert foretold(text, target) == (places, keepers)


def test_check_names_the_function_that_keeps_flows_on_their_owner_and_why(tmp_path):
    logging = "firewall: {stateful: false, rules: [log allow tcp, allow udp]}"
    (file := tmp_path / "chains.yaml").write_text(wire(NAT, logging))
    assert (
        "  Established flows run on the receiving core, or else on their owner\n"
        "    firewall on line 8 keeps some on their owner: it logs their packets\n"
    ) in p4chain("check", file).stdout


def test_check_prints_only_json_if_asked(tmp_path):
    (file := tmp_path / "chains.yaml").write_text(
        wire("firewall: {rules: [allow tcp, deny port 22 and tcp]}")
    )
    record = json.loads(p4chain("check", file, "--json").stdout)
    assert record["chains"][0]["functions"][0]["runs_on"] == ["pipeline", "cores"]
    assert 0 < record["tables"]["classes"]["used"] < record["tables"]["classes"]["size"]
    assert record["classes"]["core"] > 0
    assert [(rule["line"], rule["reason"]) for rule in record["dead_rules"]] == [
        (7, "shadowed by line 7")
    ]


@pytest.fixture
def serve(tmp_path, switches):
    def serve(*functions, extra=""):
        (tmp_path / "chains.yaml").write_text(routed(*functions, extra=extra))
        return Service(tmp_path / "chains.yaml", switches(cores=2))

    return serve


@pytest.mark.parametrize(
    ("function", "extra", "place"),
    [
        ("count: {per: [session, source]}", "", "receiving_core"),
        ("firewall: {stateful: false, rules: [deny tcp, allow udp]}", "", "receiving_core"),
        ("firewall: {rules: [log allow udp]}", "", "receiving_core"),
        ("monitor: {flows: false}", "", "receiving_core"),
        ("firewall: {stateful: false, rules: [log allow udp]}", "", "owner"),
        ("count: {match: greater 20}", "", "owner"),
        ("limit: {rate: 1000pps}", "", "owner"),
        ("monitor", "", "owner"),
        ("count", "sessions: {cached: 0}", "owner"),
    ],
)
def test_a_flow_runs_where_it_was_foretold(serve, function, extra, place):
    with serve(NAT, function, extra=extra) as service:
        assert service.get("/v1/chains")[0]["flows"]["run_on"] == [place]
        for _ in range(8):
            service.send("lan", PACKET)
        (session,) = service.get("/v1/sessions")["sessions"]
        assert session["runs_on"] == {"forward": place, "reply": "owner"}
        assert any(service.get("/v1/counters")["cached"].values()) == (place != "owner")


def test_the_counters_show_what_each_place_has_finished(serve, capsys):
    with serve(NAT) as service:
        before = service.get("/v1/counters")
        for packet in (*[PACKET] * 20, udp("10.0.0.6:1", "198.51.100.7:53")):
            service.send("lan", packet)
        counters = service.get("/v1/counters")
        cached = counters["cached"].pop("receiving_core")
        assert 10 < cached < 20 and counters["cached"] == {"kernel": 0, "switch": 0, "elements": 0}
        assert (counters["cached_sessions"], counters["sessions"]) == (1, 2)

        families = text_string_to_metric_families(service.http.get("/metrics").text)
        samples = {(s.name, *s.labels.values()): s.value for f in families for s in f.samples}
        assert samples["p4chain_cached_packets_total", "receiving_core"] == cached
        assert samples["p4chain_cached_sessions",] == 1
        after = service.get("/v1/counters") | {"time": before["time"] + 2}
        assert rates(before, after)["cached"]["receiving_core"] == cached / 2
        assert "(2 sessions, 1 cached)" in service.command("top", "--interval=0.05").stdout
        say_summary(after)
        assert f"finished on the receiving core {cached}" in " ".join(
            capsys.readouterr().out.split()
        )
        titles, row, _ = service.command("sessions", "10.0.0.5").stdout.splitlines()
        assert row[titles.index("runs on") :].startswith("receiving core / owner ")

        service.http.delete("/v1/sessions", params={"filter": "all"}).raise_for_status()
        assert service.get("/v1/counters")["cached_sessions"] == 0
