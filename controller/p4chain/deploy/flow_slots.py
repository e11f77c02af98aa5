"""Gives a switch's slots for flow entries to the heaviest sessions, and returns their counts.

A session's owner starts and stops its entries by frames to the switch. So an entry does nothing
until its owner knows of it, and it is always safe to delete one. Counts are totals since the slot
was granted, so it does no harm to return them twice.
"""

from __future__ import annotations

import contextlib
import itertools
import random
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from finsy.proto import p4r

from p4chain.base.errors import Failure, Unreachable
from p4chain.base.layout import IPV6
from p4chain.compiler.entries import Entry
from p4chain.config.target import Target
from p4chain.p4rt.encoding import EncodedEntry
from p4chain.p4rt.switch_client import SwitchClient
from p4chain.proto.switch_cache_pb2 import FlowNews, FlowOrders
from p4chain.proto.values_pb2 import Tally
from p4chain.workers.client import WorkerClient

# A session clears two counters, and has two entries inserted and deleted.
_UPDATES_PER_SESSION = 6
_BURST_SECONDS = 0.25
_MOST_AT_ONCE = 256
# A session takes the slot of one that is this much lighter, so that two do not take turns.
_EVICTING_FACTOR = 2
# After that the counts of a worker that is away make way for sessions that need their slots.
_ABSENCE_SECONDS = 30
_EXACT = -1
_State = FlowNews.Slot

Orders = defaultdict[WorkerClient, FlowOrders]


@dataclass
class _Slot:
    cookie: int
    claimed_at: float
    entries: list[EncodedEntry] = field(default_factory=list)
    owner: WorkerClient | None = None
    bucket: int = -1
    state: int = _State.GRANTED
    packets: int = 0
    counted_at: float = 0
    rate: float = 0  # in packets a second


def _entry(flow: FlowNews.Entry) -> Entry:
    key = {"port": flow.port, "family": flow.src.address.family, "protocol": flow.protocol}
    settings = {"cell": flow.cell, "cookie": flow.cookie, **flow.parameters}
    for fields, ends in (
        (key, (flow.src, flow.dst)),
        (settings, (flow.leaving_src, flow.leaving_dst)),
    ):
        for side, end in zip(("src", "dst"), ends, strict=True):
            fields[f"{side}_high"], fields[f"{side}_low"] = end.address.high, end.address.low
            fields[f"{side}_port"] = end.port
    match = tuple((*pair, _EXACT) for pair in key.items())
    if key["family"] == IPV6:
        return Entry("flows", match, "run_ipv6_flow", settings)
    addresses = {side: settings[f"{side}_high"] >> 32 for side in ("src", "dst")}
    return Entry("flows", match, "run_ipv4_flow", settings | addresses)


