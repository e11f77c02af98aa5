"""The `ipsec` function on the cores: against Scapy, and against the model."""

import random

import pytest
from scapy.layers.inet import ICMP, IP, fragment
from scapy.layers.ipsec import ESP

from p4chain.errors import InputError
from p4chain.functions.keys import parse_keys
from p4chain.textfile import read_text
from tests.support.box import assert_same, config_of, dpdk_target, outcome, plan_of, routed, wire
from tests.support.esp import SUITES, Peer
from tests.support.packets import ends, ether, network_of, reply_to, tcp, udp
from tests.support.placed import REMOTE, lasting_frames, placed_chain_file
from tests.support.scenarios import seeds
from tests.support.shared import p4chain

CLIENT, SERVER = "10.0.0.5:40000", "198.51.100.7:80"
KEY = "ab" * 20


def ipsec(peer, extra=""):
    return f"ipsec: {{peer: '{peer.address}', local: '{peer.local}', remote: {REMOTE}, file: {peer.file}{extra}}}"


@pytest.mark.parametrize("pair", [("203.0.113.1", "192.0.2.1"), ("2001:db8::1", "2001:db8::2")])
@pytest.mark.parametrize("suite", SUITES)
def test_scapy_opens_our_esp_and_we_open_scapys(make_box, tmp_path, suite, pair):
    box = make_box(wire("firewall: {default: allow}", ipsec(peer := Peer(tmp_path, suite, *pair))))
    for size in (0, 1, 2, 3, 1300):
        for near, far in [(CLIENT, SERVER), ("[fd00::5]:1", "[2001:db8:9::7]:2")]:
            payload = random.Random(size).randbytes(size)
            request, answer = udp(near, far, payload), udp(far, near, payload)
            assert peer.open(box.send("lan", request).by("wan")) == bytes(network_of(request))
            assert bytes(box.send("wan", peer.seal(answer)).by("lan")) == bytes(answer)


def test_a_gateway_translates_inside_the_tunnel_and_leaks_nothing(make_box, tmp_path):
    peer = Peer(tmp_path)
    firewall = "firewall: {rules: [reject port 23, allow from lan]}"
    box = make_box(routed(firewall, "nat: {address: 203.0.113.9, match: to wan}", ipsec(peer)))
    request = ether() / IP(peer.open(box.send("lan", tcp(CLIENT, SERVER)).by("wan")))
    assert request[IP].src == "203.0.113.9" and request[IP].ttl == 63
    assert box.send("wan", reply_to(request)).fate == "ipsec_policy"
    assert ends(box.send("wan", sealed := peer.seal(reply_to(request))).by("lan")) == (
        SERVER,
        CLIENT,
    )
    assert box.send("wan", sealed).fate == "ipsec_replay"
    assert box.send("wan", peer.seal(tcp(SERVER, "10.0.0.5:22"))).fate == "firewall"
    assert box.send("wan", peer.seal(tcp("192.0.2.9:80", CLIENT))).fate == "ipsec_policy"
    assert box.send("wan", bytes(peer.seal(reply_to(request)))[:-1] + b"?").fate == "ipsec_invalid"
    reset = box.send("wan", peer.seal(tcp(SERVER, "10.0.0.5:23"))).by("wan")
    assert IP(peer.open(reset)).payload.flags == "RA"
    assert ESP not in box.send("lan", tcp(CLIENT, "192.0.2.9:80")).by("wan")


def test_a_sender_is_told_the_tunnels_mtu_and_fragments_go_through(make_box, tmp_path):
    box = make_box(routed(ipsec(peer := Peer(tmp_path))).replace("wan: {", "wan: {mtu: 1500, "))
    error = box.send("lan", udp(CLIENT, SERVER, bytes(1472), flags="DF")).by("lan")
    assert error[ICMP].nexthopmtu == 1446
    assert len(box.send("lan", udp(CLIENT, SERVER, bytes(1418), flags="DF")).by("wan")[IP]) == 1500
    pieces = [IP(peer.open(p)) for _, p in box.send("lan", udp(CLIENT, SERVER, bytes(1472))).sent]
    assert [(piece.frag, len(piece)) for piece in pieces] == [(0, 1444), (178, 76)]
    answers = [peer.seal(piece) for piece in fragment(udp(SERVER, CLIENT, bytes(2000)), 1000)]
    assert [port for port, _ in box.send("wan", *answers[::-1]).sent] == ["lan"] * 3


@pytest.mark.parametrize("seed", seeds(8, 150))
def test_random_chains_with_a_tunnel_give_the_models_output(switches, tmp_path, seed):
    plan = plan_of(placed_chain_file(seed, tmp_path, has_tunnel=True), budget=2000)
    frames, expected = lasting_frames(seed, plan)
    with dpdk_target(switches("tuned", 1 + seed % 3), plan) as target:
        assert_same(outcome(target, frames), expected, frames)


@pytest.mark.parametrize(
    ("text", "line", "words"),
    [
        (f"out 300 aes-gcm {KEY}", 0, "no 'in' line"),
        (f"out 300 aes-gcm {KEY}\nin 301 aes-gcm {KEY}", 2, "same key"),
        (f"\nout 3 aes-gcm {KEY}", 2, "from 256"),
        (f"out 300 aes-gcm {KEY[:32]}", 1, "16 bytes"),
        (f"out 300 aes-gcm {KEY}x", 1, "hex digits"),
        (f"out 300 aes-ctr {KEY}", 1, "not a line of keys"),
        (f"out 300 aes-ctr {KEY} hmac-sha256 {KEY}", 1, "20 bytes"),
        (KEY, 1, "not a line of keys"),
    ],
)
def test_a_fault_in_the_keys_is_named_without_them(text, line, words):
    with pytest.raises(InputError, match=words) as caught:
        parse_keys(text, "tunnel.keys")
    assert caught.value.where.line == line and "abab" not in str(caught.value)


def test_keys_as_windows_saves_them_read_like_clean_ones(tmp_path):
    clean = Peer(tmp_path).file.read_text()
    (tmp_path / "k").write_bytes(clean.upper().replace("\n", "\t# note\r\n").encode("utf-16"))
    assert parse_keys(read_text(tmp_path / "k", 9999), "k") == parse_keys(clean, "k")


def test_a_tunnel_that_could_not_work_is_refused(tmp_path):
    peer = Peer(tmp_path)
    for functions, words in [
        ((ipsec(peer), "count: {}"), "nothing can follow ipsec"),
        ((ipsec(peer), ipsec(peer)), "same key or SPI"),
        ((ipsec(peer, ", match: tcp"),), "only addresses"),
        ((ipsec(peer, ", port: lan"),), "no route leads"),
    ]:
        with pytest.raises(InputError, match=words):
            config_of(routed(*functions))


def test_check_and_explain_show_the_tunnel_and_no_key(tmp_path):
    (chains := tmp_path / "chains.yaml").write_text(routed(ipsec(peer := Peer(tmp_path))))
    checked = p4chain("check", chains, f"--emit={tmp_path}/entries")
    explained = p4chain("explain", chains, "--from=lan", f"tcp {CLIENT} > {SERVER}")
    assert checked.returncode == 0 and "encrypt for 192.0.2.1" in explained.stdout
    assert peer.file.read_text().split()[3][:16] not in checked.stdout + explained.stdout
