"""Two ends that keep their TCP numbers right unless told otherwise, for tests of tracking."""

import random
import struct

from p4chain.base.addresses import Endpoint
from p4chain.base.layout import TCP
from p4chain.model.answers import ip_packet
from p4chain.model.packet import parse_frame
from p4chain.pipeline.traffic import Frame, Kind
from tests.support.box import START

FLAGS = {"F": 1, "S": 2, "R": 4, "A": 16}
_ETHERNET = bytes.fromhex("02aa00000002 02aa00000001")


def segment(source, destination, flags, seq=0, ack=0, size=0, window=8192, scale=None):
    options = b"" if scale is None else bytes([1, 3, 3, scale])
    numbers = seq % 2**32, ack % 2**32, 0x50 + 4 * len(options), sum(map(FLAGS.get, flags)), window
    head = struct.pack("!HHIIBBH4x", source.port, destination.port, *numbers)
    packet = ip_packet(source.address, destination.address, TCP, head + options + bytes(size))
    return _ETHERNET + (b"\x08\0" if packet[0] >> 4 == 4 else b"\x86\xdd") + packet


def ends_in(frame):
    packet = parse_frame(bytes(frame))
    return [Endpoint(packet.address(side), packet.key[f"{side}_port"]) for side in ("src", "dst")]


class Talk:
    """`send` takes a port and a frame, and gives the frames that leave."""

    def __init__(
        self, send, client="10.0.0.5:40000", server="198.51.100.7:80", ports=("lan", "wan")
    ):
        self._send, self._ports = send, ports
        self.ends = [Endpoint.parse(client), Endpoint.parse(server)]
        self.far_ends = self.ends  # as the server sees them
        self.next = [2**32 - 700, 5_000_000]

    def say(self, word, seq=0, ack=0, **fields):
        """'<SA' is the server's SYN-ACK. A segment with a `seq` or `ack` is so far off, and stray."""
        side, flags = word.startswith("<"), word.lstrip("<")
        numbers = self.next[side] + seq, (self.next[not side] + ack) * ("A" in flags)
        if not seq and not ack:
            self.next[side] += fields.get("size", 0) + bool({"S", "F"} & {*flags})
        ends = self.far_ends[::-1] if side else self.ends
        left = self._send(self._ports[side], segment(*ends, flags, *numbers, **fields))
        if left and not side:
            self.far_ends = ends_in(left[0])
        assert not (left and side) or ends_in(left[0]) == self.ends[::-1]
        return bool(left)

    def run(self, script, **fields):
        assert all(self.say(word, **fields) for word in script.split())
        return self


def talk_through(box, *ends, **ports):
    return Talk(lambda port, frame: [p for _, p in box.send(port, frame).sent], *ends, **ports)


def troubled_connections(seed, model, count=400):
    """Frames of a few connections from port 0 to port 1 and back, with strays and fresh starts."""
    chance, frames = random.Random(seed), []

    def send(port, data):
        frames.append(Frame(START + len(frames) * 10**7, port, data))
        return [event.data for event in model.process(frames[-1:]) if event.kind == Kind.SENT]

    def start(talk):
        talk.next = [chance.choice([2**32 - 900, chance.getrandbits(32)]) for _ in "cs"]
        for word in chance.choice([*["S <SA A"] * 6, "S <S", "S A", "A <A"]).split():
            talk.say(word, scale=chance.choice([None, 0, 3, 3, 15]))

    hosts = [(f"10.0.0.5:{port}", "198.51.100.7:80") for port in (1, 2)]
    hosts += [("[2001:db8:1::5]:1", "[2001:db8:9::7]:80")]
    talks = [Talk(send, *ends, ports=(0, 1)) for ends in hosts]
    for talk in talks:
        start(talk)
    while len(frames) < count:
        talk, roll, side = chance.choice(talks), chance.random(), chance.choice(["", "<"])
        if roll < 0.02:
            start(talk)
        elif roll < 0.04:
            talk.say(side + chance.choice(["FA", "R", "RA"]))
        elif roll < 0.25:
            off = [chance.choice([0, 1, -1, 9000, -9000, 70000, -70000, 10**9]) for _ in "sa"]
            flags = chance.choice(["A", "A", "R", "RA", "FA", "S", "SA", "F", "SF", ""])
            talk.say(side + flags, off[0] or 2, off[1])
        else:
            for _ in range(chance.randint(1, 4)):
                size, window = chance.choice([0, 900, 1400]), chance.choice([0, 4000, 8192, 8192])
                talk.say(side + "A", size=size, window=window)
    return frames
