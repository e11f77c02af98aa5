"""Puts the configuration in force on a deployment, changes it, and goes back."""

from __future__ import annotations

import contextlib
import threading
import time
from collections.abc import Callable
from typing import NamedTuple, TypeVar

from p4chain.base.collector import without_collections
from p4chain.base.errors import Conflict, Failure, InputError, Notice, Unreachable
from p4chain.base.output import timestamp
from p4chain.cluster.migration import Wishes
from p4chain.cluster.worker_monitor import WorkerMonitor
from p4chain.compiler.proof import prove
from p4chain.config.chains import Config
from p4chain.config.source import Source
from p4chain.config.target import Target
from p4chain.deploy.deployment import Deployment
from p4chain.deploy.desired_state import DesiredState, class_entries
from p4chain.deploy.reconciler import Reconciler
from p4chain.functions.runtime import Runtime
from p4chain.p4rt.encoding import Encoder
from p4chain.pipeline.traffic import Tallies, Tally
from p4chain.service.chain_file import Freshness, conflict, staying
from p4chain.service.events import Events
from p4chain.service.ineffective import ineffective_settings
from p4chain.service.revisions import Current as Current
from p4chain.service.revisions import Revisions, Trial, own_user
from p4chain.service.runtimes import make_runtimes, prepare_all
from p4chain.service.store import AnyStore, Revision
from p4chain.workers.reports import alert_record

# Each call to a data plane costs CPU, even when it has nothing to tell.
_QUIET_LOOK_SECONDS = 0.9

R = TypeVar("R", bound=Runtime)
Edit = Callable[[Source], Source]


class Stale(Conflict):
    """The writer has not seen the latest revision."""


class Request(NamedTuple):
    edit: Edit
    origin: str
    expected: frozenset[int] | None = None  # the revisions that it may follow
    trial_seconds: float = 0
    repeats: int = 0  # of a rollback, the revision that it goes back to
    is_file: bool = False  # the controller's own
    author: str = ""


class Outcome(NamedTuple):
    before: Current
    after: Current
    states: tuple[DesiredState, DesiredState]
    ineffective: tuple[Notice, ...] = ()


class _Attachment(NamedTuple):
    reconciler: Reconciler
    worker_monitor: WorkerMonitor
    runtimes: list[Runtime]


