"""What a running controller tells of its traffic: explanations, blocks, drops and groups."""

import json
import time

import pytest

from p4chain.base.addresses import Endpoint
from p4chain.base.errors import InputError
from p4chain.cli.summary import say_summary
from p4chain.model.explanation import parse_packet
from p4chain.service import views
from tests.support.box import routed
from tests.support.namespaces import eventually
from tests.support.packets import ends, tcp, udp
from tests.support.service import Service

BACKENDS = ["198.51.100.7:80", "198.51.100.8:80", "198.51.100.9:80"]
SERVER = "198.51.100.7:443"


@pytest.fixture
def serve(tmp_path, switches):
    def serve(*functions, extra=""):
        (tmp_path / "chains.yaml").write_text(routed(*functions, extra=extra))
        service = Service(tmp_path / "chains.yaml", switches(cores=2))
        service.send("lan", b"")  # a data plane that replays has the time from its frames
        return service

    return serve


def explain(service, packet, port="lan"):
    return service.get("/v1/explain", **{"from": port, "packet": packet})


def test_explain_knows_the_blocks_and_they_are_listed(serve):
    with serve("monitor", "firewall: {rules: [allow from lan]}", "count") as service:
        assert explain(service, f"tcp 10.0.0.5 > {SERVER}")[0]["outcomes"][0].startswith("Leaves")
        for address, seconds in (("10.0.0.5", 600), ("198.51.100.7", 900)):
            service.http.put(f"/v1/blocks/{address}", json={"seconds": seconds}).raise_for_status()
        assert service.send("lan", tcp("10.0.0.5:1", SERVER)).fate == "blocked"
        told = service.command("explain", "--from=lan", f"tcp 10.0.0.5 > {SERVER}").stdout
        assert "10.0.0.5 is blocked until" in told and "Dropped (blocked)" in told
        assert "firewall" not in told
        there, back = explain(service, f"tcp 10.0.0.6 > {SERVER}")
        assert there["outcomes"][0].startswith("Leaves")
        assert back["outcomes"][0].startswith("Dropped (blocked)")
        offline = service.command(
            "explain", "chains.yaml", "--from=lan", f"tcp 10.0.0.5 > {SERVER}"
        )
        assert "Leaves by wan" in offline.stdout and "leave out the file" in offline.stderr

        assert [(b["address"], b["cause"]) for b in service.get("/v1/blocks")] == [
            ("198.51.100.7", "request"),
            ("10.0.0.5", "request"),
        ]
        assert len(service.get("/v1/blocks", limit=1)) == 1
        _, row, total = service.command("blocks", "10.0.0.0/8").stdout.splitlines()
        assert row.startswith("10.0.0.5 ") and total == "1 block."
        service.http.delete("/v1/blocks/10.0.0.5").raise_for_status()
        assert explain(service, f"tcp 10.0.0.5 > {SERVER}")[0]["outcomes"][0].startswith("Leaves")


def test_explain_picks_the_backend_that_the_data_plane_does(serve, monkeypatch):
    dead = set()

    async def is_healthy(check):
        return f"{check.host}:{check.port}" not in dead

    monkeypatch.setattr("p4chain.base.health_check.is_healthy", is_healthy)
    health = "health: {interval: 100ms, timeout: 100ms, fall: 1}"
    balance = f"balance: {{service: tcp 10.0.0.100:80, backends: {json.dumps(BACKENDS)}, {health}}}"
    with serve(balance) as service:

        def kill(backend):
            dead.add(backend)
            eventually(
                lambda: (
                    sum(not b["up"] for b in service.get("/v1/counters")["backends"]) == len(dead)
                )
            )

        for turn, backend in enumerate(BACKENDS):
            for client in (f"10.0.0.5:{1000 + 10 * turn + n}" for n in range(8)):
                (told,) = explain(service, f"tcp {client} > 10.0.0.100:80")[0]["outcomes"]
                sent = service.send("lan", tcp(client, "10.0.0.100:80")).by("wan")
                assert told == f"Leaves by wan as tcp {' > '.join(ends(sent))}"
            kill(backend)
        (journey,) = explain(service, "tcp 10.0.0.5:1 > 10.0.0.100:80")
        assert journey["outcomes"][0].startswith("Dropped (no_backend)")
        assert journey["steps"][-1]["text"].endswith(f"down: {', '.join(BACKENDS)}")
        assert service.send("lan", tcp("10.0.0.5:1", "10.0.0.100:80")).fate == "no_backend"


def test_explain_warns_of_an_open_session_and_of_a_full_table(serve):
    functions = "firewall: {rules: [allow from lan]}", "nat: {address: 203.0.113.1}"
    with serve(*functions, extra="sessions: {limit: 1}") as service:
        outside = ends(service.send("lan", udp("10.0.0.5:1", SERVER)).by("wan"))[0]
        for port, packet in (("lan", f"10.0.0.5:1 > {SERVER}"), ("wan", f"{SERVER} > {outside}")):
            warning = explain(service, f"udp {packet}", port)[0]["outcomes"][-1]
            assert warning.startswith("Warning: a session") and outside in warning
        assert "is full" in explain(service, f"udp 10.0.0.5:2 > {SERVER}")[0]["outcomes"][-1]


