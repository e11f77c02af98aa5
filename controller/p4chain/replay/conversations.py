"""Splits a two-way capture between two ports, and lets its answers follow the chain's rewrites."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from p4chain.base.layout import IPV4
from p4chain.base.options import SECOND
from p4chain.match.fields import Key
from p4chain.model.packet import ACK, SYN, Dropped, Packet, parse_frame, parse_quote
from p4chain.model.rewrite import ends_of, reversed_key, rewrite, rewrite_error
from p4chain.pipeline.traffic import Event, Frame


@dataclass
class Conversation:
    opener: tuple[int, int]
    last_time: int = 0
    answer_ends: Key | None = None
    left_by: int | None = None
    # A request is under way that may have started a session, and so changed `answer_ends`.
    is_unsettled: bool = False

    def learn(self, sent: Event) -> None:
        if (packet := _parsed(sent.data)) and packet.is_ip and not packet.fragment_offset:
            self.answer_ends, self.left_by = ends_of(reversed_key(packet.key)), sent.port


def _parsed(data: bytes) -> Packet | None:
    with contextlib.suppress(Dropped):
        return parse_frame(data)
    return None


def _datagram(packet: Packet) -> tuple[int, ...]:
    key = packet.key
    return key["src"], key["dst"], packet.fragment_id, key["protocol"] * (key["family"] == IPV4)


class Conversations:
    def __init__(self, frames: Iterable[tuple[int, bytes]], opening: int, answering: int) -> None:
        self._ports = opening, answering
        self._known: dict[tuple[object, ...], Conversation] = {}
        # A later fragment can come before the first, which alone says whose it is.
        self._first_fragments: dict[tuple[int, ...], Key] = {}
        for _, data in frames:
            if (packet := _parsed(data)) and packet.more_fragments and not packet.fragment_offset:
                self._first_fragments.setdefault(_datagram(packet), packet.key)

    def place(
        self, time: int, data: bytes, settle: Callable[[], None]
    ) -> tuple[Frame, Conversation | None]:
        """The frame as it enters, and the conversation that is to learn what becomes of it.

        `settle` must run all earlier frames.
        """
        opening, answering = self._ports
        packet = _parsed(data)
        if packet is None:
            return Frame(time, opening, data), None
        if packet.fragment_offset:
            packet.key = self._first_fragments.get(_datagram(packet), packet.key)
        elif packet.more_fragments:
            self._first_fragments[_datagram(packet)] = packet.key
        quote = parse_quote(packet) if packet.is_icmp_error and not packet.is_fragment else None
        conversation, is_request = self._find(packet, quote)
        if is_request:
            is_new = (
                packet.key["tcp_flags"] & (SYN | ACK) == SYN
                or time >= conversation.last_time + SECOND
            )
            conversation.last_time = time
            if (
                quote is None
                and not packet.fragment_offset
                and (is_new or not conversation.answer_ends)
            ):
                conversation.is_unsettled = True
                return Frame(time, opening, data), conversation
            return Frame(time, opening, data), None
        if conversation.is_unsettled:
            settle()
        answer = bytearray(data)
        if conversation.answer_ends and quote:
            rewrite_error(answer, packet, quote, conversation.answer_ends)
        elif conversation.answer_ends:
            rewrite(answer, packet, conversation.answer_ends)
        # A request that went to a third port, such as a DMZ, can only be answered from there.
        if conversation.left_by is not None and conversation.left_by != opening:
            answering = conversation.left_by
        return Frame(time, answering, bytes(answer)), None

    def _find(self, packet: Packet, quote: Packet | None) -> tuple[Conversation, bool]:
        def ends_and_name(key: Key) -> tuple[tuple[int, int], tuple[object, ...]]:
            ends = (key["src"], key["src_port"]), (key["dst"], key["dst_port"])
            if not packet.key["family"]:
                ends = (key["ether_src"], 0), (key["ether_dst"], 0)
            link = (packet.key[field] for field in ("family", "vlan", "inner_vlan"))
            return ends[0], (*link, key["protocol"], *sorted(ends))

        sender, name = ends_and_name(reversed_key(quote.key) if quote else packet.key)
        if quote and name not in self._known:
            return Conversation(sender), True
        conversation = self._known.setdefault(name, Conversation(sender))
        return conversation, conversation.opener == sender
