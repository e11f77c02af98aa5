"""The ciphers and hashes against NIST's and the RFCs' vectors, and ESP against Scapy."""

import itertools
import random
import re
import struct

import pytest
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from cryptography_vectors import open_vector_file
from scapy.layers.ipsec import ESP
from scapy.layers.l2 import Dot1Q, Ether

from p4chain_hls.simulator import Signal
from tests.support.esp import SUITES, Peer
from tests.support.packets import ether, has_right_checksums, network_of, udp

FLIT = 32
UNTOUCHED, OPENED, INVALID, REPLAYED = range(4)


def vectors(name):
    with open_vector_file(name, "r") as file:
        text = re.sub(r"(?m)^[#\[].*\n", "", file.read())
    records = [re.findall(r"(?m)^(\w+)(?: = *(\S*))?", part) for part in re.split(r"\n\s*\n", text)]
    return [{key.lower(): value for key, value in record} for record in records if record]


def hexes(vector, *keys):
    return (bytes.fromhex(vector.get(key, "")) for key in keys)


def filled(data):
    return data + bytes(-len(data) % FLIT)


def set_key(bench, name, key):
    bench.simulator.ask(bench.graph.named(name), [Signal("set_key", len(key), key)])


def gcm(bench, nonce, extra, text, decrypts=False):
    head = filled(nonce + struct.pack(">H?", len(extra), decrypts)) + filled(extra)
    left = {frame.port: frame.data for frame in bench.run("gcm", [head + text])}
    return left["gcm"][len(head) :], left["tags"]


@pytest.mark.parametrize("bits", [128, 192, 256])
def test_aes_ctr_passes_the_vectors_of_rfc_3686(make_bench, bits):
    bench, given = make_bench(stall=30), vectors(f"ciphers/AES/CTR/aes-{bits}-ctr.txt")
    assert len(given) == 3
    for vector in given:
        block, plain, sealed = hexes(vector, "iv", "plaintext", "ciphertext")
        bench.set(ctr=f"key {vector['key']}")
        assert bench.frames("ctr", [filled(block) + plain]) == [filled(block) + sealed]


@pytest.mark.parametrize("step", [13, pytest.param(1, marks=pytest.mark.long)])
@pytest.mark.parametrize("bits", [128, 192, 256])
def test_aes_gcm_passes_nists_vectors(make_bench, bits, step):
    bench, refused = make_bench(), 0
    for way in ("EncryptExtIV", "Decrypt"):
        given = [v for v in vectors(f"ciphers/AES/GCM/gcm{way}{bits}.rsp") if len(v["iv"]) == 24]
        assert len(given) == 2625
        for vector in given[::step]:
            key, nonce, extra, plain, sealed, tag = hexes(
                vector, "key", "iv", "aad", "pt", "ct", "tag"
            )
            set_key(bench, "gcm", key)
            decrypts = way == "Decrypt"
            text, ours = gcm(bench, nonce, extra, sealed if decrypts else plain, decrypts)
            assert ours.startswith(tag) == ("fail" not in vector)
            assert "fail" in vector or text == (plain if decrypts else sealed)
            refused += "fail" in vector
    assert refused > 1000 // step


def test_the_ciphers_agree_with_openssl_on_long_texts(make_bench):
    chance = random.Random(1)
    key = chance.randbytes(32)
    bench = make_bench(stall=20, ctr=f"key {key.hex()}", gcm=f"key {key.hex()}")
    for size in (*range(70), 1500, 9000, 65400):
        nonce, extra, text = (chance.randbytes(n) for n in (12, size % 60, size))
        assert b"".join(gcm(bench, nonce, extra, text)) == AESGCM(key).encrypt(nonce, text, extra)
        block = nonce + b"\0\xff\xff\xfe"
        expected = Cipher(algorithms.AES(key), modes.CTR(block)).encryptor().update(text)
        assert bench.frames("ctr", [filled(block) + text]) == [filled(block) + expected]


