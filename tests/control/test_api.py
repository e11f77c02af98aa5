"""The REST API and the commands that use it."""

import contextlib
import json
import resource
import signal
import sqlite3
import subprocess
import sys
from pathlib import Path

import pytest
from prometheus_client.parser import text_string_to_metric_families
from scapy.utils import rdpcap

from p4chain.base.errors import Failure
from p4chain.service import store
from tests.support.box import ROUTED
from tests.support.namespaces import eventually
from tests.support.packets import ends, reply_to, tcp
from tests.support.service import Service
from tests.support.shared import P4CHAIN

CHAINS = f"""# The edge
version: 1
{ROUTED}
chains:
  - name: edge
    from: lan
    to: wan
    functions:
      - balance: {{service: tcp 10.0.0.100:80, backends: [198.51.100.7]}}
      - firewall:
          rules:
            - deny tcp dst port 23  # never telnet
            - allow from lan
      - nat: {{address: 203.0.113.1, match: to wan}}
      - count: {{per: session}}
  - name: dmz
    from: dmz
    functions: [firewall: {{file: dmz.rules, stateful: false}}]
"""
RULES, DMZ_RULES = (f"/v1/chains/{name}/functions/firewall/rules" for name in ("edge", "dmz"))
BACKENDS = "/v1/chains/edge/functions/1/backends"
DENY_80 = CHAINS.replace("port 23", "port 80")


@pytest.fixture
def file(tmp_path):
    (tmp_path / "dmz.rules").write_text("# Outbound\nallow tcp dst port 25\n")
    (tmp_path / "chains.yaml").write_text(CHAINS)
    return tmp_path / "chains.yaml"


@pytest.fixture
def service(file, switches):
    with Service(file, switches(cores=2)) as service:
        yield service


def to_port(port, client=5):
    return tcp(f"10.0.0.{client}:4000", f"198.51.100.7:{port}")


def from_dmz(port):
    return tcp("192.168.1.5:4000", f"192.168.1.6:{port}")


def line_of(text):
    return CHAINS[: CHAINS.index(text)].count("\n") + 1


def problem(response, status):
    assert (response.status_code, response.headers["content-type"]) == (
        status,
        "application/problem+json",
    ), response.text
    assert response.json()["status"] == status and response.json()["title"]
    return response.json()


def test_the_configuration_reads_and_writes_as_yaml_and_json(service):
    http = service.http
    assert http.get("/v1/config").text == CHAINS
    data = http.get("/v1/config", headers={"Accept": "application/json"}).json()
    assert http.put("/v1/config", json=data).json()["changed"] is False
    data["chains"][0]["functions"][1]["firewall"]["rules"][0] = "deny tcp dst port 22"
    change = http.put("/v1/config", json=data).json()
    assert (change["revision"], change["tables"]) == (2, {"classes": {"added": 2, "removed": 2}})
    assert [service.send("lan", to_port(port)).fate for port in (22, 23)] == ["firewall", "wan"]
    http.put(
        "/v1/config", content=DENY_80.replace("\n", "\r\n").encode("utf-16")
    ).raise_for_status()
    assert (
        http.get("/v1/config").text == DENY_80
        and service.send("lan", to_port(80)).fate == "firewall"
    )


@pytest.mark.parametrize(
    ("old", "new", "status", "message"),
    [
        ("port 23", "prot 23", 422, "prot"),
        ("dmz.rules", "/etc/hostname", 422, "was not sent"),
        ("dmz.rules", "chains.yaml", 422, "was not sent"),
        (
            "dmz: {",
            "dmz: {device: 'net_pcap0,tx_pcap=written', ",
            409,
            "can change only their addresses",
        ),
    ],
)
def test_a_wrong_configuration_is_a_problem_with_its_line_and_changes_nothing(
    service, old, new, status, message
):
    found = problem(service.http.put("/v1/config", content=CHAINS.replace(old, new)), status)
    assert message in found["detail"] and found["line"] == line_of(old) and found["fix"]
    assert (
        service.get("/v1/status")["revision"] == 1 and service.http.get("/v1/config").text == CHAINS
    )


