"""A client and a server, of which the server answers what really reached it.

Whatever sends is a generator: it yields a burst of frames, and is given what came of them.
"""

import ipaddress
import struct
from typing import NamedTuple

from tests.support.linux.datagrams import (
    ANSWERS,
    ICMP,
    ICMP6,
    SCTP,
    TCP,
    UDP,
    Datagram,
    End,
    reassembled,
)
from tests.support.linux.setups import FAMILIES, SERVED, packed
from tests.support.wires import mac_of

CLIENT, SERVER = "client", "server"
OTHER = {CLIENT: SERVER, SERVER: CLIENT}
_MACS = [bytes.fromhex(mac_of(port).replace(":", "")) for port in range(3)]
_SENDER_MAC = bytes.fromhex("020000000099")
_BOX_TTL = 64
_FLAGS = {"F": 1, "S": 2, "R": 4, "P": 8, "A": 16, "U": 32, "E": 64, "C": 128}
_ANY_BACKEND = {packed(own): packed(f.backends[0]) for f in FAMILIES for own in f.backends}


class Step(NamedTuple):
    """What was sent, in the words that the known differences go by."""

    name: str
    by: str = ""
    flags: str = ""
    seq: str = ""
    ack: str = ""
    detail: str = ""

    def __str__(self):
        return " ".join(filter(None, self))


class Seen(NamedTuple):
    """A delivered datagram, but for what a box may choose freely."""

    kind: str  # "forwarded", "fragments" that make no whole, or an "answer" of the box
    port: int
    ends: tuple = ()
    details: tuple = ()
    is_of_flow: bool = True  # it has the addresses and ports that its receiver knows


class Outcome(NamedTuple):
    step: Step
    seen: tuple[Seen, ...] = ()
    # Only p4chain tells these.
    reasons: tuple[str, ...] = ()
    is_new: bool = False  # it belonged to no session

    @property
    def fate(self):
        return self.seen[0].kind if self.seen else "dropped"


class Run:
    """One scenario on one box."""

    def __init__(self, setup, chance, number):
        self.setup, self.chance, self._number = setup, chance, number
        self.family = chance.choice(FAMILIES)
        self.icmp = ICMP if self.family.nft == "ip" else ICMP6
        self.name, self.outcomes = "", []
        self.own_addresses = {packed(address) for address in setup.own_addresses}

    def host(self, port, host=1):
        return self.family.host(port, self._number, host)

    def send(self, step, port, datagrams, flow, mac=None):
        """Gives what was forwarded whole."""
        ether_type = b"\x08\x00" if datagrams[0].is_ipv4 else b"\x86\xdd"
        header = (mac or _MACS[port]) + _SENDER_MAC + ether_type
        frames, *why = yield [(port, header + bytes(each)) for each in datagrams]
        arrivals = reassembled((out, Datagram.parse(frame[14:])) for out, frame in frames)
        seen = tuple(self._seen(*arrival, flow, step) for arrival in arrivals)
        self.outcomes.append(Outcome(step, seen, *why))
        return [own for own, its in zip(arrivals, seen, strict=True) if its.kind == "forwarded"]

    def _seen(self, port, datagram, flow, step):
        if datagram.piece:
            return Seen("fragments", port)
        quote = datagram.quote
        ends = tuple(self._end(end, flow) for own in (datagram, quote) if own for end in own.ends)
        details = datagram.protocol, datagram.content.hex()
        if datagram.ttl == _BOX_TTL:  # Linux leaves a reset's checksum to the device
            return Seen("answer", port, ends, details)
        details += datagram.checksum, datagram.ttl, datagram.tos, datagram.options.hex()
        if quote:
            is_whole = bytes(quote) == datagram.payload[8:]
            details += quote.content.hex(), is_whole and quote.checksum
        is_of_flow = flow.is_known(OTHER[step.by], quote.ends if quote else datagram.ends[::-1])
        return Seen("forwarded", port, ends, details, is_of_flow)

    def _end(self, end, flow):
        address, port = end
        if address in self.own_addresses and port in self.setup.pool_ports:
            port = "of the pool"
        elif port >= 1024 and port != flow.ends[CLIENT][0].port:
            port = "another"
        return f"{ipaddress.ip_address(_ANY_BACKEND.get(address, address))} {port}"


