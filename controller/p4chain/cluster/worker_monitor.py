"""Watches the workers' health and load, on a thread of its own, and has buckets moved."""

from __future__ import annotations

import contextlib
import itertools
import threading
import time
from collections import Counter

from p4chain.base.errors import Unreachable
from p4chain.base.faults import as_failure
from p4chain.base.layout import MAX_BUCKETS
from p4chain.base.output import Tell
from p4chain.cluster.autoscaling import Balancer, Queue, Reception, holders
from p4chain.cluster.migration import Migrator
from p4chain.cluster.workers import Worker, on_each
from p4chain.compiler.bucket_map import CoreId
from p4chain.proto.workers_pb2 import Heartbeat

HEARTBEAT_SECONDS = 0.1
ROUND_SECONDS = 0.5
_HEARTBEATS_TO_RECOVER = 10
# A worker this busy may lose markers to a full queue.
_TOO_BUSY_TO_HEAR = 0.5
# Cores stand still while sessions move, so few go at a time.
_SESSIONS_PER_MOVE, _MOST_BUCKETS_PER_MOVE = 2048, 32


def _reception_of(worker: Worker, heartbeat: Heartbeat) -> Reception | None:
    if not heartbeat.HasField("reception"):
        return None
    own = heartbeat.reception
    pairs = zip(own.queue_cores, own.queue_packets, strict=True)
    queues = [Queue(CoreId(worker.port, core), packets) for core, packets in pairs]
    return Reception(own.movable, queues, own.rss_groups)