def test_sizes_nesting_and_aliases_have_limits(service):
    put = service.http.put
    problem(put("/v1/config", content=b"#" * (9 << 20)), 413)
    problem(put(RULES + "/1", content=(b" " * 65536 for _ in range(17))), 413)
    assert "24 deep" in problem(put("/v1/config", content="[" * 100_000), 422)["detail"]
    problem(
        put("/v1/bundle", content="[" * 100_000, headers={"Content-Type": "application/json"}), 400
    )
    aliases = "a0: &a0 [x, x]\n" + "".join(
        f"a{n}: &a{n} [{f'*a{n - 1}, ' * 9}]\n" for n in range(1, 12)
    )
    assert "aliases included" in problem(put("/v1/config", content=aliases), 422)["detail"]
    problem(service.http.get("/v1/nothing"), 404)
    problem(service.http.get("/v1/sessions?limit=0"), 422)


def test_if_match_keeps_two_writers_apart(service):
    seen = {"If-Match": service.http.get("/v1/config").headers["etag"]}
    first = service.http.post(RULES, json={"rule": "deny udp"}, headers=seen)
    assert first.headers["etag"] == '"2"'
    problem(service.http.put("/v1/config", content=DENY_80, headers=seen), 412)
    assert service.http.put(
        "/v1/config", content=DENY_80, headers={"If-Match": '"7", "2"'}
    ).is_success


def test_rules_change_one_by_one_and_comments_stay(service):
    http = service.http
    http.post(
        RULES, params={"position": 2}, json={"rule": "deny tcp dst port 81"}
    ).raise_for_status()
    assert [rule["rule"] for rule in service.get(RULES)] == [
        "deny tcp dst port 23",
        "deny tcp dst port 81",
        "allow from lan",
    ]
    http.put(f"{RULES}/2", json={"rule": "deny tcp dst port 82"}).raise_for_status()
    assert [service.send("lan", to_port(port)).fate for port in (81, 82)] == ["wan", "firewall"]
    http.delete(f"{RULES}/2").raise_for_status()
    assert http.get("/v1/config").text == CHAINS
    http.post(DMZ_RULES, json={"rule": "allow tcp dst port 53"}).raise_for_status()
    http.delete(f"{DMZ_RULES}/1").raise_for_status()
    assert service.get("/v1/bundle")["files"] == {
        "dmz.rules": "# Outbound\nallow tcp dst port 53\n"
    }
    assert [service.send("dmz", from_dmz(port)).fate for port in (25, 53)] == ["firewall", "dmz"]
    problem(http.delete(f"{RULES}/3"), 404)
    problem(http.post(DMZ_RULES, json={"rule": "deny udp\nallow all"}), 422)
    problem(http.post(RULES, json={"rule": "deny udp]}, {x: y"}), 422)


def test_an_edit_leaves_what_shares_an_anchor_alone(service):
    shared = CHAINS.replace("rules:\n", "rules: &both\n").replace("file: dmz.rules", "rules: *both")
    service.http.put("/v1/config", content=shared).raise_for_status()
    service.http.delete(f"{RULES}/1").raise_for_status()
    assert [len(service.get(path)) for path in (RULES, DMZ_RULES)] == [1, 2]


def test_backends_and_chains_change_one_by_one(service):
    http = service.http
    http.put(f"{BACKENDS}/198.51.100.8:8080", json={"weight": 3}).raise_for_status()
    http.put(f"{BACKENDS}/198.51.100.7", json={"drain": True}).raise_for_status()
    assert [(b["address"], b["weight"], b["drain"]) for b in service.get(BACKENDS)] == [
        ("198.51.100.7:80", 1, True),
        ("198.51.100.8:8080", 3, False),
    ]
    assert (
        ends(service.send("lan", tcp("10.0.0.5:1", "10.0.0.100:80")).by("wan"))[1]
        == "198.51.100.8:8080"
    )
    http.delete(f"{BACKENDS}/198.51.100.7:80").raise_for_status()
    assert "# never telnet" in http.get("/v1/config").text
    problem(http.delete(f"{BACKENDS}/198.51.100.8:8080"), 422)

    http.put(
        "/v1/chains/<b> & co",
        params={"position": 1},
        content="{from: lan, match: port 9, functions: [firewall]}",
    ).raise_for_status()
    assert [chain["name"] for chain in service.get("/v1/chains")] == ["<b> & co", "edge", "dmz"]
    assert service.send("lan", to_port(9)).fate == "firewall"
    http.post(
        "/v1/chains/<b> & co/functions/firewall/rules", json={"rule": "allow all"}
    ).raise_for_status()
    assert service.get("/v1/chains/<b> & co")["functions"] == [
        {"firewall": {"rules": ["allow all"]}}
    ]
    assert http.put("/v1/chains/dmz", json=service.get("/v1/chains/dmz")).json()["tables"] == {}
    http.delete("/v1/chains/dmz").raise_for_status()
    assert (
        service.send("dmz", from_dmz(25)).fate == "no_chain"
        and service.get("/v1/bundle")["files"] == {}
    )


