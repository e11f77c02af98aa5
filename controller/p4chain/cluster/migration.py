"""Puts bucket maps in force on workers and switches. One thread calls it at a time."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Protocol

from p4chain.base.errors import Failure, Unreachable
from p4chain.base.output import Tell
from p4chain.cluster.autoscaling import Balancer, Claim
from p4chain.cluster.workers import GRACE_FOR_WORKERS_SECONDS, Worker, Workers, on_each
from p4chain.compiler.bucket_map import NO_SERVER, BucketMap, CoreId, in_turn
from p4chain.compiler.plan import Plan
from p4chain.workers.protocol import MOVE_SECONDS


@dataclass
class Wishes:
    """What the operator has asked for, beside the chain file."""

    scales: dict[str, int] = field(default_factory=dict)  # by the group's chain
    # The workers' instances, so that the one that takes a drained one's place gets buckets.
    drained: list[str] = field(default_factory=list)


class BucketTables(Protocol):
    """The switches, as far as buckets concern them."""

    @property
    def is_connected(self) -> bool: ...

    def come_to_rest(self) -> None: ...

    def write_buckets(
        self, plan: Plan, bucket_map: BucketMap, admitted: Collection[int]
    ) -> None: ...


def _cores_of(workers: Iterable[Worker]) -> list[CoreId]:
    return [CoreId(w.port, core) for w in workers for core in range(w.advert().cores)]


class Migrator:
    def __init__(
        self, workers: Workers, switches: BucketTables, plan: Plan, wishes: Wishes, tell: Tell
    ) -> None:
        self.workers, self.switches = workers, switches
        self.plan = plan  # the one in force
        self.wishes = wishes
        self.bucket_map = BucketMap()
        self.moved = 0  # buckets so far
        self._tell = tell
        self._emptied: set[int] = set()  # servers that have started afresh
        self._away_since: dict[int, float] = {}
        self._mended_for: object = None

    @property
    def owners(self) -> tuple[CoreId, ...]:
        """Of the buckets in use."""
        return self.bucket_map.owners[: self.plan.steering.buckets]

    def takers(self) -> list[Worker]:
        """Those that may have buckets. Any that runs is better than none."""
        ready, servers = list(self.workers.ready()), {o.server for o in self.owners}
        sound = [w for w in ready if w.is_heard or (w.is_heard is None and w.port in servers)]
        willing = [w for w in ready if not self.is_drained(w)]
        return [w for w in sound if w in willing] or sound or willing or ready

    def is_drained(self, worker: Worker) -> bool:
        return worker.advert().instance in self.wishes.drained

    def cores(self) -> list[CoreId]:
        return _cores_of(self.takers())

    def claims(self) -> list[Claim]:
        steering, claims = self.plan.steering, list[Claim]()
        for group in reversed(steering.groups):
            if count := self.wishes.scales.get(group.chain):
                fewest = most = count
            elif group.limits:
                fewest, most = group.limits.min, group.limits.max
            else:
                others = sum(claim.most for claim in claims)
                fewest, most = (max(1, n - others) for n in (self._nearest(), len(self.cores())))
            claims.insert(0, Claim(group.chain, group.block(steering.buckets), fewest, most))
        return claims

    def _nearest(self) -> int:
        """How many cores are as near as any. The rest are woken only when those are busy."""
        distances = self.workers.distances()
        of_cores = [distances.get(core.server, 0) for core in self.cores()]
        return of_cores.count(min(of_cores, default=0))

    def admitted(self) -> list[int]:
        """The switch takes nothing from a failed worker, which may still run with old mappings."""
        present = {w.port for w in self.workers.all if w.is_ready} | {o.server for o in self.owners}
        return [port for port in self.workers.wiring.worker_exits if port in present]

    def write_to_switches(self, bucket_map: BucketMap) -> None:
        self.switches.come_to_rest()
        self.workers.admit(admitted := self.admitted())
        self.switches.write_buckets(self.plan, bucket_map, admitted)

    # Failures

    def adopt(self, bucket_maps: Iterable[BucketMap]) -> None:
        """Those that the workers hold."""
        self.bucket_map = max(
            [self.bucket_map, *bucket_maps], key=lambda bucket_map: bucket_map.serial
        )
        self._mended_for = None

    def note_fresh_start(self, worker: Worker) -> None:
        self._emptied.add(worker.port)
        self._mended_for = None

    def note_return(self) -> None:
        """One that was silent comes back on the same connection, and may have missed a map."""
        self._mended_for = None

    def _given_up(self) -> set[int]:
        """If all went away together, the fault was ours, and the first back must not take all."""
        now = time.monotonic()
        ready_since = min(worker.ready_since for worker in self.workers.ready())
        away = {owner.server for owner in self.bucket_map.owners} | {self.bucket_map.kernel}
        away -= {worker.port for worker in self.workers.all if worker.is_ready}
        known = {worker.port for worker in self.workers.all}
        return {
            port
            for port in away
            if port not in known
            or ready_since <= self._away_since.get(port, now)
            or now > ready_since + GRACE_FOR_WORKERS_SECONDS
        }

    def mend(self) -> None:
        """Gives the buckets of failed workers to others, and the map to those that have come."""
        now = time.monotonic()
        workers, steering = self.workers.all, self.plan.steering
        self._away_since = {
            w.port: self._away_since.get(w.port, now) for w in workers if not w.is_ready
        }
        ready = list(self.workers.ready())
        if not ready or not self.switches.is_connected:
            return
        if self._circumstances() == self._mended_for:
            return
        given_up, takers = self._given_up(), [worker.port for worker in self.takers()]
        bucket_map = self.bucket_map if self.bucket_map.serial else self._first_bucket_map()
        running, ports = _cores_of(ready), {worker.port for worker in ready}
        lost = {
            bucket
            for bucket, owner in enumerate(bucket_map.owners)
            if owner.server in given_up
            or (owner.server in ports and owner not in running)
            or (
                owner.server in self._emptied
                and bucket_map.standbys[bucket] in ports - self._emptied
            )
        }
        blocks = [claim.block for claim in self.claims()]
        moves = bucket_map.new_homes(lost, blocks, running, takers, self.workers.distances())
        keeps_kernel = bucket_map.kernel in takers or bucket_map.kernel not in {*ports, *given_up}
        bucket_map = bucket_map.after(moves)._replace(
            kernel=bucket_map.kernel if keeps_kernel else takers[0]
        )
        before = self.bucket_map
        self._publish(self._next(bucket_map))
        self._emptied -= ports
        self._mended_for = self._circumstances() if all(w.is_ready for w in ready) else None
        self._tell_of_losses(before, [b for b in moves if b < steering.buckets])

    def _circumstances(self) -> object:
        plan, takers = self.plan, [worker.port for worker in self.takers()]
        connections = [worker.programmed for worker in self.workers.ready()]
        return connections, takers and self._given_up(), takers, plan.config.has_replicas

    def _first_bucket_map(self) -> BucketMap:
        claims, cores = self.claims(), self.cores()
        buckets = max(claim.block.stop for claim in claims)
        distances = self.workers.distances()
        chosen = Balancer(buckets).moves(BucketMap().owners[:buckets], claims, cores, 0, distances)
        owners = list(BucketMap.among(cores).owners)
        for claim in claims:
            own = in_turn(sorted({chosen[bucket] for bucket in claim.block}))
            owners[claim.block.start : claim.block.stop] = [own[b % len(own)] for b in claim.block]
        return BucketMap(tuple(owners), kernel=cores[0].server)

    def _tell_of_losses(self, before: BucketMap, moved: Sequence[int]) -> None:
        if moved and before.serial:
            copied = sum(self.bucket_map.owners[b].server == before.standbys[b] for b in moved)
            self._tell(
                "trouble",
                f"{len(moved)} buckets have gone to other cores, {copied} of them to a standby",
            )
        self.moved += len(moved)

    def _next(self, bucket_map: BucketMap) -> BucketMap:
        has_replicas = self.plan.config.has_replicas
        bucket_map = bucket_map.with_standbys(
            [worker.port for worker in self.takers()] * has_replicas
        )
        return bucket_map._replace(serial=max(self.bucket_map.serial + 1, time.time_ns()))

    def _publish(
        self, bucket_map: BucketMap, transfer_batches: bytes = b"", told: Sequence[Worker] = ()
    ) -> None:
        """The workers first, so that they are ready for what the switches then send."""

        def tell(worker: Worker) -> bool:
            try:
                worker.client.set_bucket_map(bucket_map, transfer_batches)
            except Failure:
                worker.programmed = None
            return worker.is_ready

        ready = [worker for worker in self.workers.ready() if worker not in told]
        if not any([*on_each(ready, tell), *told]):
            raise Unreachable("no worker answers")
        self.bucket_map = bucket_map
        self.write_to_switches(bucket_map)
        for worker in sorted(self.workers.ready(), key=lambda w: w.port == bucket_map.kernel):
            if worker.stands_in != (wanted := worker.port == bucket_map.kernel != NO_SERVER):
                self._stand_in(worker, wanted)

    def _stand_in(self, worker: Worker, wanted: bool) -> None:
        with contextlib.suppress(Unreachable):
            for warning in worker.client.stand_in(is_wanted=wanted):
                self._tell("warning", f"{worker.label}: {warning}")
            worker.stands_in = wanted

    # Moves

    def move(self, moves: Mapping[int, CoreId]) -> None:
        """No packet is lost or passes another. After a failure, the buckets are where they were.

        The heirs hold a bucket's packets from when the switches send them there until they have its
        sessions. A marker tells the last owner that it has had all the earlier packets.
        """
        before, after = self.bucket_map, self._next(self.bucket_map.after(moves))
        if self.workers.wiring.is_local:
            self._publish(after)
            self.moved += len(moves)
            return
        by_port = {worker.port: worker for worker in self.workers.all}
        heirs = [by_port[port] for port in {owner.server for owner in moves.values()}]
        givers = [by_port[port] for port in {before.owners[bucket].server for bucket in moves}]

        def expect(heir: Worker) -> None:
            heir.client.expect(
                [(b, owner.core) for b, owner in moves.items() if owner.server == heir.port]
            )

        def give_up(giver: Worker) -> bytes:
            own = [
                (b, owner.server)
                for b, owner in moves.items()
                if before.owners[b].server == giver.port
            ]
            leaving = [(bucket, server) for bucket, server in own if server != giver.port]
            return giver.client.yield_buckets(leaving, waits=giver.is_heard is not False)

        deadline, transfer_batches = time.monotonic() + MOVE_SECONDS, b""
        try:
            on_each(heirs, expect)
            self.write_to_switches(after)
            transfer_batches = b"".join(on_each(givers, give_up))
            if time.monotonic() > deadline:
                raise Unreachable("a move of buckets took too long")
            on_each(heirs, lambda heir: heir.client.set_bucket_map(after, transfer_batches))
        except Failure:
            self.bucket_map, self._mended_for = before._replace(serial=after.serial), None
            self._publish(self._next(before), transfer_batches)
            raise
        self._publish(after, told=heirs)
        self.moved += len(moves)
