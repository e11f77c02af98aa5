"""The back end is a compiler: other programs do on the RTL what they do on BMv2."""

import random
import struct
from ipaddress import IPv4Address

import pytest
from scapy.layers.inet import IP, UDP, IPOption_NOP
from scapy.layers.l2 import Dot1Q, Ether
from scapy.layers.vxlan import VXLAN

from harness.client import DELETE, MODIFY, OK
from p4chain_bmv2.frames import FrameStream
from p4chain_bmv2.process import Bmv2Process
from p4chain_fpga.boards import CORE, OPENNIC
from tests.support.fpga import Tables, running
from tests.support.scenarios import seeds
from tests.support.shared import needs_bmv2

CPU = 255
# None of the programs drops or counts it.
LLDP = bytes(Ether(src="02:00:00:00:00:09", dst="02:00:00:00:00:08", type=0x88CC)) + bytes(46)
MACS = [0x020000000000 + n * 0x01010101 for n in range(12)] + [0x0180C2000002, 0x0180C2000003]


def mac(number):
    return number.to_bytes(6).hex(":")


def ether(chance):
    return Ether(src=mac(chance.choice(MACS)), dst=mac(chance.choice(MACS)))


def address(chance):
    return (
        10 << 24 | chance.getrandbits(2) << 16 | chance.getrandbits(2) << 8 | chance.getrandbits(2)
    )


def damaged(chance, packet):
    frame = bytearray(bytes(packet) + chance.randbytes(chance.choice([0, 5, 30, 200])))
    if chance.random() < 0.15:
        frame[chance.randrange(min(40, len(frame)))] = chance.getrandbits(8)
    return bytes(frame[: chance.randint(1, len(frame))] if chance.random() < 0.15 else frame)


class Router:
    counters = ("sent",)

    @staticmethod
    def entries(chance):
        for length in chance.choices([8, 15, 16, 23, 24, 31, 32], k=25):
            action = chance.choice(
                [("via", address(chance)), ("on_link",), ("on_link",), ("drop",)]
            )
            prefix = address(chance) >> 32 - length << 32 - length
            yield "routes", {"dst": (prefix, length)}, *action, 0
        for _ in range(70):
            way = chance.choice(MACS), chance.randrange(8)
            yield "neighbours", {"address": address(chance)}, "send", *way, 0
        yield "services", {"low_byte": 53}, "redirect", chance.getrandbits(16), 0
        yield "routes", None, chance.choice(["on_link", "drop"]), 0

    @staticmethod
    def packet(chance):
        options = [IPOption_NOP()] * chance.choice([0, 0, 4, 12, 40])
        ip = IP(
            src="192.0.2.1",
            dst=str(IPv4Address(address(chance))),
            ttl=chance.choice([1, 2, 64, 255]),
            options=options,
        )
        ip.id, ip.frag = chance.getrandbits(16), chance.choice([0, 0, 0, 9])
        return ether(chance) / ip / UDP(sport=9, dport=chance.choice([53, 53 + 256, 80]))


class Tunnel:
    counters = ("denied",)

    @staticmethod
    def entries(chance):
        for priority in chance.sample(range(1, 1000), 16):
            match = {"is_tunnelled": chance.getrandbits(1), "src": (chance.choice(MACS) & 7, 7)}
            match |= chance.choice([{"port": chance.randrange(4)}, {"segment": (2, 2)}])
            yield (
                "filter",
                match,
                *chance.choice([("deny", chance.randrange(4)), ("NoAction",)]),
                priority,
            )
        for _ in range(60):
            local = "local", chance.randrange(4), chance.choice([0, 77])
            remote = "remote", chance.randrange(4), chance.choice(MACS), address(chance)
            match = {"segment": chance.randrange(4), "dst": chance.choice(MACS)}
            yield "stations", match, *chance.choice([local, remote]), 0

    @staticmethod
    def packet(chance):
        rest, segment = IP(src="192.0.2.1", dst="192.0.2.2"), chance.randrange(4)
        plain = ether(chance) / rest / UDP(sport=9, dport=9)
        tunnelled = ether(chance) / rest / UDP(sport=9, dport=4789) / VXLAN(vni=segment) / plain
        return chance.choice([plain, tunnelled, ether(chance) / Dot1Q(vlan=segment) / rest])


class Calculator:
    counters = ()

    @staticmethod
    def entries(_):
        return ()

    @staticmethod
    def packet(chance):
        edges = [b"\x00", b"\x00", b"\xff", b"\xff", b"\x80", b"\x7f", b"\x01"]
        rest = (chance.choice([*edges, chance.randbytes(1)]) for _ in range(80))
        return chance.randbytes(1) + chance.choice([b"".join(rest), chance.randbytes(80)])


class Ledger(Calculator):
    @staticmethod
    def packet(chance):
        return chance.randbytes(chance.choice([6, 13, 13, 13]))


PROGRAMS = {"router": Router, "tunnel": Tunnel, "calculator": Calculator, "ledger": Ledger}


def updates_for(tables, kind, chance):
    """Without those that repeat a match."""
    by_match = {}
    for row in kind.entries(chance):
        by_match[row[0], repr(row[1]), row[-1]] = row
    return [tables.update(*row[:-1], priority=row[-1]) for row in by_match.values()]