def test_a_dry_run_gives_packets_that_really_change_their_fate(service):
    change = service.http.put("/v1/config?dry_run=true", content=DENY_80).json()
    assert (
        change["examples_complete"]
        and "+            - deny tcp dst port 80  # never telnet" in change["diff"]
    )
    assert any("dst_port=0x50" in entry["entry"] for entry in change["entries"])
    assert service.get("/v1/status")["revision"] == 1 and len(change["examples"]) >= 4

    def check(when):
        for example in change["examples"]:
            service.http.delete("/v1/sessions?filter=all").raise_for_status()
            protocol, source, _, destination = example["packet"].split()
            fate = service.send(example["from"], tcp(source, destination)).fate
            outcome = example[when]["outcome"]
            assert protocol == "tcp" and outcome.endswith(
                "dropped (deny)" if fate == "firewall" else f"by {fate}"
            )

    check("before")
    service.http.put("/v1/config", content=DENY_80).raise_for_status()
    check("after")


def test_sessions_are_filtered_paged_and_ended(service):
    left = [service.send("lan", to_port(80 + n % 2, client=n)).by("wan") for n in range(2, 32)]
    pages = [service.get("/v1/sessions", limit=7)]
    while pages[-1]["next"]:
        pages.append(service.get("/v1/sessions", limit=7, cursor=pages[-1]["next"]))
    assert len({s["id"] for page in pages for s in page["sessions"]}) == 30 and len(pages) == 5
    inside, outside = ends(to_port(80, 2))[0], ends(left[0])[0]
    (found,) = service.get(
        "/v1/sessions", filter=f"src host 203.0.113.1 and port {outside.split(':')[1]}"
    )["sessions"]
    assert (found["original"], found["translated"]) == (
        f"tcp {inside} > 198.51.100.7:80",
        f"tcp {outside} > 198.51.100.7:80",
    )
    assert (found["chain"], found["state"], found["packets"]) == ("edge", "opening", 1)
    assert service.http.delete(f"/v1/sessions/{found['id']}").status_code == 204
    problem(service.http.delete(f"/v1/sessions/{found['id']}"), 404)
    assert (
        service.send("wan", reply_to(left[0])).fate
        != "lan"
        == service.send("wan", reply_to(left[2])).fate
    )
    problem(service.http.delete("/v1/sessions"), 422)
    assert (
        service.command("sessions", "--delete", "dst", "port", "81").stdout
        == "Ended 15 sessions.\n"
    )
    assert len(json.loads(service.command("sessions", "--json").stdout)["sessions"]) == 14


def test_trace_tells_why_even_where_the_pipeline_would_drop(service):
    command = [
        P4CHAIN,
        "trace",
        "host 10.0.0.5 or from dmz",
        "--count=4",
        "--json",
        f"--api={service.url}",
    ]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    ) as trace:
        assert "Tracing" in trace.stderr.readline()
        problem(service.http.post("/v1/capture"), 409)
        service.http.post(RULES, json={"rule": "deny udp"}).raise_for_status()
        service.send("lan", to_port(80, client=6))
        service.send("wan", reply_to(service.send("lan", to_port(80)).by("wan")))
        assert [service.send("dmz", from_dmz(port)).fate for port in (26, 25)] == [
            "firewall",
            "dmz",
        ]
        first, reply, denied, allowed = map(json.loads, trace.stdout)
    assert [step["rule"] for step in first["steps"]][:1] == ["allow from lan"]
    assert first["rewritten"].startswith("tcp 203.0.113.1:") and first["verdict"] == {
        "action": "sent",
        "to": "wan",
    }
    assert reply["session"] == first["session"] | {"direction": "reply"}
    assert (denied["decided_by"], denied["chain"]["name"], denied["verdict"]["rule"]) == (
        "pipeline",
        "dmz",
        "default deny",
    )
    assert [(Path(step["file"]).name, step["line"]) for step in allowed["steps"]] == [
        ("dmz.rules", 2)
    ]

    def reaches_a_core():
        before = service.get("/v1/counters")["to_cores"]
        service.send("dmz", from_dmz(26))
        return service.get("/v1/counters")["to_cores"] > before

    eventually(lambda: not reaches_a_core())


