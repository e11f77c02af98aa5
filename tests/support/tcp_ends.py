"""Two plain TCP ends on either side of the data plane, which check all that reaches them."""

import contextlib
import struct
from dataclasses import dataclass, field

from p4chain.base.addresses import Address
from p4chain.base.layout import TCP
from p4chain.model.answers import ip_packet
from p4chain.model.packet import parse_frame
from p4chain.model.rewrite import checksum
from p4chain.pipeline.traffic import Frame, Kind
from p4chain.workers.reports import alert_record
from tests.support.box import START, dpdk_target, plan_of

FIN, SYN, RST, PUSH, ACK = 1, 2, 4, 8, 16
CLIENT, SERVER = 0, 1
ADDRESSES = {4: ("10.0.0.5", "198.51.100.7"), 6: ("2001:db8:1::5", "2001:db8:9::7")}


class Plane(contextlib.ExitStack):
    """The data plane alone: the model of packets knows nothing of streams."""

    def __init__(self, text, process):
        super().__init__()
        self.plan = plan_of(text)
        self.target = self.enter_context(dpdk_target(process, self.plan))
        self.ports = [self.plan.config.topology.ids[name] for name in ("lan", "wan")]
        self.now, self.alerts, self.dropped, self.history = START, [], [], []

    def send(self, side, *frames):
        """Gives what leaves, each with the side of the end that it reaches."""
        events = self.target.process([Frame(self.now, self.ports[side], bytes(f)) for f in frames])
        self.dropped += [event.reason for event in events if event.kind == Kind.DROPPED]
        self.alerts += [
            alert_record(self.plan.config, e, self.now) for e in events if e.kind == Kind.ALERT
        ]
        leaving = [
            (self.ports.index(e.port), e.data) for e in events if e.kind in (Kind.SENT, Kind.MADE)
        ]
        self.history.append((self.now, side, frames, list(leaving)))
        return leaving

    def wait(self, seconds):
        self.now += round(seconds * 10**9)
        sent = self.send(CLIENT, b"")  # only a frame moves the clock
        self.dropped.remove("truncated")
        return sent

    @property
    def sids(self):
        return [record["alert"]["signature_id"] for record in self.alerts]


