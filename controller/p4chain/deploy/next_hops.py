"""Keeps a switch's next hops at what its workers have resolved."""

from __future__ import annotations

import contextlib
from collections.abc import Iterable, Sequence
from dataclasses import replace

from p4chain.base.addresses import Address
from p4chain.base.errors import Failure
from p4chain.compiler.entries import NEXT_HOP_TABLES, Link, NextHops, next_hop_entries
from p4chain.compiler.plan import Plan, is_plain
from p4chain.config.target import Target
from p4chain.match import values
from p4chain.p4rt.encoding import EncodedEntry, Encoder
from p4chain.p4rt.tables import Tables
from p4chain.proto import switch_cache_pb2 as pb
from p4chain.proto.values import read_address, read_intervals
from p4chain.workers.client import WorkerClient
from p4chain.workers.counters import Counting


def _agreed(answers: Iterable[pb.NextHops]) -> NextHops:
    """What workers disagree on is left to them."""
    links: dict[int, set[Link]] = {}
    macs: dict[tuple[int, Address], set[int]] = {}
    covered: dict[int, list[tuple[int, int]]] = {}
    for answer in answers:
        for port, own in enumerate(answer.links):
            links.setdefault(port, set()).add(Link(own.mac, own.takes_any_mac, own.mtu, own.is_up))
        for hop in answer.neighbours:
            macs.setdefault((hop.port, read_address(hop.address)), set()).add(hop.mac)
        for part in answer.covered:
            covered.setdefault(part.family, []).extend(read_intervals(part.destinations))
    return NextHops(
        {port: min(own) for port, own in links.items() if len(own) == 1},
        {hop: min(own) for hop, own in macs.items() if len(own) == 1},
        {family: values.merged(own) for family, own in covered.items()},
    )


class NextHopKeeper:
    def __init__(self, target: Target, encoder: Encoder) -> None:
        self.known = NextHops()
        self._encoder = encoder
        self._sizes = target.sizes
        self._answers: dict[WorkerClient, pb.NextHops] = {}
        self._sent: dict[int, int] = {}
        self._busy_ports: list[int] = []
        self._latest: tuple[Plan, NextHops, set[EncodedEntry]] | None = None

    def note_traffic(self, plan: Plan, switch: Counting) -> None:
        """A core confirms a next hop while it sends there, and so must one that sees no packets."""
        ports = sorted({port for port, _ in self.known.macs} & plan.forwards_to)
        sent = {
            port: own.packets for port, own in switch.read_counter("exit_counter", ports).items()
        }
        self._busy_ports = [port for port in ports if sent[port] != self._sent.get(port, 0)]
        self._sent |= sent

    def learn(self, plan: Plan, workers: Sequence[WorkerClient]) -> bool:
        """Forgets what any other worker has said. Gives whether that is news."""
        ports = plan.config.topology.ports
        is_needed = any(not is_plain(ports[port]) for port in plan.forwards_to) or any(
            port.routed for port in ports
        )
        answers, busy_ports, self._busy_ports = {}, self._busy_ports, []
        for worker in workers if plan.has_next_hops and is_needed else ():
            earlier = self._answers.get(worker, pb.NextHops())
            with contextlib.suppress(Failure):
                answer = worker.next_hops(earlier.digest, busy_ports)
                answers[worker] = earlier if answer.digest == earlier.digest else answer
        digests = [[own.digest for own in each.values()] for each in (answers, self._answers)]
        self._answers = answers
        if digests[0] != digests[1]:
            self.known = _agreed(answers.values())
        return digests[0] != digests[1]

    def forget_neighbours(self) -> None:
        self.known, self._answers = replace(self.known, macs={}), {}

    def entries(self, plan: Plan) -> set[EncodedEntry]:
        if not plan.has_next_hops:
            return set()
        if not self._latest or self._latest[0] is not plan or self._latest[1] is not self.known:
            # One is left for a change to work with.
            room = {table: self._sizes[table] - 1 for table in NEXT_HOP_TABLES}
            entries = next_hop_entries(plan, self.known, room)
            self._latest = plan, self.known, set(map(self._encoder.encode, entries))
        return self._latest[2]

    def write(self, plan: Plan, tables: Tables) -> None:
        """No change may be under way."""
        wanted = self.entries(plan)
        for table in NEXT_HOP_TABLES if plan.has_next_hops else ():
            tables.update(table, {entry for entry in wanted if entry.table == table})

    def make_room(self, plan: Plan, tables: Tables) -> None:
        """For a change to this plan, in which the old entries and the new are there at once."""
        for table in ("next_hops", "neighbours") if plan.has_next_hops else ():
            both = {entry for entry in tables.entries if entry.table == table}
            both.update(entry for entry in self.entries(plan) if entry.table == table)
            if len(both) >= self._sizes[table]:
                tables.update(table, set())
