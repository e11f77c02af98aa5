"""Scripts of TCP segments, for a box that is an end point of a client's and a server's connection.

    c< S 0 mss 1000        the client sends this; s< is the server
    c> S. 0 ack 1          the client gets this; s> is the server
    +0.2                   so many seconds pass
    c> . 1+1000 x3         three segments of 1,000 bytes, one after the other

After each step, each host must get just the segments that follow it, in their order. Numbers count
from each SYN. Flags are tcpdump's, without PUSH. Of other fields, those that are written are compared.
"""

import re
import struct
from dataclasses import dataclass, field

from p4chain.base.addresses import Address
from p4chain.base.layout import ICMP, ICMP6, TCP
from p4chain.model.answers import ip_packet
from p4chain.model.packet import parse_frame
from p4chain.model.rewrite import checksum
from tests.support.tcp_ends import ADDRESSES, Segment

FLAGS = {"S": 2, "F": 1, "R": 4, ".": 16, "E": 64, "W": 128}
WRAP = 2**32


def text_at(offset, size):
    return bytes((n * 7 + n // 251) % 256 for n in range(offset, offset + size))


def _near(number):
    return (number + 2**31) % WRAP - 2**31


def _ethernet(packet):
    return bytes.fromhex("02aa00000002 02aa00000001" + ("0800", "86dd")[packet[0] >= 0x60]) + packet


@dataclass
class Host:
    own: tuple
    peer: tuple
    start: int
    peer_start: int = 0
    peer_clock: int = 0
    frames: list = field(default_factory=list)

    def frame(self, flags, seq, size, fields):
        options = b""
        if "mss" in fields:
            options += struct.pack("!BBH", 2, 4, int(fields["mss"]))
        if "scale" in fields:
            options += bytes([1, 3, 3, int(fields["scale"])])
        if "ts" in fields:
            options += struct.pack("!HBBII", 0x101, 8, 10, int(fields["ts"]), self.peer_clock)
        if fields.get("sack") == "ok":
            options += b"\1\1\4\2"
        elif edges := re.findall(r"\d+", fields.get("sack", "")):
            numbers = ((self.peer_start + int(edge)) % WRAP for edge in edges)
            options += struct.pack(f"!HBB{len(edges)}I", 0x101, 5, 2 + 4 * len(edges), *numbers)
        head = struct.pack(
            "!HHIIBBH4x",
            self.own[1],
            self.peer[1],
            (self.start + seq) % WRAP,
            (self.peer_start + int(fields.get("ack", 0))) % WRAP,
            80 + 4 * len(options),
            sum(FLAGS[letter] for letter in flags),
            int(fields.get("win", 60000)),
        )
        payload = fields["text"].encode() if "text" in fields else text_at(seq, size)
        packet = bytearray(ip_packet(self.own[0], self.peer[0], TCP, head + options + payload))
        packet[1] |= int(fields.get("ecn", 0)) << (4 if packet[0] >= 0x60 else 0)
        if packet[0] < 0x60:
            packet[10:12] = bytes(2)
            packet[10:12] = checksum(bytes(packet[:20])).to_bytes(2)
        packet[-1] ^= fields.get("sum") == "bad"
        return _ethernet(bytes(packet))

    def error(self, seq, mtu):
        """About the box's latest segment, as if that had this number."""
        frame = self.frames[-1]
        at = parse_frame(frame).transport + 4
        quote = frame[14:at] + ((self.peer_start + seq) % WRAP).to_bytes(4)
        if len(self.own[0].packed) == 4:
            protocol, head = ICMP, struct.pack("!BB4xH", 3, 4 if mtu else 1, mtu)
        else:
            protocol, head = ICMP6, struct.pack("!B3xI", 2 if mtu else 1, mtu)
        return _ethernet(ip_packet(self.own[0], self.peer[0], protocol, head + quote))

    def read(self, frame):
        self.frames.append(frame)
        segment, packet = Segment.read(frame), parse_frame(frame)
        if segment.flags & FLAGS["S"] or (segment.flags & FLAGS["."] and len(self.frames) == 1):
            self.peer_start = segment.seq
            self.peer = packet.address("src"), packet.key["src_port"]
            self.own = packet.address("dst"), packet.key["dst_port"]
        options, seq = segment.options, _near(segment.seq - self.peer_start)
        edges = [_near(e - self.start) for (e,) in struct.iter_unpack("!I", options.get(5, b""))]
        blocks = ",".join(f"{a}:{b}" for a, b in zip(edges[::2], edges[1::2], strict=True))
        if 8 in options:
            self.peer_clock = int.from_bytes(options[8][:4])
        fields = {
            "ack": _near(segment.ack - self.start),
            "win": segment.window,
            "mss": int.from_bytes(options[2]) if 2 in options else "no",
            "scale": options[3][0] if 3 in options else "no",
            "sack": "ok" if 4 in options else blocks or "no",
            "echo": int.from_bytes(options[8][4:]) if 8 in options else "no",
            "ecn": packet.key["tos"] & 3,
            "text": segment.payload.decode(errors="replace"),
            "is_relayed": segment.payload == text_at(seq, len(segment.payload)),
        }
        flags = "".join(letter for letter, bit in FLAGS.items() if segment.flags & bit)
        return flags, seq, len(segment.payload), fields


def _segments(words):
    flags, place, *rest = words
    count = int(rest.pop()[1:]) if len(rest) % 2 else 1
    seq, size = map(int, (place + "+0").split("+")[:2])
    fields = dict(zip(rest[::2], rest[1::2], strict=True))
    return [(flags, seq + number * size, size, fields) for number in range(count)]


def _line(flags, seq, size, fields, names):
    spelled = " ".join(f"{name} {fields[name]}" for name in names)
    return f"{flags} {seq}{f'+{size}' * bool(size)} {spelled}".strip()


class Script:
    def __init__(self, plane, family=4, source_port=40000, to=None):
        client, server = map(Address.parse, ADDRESSES[family])
        ends = (client, source_port), (Address.parse(to[0]), to[1]) if to else (server, 80)
        self.plane = plane
        # Both sequence numbers wrap within the first segments.
        self.hosts = {"c": Host(*ends, WRAP - 700), "s": Host(*reversed(ends), WRAP - 1500)}

    def play(self, text):
        lines = [line.split("#")[0].split() for line in re.split(r"[;\n]", text)]
        step, got, wanted = "the start", [], []
        for head, *words in (line for line in [*lines, ["end"]] if line):
            if head.endswith(">"):
                wanted += [(head[0], segment) for segment in _segments(words)]
                continue
            self._compare(step, got, wanted)
            step, got, wanted = " ".join([head, *words]), self._act(head, words), []
        return self

    def _act(self, head, words):
        if head == "end":
            return []
        if head.startswith("+"):
            return self.plane.wait(float(head))
        host, side = self.hosts[head[0]], "cs".index(head[0])
        if words[0] == "icmp":
            return self.plane.send(side, host.error(int(words[1]), int(words[2])))
        return [f for own in _segments(words) for f in self.plane.send(side, host.frame(*own))]

    def _compare(self, step, got, wanted):
        for side, (name, host) in enumerate(self.hosts.items()):
            actual = [host.read(frame) for to, frame in got if to == side]
            expected = [segment for to, segment in wanted if to == name]
            names = [segment[3] for segment in expected] + [["ack"]] * len(actual)
            told = [_line(*own, names[n]) for n, own in enumerate(actual)]
            assert told == [_line(*own, own[3]) for own in expected], f"{name} after {step}"
            pairs = zip(actual, names, strict=False)
            assert all("text" in given or own[3]["is_relayed"] for own, given in pairs), step
