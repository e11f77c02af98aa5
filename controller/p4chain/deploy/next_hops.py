"""Keeps a switch's next hops at what its workers have resolved.

They run under an epoch. A worker stops that by a frame when they are out of date, and only a later
epoch, written after the workers have answered under it, lets them run again.
"""

from __future__ import annotations

import contextlib
import time
from collections.abc import Callable, Collection, Iterable, Sequence

from p4chain.base.addresses import Address
from p4chain.base.errors import Failure
from p4chain.compiler.entries import (
    NEXT_HOP_TABLES,
    Link,
    NextHops,
    interface_entries,
    next_hop_entries,
)
from p4chain.compiler.plan import Plan, is_plain
from p4chain.config.target import Target
from p4chain.match import values
from p4chain.p4rt.encoding import EncodedEntry, Encoder
from p4chain.p4rt.tables import Tables
from p4chain.proto import switch_cache_pb2 as pb
from p4chain.proto.values import read_address, read_intervals
from p4chain.workers.client import WorkerClient
from p4chain.workers.counters import Counting

# A controller may have died when it had told the next one only to a worker that is now away.
_EPOCH_STEP = 2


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


def _needs_workers(plan: Plan) -> bool:
    return plan.has_next_hops and not all(map(is_plain, plan.config.topology.ports))


class NextHopKeeper:
    def __init__(self, target: Target, encoder: Encoder, *, has_epochs: bool = True) -> None:
        """A replay needs no epochs, since nothing changes or is on its way between its frames."""
        self.known = NextHops()
        self.is_written = False
        self._has_epochs = has_epochs
        self._epoch = 0  # that the workers have answered under
        self._written_epoch = 0
        self._is_inherited = False  # it is kept at first, so that a restart needs no write
        self._switches: Collection[object] = ()
        self._encoder = encoder
        self._sizes = target.sizes
        self._answers: dict[WorkerClient, pb.NextHops] = {}
        self._sent: dict[int, int] = {}
        self._busy_ports: list[int] = []
        self._latest: tuple[Plan, NextHops, set[EncodedEntry]] | None = None

    def note_traffic(self, plan: Plan, switch: Counting) -> bool:
        """A core confirms a next hop while it sends there, and so must one that sees no packets.

        Gives whether there has been any.
        """
        ports = sorted(plan.forwards_to)
        sent = {
            port: own.packets for port, own in switch.read_counter("exit_counter", ports).items()
        }
        self._busy_ports = [port for port in ports if sent[port] != self._sent.get(port, 0)]
        self._sent |= sent
        return bool(self._busy_ports)

    def learn(
        self,
        plan: Plan,
        workers: Sequence[WorkerClient],
        switches: Collection[object] = (),
        *,
        is_any_away: bool = False,
    ) -> None:
        """Forgets what any other worker has said. `switches` are those that it will write to."""
        workers = workers if _needs_workers(plan) else ()
        # A switch that is away keeps an earlier epoch.
        stopped = max(0, self._written_epoch - 1) if is_any_away else 0
        before = self._answers
        reports = self._ask(workers, stopped)
        epoch = max([self._epoch, *(own.epoch for own in reports)])
        # A worker that has gone may have stopped it last thing, even before this controller's time.
        has_any_gone = before.keys() - self._answers.keys() or set(self._switches) - set(switches)
        is_over = has_any_gone or self._is_inherited or any(r.stopped >= epoch for r in reports)
        self._switches, self._is_inherited = [*switches], epoch > self._epoch and not is_over
        if self._has_epochs and (is_over or self._is_inherited):
            # The first is above any that a switch may still have from earlier workers.
            self._epoch = (epoch or int(time.time())) + (_EPOCH_STEP if is_over else 0)
            self.is_written = False
            self._ask(workers, stopped)

    def stop(self, workers: Sequence[WorkerClient]) -> None:
        """All that is routed goes to the workers, until it has learnt and written again."""
        if self._answers:
            self._ask(workers, self._epoch)

    def _ask(self, workers: Sequence[WorkerClient], stopped: int) -> list[pb.NextHops]:
        answers, reports, busy_ports, self._busy_ports = {}, [], self._busy_ports, []
        for worker in workers:
            earlier = self._answers.get(worker, pb.NextHops())
            query = pb.NextHopQuery(
                digest=earlier.digest,
                busy_ports=busy_ports,
                epoch=self._epoch,
                is_written=self.is_written and worker in self._answers,
                stopped=stopped,
            )
            with contextlib.suppress(Failure):
                reports.append(answer := worker.next_hops(query))
                answers[worker] = earlier if answer.digest == earlier.digest else answer
        digests = [[own.digest for own in each.values()] for each in (answers, self._answers)]
        self._answers = answers
        if digests[0] != digests[1]:
            self.known, self.is_written = _agreed(answers.values()), False
        return reports

    def entries(self, plan: Plan) -> set[EncodedEntry]:
        """Under an epoch that starts nothing that has been stopped."""
        return self._entries(plan, self._written_epoch or self._epoch_for(plan, 1))

    def _epoch_for(self, plan: Plan, epoch: int) -> int:
        return max(1, epoch) if self._has_epochs and _needs_workers(plan) else 0

    def _entries(self, plan: Plan, epoch: int) -> set[EncodedEntry]:
        if not plan.has_next_hops:
            return set()
        encode = self._encoder.encode
        if not self._latest or self._latest[0] is not plan or self._latest[1] is not self.known:
            # One is left for a change to work with.
            room = {table: self._sizes[table] - 1 for table in NEXT_HOP_TABLES}
            entries = next_hop_entries(plan, self.known, room)
            self._latest = plan, self.known, set(map(encode, entries))
        return self._latest[2].union(map(encode, interface_entries(plan, self.known, epoch)))

    def write(self, plan: Plan, each_switch: Callable[[Callable[[Tables], None]], None]) -> None:
        """No change may be under way."""
        wanted = self._entries(plan, epoch := self._epoch_for(plan, self._epoch))

        def write(tables: Tables) -> None:
            for table in NEXT_HOP_TABLES if plan.has_next_hops else ():
                tables.update(table, {entry for entry in wanted if entry.table == table})

        each_switch(write)
        self._written_epoch, self.is_written = epoch, True

    def make_room(self, plan: Plan, tables: Tables) -> None:
        """For a change to this plan, in which the old entries and the new are there at once."""
        for table in ("next_hops", "neighbours") if plan.has_next_hops else ():
            both = {entry for entry in tables.entries if entry.table == table}
            both.update(entry for entry in self.entries(plan) if entry.table == table)
            if len(both) >= self._sizes[table]:
                tables.update(table, set())