@pytest.mark.parametrize("length", ["Short", "Long"])
@pytest.mark.parametrize(("bits", "stem"), [(160, "SHA1/SHA1"), (256, "SHA2/SHA256")])
def test_sha_passes_nists_vectors(make_bench, bits, stem, length):
    given = vectors(f"hashes/{stem}{length}Msg.rsp")
    texts = [bytes(FLIT) + bytes.fromhex(v["msg"])[: int(v["len"]) // 8] for v in given]
    digests = make_bench(stall=30, sha=f"bits {bits}").frames("sha", texts)
    assert [digest.hex() for digest in digests] == [v["md"] for v in given] and len(given) >= 64


@pytest.mark.parametrize(("bits", "stem"), [(160, "2202-sha1"), (256, "4231-sha256")])
def test_hmac_passes_the_vectors_of_the_rfcs(make_bench, bits, stem):
    bench, given = make_bench(stall=30), vectors(f"HMAC/rfc-{stem}.txt")
    assert len(given) >= 6
    for vector in given:
        bench.set(sha=f"bits {bits}, key {vector['key']}")
        text, digest = hexes(vector, "msg", "md")
        assert bench.frames("sha", [bytes(FLIT) + text]) == [digest]


def test_no_answer_carries_a_key_back(make_bench):
    bench = make_bench()
    for name in ("ctr", "gcm", "sha", "seal", "open"):
        (answer,) = bench.simulator.ask(bench.graph.named(name), [Signal(0, 16, b"\1" * 88)])
        assert not any(answer)


def tunnel(make_bench, peer, extra="", **options):
    settings = f'file "{peer.file}", local {peer.local}, peer {peer.address}{extra}'
    return make_bench(seal=settings, open=settings, **options)


def inner_packets():
    for size, ends in itertools.product(
        (*range(36), 1400, 8000), [("10.0.0.5:1", "10.1.0.7:2"), ("[fd00::5]:1", "[fd01::7]:2")]
    ):
        yield udp(*ends, random.Random(size).randbytes(size))


@pytest.mark.parametrize("ends", [("203.0.113.1", "192.0.2.1"), ("2001:db8::1", "2001:db8::2")])
@pytest.mark.parametrize("suite", SUITES)
def test_scapy_opens_our_esp_and_we_open_scapys(make_bench, tmp_path, suite, ends):
    peer, packets = Peer(tmp_path, suite, *ends), list(inner_packets())
    bench = tunnel(make_bench, peer, stall=30)
    # Ethernet's padding stays out of the tunnel.
    sealed = bench.frames("seal", [bytes(packet).ljust(60) for packet in packets], marks=1)
    assert [peer.open(frame) for frame in sealed] == [bytes(network_of(p)) for p in packets]
    assert [Ether(frame)[ESP].seq for frame in sealed] == list(range(1, len(packets) + 1))
    assert len({Ether(frame)[ESP].data[:8] for frame in sealed}) == len(packets)
    assert has_right_checksums(Ether(sealed[0]))
    assert bench.frames("open", [peer.seal(p) for p in packets]) == list(map(bytes, packets))


def test_two_runs_with_one_key_share_no_iv(make_bench, tmp_path):
    peer, packet = Peer(tmp_path), udp("10.0.0.5:1", "10.1.0.7:2")
    runs = [tunnel(make_bench, peer).frames("seal", [packet], marks=1)[0] for _ in range(2)]
    assert len({Ether(frame)[ESP].data[:8] for frame in runs}) == 2


def test_vlan_tags_stay_outside_and_unmarked_frames_pass(make_bench, tmp_path):
    peer, inner = Peer(tmp_path), network_of(udp("10.0.0.5:1", "10.1.0.7:2"))
    bench, frame = tunnel(make_bench, peer), ether() / Dot1Q(vlan=7) / inner
    passed, sealed, refused = bench.run("seal", [frame] * 3, marks=[0, 1, 2])
    assert passed.data == bytes(frame) and refused.data == bytes(frame)[:12]
    assert Ether(sealed.data).vlan == 7 and peer.open(sealed.data) == bytes(inner)
    assert bench.frames("open", [frame]) == [bytes(frame)]


@pytest.mark.parametrize("suite", SUITES)
def test_nothing_of_a_damaged_packet_gets_out(make_bench, tmp_path, suite):
    peer = Peer(tmp_path, suite)
    bench = tunnel(make_bench, peer, stall=10)
    good = bytes(peer.seal(udp("10.0.0.5:1", "10.1.0.7:2", bytes(50))))
    flipped = [good[:n] + bytes([good[n] ^ 0x40]) + good[n + 1 :] for n in range(38, len(good))]
    cut = [good[:16] + (n - 14).to_bytes(2) + good[18:n] for n in range(38, len(good))]
    left = bench.run("open", [*flipped, *cut, good])
    assert {(frame.mark, frame.data) for frame in left[:-1]} == {(INVALID, good[:14])}
    assert left[-1].mark == OPENED, "a forgery must not move the window"


@pytest.mark.parametrize("has_window", [True, False])
def test_the_replay_window_is_that_of_rfc_4303(make_bench, tmp_path, has_window):
    peer, chance = Peer(tmp_path), random.Random(2)
    numbers = [max(1, 3 * n + chance.choice([0, -3, -63, -64, -65, -30, 70])) for n in range(150)]
    seen, expected = {0}, []
    for number in numbers:
        is_replay = has_window and (number in seen or number <= max(seen) - 64)
        expected.append(REPLAYED if is_replay else OPENED)
        seen |= set() if is_replay else {number}
    frames = [peer.seal(udp("10.0.0.5:1", "10.1.0.7:2"), number) for number in numbers]
    bench = tunnel(make_bench, peer, f", replay_window {has_window}")
    assert bench.marks("open", frames) == expected and (REPLAYED in expected) == has_window