def test_a_capture_is_a_pcap_of_the_matching_frames(service, tmp_path):
    with service.http.stream("POST", "/v1/capture?filter=port 80&count=1&side=both") as response:
        service.send("lan", to_port(81))
        sent = service.send("lan", to_port(80)).by("wan")
        (tmp_path / "got.pcap").write_bytes(response.read())
    assert [bytes(p) for p in rdpcap(str(tmp_path / "got.pcap"))] == [
        bytes(to_port(80)),
        bytes(sent),
    ]


def test_events_stream_and_can_be_caught_up_on(service):
    with service.http.stream(
        "GET", "/v1/events", headers={"Accept": "text/event-stream"}
    ) as response:
        service.http.put("/v1/config", content=DENY_80)
        event = json.loads(
            next(line for line in response.iter_lines() if line.startswith("data: "))[6:]
        )
    assert (event["kind"], event["revision"]) == ("change", 2)
    assert service.get("/v1/events", after=event["id"] - 1) == [event] == service.log[-1:]


def test_metrics_health_and_explain(service):
    service.http.put(
        "/v1/chains/a%22%5Cb", content="{from: wan, match: port 9}", params={"position": 1}
    ).raise_for_status()
    service.send("lan", to_port(23), to_port(80), to_port(80))
    families = text_string_to_metric_families(service.http.get("/metrics").text)
    samples = {(s.name, *s.labels.values()): s.value for family in families for s in family.samples}
    assert samples["p4chain_dropped_packets_total", "firewall"] == samples["p4chain_sessions",] == 1
    assert (
        samples["p4chain_chain_packets_total", "edge"] == 3
        and samples["p4chain_chain_packets_total", 'a"\\b'] == 0
    )
    assert service.get("/healthz") == {"healthy": True} and service.get("/readyz") == {
        "ready": True
    }
    assert sum(core["sessions"] for core in service.get("/v1/cores")) == 1
    (journey,) = service.get(
        "/v1/explain", **{"from": "lan", "packet": "tcp 10.0.0.5:1 > 198.51.100.7:23"}
    )
    assert (
        journey["steps"][-1]["text"] == "deny tcp dst port 23"
        and "Dropped" in journey["outcomes"][0]
    )


@pytest.mark.long
def test_apply_diff_rollback_and_their_kin(service, file):
    (file.parent / "dmz.rules").write_text("allow tcp dst port 26\n")
    assert "after   leaves by wan" in service.command("diff", "chains.yaml").stdout
    assert json.loads(service.command("apply", "chains.yaml", "--json").stdout)["revision"] == 2
    assert service.send("dmz", from_dmz(26)).fate == "dmz"
    assert service.command("apply", "chains.yaml", "--after=1").returncode == 2
    (file.parent / "dmz.rules").write_text("\nallow tpc\n")
    wrong = service.command("apply", "chains.yaml")
    assert wrong.returncode == 2 and wrong.stderr.startswith("error: dmz.rules:2: ")
    assert service.command("rollback").stdout.startswith("Revision 3 is live")
    assert service.send("dmz", from_dmz(26)).fate == "firewall"
    assert service.get("/v1/history/2")["files"] == {"dmz.rules": "allow tcp dst port 26\n"}
    assert "back to revision 1" in service.command("history").stdout.splitlines()[0]
    assert service.command("status").stdout.startswith("Ready")
    assert json.loads(service.command("top", "--json", "--interval=0.1").stdout)["in"] == 0


def test_a_change_on_trial_is_rolled_back_unless_confirmed(service):
    def fate():
        return service.send("lan", to_port(80)).fate

    assert service.http.put("/v1/config?confirm=500ms", content=DENY_80).json()["confirm_by"]
    eventually(lambda: service.get("/v1/status")["revision"] == 3)
    assert fate() == "wan" and service.get("/v1/status")["trial"] is None
    service.http.put("/v1/config?confirm=1h", content=DENY_80).raise_for_status()
    problem(service.http.post(RULES, json={"rule": "deny udp"}), 409)
    assert service.command("confirm").stdout == "Revision 4 stays.\n"
    assert fate() == "firewall" and service.get("/v1/status")["trial"] is None