class WorkerMonitor:
    def __init__(self, migrator: Migrator, lock: threading.RLock, tell: Tell) -> None:
        """Whoever else calls the migrator holds `lock`."""
        self.balancer = Balancer(MAX_BUCKETS)
        self._migrator, self._workers = migrator, migrator.workers
        self._lock, self._tell = lock, tell
        self._balancing = threading.Lock()
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._work = [0] * MAX_BUCKETS
        self._reception: Reception | None = None  # a switch's own cores have one heartbeat a round
        self._busy = Counter[CoreId]()  # nanoseconds in this round
        self._round_start = time.monotonic()
        # For each worker, how many heartbeats in a row it has heard, or below 0, missed.
        self._streaks: dict[Worker, int] = {}

    def start(self) -> None:
        self._thread.start()

    def stop(self) -> None:
        self._stopping.set()
        if self._thread.is_alive():
            self._thread.join()

    def _run(self) -> None:
        trouble = ""
        # A switch's own cores have no links to watch.
        pause = ROUND_SECONDS if self._workers.wiring.is_local else HEARTBEAT_SECONDS
        while not self._stopping.wait(pause):
            try:
                self._step()
                trouble = ""
            except Exception as error:
                if trouble != (trouble := f"cannot move buckets: {as_failure(error)}"):
                    self._tell("trouble", trouble)
                self._stopping.wait(HEARTBEAT_SECONDS)

    def _step(self) -> None:
        workers = list(self._workers.ready())
        if self._workers.wiring.is_local and workers and workers[0].advert().cores == 1:
            return
        is_due = time.monotonic() >= self._round_start + ROUND_SECONDS
        if len(workers) > 1 or (is_due and workers and workers[0].advert().cores > 1):
            self._take_heartbeats(workers)
        with self._lock:
            self._migrator.mend()
            has_left = {o.server for o in self._migrator.owners} - {
                w.port for w in self._migrator.takers()
            }
            if is_due:
                self._end_round()
        if is_due or has_left:
            self.rebalance()

    def _take_heartbeats(self, workers: list[Worker]) -> None:
        def take(worker: Worker) -> tuple[Heartbeat, float] | None:
            with contextlib.suppress(Unreachable):
                return worker.client.heartbeat(), time.monotonic()
            return None

        heartbeats = {w: p for w, p in zip(workers, on_each(workers, take), strict=True) if p}
        most_links = max((heartbeat.links for heartbeat, _ in heartbeats.values()), default=0)
        for worker, (heartbeat, now) in heartbeats.items():
            seconds, worker.heartbeat_time = now - worker.heartbeat_time, now
            before, worker.heartbeat = worker.heartbeat, heartbeat
            if before is None:
                self._streaks[worker] = 0
                continue
            self._work = [sum(pair) for pair in zip(self._work, heartbeat.work, strict=True)]
            self._reception = _reception_of(worker, heartbeat)
            pairs = zip(heartbeat.busy_nanoseconds, before.busy_nanoseconds, strict=False)
            spent = [max(0, now - earlier) for now, earlier in pairs]
            self._busy.update({CoreId(worker.port, core): own for core, own in enumerate(spent)})
            is_busy = max(spent) / 1e9 > _TOO_BUSY_TO_HEAR * seconds
            if most_links and (heartbeat.links == most_links or not is_busy):
                self._judge(worker, hears=heartbeat.links == most_links)

    def _judge(self, worker: Worker, *, hears: bool) -> None:
        """Only against the others, since if none hears, the fault is the switch's."""
        streak = self._streaks.get(worker, 0)
        self._streaks[worker] = streak = max(streak, 0) + 1 if hears else min(streak, 0) - 1
        if hears and (worker.is_heard is None or streak >= _HEARTBEATS_TO_RECOVER):
            if worker.is_heard is False:
                self._tell("repair", f"the link to {worker.label} works again")
            worker.is_heard = True
        elif -streak * HEARTBEAT_SECONDS >= self._workers.timeout and worker.is_heard is not False:
            worker.is_heard = False
            fault = self._workers.link_fault(
                worker, hears_short_frames=bool(worker.heartbeat and worker.heartbeat.short_links)
            )
            self._tell("trouble", f"{fault}\n  it gets no buckets until then")

    def _end_round(self) -> None:
        now, migrator = time.monotonic(), self._migrator
        busy = {core: spent / 1e9 / (now - self._round_start) for core, spent in self._busy.items()}
        # The cores do not see what the elements do for them.
        if not migrator.plan.uses_elements:
            self.balancer.observe(
                migrator.owners, migrator.claims(), self._work, busy, self._reception
            )
        self._work, self._busy, self._round_start = [0] * MAX_BUCKETS, Counter(), now

    def rebalance(self) -> None:
        """Any thread may call it. The lock is free between moves, so that failures come first."""
        migrator = self._migrator
        with self._balancing:
            with self._lock:
                migrator.mend()
                plan, cores, owners = migrator.plan, migrator.cores(), migrator.owners
                ready = {worker.port for worker in self._workers.ready()}
                if not migrator.switches.is_connected or not ready >= {
                    core.server for core in owners
                }:
                    return
                now, distances = time.monotonic(), self._workers.distances()
                moves = self.balancer.moves(owners, migrator.claims(), cores, now, distances)
                before, bucket_map, left = self._counts(), migrator.bucket_map, iter(moves.items())
            while part := dict(itertools.islice(left, self._buckets_per_move())):
                with self._lock:
                    migrator.mend()
                    if (
                        self._stopping.is_set()
                        or migrator.plan is not plan
                        or migrator.bucket_map.owners != bucket_map.owners
                    ):
                        return
                    migrator.move(part)
                    bucket_map = migrator.bucket_map
            if moves:
                self._tell_of(len(moves), before)

    def _buckets_per_move(self) -> int:
        heartbeats = (worker.heartbeat for worker in self._workers.ready())
        each = sum(sum(heartbeat.sessions) for heartbeat in heartbeats if heartbeat) / len(
            self._migrator.owners
        )
        return max(1, min(_MOST_BUCKETS_PER_MOVE, int(_SESSIONS_PER_MOVE / max(each, 1))))

    def _counts(self) -> Counter[str]:
        return Counter(holders(self._migrator.owners, self._migrator.claims()).values())

    def _tell_of(self, moved: int, before: Counter[str]) -> None:
        changes = "".join(
            f"; {f'chain {name}' if name else 'the chains'} now on {count} core{'s' * (count != 1)}"
            for name, count in self._counts().items()
            if count != before[name]
        )
        self._tell("balance", f"moved {moved} bucket{'s' * (moved != 1)}{changes}")