@pytest.mark.parametrize(
    ("packet", "fix"),
    [
        ("tpc A > B", "did you mean 'tcp'?"),
        ("upd A > B", "did you mean 'udp'?"),
        ("tcp A > B sin", "did you mean 'fin' or 'syn'?"),
        ("tcp A > B syn akc", "did you mean 'ack'?"),
        ("tcp A > B hello", "use one of: ack, cwr, ece, fin, push, rst, syn, urg"),
        ("256 A > B", "use a number from 0 to 255"),
    ],
)
def test_a_slip_in_a_packet_gets_the_right_hint(packet, fix):
    with pytest.raises(InputError) as caught:
        parse_packet(packet.replace("A", "10.0.0.5").replace("B", SERVER), {})
    assert caught.value.fix == fix


def test_a_drop_reason_leads_to_the_rules_that_drop(serve):
    rules = "firewall: {rules: [deny dst port 23, reject dst port 25, allow all]}"
    with serve("monitor", rules, "limit: {rate: 1pps, burst: 1}") as service:
        service.http.put("/v1/blocks/10.0.0.9").raise_for_status()
        ports = [23] * 3 + [25] * 2 + [80] * 10
        service.send("lan", *(udp("10.0.0.5:1", f"198.51.100.7:{port}") for port in ports))
        service.send("lan", udp("10.0.0.9:1", SERVER))

        def drops(**query):
            listed = service.get("/v1/counters", **query)["drops"]
            return {d["reason"]: [(r["rule"], r["packets"]) for r in d["rules"]] for d in listed}

        assert drops() == {
            "blocked": [("monitor", 1)],
            "firewall": [("deny dst port 23", 3), ("reject dst port 25", 2)],
            "limit": [("limit", 9)],
            "truncated": [],
        }
        assert drops(top=1)["firewall"] == [("deny dst port 23", 3)]


def test_a_bare_address_is_a_filter(serve):
    with serve("firewall: {rules: [allow from lan]}") as service:
        service.send("lan", udp("10.0.0.5:1", SERVER), udp("10.0.0.5:443", "198.51.100.8:1"))
        service.send("lan", udp("10.0.1.5:1", SERVER), udp("[2001:db8:1::5]:1", "[2001:db8::7]:2"))
        for typed, count in (
            ("10.0.0.5", 2),
            (" 198.51.100.7 ", 2),
            ("10.0.0.1/16", 3),
            ("10.0.0.5:443", 1),
            ("2001:DB8::7", 1),
            ("[2001:db8::7]:2", 1),
        ):
            assert len(service.get("/v1/sessions", filter=typed)["sessions"]) == count, typed
        assert service.command("sessions", "--delete", "10.0.1.5").stdout == "Ended 1 session.\n"
        assert service.http.post("/v1/trace?filter=10.0.0.5&seconds=0.05").is_success


def test_groups_come_whole_or_in_pages_of_one_moment(serve, capsys):
    with serve("count: {per: [source, session]}") as service:
        clients = [Endpoint.parse(f"10.0.0.{5 + n % 2}:{1000 + n}") for n in range(600)]
        service.send("lan", *(udp(str(c), SERVER, b"x" * (c.port - 980)) for c in clients))
        everything = service.get("/v1/counters", groups=True)
        counts = everything["counts"]
        assert everything["next"] is None and everything["sessions"] == 600
        assert [(c["per"], c["group"], c["packets"]) for c in counts] == [
            *(("session", f"udp {client} > {SERVER}", 1) for client in reversed(clients)),
            ("source", "10.0.0.6", 300),
            ("source", "10.0.0.5", 300),
        ]
        say_summary(views.counters(service.controller, groups=True))
        summary = capsys.readouterr().out
        assert "per session (600 groups)" in summary and summary.count(f"> {SERVER}") == 10

        pages = [service.get("/v1/counters", groups=True, limit=250)]
        service.send("lan", *[udp(str(clients[0]), SERVER)] * 50)
        while cursor := pages[-1]["next"]:
            pages.append(service.get("/v1/counters", groups=True, limit=250, cursor=cursor))
        assert [c for page in pages for c in page["counts"]] == counts and len(pages) == 3
        for _ in range(4):
            service.get("/v1/counters", groups=True, limit=1)
        assert service.http.get(f"/v1/counters?cursor={pages[0]['next']}").status_code == 409


@pytest.mark.long
def test_ten_times_the_groups_cost_about_ten_times_as_much(serve):
    frame, costs = bytes(udp("10.0.0.5:1", SERVER)), []
    with serve("count: {per: source}") as service:
        for groups in (20_000, 200_000):
            service.send("lan", *(frame[:27] + n.to_bytes(3) + frame[30:] for n in range(groups)))
            start = time.process_time()
            summary = views.counters(service.controller, groups=True)["counts"]
            middle = time.process_time()
            whole = service.http.get("/v1/counters?groups=true").text
            costs.append((middle - start, time.process_time() - middle))
            assert whole.count('"group"') == summary[0]["among"] == groups
    assert costs[1][1] < 25 * costs[0][1]
    assert costs[1][0] < costs[1][1] / 2, "a summary names only the busiest"