def compare(name, seed, *model):
    needs_bmv2()
    chance, kind = random.Random(seed), PROGRAMS[name]
    with (
        running(name, *model) as (fpga, ours),
        Bmv2Process() as bmv2,
        Tables(bmv2.endpoint, name) as theirs,
        FrameStream(bmv2.frames_endpoint, (100, LLDP)) as reference,
    ):
        fpga.pace(seed, 20, 20)
        updates = updates_for(ours, kind, chance)
        for _ in range(2):
            assert ours.write(*updates) == theirs.write(*updates) == [OK] * len(updates)
            frames = [
                (chance.randrange(4), damaged(chance, kind.packet(chance))) for _ in range(400)
            ]
            results = zip(
                frames, fpga.pass_through(frames), reference.pass_through(frames), strict=True
            )
            for (port, frame), got, wanted in results:
                assert got == wanted, f"from port {port}: {frame.hex()}"
            updates = [u for u in updates[::3] if u.type != MODIFY]
            for update in updates:
                update.type = DELETE
        for counter in kind.counters:
            assert ours.counts(counter) == theirs.counts(counter)
            assert any(packets for packets, _ in ours.counts(counter))


@pytest.mark.parametrize("seed", seeds(1, 8))
@pytest.mark.parametrize(
    "name", ["router", "tunnel", "calculator", pytest.param("ledger", marks=pytest.mark.long)]
)
def test_random_entries_and_frames_give_what_bmv2_gives(name, seed):
    compare(name, seed)


@pytest.mark.long
@pytest.mark.parametrize("name", ["router", "tunnel"])
def test_the_match_ram_that_is_synthesized_does_the_same(name):
    compare(name, 0, CORE, "-DSYNTHESIS")


@pytest.mark.long
def test_a_frame_in_every_cycle_finds_what_the_one_before_left_in_a_register():
    accounts = random.Random(0).choices([0, 0, 0, 1, 2], k=600)
    with running("ledger") as (fpga, tables):
        for _ in range(2):
            for mark, account in enumerate(accounts):
                fpga.send(0, bytes([account << 6, 1]) + bytes(4), mark)
            entered, left = fpga.drain()
            assert entered[-1].first_cycle - entered[0].first_cycle == len(accounts) - 1
            for mark, (account, frame) in enumerate(zip(accounts, left, strict=True)):
                cash = accounts[: mark + 1].count(account)
                assert frame.data[2:] == cash.to_bytes(3) + bytes([mark % 256])
            tables.load(tables.config)  # which clears them


def test_the_router_routes_by_the_longest_prefix():
    with running("router") as (fpga, tables):
        tables.add("routes", {"dst": (0x0A010000, 16)}, "on_link")
        tables.add("routes", {"dst": (0x0A000000, 8)}, "via", 0x0A000001)
        tables.add("neighbours", {"address": 0x0A000001}, "send", MACS[1], 1)
        tables.add("neighbours", {"address": 0x0A010203}, "send", MACS[2], 2)
        tables.add("services", {"low_byte": 53}, "redirect", 5353)

        def frame(dst, port, hop, ttl, dport, **ip):
            link = Ether(src=mac(0x020000000000 + port), dst=mac(hop))
            return bytes(
                link / IP(src="192.0.2.1", dst=dst, ttl=ttl, **ip) / UDP(dport=dport, chksum=0)
            )

        options = {"options": [IPOption_NOP()] * 8, "chksum": 0}
        assert fpga.pass_through(
            [
                (0, frame("10.1.2.3", 0, 5, 64, 80)),
                (0, frame("10.9.9.9", 0, 5, 64, 53, **options)),
                (0, frame("11.0.0.1", 0, 5, 64, 80)),
                (0, frame("10.1.2.3", 0, 5, 64, 80, chksum=1)),
            ]
        ) == [
            (2, frame("10.1.2.3", 2, MACS[2], 63, 80)),
            (1, frame("10.9.9.9", 1, MACS[1], 63, 5353, **options)),
            None,
            None,
        ]
        assert tables.counts("sent")[:3] == [(0, 0), (1, 50), (1, 42)]


@pytest.mark.long
def test_the_tunnel_wraps_and_unwraps():
    with running("tunnel") as (fpga, tables):
        tables.add("stations", {"segment": 0, "dst": MACS[1]}, "remote", 1, MACS[3], 0xC0000202)
        inner = bytes(Ether(src=mac(MACS[0]), dst=mac(MACS[1]), type=0x88B5)) + bytes(range(99))
        outer = Ether(src="02:00:00:00:00:01", dst=mac(MACS[3]))
        outer /= IP(src="192.0.2.1", dst="192.0.2.2", id=0, flags="DF")
        wrapped = bytes(outer / UDP(sport=0xC000, dport=4789, chksum=0) / VXLAN(flags=8) / inner)
        assert fpga.pass_through([(0, inner), (0, LLDP)]) == [(1, wrapped), (CPU, LLDP)]
        tables.add("stations", {"segment": 0, "dst": MACS[1]}, "local", 2, 0, kind=MODIFY)
        assert fpga.pass_through([(1, wrapped), (2, wrapped)]) == [(2, inner), None]


@pytest.mark.parametrize(
    "board", [CORE, pytest.param(OPENNIC, marks=pytest.mark.long)], ids=lambda b: b.name
)
@pytest.mark.long
def test_the_calculator_answers_wherever_the_question_lies(board):
    question = struct.pack("!IIhhH", 0xFFFFFFF0, 0x20, -30000, 9000, 4 << 11 | 3)
    frames = [bytes([2 << 5 | n]) + bytes(2 * n) + question + bytes(range(40)) for n in range(32)]
    with running("calculator", board) as (fpga, _):
        for frame, (_, answer) in zip(
            frames, fpga.pass_through([(0, f) for f in frames]), strict=True
        ):
            fault, peeked, total, _, product, *_, capped, floored, signed = struct.unpack_from(
                "!BB7Ih", answer
            )
            assert (fault, peeked, total, product) == (0, frame[39], 0xFFFFFF13, 0x110)
            assert (capped, floored, signed) == (0xFFFFFFFF, 0xFFFFFFD0, -32768)
            assert answer[43:] == frame[:1] + question + bytes(range(40))