class FlowSlots:
    """Of one session with a switch. Times are in seconds, by any one clock."""

    def __init__(self, switch: SwitchClient, target: Target, now: float) -> None:
        self._switch = switch
        self._size, self._write_rate = target.flow_slots, target.write_rate
        self._least_packets = target.least_flow_packets
        self._slots: dict[int, _Slot] = {}
        self._granted = set[int]()  # whose counters may no longer be an earlier controller's
        self._numbers = itertools.cycle(range(self._size))
        self._most_tokens = max(_UPDATES_PER_SESSION, self._write_rate * _BURST_SECONDS)
        self._tokens, self._now = self._most_tokens, now
        self._read_back()

    def __len__(self) -> int:
        return len(self._slots)

    @property
    def entries(self) -> Iterator[EncodedEntry]:
        return (entry for slot in self._slots.values() for entry in slot.entries)

    def _read_back(self) -> None:
        encoder = self._switch.encoder
        found = self._switch.read_entries(lambda table: table == "flows")
        for slot in self._slots.values():
            slot.entries = []
        for entry, _ in map(encoder.from_message, found):
            own = encoder.parameters(entry)
            slot = self._slots.setdefault(own["cell"] // 2, _Slot(own["cookie"], self._now))
            slot.entries.append(entry)

    def tend(
        self, workers: Sequence[WorkerClient], now: float, *, counts: bool, admits_up_to: int = 0
    ) -> None:
        """When it returns, no entry is left that a worker has given up, or whose worker is away.

        With `counts`, the workers have all counts so far. It admits sessions up to so many in all.
        """
        self._tokens = min(self._most_tokens, self._tokens + (now - self._now) * self._write_rate)
        self._now = now
        most = min(_MOST_AT_ONCE, int(self._tokens // _UPDATES_PER_SESSION)) if admits_up_to else 0
        orders = Orders(FlowOrders)
        for worker in workers:
            orders[worker].most_candidates = most
            orders[worker].least_packets = self._least_packets
        news = self._exchange(orders, is_all=True)
        self._clear_away(counts=counts)
        candidates = [(own, worker) for worker in news for own in news[worker].candidates]
        allowed = min(self._size, admits_up_to)
        if candidates and len(self._slots) + len(candidates) > allowed:
            self._slots = {
                number: slot
                for number, slot in self._slots.items()
                if slot.owner or now <= slot.claimed_at + _ABSENCE_SECONDS
            }
        room = max(0, allowed - len(self._slots))
        self._admit(sorted(candidates, key=lambda pair: -pair[0].rate)[:most], room)

    def recall(self, buckets: Collection[int] | None = None) -> bool:
        """Stops the entries of these buckets, or of all. Gives whether their owners have all that
        the switch knew. If not, call it again."""

        def are_left() -> list[_Slot]:
            slots = (slot for slot in self._slots.values() if slot.owner)
            return [slot for slot in slots if buckets is None or slot.bucket in buckets]

        if are_left():
            self._recall(are_left())
            self._clear_away(counts=False)
        return not are_left()

    def _recall(self, slots: Iterable[_Slot]) -> None:
        orders = Orders(FlowOrders)
        for slot in slots:
            if slot.owner:
                orders[slot.owner].recalled.append(slot.cookie)
        self._exchange(orders)

    def _exchange(self, orders: Orders, *, is_all: bool = False) -> dict[WorkerClient, FlowNews]:
        """With `is_all`, any other worker is away."""
        news = {}
        for worker, own in orders.items():
            with contextlib.suppress(Failure):
                news[worker] = worker.exchange_flows(own)
        for slot in self._slots.values():
            slot.owner = None if is_all or slot.owner in orders else slot.owner
        for worker, told in news.items():
            lost = FlowOrders()
            for claim in told.slots:
                if claim.slot not in self._slots and claim.slot not in self._granted:
                    self._slots[claim.slot] = _Slot(claim.cookie, self._now)
                if (held := self._slots.get(claim.slot)) and held.cookie == claim.cookie:
                    held.owner, held.bucket, held.state = worker, claim.bucket, claim.state
                    held.claimed_at = self._now
                else:
                    lost.recalled.append(claim.cookie)
                    lost.counts.add(cookie=claim.cookie, is_final=True)
            if lost.recalled:
                with contextlib.suppress(Failure):
                    worker.exchange_flows(lost)
        return news

    def _clear_away(self, *, counts: bool) -> None:
        slots = self._slots
        # What a controller that died has left half done.
        self._recall(
            slot
            for slot in slots.values()
            if slot.state == _State.GRANTED or (slot.state == _State.RUNNING and not slot.entries)
        )
        going = [slot for slot in slots.values() if not slot.owner or slot.state != _State.RUNNING]
        self._write(p4r.Update.DELETE, [entry for slot in going for entry in slot.entries])
        for slot in going:
            slot.entries = []
        owned = {number: slot for number, slot in slots.items() if slot.owner}
        ended = {number: slot for number, slot in owned.items() if slot.state == _State.STOPPED}
        owners = {number: slot.owner for number, slot in ended.items()}
        news = self._exchange(self._counts_of(owned if counts else ended))
        for number in (number for number, owner in owners.items() if owner in news):
            del slots[number]

    def _counts_of(self, slots: dict[int, _Slot]) -> Orders:
        cells = [2 * number + direction for number in slots for direction in (0, 1)]
        tallies, orders = self._switch.read_counter("flow_counter", cells), Orders(FlowOrders)
        for number, slot in slots.items():
            totals = [Tally(**tallies[2 * number + direction]._asdict()) for direction in (0, 1)]
            if (seconds := self._now - slot.counted_at) >= _BURST_SECONDS:
                packets = totals[0].packets + totals[1].packets
                slot.rate = (slot.rate + (packets - slot.packets) / seconds) / 2
                slot.packets, slot.counted_at = packets, self._now
            if slot.owner:
                is_final = slot.state == _State.STOPPED
                orders[slot.owner].counts.add(cookie=slot.cookie, totals=totals, is_final=is_final)
        return orders

    def _admit(
        self, candidates: Sequence[tuple[FlowNews.Candidate, WorkerClient]], room: int
    ) -> None:
        """The heaviest come first."""
        self._evict([candidate.rate for candidate, _ in candidates[room:]])
        free = (number for number in self._numbers if number not in self._slots)
        orders, granted = Orders(FlowOrders), {}
        for (candidate, worker), number in zip(candidates[:room], free, strict=False):
            cookie = random.randrange(1, 1 << 32)
            granted[number] = _Slot(cookie, self._now, counted_at=self._now, rate=candidate.rate)
            self._slots[number] = granted[number]
            orders[worker].grants.add(flow=candidate.flow, slot=number, cookie=cookie)
        if not granted:
            return
        self._tokens -= _UPDATES_PER_SESSION * len(granted)
        self._granted.update(granted)
        self._switch.clear_counter("flow_counter", [2 * n + d for n in granted for d in (0, 1)])
        news = self._exchange(orders)
        wanted = defaultdict[int, list[EncodedEntry]](list)
        for flow in (flow for own in news.values() for flow in own.entries):
            wanted[flow.cell // 2].append(self._switch.encoder.encode(_entry(flow)))
        for number in granted.keys() - wanted.keys():
            del self._slots[number]
        self._insert(wanted)

    def _insert(self, wanted: dict[int, list[EncodedEntry]]) -> None:
        try:
            self._write(p4r.Update.INSERT, [entry for own in wanted.values() for entry in own])
            for number, entries in wanted.items():
                self._slots[number].entries = entries
        except Unreachable:
            raise
        except Failure:
            # A hash table can refuse an entry before it is full. That session stays with its owner.
            self._read_back()
            self._tokens -= self._write_rate
        orders = Orders(FlowOrders)
        for number, entries in wanted.items():
            if (slot := self._slots[number]).owner and len(slot.entries) == len(entries):
                orders[slot.owner].written.append(slot.cookie)
        self._exchange(orders)

    def _evict(self, waiting_rates: Sequence[float]) -> None:
        if waiting_rates:
            owned = [slot for slot in self._slots.values() if slot.owner]
            running = sorted((s for s in owned if s.state == _State.RUNNING), key=lambda s: s.rate)
            pairs = zip(running, waiting_rates[len(owned) - len(running) :], strict=False)
            self._recall(slot for slot, rate in pairs if slot.rate * _EVICTING_FACTOR < rate)

    def _write(self, kind: int, entries: Iterable[EncodedEntry]) -> None:
        self._switch.write(self._switch.encoder.serialized_update(kind, own) for own in entries)
