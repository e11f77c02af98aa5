"""Keeps a deployment's switches and workers at one plan, and moves them to the next without a loss.

The pipeline changes first. It then spares every packet of the sessions that will go on, and a
worker that has yet to change classifies what it gets by itself, wholly under the old plan.
"""

from __future__ import annotations

import contextlib
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence

from google.protobuf.message import Message

from p4chain.base.endpoints import GrpcEndpoint
from p4chain.base.errors import Failure, Unreachable
from p4chain.base.output import Tell
from p4chain.cluster.migration import Migrator, Wishes
from p4chain.cluster.workers import Worker
from p4chain.compiler.plan import Plan
from p4chain.deploy.deployment import Deployment
from p4chain.deploy.desired_state import DesiredState
from p4chain.deploy.switch_programmer import SwitchProgrammer
from p4chain.deploy.switches import answers, await_any_switch
from p4chain.deploy.troubles import Troubles
from p4chain.deploy.worker_programmer import WorkerProgrammer, commit, staging
from p4chain.functions.runtime import Updates
from p4chain.match.ternary import Match
from p4chain.p4rt.encoding import EncodedEntry, Encoder
from p4chain.p4rt.switch_client import SwitchClient
from p4chain.pipeline.traffic import Event, Statistics, Tallies
from p4chain.proto.workers_pb2 import Report
from p4chain.workers import counters
from p4chain.workers.port_watch import PortWatch
from p4chain.workers.protocol import ConfigVersion, advert_text

GENERATIONS = 256
_SWITCH_CHECK_SECONDS, _OWN_SWITCH_CHECK_SECONDS = 0.5, 2
_PORT_CHECK_SECONDS = 0.5


