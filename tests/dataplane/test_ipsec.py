"""The `ipsec` function on the cores: against Scapy, and against the model."""

import random

import pytest
from scapy.layers.inet import ICMP, IP, fragment
from scapy.layers.ipsec import ESP

from p4chain.base.errors import InputError
from p4chain.base.textfile import read_text
from p4chain.functions.ipsec.keys import parse_keys
from tests.support.box import assert_same, config_of, dpdk_target, outcome, plan_of, routed, wire
from tests.support.esp import SUITES, Peer
from tests.support.namespaces import Network, eventually
from tests.support.packets import ends, ether, network_of, reply_to, tcp, udp
from tests.support.placed import REMOTE, lasting_frames, placed_chain_file
from tests.support.scenarios import seeds
from tests.support.service import Service
from tests.support.shared import output_of, p4chain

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
    sealed = peer.seal(reply_to(request))
    assert ends(box.send("wan", sealed).by("lan")) == (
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


@pytest.mark.parametrize("seed", seeds(4, 150))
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


def test_keys_change_under_traffic_and_never_leave_by_the_api(switches, tmp_path):
    old, new = Peer(tmp_path), Peer(tmp_path, spi=2000)
    (chains := tmp_path / "chains.yaml").write_text(routed(ipsec(old).replace(f"{tmp_path}/", "")))
    request, answer = udp(CLIENT, SERVER), udp(SERVER, CLIENT)
    keys = [line.split()[3] for peer in (old, new) for line in peer.file.read_text().splitlines()]
    with Service(chains, switches(cores=2)) as service:
        assert service.send("lan", request).by("wan")[ESP].seq == 1
        taken = old.seal(answer)
        assert service.send("wan", taken).fate == "lan"
        bundle = service.get("/v1/bundle")
        bundle["text"] += "# the same tunnel\n"
        service.http.put("/v1/bundle", json=bundle).raise_for_status()
        assert service.send("lan", request).by("wan")[ESP].seq == 2
        old.file.write_text(new.file.read_text() + old.file.read_text().splitlines()[1])
        shown = [service.command(name, "chains.yaml").stdout for name in ("diff", "apply")]
        assert new.open(service.send("lan", request).by("wan")).endswith(b"hello")
        fates = [service.send("wan", p).fate for p in (new.seal(answer), old.seal(answer), taken)]
        assert fates == ["lan", "lan", "ipsec_replay"]
        paths = "bundle", "history", "history/1", "history/3", "chains", "status", "counters"
        shown += [service.http.get(f"/v1/{path}").raise_for_status().text for path in paths]
        service.controller.reconciler.workers.all[0].client.stop()  # frees the shared memory
    assert "(hidden)" in shown[0] and not any(key[:16] in text for key in keys for text in shown)


SITE = """version: 1
ports:
  lan: {{device: lan0, address: 10.{0}.0.1/24}}
  wan: {{device: wan0, address: 192.0.2.{0}/24, gateway: 192.0.2.{1}}}
chains:
  - from: [lan, wan]
    functions:
      - ipsec: {{peer: 192.0.2.{1}, remote: 10.{1}.0.0/24, file: {0}.keys, place: fpga}}
"""


@pytest.mark.xdist_group("live")
@pytest.mark.parametrize("options", ["--cores 2", "--target fpga"])
@pytest.mark.long
def test_two_gateways_carry_real_clients(tmp_path, options):
    with Network(tmp_path) as network:
        client, one, two, server = network.hosts("client", "one", "two", "server")
        network.join(one, "wan0", two, "wan0")
        for number, host, gateway in ((1, client, one), (2, server, two)):
            network.join(host, "eth0", gateway, "lan0")
            host.configure("eth0", f"10.{number}.0.5/24", gateways=[f"10.{number}.0.1"])
            host.run("ethtool -K eth0 tx off")
            lines = f"out 30{number} aes-gcm {f'{number}' * 40}\nin 30{3 - number} aes-gcm {f'{3 - number}' * 40}"
            (tmp_path / f"{number}.keys").write_text(lines)
            own = f"{options if number == 1 else ''} --state {tmp_path}/state{number}"
            text = SITE.format(number, 3 - number)
            # tcpdump sees nothing of what AF_XDP takes.
            seen_by_tcpdump = text.replace("wan0,", "wan0, driver: packet,")
            gateway.run_p4chain(text if number == 1 else seen_by_tcpdump, own)
        (tmp_path / "large").write_bytes(large := random.Random(0).randbytes(1 << 20))
        server.serve_http()
        watcher = two.start(f"tcpdump -Zroot -Uni wan0 -w {tmp_path}/wan.pcap ip")
        eventually(lambda: "listening" in watcher.log.read_text())
        assert client.fetch("http://10.2.0.5/").stdout == "server 10.1.0.5"
        client.fetch("http://10.2.0.5/large", f"-o {tmp_path}/copy")
        assert (tmp_path / "copy").read_bytes() == large
        client.run("ping -c1 -w10 -s 5000 10.2.0.5")
    seen = output_of("tcpdump", "-nr", tmp_path / "wan.pcap").splitlines()
    assert len(seen) > 100 and all("ESP(spi" in line for line in seen)
