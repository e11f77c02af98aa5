"""Functions that end connections: their options and files, and the commands that need no traffic."""

import pytest

from p4chain.base.errors import InputError
from p4chain.config.loader import load_config
from p4chain.config.source import Source
from p4chain.functions.hiding import without_secrets
from p4chain.model.explanation import explanation
from tests.support.box import plan_of, routed, wire
from tests.support.certificates import make_certificates
from tests.support.fleet import FleetPlane
from tests.support.scripts import Script
from tests.support.services import tester as service
from tests.support.shared import output_of, p4chain

pytestmark = [pytest.mark.xdist_group("services"), pytest.mark.usefixtures("services")]

SOCKS = "socks: {service: 'tcp 10.0.0.1:1080'}"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    make_certificates(own := tmp_path_factory.mktemp("pem"), "a", "b")
    key, certificate = ((own / name).read_text() for name in ("a.key", "a.pem"))
    output_of(
        "openssl",
        "pkey",
        "-in",
        "a.key",
        "-aes128",
        "-passout",
        "pass:abcd",
        "-out",
        "locked.key",
        cwd=own,
    )
    files = {
        "cut.pem": certificate[:300],
        "damaged.key": key.replace(key.splitlines()[1], "AAAA"),
        "nothing": "# nothing\n",
        "users": "user ann password one\nann:two\n",
        "twice": "user ann password one\nUSER ann PASSWORD two\n",
    }
    for name, text in files.items():
        (own / name).write_text(text)
    return own


def load(folder, text):
    (folder / "chains.yaml").write_text(text)
    return load_config(folder / "chains.yaml")


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        (wire("tls: {file: a.pem}"), "chains.yaml:7: there is no private key"),
        (wire("tls: {file: [a.pem, b.key]}"), "b.key:1: this key fits no certificate"),
        (wire("tls: {file: [a.pem, locked.key]}"), "locked.key:1: this key has a passphrase"),
        (wire("tls: {file: [cut.pem, a.key]}"), "cut.pem:1: this certificate has no end"),
        (wire("tls: {file: [a.pem, damaged.key]}"), "damaged.key:1: this private key is damaged"),
        (wire("tls: {file: nothing}"), "nothing: it holds no certificate or key"),
        (wire("tls: {file: [a.pem, a.key], ca: ca.pem}"), "add 'encrypt: true'"),
        (wire("tls: {file: [a.pem, a.key], encrypt: true, ca: b.key}"), "there is no certificate"),
        (wire("tls: {file: [a.pem, a.key], encrypt: true, server_name: 'a b'}"), "server's name"),
        (wire("cache: {memory: 1MiB, largest: 1MiB}"), "at most half"),
        (wire(SOCKS), "ports that route"),
        (routed("socks: {service: 'udp 10.0.0.1:1080'}"), "TCP services"),
        (routed(SOCKS[:-1] + ", file: users}"), "users:2: this is not a user's line"),
        (routed(SOCKS[:-1] + ", file: twice}"), "twice:2: an earlier line has the same user"),
        (routed(SOCKS[:-1] + ", file: nothing}"), "it names no user"),
        (wire("plugin: {load: echo, in: http}"), "takes whole TCP connections"),
        (wire("cache", extra="tcp: {congestion: dctcp, ecn: false}"), "dctcp works by ECN"),
        (wire("cache", extra="tcp: {congestion: bbr}"), "'cubic', 'newreno' or 'dctcp'"),
        (wire("cache", extra="tcp: {delayed_ack: 1s}"), "not from 1ms to 490ms"),
        (wire("cache", extra="tcp:\n  - {match: tcp}\n  - {match: nonsense}"), "chains.yaml:10"),
    ],
    ids=lambda value: value if "\n" not in value else "",
)
def test_mistakes_are_named(folder, text, complaint):
    with pytest.raises(InputError) as error:
        load(folder, text)
    assert complaint in str(error.value)