def test_a_new_controller_has_the_changes_and_writes_nothing(file, switches):
    with Service(file, switches(cores=2)) as first:
        for port in (81, 82):
            first.http.post(RULES + "?position=1", json={"rule": f"deny tcp dst port {port}"})
        sent = first.send("lan", to_port(80)).by("wan")
        first.send("dmz", from_dmz(25))
        first.http.put(f"{DMZ_RULES}/1?confirm=1h", json={"rule": "allow tcp dst port 26"})
        counts = first.get("/v1/counters")
        eventually(lambda: first.controller.store.note("retired"))
        with pytest.raises(Failure, match="another controller"):
            store.Store(file.parent / "state")
    with Service(file, switches(cores=2)) as second:
        assert second.written == 0 and "revision 4" in second.log[0]["message"]
        assert (
            second.get("/v1/counters")["chains"] == counts["chains"]
            and second.get("/v1/status")["trial"]
        )
        assert second.send("lan", to_port(81)).fate == "firewall"
        second.http.post("/v1/rollback", json={"revision": 1}).raise_for_status()
    file.write_text(CHAINS.replace("port 23", "port 24"))
    with Service(file, switches(cores=2)) as third:
        assert 0 < third.written < 50 and third.get("/v1/status")["revision"] == 6
        assert third.send("lan", to_port(81)).fate == "wan"
        assert third.send("wan", reply_to(sent)).fate == "lan"


def test_a_change_that_cannot_be_stored_is_undone(service):
    limits, handler = (
        resource.getrlimit(resource.RLIMIT_FSIZE),
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN),
    )
    resource.setrlimit(resource.RLIMIT_FSIZE, (1, limits[1]))  # as a full disk would
    try:
        response = service.http.put("/v1/config", content=DENY_80)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        signal.signal(signal.SIGXFSZ, handler)
    assert "the store has failed" in problem(response, 502)["detail"]
    assert service.send("lan", to_port(80)).fate == "wan" and len(service.get("/v1/history")) == 1
    assert service.http.put("/v1/config", content=DENY_80).json()["revision"] == 2


def test_the_store_migrates_prunes_and_refuses_a_later_schema(service, monkeypatch, tmp_path):
    source, folder = service.controller.current.source, tmp_path / "other"
    monkeypatch.setattr(store, "KEPT_REVISIONS", 2)
    with contextlib.closing(store.Store(folder)) as first:
        for number in range(4):
            first.add(type(source)("name", f"text {number}", source.files), "a test", {})
    with monkeypatch.context() as patch:
        patch.setattr(store, "MIGRATIONS", (*store.MIGRATIONS, ("CREATE TABLE more (n)",)))
        with contextlib.closing(store.Store(folder)) as later:
            assert [r.number for r in later.history()] == [4, 3] and later.source(
                3
            ).files == source.files
    with contextlib.closing(sqlite3.connect(folder / "p4chain.db")) as db:
        assert db.execute("SELECT count(*) FROM texts").fetchone() == (3,)
    with pytest.raises(Failure, match="a later p4chain"):
        store.Store(folder)


@pytest.mark.long
def test_schemathesis_finds_no_server_error(service, tmp_path):
    # Real names get it past the 404s, and short waits keep it quick.
    (tmp_path / "schemathesis.toml").write_text(
        '[parameters]\n"query.seconds" = 0.05\n"header.accept" = "*/*"\n'
        '[[operations]]\ninclude-path-regex = "rules"\nparameters = {"path.chain" = "edge", "path.function" = "firewall"}\n'
        '[[operations]]\ninclude-path-regex = "backends"\nparameters = {"path.chain" = "edge", "path.function" = "balance"}\n'
    )
    command = [
        Path(sys.executable).with_name("schemathesis"),
        "run",
        f"{service.url}/v1/openapi.json",
    ]
    command += [
        "--checks=not_a_server_error,response_schema_conformance",
        "--seed=1",
        "--max-examples=100",
    ]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=1500)
    assert result.returncode == 0, result.stdout[-6000:]
