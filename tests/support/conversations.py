"""Random traffic in which conversations go on, in both directions and within TCP's windows."""

import struct
from dataclasses import replace

from p4chain.base.addresses import Address
from p4chain.base.layout import TCP, UDP
from p4chain.compiler.fit import proved_plan
from p4chain.model.answers import ip_packet
from p4chain.model.packet import Dropped, parse_frame
from p4chain.model.rewrite import reversed_key
from p4chain.model.tcp import Segment
from p4chain.replay.targets import ModelTarget
from tests.support.box import config_of
from tests.support.placed import LastingTraffic
from tests.support.random_chains import chain_file
from tests.support.scenarios import over_cables

SYN, ACK = 0x02, 0x10


def frame_of(key, tags=b"", flags=ACK, seq=0, ack=0, body=b""):
    ports = key["src_port"], key["dst_port"]
    if key["protocol"] == TCP:
        head = struct.pack("!HHIIBBH4x", *ports, seq % 2**32, ack % 2**32, 0x50, flags, 4096)
    else:
        head = struct.pack("!HHH2x", *ports, 8 + len(body))
    ends = [Address(key["family"], key[side]) for side in ("src", "dst")]
    packet = ip_packet(*ends, key["protocol"], head + body)
    kind = b"\x08\0" if ends[0].bits == 32 else b"\x86\xdd"
    return bytes.fromhex("02aa00000002 02aa00000001") + tags + kind + packet


class Conversations(LastingTraffic):
    """Each of a few hosts answers what it last got, and now and then does so badly."""

    def __init__(self, seed, target, config):
        super().__init__(seed, target, config, repeats=0.6)
        self._latest = [None] * 4  # what left in each conversation
        self._turn = self._sent_before = None

    def _next(self):
        chance = self._chance
        if self._turn is not None and len(self._sent) > self._sent_before:
            self._latest[self._turn] = self._sent[-1]
        self._turn, self._sent_before = chance.randrange(len(self._latest)), len(self._sent)
        event, roll = self._latest[self._turn], chance.random()
        if roll < 0.15:
            self._turn = None
            return super()._next()
        seen = event and _transport_packet(event.data)
        if not seen or roll < 0.17:
            return self._open()
        if roll < 0.2:
            self._turn = None
            return self._answer(event.port, seen)
        return event.port, self._go_on(seen)

    def _open(self):
        while True:
            port, data = self._fresh()
            if (packet := _transport_packet(data)) and packet.network == 14:
                flags = self._chance.choice([SYN, SYN, SYN, ACK])
                return port, frame_of(packet.key, flags=flags, seq=2**32 - 3000)

    def _go_on(self, seen):
        key, tags = reversed_key(seen.key), seen.data[12 : seen.network - 2]
        body = bytes(self._chance.choice([0, 30, 30, 200, 200, 1400]))
        if key["protocol"] == UDP or not (asked := Segment.of(seen)):
            return frame_of(key, tags, body=body)
        if seen.key["tcp_flags"] == SYN:
            return frame_of(key, tags, SYN | ACK, 2**31 - 3000, asked.end)
        return frame_of(key, tags, ACK, asked.ack, asked.end, body)


def _transport_packet(data):
    try:
        packet = parse_frame(data)
    except Dropped:
        return None
    is_whole = packet.is_ip and not packet.is_fragment
    return packet if is_whole and packet.key["protocol"] in (TCP, UDP) else None


def conversations_on(target, seed, count=600, text=""):
    """A plan, frames for it, and what the model makes of them."""
    if not target.hardware:  # BMv2 searches a large table slowly
        target = replace(target, stated_sizes={"classes": 600})
    plan = proved_plan(config_of(text or chain_file(seed)), target, seed)
    traffic = Conversations(seed, ModelTarget(plan), plan.config)
    traffic.run(count)
    return over_cables(plan, traffic.frames)
