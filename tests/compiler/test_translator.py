"""The translator's straight paths give what its code for the whole program does."""

import ctypes
import random
from ctypes import POINTER, c_uint16, c_uint32, c_uint64, c_void_p

from p4chain.base.layout import P4_SOURCE
from p4chain_codegen import straight, translate
from p4chain_codegen.spec import parse_spec
from p4chain_codegen.table_layout import direct_bits
from tests.support.packets import tcp, udp

SPEC = parse_spec((P4_SOURCE / "compiled/fabric.spec").read_text())
OWN, PEER, ROOM, DISCARD = 0x020000000001, 0x020000000002, 128, 511
SEARCH = ctypes.CFUNCTYPE(None, c_void_p, c_void_p, c_uint32, POINTER(c_void_p))


class Packet(ctypes.Structure):
    _fields_ = (("data", c_void_p), ("size", c_uint32), ("port", c_uint16), ("rest", c_uint64 * 4))


class Table(ctypes.Structure):
    _fields_ = (
        *((name, c_uint32) for name in ("count", "entry_words")),
        *((name, c_void_p) for name in ("patterns", "entries", "by_key")),
        ("search", SEARCH),
        ("searcher", c_void_p),
    )


def random_table(table, chance, kept):
    """Keys up to 7 have entries of their own. Where the key is no index, all share one."""
    words = 1 + max(len(SPEC.parameters(action)) for action in table.actions)
    usual = {"own_mac": OWN, "peer_mac": PEER, "first": 0x0102030405060700}

    def entry():
        action = chance.choice([*table.actions, *table.actions[:2] * 2])
        values = [usual.get(p.name, chance.randrange(8)) for p in SPEC.parameters(action)]
        return [2 * list(SPEC.actions).index(action) + 1, *values, *[0] * words][:words]

    own = [word for _ in range(8) for word in entry()]
    entries = (c_uint64 * (words << 16))()
    entries[:] = own + entry() * (65536 - 8)

    def search(_table, _keys, count, found):
        for number in range(count):
            found[number] = ctypes.addressof(entries)

    kept += [entries, SEARCH(search)]
    start = ctypes.addressof(entries)
    return Table(0, words, None, start, start * bool(direct_bits(SPEC, table)), kept[-1])


def random_frame(chance, inners):
    inner = chance.choice(inners)
    trill = bytes([0x22, 0xF3, 0, 5, 0, chance.randrange(8), 0, 2])
    wrapped = OWN.to_bytes(6) + PEER.to_bytes(6) + trill + inner[:12] + b"\x81\0\0\1" + inner[12:]
    frame = bytearray(chance.choice([inner, *[wrapped] * 9]))
    for _ in range(chance.choice([0, 0, 1, 3])):
        frame[chance.randrange(len(frame))] = chance.choice([0, 1, 6, 8, 0x20, 0x81, 0xFF])
    return bytes(frame[: chance.choice([chance.randrange(len(frame)), *[None] * 9])])


def run(library, tables, burst):
    """Gives the port and bytes of each frame, and the counters."""
    counters = [(c_uint64 * 4096)() for _ in SPEC.registers]
    places = (c_void_p * len(counters))(*map(ctypes.addressof, counters))
    buffers = [
        ctypes.create_string_buffer(bytes(ROOM) + len(frame).to_bytes(2) + frame, 2200)
        for _, frame in burst
    ]
    packets = (Packet * len(burst))()
    for packet, buffer, (port, frame) in zip(packets, buffers, burst, strict=True):
        packet.data, packet.size, packet.port = (
            ctypes.addressof(buffer) + ROOM,
            len(frame) + 2,
            port,
        )
    context = (c_void_p * 2)(ctypes.addressof(tables), ctypes.addressof(places))
    library.p4chain_run(context, packets, len(burst))
    left = [(p.port, p.port != DISCARD and ctypes.string_at(p.data, p.size)) for p in packets]
    return left, list(map(bytes, counters))


def test_a_table_of_another_size_needs_no_compiler():
    text = (P4_SOURCE / "compiled/fabric.spec").read_text()
    larger = parse_spec(text.replace("size 0x4000", "size 0x8000"))
    assert (
        larger.tables != SPEC.tables and translate.library_for(larger).parent == translate.PREBUILT
    )


def test_any_frames_and_entries_fare_alike_without_them(tmp_path, monkeypatch):
    with_them = ctypes.CDLL(translate.library_for(SPEC))
    assert "turn_off" in translate.translate(SPEC)
    monkeypatch.setattr(straight, "_MOST_KEPT", 0)
    monkeypatch.setattr(translate, "PREBUILT", tmp_path)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    without = ctypes.CDLL(translate.library_for(SPEC))
    ends = ("10.0.0.5:1", "10.0.0.6:2"), ("[2001:db8::1]:3", "[2001:db8::2]:4")
    inners, passed_on = [bytes(kind(*pair)) for kind in (tcp, udp) for pair in ends], 0
    for chance in map(random.Random, range(8)):
        kept = []
        tables = (Table * len(SPEC.tables))(
            *(random_table(t, chance, kept) for t in SPEC.tables.values())
        )
        for _ in range(60):
            port = chance.randrange(8)
            burst = [(port, random_frame(chance, inners)) for _ in range(chance.choice([1, 3, 64]))]
            burst[0] = chance.choice([port, 254, 255]), burst[0][1]
            left, counters = run(without, tables, burst)
            assert run(with_them, tables, burst) == (left, counters)
            passed_on += sum(frame[12:16] == b"\x22\xf3\0\4" for _, frame in left if frame)
    assert passed_on > 500
