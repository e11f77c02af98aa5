"""Follows a TCP connection from the middle, and tells which segments belong to it.

The window check is van Rooij's (2001), with the bounds that Linux's conntrack uses.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from enum import Enum
from typing import NamedTuple

from p4chain.model.packet import ACK, FIN, RST, SYN, Packet

FORWARD, REPLY = 0, 1
CONTROL_FLAGS = FIN | SYN | RST | ACK
_NUMBERS = 1 << 32
_LEAST_ACK_LAG = 66000  # however small the window is, an acknowledgement may be this far behind
_END_OF_OPTIONS, _NO_OPTION, _SCALE_OPTION = 0, 1, 3
_MAX_SCALE = 14

Verdict = Enum("Verdict", "ACCEPTED IGNORED INVALID")  # an ignored segment passes, and that is all
_Fit = Enum("_Fit", "WITHIN BEHIND OVERSHOOTS BEYOND")


def are_legal(flags: int) -> bool:
    return flags & CONTROL_FLAGS in (SYN, SYN | ACK, ACK, FIN | ACK, RST, RST | ACK)


def _is_before(one: int, other: int) -> bool:
    return (one - other) % _NUMBERS >= _NUMBERS // 2


def _later_of(one: int, other: int) -> int:
    return (other if _is_before(one, other) else one) % _NUMBERS


def _is_shortly_before(number: int, end: int) -> bool:
    return (end - number) % _NUMBERS <= _LEAST_ACK_LAG


class Segment(NamedTuple):
    seq: int = 0
    end: int = 0  # after its payload, SYN and FIN
    ack: int = 0
    window: int = 0
    flags: int = 0
    scale: int | None = None
    is_fragment: bool = False  # so it ends later than it seems

    @classmethod
    def of(cls, packet: Packet) -> Segment | None:
        """A later fragment has none."""
        if packet.fragment_offset:
            return None
        at, payload = packet.transport, packet.transport_header_end
        seq, ack = packet.number(at + 4, 4), packet.number(at + 8, 4)
        flags = packet.number(at + 13) & CONTROL_FLAGS
        end = (seq + packet.end - payload + bool(flags & (SYN | FIN))) % _NUMBERS
        scale = _scale_in(packet.data[at + 20 : payload])
        return cls(seq, end, ack, packet.number(at + 14, 2), flags, scale, packet.more_fragments)


def _scale_in(options: bytes) -> int | None:
    scale = None
    while len(options) > 1 and options[0] != _END_OF_OPTIONS:
        size = 1 if options[0] == _NO_OPTION else options[1]
        if options[0] != _NO_OPTION and not 2 <= size <= len(options):
            break
        if (options[0], size) == (_SCALE_OPTION, 3):
            scale = min(options[2], _MAX_SCALE)
        options = options[size:]
    return scale


@dataclass
class _Sender:
    """What one end has said so far."""

    start: int = 0  # after its SYN
    end: int = 0
    ack: int = 0
    edge: int = 0  # as far as it has let the other end send
    widest_window: int = 0
    scale: int = 0
    has_acked: bool = False


@dataclass
class Connection:
    replied: bool = False
    confirmed: bool = False
    reset: bool = False
    finished: frozenset[int] = frozenset()
    syn: Segment = field(default_factory=Segment)  # the client's latest
    is_unanswered: bool = False
    is_challenged: bool = False  # the server has answered it from an earlier connection
    senders: tuple[_Sender, ...] = ()  # none while no more is known than the SYN
    # Its handshake or some of its segments were missed, so every segment is believed.
    is_loose: bool = False

    @classmethod
    def opened_by(cls, first: Segment) -> Connection:
        connection = cls()
        if first.flags == SYN and not first.is_fragment:
            connection._note_syn(first)
        else:
            connection._pick_up(first)
        return connection

    @property
    def is_closed(self) -> bool:
        return self.reset or len(self.finished) == 2

    def follow(self, direction: int, segment: Segment) -> Verdict:
        if not are_legal(segment.flags):
            return Verdict.INVALID
        if not self.senders:
            follow = self._follow_client_of_syn if direction == FORWARD else self._follow_answer
            verdict = follow(segment)
        elif segment.flags == SYN | ACK and direction == REPLY:
            verdict = self._follow_syn_ack(segment)
        elif segment.flags & SYN:
            verdict = self._follow_syn(direction, segment)
        elif segment.flags & RST:
            verdict = self._follow_reset(direction, segment)
        else:
            verdict = self._follow_ack(direction, segment)
        if segment.is_fragment and verdict == Verdict.ACCEPTED:
            self._loosen()
        return verdict

    def _loosen(self) -> None:
        self.is_loose = True
        for sender in self.senders:
            sender.has_acked = False

    def _pick_up(self, segment: Segment) -> None:
        self.senders, self.is_loose = (_Sender(segment.end, segment.end), _Sender()), True
        if segment.flags & ACK:
            self._advance(FORWARD, segment)
        self.replied, self.reset = False, bool(segment.flags & RST)
        self.finished = frozenset([FORWARD] if segment.flags & FIN else [])

    def _note_syn(self, segment: Segment) -> None:
        if not self.is_unanswered or self.syn.end != segment.end:
            self.syn, self.is_unanswered, self.is_challenged = segment, True, False

    def _start(self, answer: Segment) -> None:
        """Windows are scaled only if both ends offer it (RFC 7323)."""
        scales = None not in (self.syn.scale, answer.scale)
        self.senders = tuple(
            _Sender(own.end, own.end, its.end, its.end, own.window or 1, scales * (own.scale or 0))
            for own, its in ((self.syn, answer), (answer, self.syn))
        )
        self.confirmed = self.reset = self.is_unanswered = self.is_loose = False
        self.replied, self.finished = True, frozenset()
        if answer.flags & ACK:
            self._advance(REPLY, answer)

    def _follow_client_of_syn(self, segment: Segment) -> Verdict:
        if segment.flags == SYN:
            self._note_syn(segment)
            return Verdict.ACCEPTED
        if segment.flags & RST:
            if segment.seq == self.syn.end:
                return self._reset(FORWARD)
            # After a challenge, it ends the server's earlier connection, in that one's numbers.
            passes = self.is_challenged or _is_before(segment.seq, self.syn.end)
            return Verdict.IGNORED if passes else Verdict.INVALID
        if segment.flags & SYN or not _is_shortly_before(segment.seq, self.syn.end):
            return Verdict.INVALID
        self._pick_up(segment)  # the server's packets take another way
        return Verdict.ACCEPTED

    def _follow_answer(self, segment: Segment) -> Verdict:
        if segment.flags in (ACK, RST):
            self.is_challenged |= segment.flags == ACK
            return Verdict.IGNORED
        if segment.flags & FIN:
            return Verdict.INVALID
        if segment.flags & ACK and not _is_shortly_before(segment.ack, self.syn.end):
            is_bare_reset = segment.flags & RST and segment.ack == 0
            passes = is_bare_reset or _is_before(segment.ack, self.syn.end)
            return Verdict.IGNORED if passes else Verdict.INVALID
        if segment.flags & RST:
            return self._reset(REPLY)
        self._start(segment)
        return Verdict.ACCEPTED

    def _follow_syn(self, direction: int, segment: Segment) -> Verdict:
        """A client's SYN may start another connection. The server's answer will tell."""
        if direction == FORWARD and segment.flags == SYN:
            self._note_syn(segment)
            return Verdict.IGNORED
        is_repeated = segment.end == self.senders[direction].start
        if self.confirmed or not is_repeated:
            return Verdict.IGNORED if is_repeated and direction == FORWARD else Verdict.INVALID
        # Both are of a simultaneous open.
        return self._follow_ack(direction, segment) if direction == FORWARD else Verdict.IGNORED

    def _follow_syn_ack(self, segment: Segment) -> Verdict:
        if segment.ack != self.syn.end:
            return Verdict.IGNORED
        client, server = self.senders
        has_same_client = self.replied and not self.finished and self.syn.end == client.start
        if has_same_client and segment.end == server.start:
            self.is_unanswered = False
            return Verdict.IGNORED
        # A server with SYN cookies may answer twice with different numbers, and either may count.
        is_ambiguous = has_same_client and not self.confirmed
        if not self.is_unanswered and not is_ambiguous:
            return Verdict.IGNORED
        self._start(segment)
        if is_ambiguous:
            self._loosen()
        return Verdict.ACCEPTED

    def _follow_ack(self, direction: int, segment: Segment) -> Verdict:
        fit, sender = self._fit(direction, segment), self.senders[direction]
        if fit == _Fit.OVERSHOOTS:
            sender.end = _later_of(sender.end, segment.end)
        if fit != _Fit.WITHIN:
            return Verdict.INVALID if fit == _Fit.BEYOND else Verdict.IGNORED
        self._advance(direction, segment)
        # Only a picked-up connection can be unanswered here, and its server's ACK vouches for it.
        self.confirmed |= self.replied == (direction == FORWARD)
        self.replied |= direction == REPLY
        self.finished |= {direction} if segment.flags & FIN else set()
        # Traffic after a reset shows that the ends did not believe it (RFC 7857).
        self.reset = False
        return Verdict.ACCEPTED

    def _follow_reset(self, direction: int, segment: Segment) -> Verdict:
        """A receiver believes one only at the very byte that it waits for (RFC 5961)."""
        sender, peer = self.senders[direction], self.senders[1 - direction]
        ack = segment.ack if segment.flags & ACK else 0
        if direction == REPLY and self.is_unanswered and 0 != ack == self.syn.end:
            return self._reset(direction)
        fin = (sender.end - (direction in self.finished)) % _NUMBERS
        is_exact = segment.seq in (sender.end, peer.ack, fin)
        if not self.finished and not self.reset:
            may_answer_syn = self.is_unanswered or (segment.seq == 0 and not self.confirmed)
            is_old = peer.has_acked and _is_before(segment.seq, peer.ack) and not may_answer_syn
            fit = self._fit(direction, segment._replace(ack=ack or peer.end))
            if fit == _Fit.BEYOND or (is_old and not is_exact):
                return Verdict.INVALID
        return self._reset(direction) if is_exact else Verdict.IGNORED

    def _reset(self, direction: int) -> Verdict:
        self.reset = True
        self.replied |= direction == REPLY
        return Verdict.ACCEPTED

    def _fit(self, direction: int, segment: Segment) -> _Fit:
        sender, peer = self.senders[direction], self.senders[1 - direction]
        if self.is_loose:
            return _Fit.WITHIN
        if _is_before(peer.end, segment.ack):
            return _Fit.BEYOND
        is_behind = _is_before(segment.end, sender.end - peer.widest_window) or _is_before(
            segment.ack, peer.end - max(sender.widest_window, _LEAST_ACK_LAG)
        )
        if _is_before(peer.edge, segment.seq):
            is_near = (segment.end - peer.edge) % _NUMBERS < peer.widest_window
            return _Fit.OVERSHOOTS if is_near and not is_behind else _Fit.BEYOND
        return _Fit.BEHIND if is_behind else _Fit.WITHIN

    def _advance(self, direction: int, segment: Segment) -> None:
        """A SYN's window is never scaled, and a closed one lets a probe of one byte through."""
        sender = self.senders[direction]
        window = segment.window << (0 if segment.flags & SYN else sender.scale) or 1
        sender.end = segment.end if self.is_loose else _later_of(sender.end, segment.end)
        is_first = self.is_loose or not sender.has_acked
        sender.ack = segment.ack if is_first else _later_of(sender.ack, segment.ack)
        sender.edge = _later_of(sender.edge, segment.ack + window)
        sender.widest_window, sender.has_acked = max(sender.widest_window, window), True