@dataclass
class Segment:
    seq: int
    ack: int
    flags: int
    window: int
    payload: bytes
    options: dict

    @classmethod
    def read(cls, frame):
        packet = parse_frame(frame)
        tcp = frame[packet.transport : packet.end]
        ends = packet.address("src").packed + packet.address("dst").packed
        assert checksum(ends + struct.pack("!HH", TCP, len(tcp)) + tcp) in (0, 0xFFFF)
        seq, ack, size, flags, window = struct.unpack_from("!IIBBH", tcp, 4)
        rest, options = tcp[20 : size // 4], {}
        while rest := rest.lstrip(b"\1"):
            options[rest[0]], rest = rest[2 : rest[1]], rest[rest[1] :]
        return cls(seq, ack, flags, window, tcp[size // 4 :], options)


@dataclass
class End:
    """Offsets count from the first byte after the SYN, with the FIN as a last byte."""

    address: Address
    port: int
    isn: int
    mss: int = 1460
    scale: int = 0
    room: int = 60000
    is_modern: bool = True  # it has SACK and time stamps
    peer: tuple = ()
    peer_isn: int = 0
    peer_scale: int = 0
    clock: int = 0
    peer_clock: int = 0
    # As a sender.
    sent: int = 0
    acked: int = 0
    edge: int = 0
    sacked: set = field(default_factory=set)
    # As a receiver.
    got: dict = field(default_factory=dict)
    next: int = 0
    fin: int | None = None
    is_reset: bool = False

    @property
    def stream(self):
        return bytes(self.got[at] for at in range(self.next - self.has_all))

    @property
    def has_all(self):
        return self.fin is not None and self.next > self.fin

    def frame(self, at=None, payload=b"", flags=ACK, options=b""):
        at = self.sent if at is None else at
        if flags & SYN:
            options += struct.pack("!BBHBBBB", 2, 4, self.mss, 1, 3, 3, self.scale)
            options += b"\1\1\4\2" * self.is_modern
        elif not flags & RST:
            self.sent = max(self.sent, at + len(payload) + (flags & FIN))
        if self.is_modern:
            self.clock += 1
            options += struct.pack("!HBBII", 0x101, 8, 10, self.clock % 2**32, self.peer_clock)
            if edges := [] if payload else self._sack_edges():
                options += struct.pack(f"!HBB{len(edges)}I", 0x101, 5, 2 + 4 * len(edges), *edges)
        numbers = (self.isn + 1 + at) % 2**32, (self.peer_isn + 1 + self.next) % 2**32
        window = min(0xFFFF, self.room >> (0 if flags & SYN else self.scale))
        head = struct.pack(
            "!HHIIBBH4x", self.port, self.peer[1], *numbers, 80 + 4 * len(options), flags, window
        )
        packet = ip_packet(self.address, self.peer[0], TCP, head + options + payload)
        return (
            bytes.fromhex("02aa00000002 02aa00000001" + ("0800" if packet[0] < 0x60 else "86dd"))
            + packet
        )

    def _sack_edges(self):
        early = sorted(at for at in self.got if at > self.next) if len(self.got) > self.next else []
        edges = (
            [at for at in early if at - 1 not in self.got],
            [at + 1 for at in early if at + 1 not in self.got],
        )
        blocks = list(zip(*edges, strict=True))[:3]
        return [(self.peer_isn + 1 + edge) % 2**32 for block in blocks for edge in block]

    def take(self, frame):
        """Gives whether it calls for an acknowledgement."""
        segment, packet = Segment.read(frame), parse_frame(frame)
        if segment.flags & SYN:
            self.peer = packet.address("src"), packet.key["src_port"]
            self.peer_isn, self.peer_scale = segment.seq, segment.options[3][0]
            self.edge, self.peer_clock = (
                segment.window,
                int.from_bytes(segment.options.get(8, b"")[:4]),
            )
            assert not segment.payload
            return True
        at = _signed(segment.seq - self.peer_isn - 1)
        if segment.flags & RST:
            self.is_reset |= at == self.next
            return False
        assert (8 in segment.options) == self.is_modern and (
            self.is_modern or 5 not in segment.options
        )
        if self.is_modern:
            self.peer_clock, echo = struct.unpack("!II", segment.options[8])
            assert _signed(self.clock - echo) >= 0
        self._take_ack(segment)
        assert len(segment.payload) + 12 * self.is_modern <= self.mss
        for place, byte in enumerate(segment.payload, start=at):
            if place < self.next + self.room:
                assert self.got.setdefault(place, byte) == byte, "two versions of one byte"
        if segment.flags & FIN:
            assert self.fin in (None, at + len(segment.payload))
            self.fin = at + len(segment.payload)
        while self.next in self.got or self.next == self.fin:
            self.next += 1
        return bool(segment.payload) or bool(segment.flags & FIN) or at < self.next

    def _take_ack(self, segment):
        acked = _signed(segment.ack - self.isn - 1)
        assert acked <= self.sent, "it acknowledges what was never sent"
        if acked >= self.acked:
            self.acked, self.edge = acked, acked + (segment.window << self.peer_scale)
        blocks = segment.options.get(5, b"")
        for edges in struct.iter_unpack("!II", blocks):
            start, end = (_signed(edge - self.isn - 1) for edge in edges)
            assert 0 <= start < end <= self.sent
            self.sacked.update(range(start, end))


def _signed(difference):
    return (difference + 2**31) % 2**32 - 2**31


class Connection:
    """Over cables that lose nothing, unless a test uses the ends itself."""

    def __init__(self, plane, port=80, *, family=4, source_port=40000, isns=(1000, 5000), **both):
        self.plane = plane
        hosts = zip(map(Address.parse, ADDRESSES[family]), (source_port, port), isns, strict=True)
        self.client, self.server = self.ends = [End(*host, **both) for host in hosts]
        self.client.peer = self.server.address, port

    def open(self, options=b""):
        self.settle(
            self.plane.send(CLIENT, self.client.frame(-1, flags=SYN, options=options)),
            answers=False,
        )
        if self.server.peer:
            self.settle(self.plane.send(SERVER, self.server.frame(-1, flags=SYN | ACK)))
        return self

    def settle(self, arriving, *, answers=True):
        while arriving:
            side, frame = arriving.pop(0)
            if self.ends[side].take(frame) and answers:
                arriving += self.plane.send(side, self.ends[side].frame())

    def put(self, side, at, payload, flags=ACK | PUSH):
        self.settle(self.plane.send(side, self.ends[side].frame(at, payload, flags)))

    def say(self, side, data, step=1400, *, closes=False):
        """Gives all that the other end has by then."""
        for start in range(0, len(data), step):
            self.put(side, None, data[start : start + step])
        if closes:
            self.put(side, None, b"", ACK | FIN)
        return self.ends[1 - side].stream

    def wait(self, seconds):
        self.settle(self.plane.wait(seconds))


def transfer(connection, texts, chance, loss):
    """Both ends send in random pieces and orders, and lie in what the data plane has had before.

    An end sends again only what it has no word of, so a wrong acknowledgement is never made good.
    """
    plane, ends, cable, known = connection.plane, connection.ends, [], (set(), set())

    def enter(side, frame, span=()):
        if chance.random() >= loss:
            cable.extend(plane.send(side, frame))
            known[side].update(span)

    def send_some(side):
        end, text = ends[side], texts[side]
        limit = max(end.edge, end.acked + 1)
        missing = [n for n in range(end.acked, min(limit, len(text) + 1)) if n not in end.sacked]
        if not missing:
            return
        fresh = [n for n in missing if n >= end.sent] or missing
        start = max(
            0,
            chance.choice([missing[0], fresh[0], fresh[0], chance.choice(missing)])
            - chance.choice([0, 0, 9]),
        )
        most = ends[1 - side].mss - 12
        stop = min(start + chance.choice([1, 7, most, most, most]), limit, len(text))
        data = bytes(
            0x21 if n in known[side] and chance.random() < 0.5 else text[n]
            for n in range(start, stop)
        )
        enter(side, end.frame(start, data, ACK | FIN * (stop == len(text))), range(start, stop))

    for _ in range(3000):
        if all(
            end.has_all and end.acked == len(text) + 1
            for end, text in zip(ends, texts, strict=True)
        ):
            return
        for side in (CLIENT, SERVER):
            for _ in range(chance.randrange(4)):
                send_some(side)
        for _ in range(chance.choice([0, 2, 50])):
            if cable:
                side, frame = cable.pop(chance.choice([0, 0, 0, chance.randrange(len(cable))]))
                if chance.random() >= loss and ends[side].take(frame):
                    enter(side, ends[side].frame())
        cable += plane.wait(chance.choice([0.001, 0.03]))
    raise AssertionError(f"it stalled: {[(end.acked, end.sent, end.next) for end in ends]}")