def test_one_file_may_hold_all_in_any_order_as_people_save_it(folder):
    parts = [(folder / name).read_text() for name in ("ca.pem", "a.key", "a.pem")]
    saved = "\ufeffBag Attributes\n" + "\n  ".join("".join(parts).splitlines())
    (folder / "all.pem").write_text(saved, newline="\r\n")
    (function,) = load(folder, wire("tls: {file: all.pem}")).functions
    (identity,) = function.worker_options().identities
    assert (identity.certificates, identity.key) == (parts[2] + parts[0], parts[1])
    assert parts[1].splitlines()[1] not in without_secrets(saved)


def test_a_bundle_has_the_authorities_too(folder):
    load(folder, wire("tls: {file: [a.pem, a.key], encrypt: true, ca: ca.pem}"))
    assert set(Source.read(folder / "chains.yaml").files) == {"a.pem", "a.key", "ca.pem"}


def test_check_warns_of_an_open_proxy(folder):
    load(folder, routed(SOCKS))
    result = p4chain("check", folder / "chains.yaml")
    assert "socks connects to any destination" in result.stderr
    assert "TCP end point for socks" in result.stdout


def test_explain_stops_at_a_server():
    plan = plan_of(routed(SOCKS, "cache", "firewall: {rules: allow tcp dst port 80}"))
    (journey,) = explanation(plan, "lan", "tcp 10.0.0.5 > 10.0.0.1:1080")
    assert journey.outcomes == ["socks answers it"]
    assert (
        "cache answers it" in explanation(plan, "lan", "tcp 10.0.0.5 > 8.8.8.8:80")[0].outcomes[0]
    )


@pytest.mark.parametrize("cores", [1, 3])
def test_a_service_waits_on_many_connections_whose_answers_reach_its_core(make_plane, cores):
    gather = service("gather", ", service: 'tcp 10.0.0.1:7'")
    plane = make_plane(routed(gather, "firewall: {rules: [deny dst port 2, allow tcp]}"), cores)
    script = Script(plane, to=("10.0.0.1", 7)).play("c< S 0; c> S. 0; c< . 1 ack 1")
    client = script.hosts["c"]
    sent = plane.send(0, client.frame(".", 1, 1, {"ack": 1, "text": "\5"}))
    assert client.read(next(frame for side, frame in sent if side == 0))[3]["text"] == "!"
    servers = []
    for frame in (frame for side, frame in sent if side == 1):
        (own := Script(plane)).hosts["c"] = client
        assert own.hosts["s"].read(frame)[0] == "S"
        servers.append(own)
    assert [own.hosts["s"].own[1] for own in servers] == [1, 3, 4, 5]
    for at, own in enumerate(reversed(servers), start=2):
        own.play(f"s< S. 0 ack 1; s> . 1; s< . 1+1 ack 1 text {at}; c> . {at}+1 text {at}")


def test_an_earlier_stream_function_and_a_counter_see_the_clients_side(make_plane):
    plane = make_plane(wire("replace: {find: a, with: q}", "count", service("obey")))
    Script(plane).play(
        "c< S 0 mss 1000; c> S. 0; c< . 1 ack 1; c< . 1+1 ack 1 text a; c> F. 1+1 text q"
    )


def test_a_service_raises_alerts(make_plane):
    plane = make_plane(wire(service("obey")))
    Script(plane).play("c< S 0; c> S. 0; c< . 1+1 ack 1 text a; c> . 1+1 text a")
    assert [record["alert"]["signature"] for record in plane.alerts] == ["as told"]


def test_a_connection_stays_on_its_server_when_its_bucket_moves(make_fleet):
    functions = (
        service("gather", ", service: 'tcp 10.0.0.1:7'"),
        "firewall: {rules: allow dst port 1}",
    )
    fleet = make_fleet(routed(*functions))
    fleet.gather_on(0)
    script = Script(FleetPlane(fleet), to=("10.0.0.1", 7)).play("c< S 0; c> S. 0; c< . 1 ack 1")
    script.play("c< . 1+1 ack 1 text \1; s> S 0; s< S. 0 ack 1; s> . 1")
    fleet.gather_on(1)
    script.play("s< . 1+5 ack 1; c> . 1+5")
    fleet.take_control(plan_of(routed("count", *functions), has_port_layer=False))
    script.play("c< . 2 ack 6; s< F. 6+5 ack 1; c> F. 6+5; s> F. 1")