class Flow:
    def __init__(self, run, protocol, ports, client, server):
        self.run, self.protocol = run, protocol
        self.ports = dict(zip((CLIENT, SERVER), ports, strict=True))
        # Each side's own end, and its peer's.
        self.ends = {CLIENT: (client, server), SERVER: (server, client)}
        if server.address in run.own_addresses:
            self.ends[SERVER] = End(packed(run.family.backends[0]), SERVED), client
        self.received = {}  # by each side, last
        self.may_move = True  # to another session, and so to another port or backend
        self.query = run.chance.choice(list(ANSWERS[run.icmp]))

    def is_known(self, side, ends):
        return ends == self.ends[side] or (side == SERVER and self.may_move)

    def datagram(self, side, size=12, **fields):
        body = self.run.chance.randbytes(size)
        if self.protocol == UDP:
            body = struct.pack("!4xH2x", 8 + size) + body
        elif self.protocol in ANSWERS:
            kind = self.query if side == CLIENT else ANSWERS[self.protocol][self.query]
            body = struct.pack("!B7x", kind) + body
        elif self.protocol == SCTP:  # INIT, and INIT ACK
            is_answer = side == SERVER
            body = struct.pack("!4xI4xBxHIIHHI", is_answer, 1 + is_answer, 20, 1, 9000, 1, 1, 1)
        else:
            body = b"\0\0\x08\0" + body  # as GRE starts
        return Datagram.between(*self.ends[side], self.protocol, body, **fields)

    def send(self, step, *datagrams, mac=None):
        side = step.by
        for port, arrived in (
            yield from self.run.send(step, self.ports[side], datagrams, self, mac)
        ):
            if arrived.quote or arrived.protocol != self.protocol:
                continue
            self.received[OTHER[side]] = arrived
            if side == CLIENT and self.may_move:
                self.ports[SERVER], self.ends[SERVER] = port, arrived.ends[::-1]
                self.may_move = False

    def say(self, side, name="datagram", **fields):
        yield from self.send(Step(name, side), self.datagram(side, **fields))

    def idle(self):
        seconds = 1000 * self.run.chance.randint(1, 8)
        self.run.outcomes.append(Outcome(Step("idle", detail=str(seconds))))
        self.may_move = True
        yield seconds

    def error(self, sender, receiver, kind, quoted):
        message = struct.pack("!BBxxI", *kind) + quoted
        return Datagram.between(End(sender), End(receiver), self.run.icmp, message)


class Connection(Flow):
    def __init__(self, run, *ends):
        super().__init__(run, TCP, *ends)
        self.renew()

    def renew(self):
        """Takes the numbers of another connection."""
        chance, sides = self.run.chance, (CLIENT, SERVER)
        near_the_wrap = 2**32 - chance.randrange(1, 2000)
        self._first = {
            s: chance.choice([near_the_wrap, *[chance.getrandbits(32)] * 7]) for s in sides
        }
        self._next = {side: first + 1 for side, first in self._first.items()}
        self._window = {side: chance.choice([2000, 29200, 65535]) for side in sides}
        self._scale = {side: chance.choice([None, 0, 2, 7, 7]) for side in sides}

    def segment(self, side, flags, size=0, seq=None, ack=None, **fields):
        """The next one in order, unless it is given numbers."""
        options, scale = b"", self._scale[side]
        if "S" in flags:
            options = b"" if scale is None else bytes([1, 3, 3, scale])
            self.may_move |= side == CLIENT and "A" not in flags
        if seq is None:
            seq = self._first[side] if "S" in flags else self._next[side]
            self._next[side] = max(self._next[side], seq + size + ("S" in flags or "F" in flags))
        ack = self._next[OTHER[side]] * ("A" in flags) if ack is None else ack
        numbers = seq % 2**32, ack % 2**32, 0x50 + 4 * len(options)
        bits = sum(_FLAGS[flag] for flag in flags)
        header = struct.pack("!4xIIBBH4x", *numbers, bits, self._window[side]) + options
        payload = header + self.run.chance.randbytes(size)
        return Datagram.between(*self.ends[side], TCP, payload, **fields)

    def datagram(self, side, size=12, **fields):
        return self.segment(side, "PA", size, **fields)

    def tell(self, side, flags, size=0):
        yield from self.send(Step("segment", side, flags), self.segment(side, flags, size))

    def stray(self, side, flags):
        """A segment that neither end sent, with numbers at or about the bounds."""
        chance, peer = self.run.chance, OTHER[side]
        window = self._window[peer] << (0 if None in self._scale.values() else self._scale[peer])
        far = chance.randrange(2**26, 2**30)
        seqs = {
            "next": 0,
            "within": chance.randrange(2, 900),
            "at the edge": window + chance.randint(-1, 1),
            "past the edge": window * 3 // 2,
            "far ahead": far,
            "just behind": -chance.randint(1, 900),
            "far behind": -far,
        }
        acks = {
            "acks all": 0,
            "acks less": -500,
            "acks far less": -far,
            "acks more": 1 + far % 3 * far,
        }
        seq = chance.choice(["next", *seqs])
        ack = chance.choice(["acks all"] * 4 + list(acks)) if "A" in flags else ""
        numbers = self._next[side] + seqs[seq], self._next[peer] + acks[ack] if ack else 0
        segment = self.segment(side, flags, 100 * ("P" in flags), *numbers)
        yield from self.send(Step("stray", side, flags, seq, ack), segment)