class Controller:
    """Any thread may call it."""

    def __init__(
        self,
        store: AnyStore,
        target: Target,
        events: Events,
        file: Source | None,
        adapt: Callable[[Config], Config] = lambda config: config,
        *,
        replaces: bool = False,
    ) -> None:
        """Compiles, and touches neither the store's revisions nor a switch.

        If it `replaces`, the file holds whatever the store has.
        """
        self.store = store
        self.target = target
        self.events = events
        self.started = time.time()
        self._changing = threading.RLock()
        self._attachment: _Attachment | None = None
        self._next_look, self._has_alerts = 0.0, False
        self._saved_retired: dict[str, list[int]] = {}
        self._store_fault = ""
        self._revisions = Revisions(store, target, events, file, adapt, replaces=replaces)

    @property
    def current(self) -> Current:
        return self._revisions.current

    @property
    def trial(self) -> Trial | None:
        return self._revisions.trial

    def catch_up(self) -> None:
        """With what another controller has stored. Call it only while it is not attached."""
        with self._changing:
            self._revisions.catch_up()

    # The deployment

    @property
    def _attached(self) -> _Attachment:
        if attachment := self._attachment:
            return attachment
        if (election := self.store.election) and not election.is_leader:
            raise election.refusal()
        raise Unreachable("the data plane is not up yet", "see p4chain status")

    @property
    def reconciler(self) -> Reconciler:
        return self._attached.reconciler

    @property
    def worker_monitor(self) -> WorkerMonitor:
        return self._attached.worker_monitor

    @property
    def runtimes(self) -> list[Runtime]:
        return self._attached.runtimes

    def runtime(self, kind: type[R]) -> R:
        return next(own for own in self.runtimes if isinstance(own, kind))

    @property
    def is_attached(self) -> bool:
        return self._attachment is not None

    def encode_ahead(self) -> None:
        """Does a part of `attach` that needs no deployment."""
        with self._changing, without_collections():
            class_entries(self.current.plan, Encoder(self.target.build.p4info))

    def attach(self, deployment: Deployment) -> int:
        """Brings the deployment to the current plan. Gives how many updates the switch took."""
        with self._changing, without_collections():
            with contextlib.suppress(InputError):  # `tend` then tells of it
                self._skip_unconfirmed_trial()
            _, source, plan = self.current
            self._saved_retired = self.store.note("retired") or {}
            retired = Tallies({name: Tally(*pair) for name, pair in self._saved_retired.items()})
            wishes = Wishes(**self.store.note("wishes") or {})
            reconciler = Reconciler(deployment, plan, self.events.tell, retired, wishes)
            runtimes = make_runtimes(reconciler, self.store, self._changing)
            monitor = WorkerMonitor(reconciler.migrator, reconciler.lock, self.events.tell)
            attachment = _Attachment(reconciler, monitor, runtimes)
            reconciler.updates = prepare_all(runtimes, plan.config.functions)
            written = reconciler.connect()
            self._attachment = attachment
            attachment.worker_monitor.start()
            self._store_the_rest()
            for runtime in runtimes:
                runtime.commit()
            self._warn(ineffective_settings(source, plan, reconciler))
            return written

    def detach(self, *, withdraws: bool) -> None:
        with self._changing:
            attachment, self._attachment = self._attachment, None
            if attachment is not None:
                attachment.worker_monitor.stop()
                for runtime in attachment.runtimes:
                    runtime.close()
                if withdraws:
                    attachment.reconciler.withdraw()
                else:
                    attachment.reconciler.hand_back()
                attachment.reconciler.settle()
                attachment.reconciler.disconnect()

    def tend(self) -> None:
        """Call it a few times a second."""
        reconciler, _, runtimes = self._attached
        reconciler.tend()
        if self._is_trial_over() and reconciler.switch is not None:
            self._end_unconfirmed_trial()
        if time.monotonic() >= self._next_look:
            self._next_look = time.monotonic() + _QUIET_LOOK_SECONDS
            for runtime in runtimes:
                runtime.tend()
            self._has_alerts = True
            if self._store_fault:
                self._store_the_rest()
        if self._has_alerts:
            self._has_alerts = self._tell_alerts()
        with reconciler.lock:
            retired = {name: list(tally) for name, tally in reconciler.retired.items()}
        if retired != self._saved_retired:
            self._saved_retired = retired
            with contextlib.suppress(Failure):  # they are only counts
                self.store.set_notes(retired=retired)

    def _store_the_rest(self) -> None:
        with self._changing:
            try:
                self._revisions.store_the_rest()
                self._store_fault = ""
            except Failure as failure:
                self._tell_unstored(failure)

    def _tell_unstored(self, failure: Failure) -> Failure:
        number = self.current.revision.number
        cause = f"revision {number} is live, but a restart may undo it: {failure.cause}"
        told = Failure(cause, failure.fix, failure.where)
        if cause != self._store_fault:
            self.events.tell("error", str(told))
        self._store_fault = cause
        return told

    def _warn(self, notices: tuple[Notice, ...]) -> None:
        for notice in notices:
            self.events.tell("warning", str(notice))

    def _tell_alerts(self) -> bool:
        alerts = self.reconciler.alerts()
        for plan, alert in alerts:
            record = alert_record(plan.config, alert, alert.cause)
            self.events.tell("alert", record["alert"]["signature"], alert=record)
        return bool(alerts)

    # Changes

    def rehearse(self, request: Request) -> Outcome:
        with self._changing, without_collections():
            outcome = self._compile(self._edited(request))
            prove(outcome.after.plan)
            return outcome

    def apply(self, request: Request) -> Outcome:
        """When it returns, the change is live and stored. If it fails, nothing has changed.

        Only a rollback stays live when the store does not take it.
        """
        with self._changing, without_collections():
            if self.trial and not request.repeats:
                cause = f"revision {self.current.revision.number} is waiting to be confirmed"
                raise Conflict(cause, "run 'p4chain confirm' or 'p4chain rollback' first")
            source, chain_file = self._edited(request), self._revisions.chain_file
            try:
                outcome = self._compile(source)
            except InputError:
                if request.is_file or chain_file.is_ours(source):
                    chain_file.note_refusal(source)
                raise
            before, after, states, _ = outcome
            if after.source == before.source:
                self._revisions.settle(is_file=request.is_file)
                return outcome._replace(after=before, states=(states[0], states[0]))
            if not request.repeats:
                # Undoing it would not bring back the sessions that it has ended.
                self._revisions.store_the_rest()
                self.store.check_room(after.source)
            try:
                self._put_in_force(states[1], lambda: prove(after.plan))
            except Failure as failure:
                self.events.tell("error", f"a change was undone: {failure}")
                raise
            self._record(request, after, undo=states[0])
            return outcome._replace(after=self.current)

    def _record(self, request: Request, after: Current, undo: DesiredState | None = None) -> None:
        deadline, fault = time.time() + request.trial_seconds, None
        trial = Trial(self.current.revision.number, deadline) if request.trial_seconds else None
        after = after._replace(revision=Revision(0, 0, request.origin, request.author))
        try:
            self._revisions.add(after, trial, repeats=request.repeats, is_file=request.is_file)
        except Failure as failure:
            if undo and not request.repeats:
                self.events.tell("error", f"a change was undone: {failure}")
                self._put_in_force(undo, lambda: None)
                raise
            fault = failure
        number, by = self.current.revision.number, f", by {request.author}" * bool(request.author)
        until = f", on trial until {timestamp(deadline)}" if trial else ""
        news = f"revision {number} is live: {request.origin}{by}{until}"
        self.events.tell("change", news, revision=number, author=request.author)
        if fault:
            raise self._tell_unstored(fault)

    def reload(self, file: Source) -> Outcome:
        """Takes up the file that it was started with, unless that would undo another change."""
        with self._changing:
            revisions, desired = self._revisions, self.reconciler.desired
            revision, source, plan = current = self.current
            freshness = revisions.chain_file.judge(file, source)
            if freshness is Freshness.CONFLICTING:
                revisions.chain_file.note_refusal(file)
                raise conflict(file, revision)
            if freshness is Freshness.NEW:
                origin = "the file, on SIGHUP"
                outcome = self.apply(
                    Request(lambda _: file, origin, is_file=True, author=own_user())
                )
                self._warn(outcome.ineffective)
                return outcome
            if freshness is Freshness.OLD:
                self.store.set_notes(**revisions.chain_file.notes_when_seen(file))
                self.events.tell("warning", staying(file, "is not new", revision))
            else:
                self.store.set_notes(**revisions.file_notes(file, revision.number, self.trial))
            self._warn(ineffective := ineffective_settings(source, plan, self.reconciler))
            return Outcome(current, current, (desired, desired), ineffective)

    def _edited(self, request: Request) -> Source:
        self._attached  # noqa: B018  # one that stands by says so first
        revision, source, _ = self.current
        if request.expected is not None and revision.number not in request.expected:
            cause = f"the configuration has changed: it is now revision {revision.number}"
            raise Stale(cause, "read it again, and repeat your change on that")
        return request.edit(source)

    def _compile(self, source: Source) -> Outcome:
        before, reconciler = self.current, self.reconciler
        source, plan = self._revisions.planner.following(source, before.plan)
        states = reconciler.desired, DesiredState(plan, reconciler.deployment, reconciler.encoder)
        after = Current(before.revision, source, plan)
        return Outcome(before, after, states, ineffective_settings(source, plan, reconciler))

    def _put_in_force(self, desired: DesiredState, meanwhile: Callable[[], None]) -> None:
        reconciler, _, runtimes = self._attached
        for runtime in runtimes:
            runtime.before_change()
        with reconciler.lock:
            updates = prepare_all(runtimes, desired.plan.config.functions)
            reconciler.change(desired, updates, meanwhile)
        for runtime in runtimes:
            runtime.commit()

    # Trials and rollbacks

    def confirm(self, author: str = "") -> None:
        with self._changing:
            if self.trial is None:
                raise Conflict("no change is waiting to be confirmed", "see the history")
            self._revisions.settle()
            number = self.current.revision.number
            news = f"revision {number} is confirmed" + (f", by {author}" if author else "")
            self.events.tell("change", news, revision=number, author=author)

    def going_back(self, number: int | None, why: str = "") -> Request:
        """To that revision, or else to the one before the current. It makes a new revision."""
        number = self.current.revision.number - 1 if number is None else number
        source = self._revisions.source(number)
        return Request(lambda _: source, f"back to revision {number}{why}", repeats=number)

    def _is_trial_over(self) -> bool:
        trial = self.trial
        return trial is not None and time.time() >= trial.deadline

    def _ending(self, trial: Trial) -> Request:
        return self.going_back(trial.fallback, ", as nobody confirmed")

    def _end_unconfirmed_trial(self) -> None:
        with self._changing:
            if self.trial and self._is_trial_over():
                try:
                    self.apply(self._ending(self.trial))
                except Failure as failure:
                    if trial := self.trial:
                        self.events.tell("error", f"cannot roll back yet: {failure}")
                        self._revisions.trial = trial._replace(deadline=time.time() + 5)

    def _skip_unconfirmed_trial(self) -> None:
        """One whose time ran out while nothing was attached must not go live again."""
        revision, source, plan = self.current
        # A clock that a reboot has set back would keep it on trial until it had caught up.
        if self.trial and (self._is_trial_over() or time.time() < revision.time - 60):
            request = self._ending(self.trial)
            source, plan = self._revisions.planner.following(request.edit(source), plan)
            prove(plan)
            with contextlib.suppress(Failure):  # it has been told
                self._record(request, Current(revision, source, plan))