class Reconciler:
    """Any thread may call it."""

    def __init__(
        self,
        deployment: Deployment,
        plan: Plan,
        tell: Tell,
        retired: Tallies[str] | None = None,
        wishes: Wishes | None = None,
    ) -> None:
        self.deployment, self.workers = deployment, deployment.workers
        self.tell = tell
        self.lock = threading.RLock()
        self.encoder = Encoder(deployment.target.build.p4info)
        self.desired = DesiredState(plan, deployment, self.encoder)
        self.updates: Updates = {}
        self.retired = retired or Tallies[str]()  # see counters.gather
        # The plans by generation, for what the workers tell of after a change.
        self.recent: dict[int, Plan] = {}
        self.ports = PortWatch(tell)
        self._switch_side = SwitchProgrammer(deployment, self.encoder, tell, self.retired)
        self.switches, self.cache = self._switch_side.switches, self._switch_side.cache
        self.migrator = Migrator(self.workers, self._switch_side, plan, wishes or Wishes(), tell)
        self._worker_side = WorkerProgrammer(self.workers, self.migrator)
        self._troubles = Troubles(tell)
        self._next_switch_check = self._next_port_check = 0.0

    @property
    def plan(self) -> Plan:
        return self.desired.plan

    @property
    def generation(self) -> int:
        return self._switch_side.generation

    @property
    def switch(self) -> SwitchClient | None:
        """One that is connected."""
        return next((session.client for session in self.switches.sessions.values()), None)

    @contextlib.contextmanager
    def at_rest(self) -> Iterator[None]:
        """With no change under way."""
        with self.lock:
            self._switch_side.come_to_rest()
            yield

    def bucket_entries(self, plan: Plan) -> set[EncodedEntry]:
        migrator = self.migrator
        return self._switch_side.bucket_entries(plan, migrator.bucket_map, migrator.admitted())

    # Starting and repairing

    def connect(self) -> int:
        """Reads what is there, and repairs what differs. Gives how many updates that took."""
        with self.lock:
            self.disconnect()
            written = self._take_in(await_any_switch(self.deployment))
            self._look_at_ports()
            return written

    def disconnect(self) -> None:
        with self.lock:
            self._switch_side.disconnect()

    def _take_in(self, endpoints: Sequence[GrpcEndpoint]) -> int:
        self.settle()
        versions = self._worker_side.survey(self.desired)
        # Entries and counts are of no use without the workers that they were for.
        is_new = bool(versions) and not any(map(self.desired.fits_setup, versions.values()))
        try:
            for endpoint in endpoints:
                self.switches.connect(endpoint, afresh=is_new)
            self._repair(versions)
        except BaseException:
            self.switches.disconnect(*endpoints)
            raise
        return sum(s.client.written for e, s in self.switches.sessions.items() if e in endpoints)

    def _repair(self, versions: dict[Worker, ConfigVersion]) -> None:
        desired, switch_side = self.desired, self._switch_side
        closed, generations, is_current = switch_side.survey(desired)
        are_all_closed = not generations
        switch_side.keep_counts(self.plan, closed, are_all=are_all_closed)
        in_use = {v.generation for v in versions.values() if v.generation is not None}
        switch_side.generation = min(generations or in_use, default=0)
        generation = self.generation if is_current else self._unused(in_use | generations)
        openers = switch_side.fill(closed, desired)
        for worker, version in versions.items():
            if is_current or not desired.fits_setup(version):
                self._worker_side.program(worker, version, desired, generation, self.updates)
            worker.note_programmed(worker.connection())
        self.cache.learn_next_hops(self.plan)
        if is_current:
            self.cache.write_next_hops(self.plan)  # before a port opens
        self.migrator.mend()
        self.migrator.write_to_switches(self.migrator.bucket_map)
        self._worker_side.start()
        # The customers' ports open last, once every worker's link is known to be good.
        if are_all_closed:
            self.workers.test_links()
        self.switches.on_each(lambda session: session.tables.add(openers), closed)
        if not is_current:
            self._move_to(desired, self.updates, generation)
            self.settle()
            self.cache.write_next_hops(self.plan)
        self.cache.catch_up()
        self.recent[self.generation] = self.plan

    def _unused(self, in_use: set[int]) -> int:
        later = ((self.generation + step) % GENERATIONS for step in range(1, GENERATIONS))
        return next(generation for generation in later if generation not in in_use)

    def tend(self) -> None:
        """Call it a few times a second. It programs whatever has come back."""
        if time.monotonic() >= self._next_switch_check:
            for endpoint in self.deployment.switch.endpoints:
                self._tend_switch(endpoint)
            is_own = self.workers.wiring.is_local and self.switch is not None
            pause = _OWN_SWITCH_CHECK_SECONDS if is_own else _SWITCH_CHECK_SECONDS
            self._next_switch_check = time.monotonic() + pause
        with self.lock:
            self._switch_side.tend(self.plan)
            known = set(self.workers.all)
            self.workers.welcome()
            for worker in (worker for worker in self.workers.all if not worker.is_ready):
                self._tend_worker(worker, is_new=worker not in known)
            if time.monotonic() >= self._next_port_check:
                self._look_at_ports()

    def _look_at_ports(self) -> None:
        self._next_port_check = time.monotonic() + _PORT_CHECK_SECONDS
        if self.deployment.switch.has_local_ports:
            self.workers.ask_each(lambda client: self.ports.update(client.ports()))

    def _tend_worker(self, worker: Worker, *, is_new: bool) -> None:
        if not is_new:
            self._troubles.note(worker, f"{worker.label} has gone")
        try:
            if worker.connection() is not None:
                version, desired = worker.client.config_version(), self.desired
                self._worker_side.program(worker, version, desired, self.generation, self.updates)
                self.migrator.note_return()
                self.migrator.mend()
                self._worker_side.start()
                news = (
                    f"Worker {advert_text(worker.advert())}"
                    if is_new
                    else f"{worker.label} is back"
                )
                self._troubles.note_repair(worker, news)
        except Failure as failure:
            self._troubles.note_failed_repair(worker, failure)

    def _tend_switch(self, endpoint: GrpcEndpoint) -> None:
        """A switch that is cut off takes long to fail, so it is asked without the lock first."""
        if self._switch_side.is_sound(endpoint):
            return
        with self.lock:
            if self._switch_side.is_sound(endpoint):
                return
            if (session := self.switches.sessions.get(endpoint)) and session.client.is_outranked:
                self._troubles.note(endpoint, "another controller has taken the switch over")
                return
            self._switch_side.disconnect(endpoint)
            self.deployment.check()
            self._troubles.note(endpoint, f"the switch at {endpoint.address} has gone")
        try:
            if answers(endpoint):
                with self.lock:
                    written = self._take_in([endpoint])
                news = f"the switch is back, and took {written:,} updates"
                self._troubles.note_repair(endpoint, news)
        except Unreachable:
            pass
        except Failure as failure:
            self._troubles.note_failed_repair(endpoint, failure)

    # Changing

    def change(
        self, desired: DesiredState, updates: Updates, meanwhile: Callable[[], None] = lambda: None
    ) -> None:
        """The new plan is live when it returns. If it fails, the old one is.

        `meanwhile` runs while the workers get ready, and can stop the change by failing.
        """
        self.deployment.require_answer()
        with self.at_rest():
            # Or the change would be acknowledged before a silent one that is back had it.
            for worker in self.workers.all if self.deployment.switch.process else ():
                if not worker.is_ready:
                    self._tend_worker(worker, is_new=False)
            try:
                self._move_to(desired, updates, self._unused(set()), meanwhile)
            except BaseException:
                self._undo()
                raise

    def _undo(self) -> None:
        try:
            self.switches.on_each(lambda session: session.tables.read_back())
            self._repair(self._worker_side.survey(self.desired))
        except Exception:
            self.disconnect()  # and repair it when it is back

    def _move_to(
        self,
        desired: DesiredState,
        updates: Updates,
        generation: int,
        meanwhile: Callable[[], None] = lambda: None,
    ) -> None:
        workers, plan = list(self.workers.ready()), desired.plan
        with staging(workers, desired, generation, updates):
            meanwhile()
            self._switch_side.prepare(self.plan, desired, self.bucket_entries(plan), generation)
            if self.desired.common.steering.key != desired.common.steering.key:
                self.cache.recall()  # since sessions may change their buckets
            self.cache.before_change(self.plan, plan)
        self._switch_side.flip(generation)
        self.recent = dict([*self.recent.items()][-3:]) | {generation: plan}
        self.cache.after_change()
        commit(workers, self.desired, desired)
        self._switch_side.note_change(self.plan, plan)
        self.desired, self.updates, self.migrator.plan = desired, updates, plan
        for endpoint in self.switches.away:
            news = f"the switch at {endpoint.address} is away, and has missed a change"
            self.tell("warning", news)

    def settle(self) -> None:
        """Clears away what the last change left."""
        with self.lock:
            self._switch_side.settle()

    def divert(self, matches: Iterable[Match]) -> None:
        """Sends these packets to the cores, in place of those of the last call."""
        with self.lock:
            self._switch_side.divert(matches)

    def update_function(self, function: int, options: Message) -> None:
        with self.lock:
            self.updates[function] = options
            self.workers.ask_each(lambda client: client.update_function(function, options))

    def hand_back(self) -> None:
        """Leaves the workers their sessions, whose counts only a controller can bring them."""
        with contextlib.suppress(Failure), self.lock:
            self.settle()
            self.cache.recall()

    def withdraw(self) -> None:
        """Leaves a switch that drops everything, and workers that wait for a controller."""
        with contextlib.suppress(Failure), self.lock:
            self._switch_side.close_ports()
        for worker in self.workers.all:
            with contextlib.suppress(Failure):
                worker.client.stop()

    # Looking

    def entry_counts(self) -> Counter[str]:
        """By table."""
        with self.lock:
            flows = self.cache.flows
            others = self.bucket_entries(self.plan) | self.cache.next_hops.entries(self.plan)
            others.update(() if flows is None else flows.entries)
            return self.desired.entry_counts + Counter(entry.table for entry in others)

    def reports(self, *, groups: bool) -> list[Report]:
        with self.lock:
            self.cache.catch_up(counts=True)
            return [report for w in self.workers.all if (report := w.report(groups=groups))]

    def statistics(self, *, groups: bool = True) -> Statistics:
        with self.lock:
            self.settle()
            reports = self.reports(groups=groups)
            return counters.gather(self.plan, self.switches, reports, self.retired)

    def consult(self, function: int, question: Message) -> list[bytes]:
        with self.lock:
            found = self.workers.ask_each(lambda client: client.consult(function, question))
        return [answer for own in found for answer in own]

    def alerts(self) -> list[tuple[Plan, Event]]:
        """Each with the plan that gave it."""
        with self.lock:
            found = self.workers.ask_each(lambda client: client.alerts())
            alerts = sorted((a for own in found for a in own), key=lambda alert: alert.cause)
            return [(self.recent[a.generation], a) for a in alerts if a.generation in self.recent]
