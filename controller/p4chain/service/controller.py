"""The configuration in force: starting with it, changing it, and going back."""

from __future__ import annotations

import contextlib
import os
import pwd
import secrets
import threading
import time
from collections.abc import Callable
from typing import NamedTuple

from p4chain.collector import without_collections
from p4chain.compiler.fit import fitted_plan
from p4chain.compiler.numbering import Numbering
from p4chain.compiler.plan import Plan, renumbered
from p4chain.compiler.proof import prove
from p4chain.config.chains import Config
from p4chain.config.source import Source
from p4chain.config.target import Target
from p4chain.elastic.dealer import Wishes
from p4chain.elastic.steward import Steward
from p4chain.errors import Conflict, Failure, InputError, Unreachable
from p4chain.reports import alert_record
from p4chain.runtime.blueprint import Blueprint, class_rows
from p4chain.runtime.encoding import Encoder
from p4chain.runtime.health import Backends, Check
from p4chain.runtime.reconciler import Reconciler
from p4chain.runtime.site import Site
from p4chain.service.balancers import Balancers, updates_for
from p4chain.service.events import Events, timestamp
from p4chain.service.monitors import Monitors
from p4chain.service.store import AnyStore, Revision
from p4chain.traffic import Tallies, Tally

# Each call to a data plane costs CPU, even when it has nothing to tell.
_QUIET_LOOK_SECONDS = 0.9

Edit = Callable[[Source], Source]


class Stale(Conflict):
    """The writer has not seen the latest revision."""


class Current(NamedTuple):
    revision: Revision
    source: Source
    plan: Plan


class Trial(NamedTuple):
    """A change that is undone unless it is confirmed."""

    fallback: int
    deadline: float


class Request(NamedTuple):
    edit: Edit
    origin: str
    expected: frozenset[int] | None = None  # the revisions that it may follow
    trial_seconds: float = 0
    ends_trial: bool = False
    notes: dict[str, object] | None = None
    author: str = ""


class Outcome(NamedTuple):
    before: Current
    after: Current
    blueprints: tuple[Blueprint, Blueprint]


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
        self.balancers = Balancers(self._is_healthy, self._publish)
        self._adapt = adapt
        self._changing = threading.RLock()
        self._reconciler: Reconciler | None = None
        self._steward: Steward | None = None
        self._monitors: Monitors | None = None
        self._next_look, self._has_alerts = 0.0, False
        self._file, self._replaces = file, replaces
        self._load()

    def _load(self) -> None:
        self._loaded_number = self.store.latest_number()
        # A secret seed keeps outsiders from aiming at one bucket or guessing NAT ports.
        self._seed: int = self.store.note("seed") or secrets.randbits(64)
        self._read_notes()
        self._unsaved: dict[str, object] | None = None
        with without_collections():
            self.current = self._first_configuration(self._file)

    def _read_notes(self) -> None:
        self.trial = (trial := self.store.note("trial")) and Trial(*trial)
        self._saved_retired = self.store.note("retired") or {}

    def catch_up(self) -> None:
        """With what another controller has stored. Call it only while it is not attached."""
        with self._changing:
            if self.store.latest_number() != self._loaded_number:
                self._file = self._file if self._replaces else None
                try:
                    self._load()
                except BaseException:
                    self._loaded_number = 0
                    raise
            elif self._unsaved is None:
                self._read_notes()

    def _is_news(self, file: Source) -> bool:
        """Controllers that share a store each have a file, so there none is news by itself."""
        return self._replaces or not (self.store.election or file.digest == self.store.note("file"))

    def _first_configuration(self, file: Source | None) -> Current:
        """The store's, unless the file has been edited since it was last read."""
        latest = next(iter(self.store.history()), None)
        if latest is not None and (file is None or not self._is_news(file)):
            source = self.store.source(latest.number)
            if file is not None and file.digest != source.digest:
                why = "only fills an empty store" if self.store.election else "is unchanged"
                self.events.tell(
                    "warning",
                    f"{file.name} {why}, so revision {latest.number} ({latest.origin}) "
                    f"stays in force; to go back to the file, run: p4chain apply {file.name}",
                )
            return Current(latest, source, self._stored_plan(source))
        if file is None:
            raise InputError("the state holds no configuration yet", "name a chain file")
        previous = None
        if latest is not None:
            # Starting from it keeps the entries of unchanged rules, which may still be in a switch.
            with contextlib.suppress(InputError):
                previous = self._stored_plan(self.store.source(latest.number), is_proved=False)
        config, file = self._parse(file, previous)
        is_sequel = previous is not None and not _port_change(previous.config, config)
        prove(plan := fitted_plan(config, self.target, self._seed, previous if is_sequel else None))
        self._unsaved, self.trial = {"file": file.digest, "seed": self._seed, "trial": None}, None
        return Current(Revision(0, time.time(), "the file, at the start", _own_user()), file, plan)

    def _parse(self, source: Source, previous: Plan | None) -> tuple[Config, Source]:
        config, trimmed = source.parse(self.target.fields, previous.config if previous else None)
        return self._adapt(config), trimmed

    def _stored_plan(self, source: Source, *, is_proved: bool = True) -> Plan:
        ids, priorities, buckets = self.store.note("numbering")
        plan = fitted_plan(self._parse(source, None)[0], self.target, self._seed)
        plan = renumbered(plan, Numbering(ids, priorities), buckets)
        if is_proved:
            prove(plan)
        return plan

    def _save(
        self, source: Source, plan: Plan, origin: str, author: str, notes: dict[str, object]
    ) -> Current:
        numbering = [*plan.numbering, plan.steering.buckets]
        revision = self.store.add(source, origin, notes | {"numbering": numbering}, author)
        self._loaded_number, self._file = revision.number, None
        return Current(revision, source, plan)

    # The site

    @property
    def reconciler(self) -> Reconciler:
        if self._reconciler is None:
            raise self._not_attached()
        return self._reconciler

    @property
    def steward(self) -> Steward:
        if self._steward is None:
            raise self._not_attached()
        return self._steward

    @property
    def monitors(self) -> Monitors:
        if self._monitors is None:
            raise self._not_attached()
        return self._monitors

    def _not_attached(self) -> Unreachable:
        if (election := self.store.election) and not election.is_leader:
            return election.refusal()
        return Unreachable("the data plane is not up yet", "see p4chain status")

    @property
    def is_attached(self) -> bool:
        return self._reconciler is not None

    def encode_ahead(self) -> None:
        """Does a part of `attach` that needs no site."""
        with self._changing, without_collections():
            class_rows(self.current.plan, Encoder(self.target.build.p4info))

    def attach(self, site: Site) -> int:
        """Brings the site to the current plan. Gives how many updates the switch took."""
        with self._changing, without_collections():
            retired = Tallies({name: Tally(*pair) for name, pair in self._saved_retired.items()})
            wishes = Wishes(**self.store.note("wishes") or {})
            reconciler = Reconciler(site, self.current.plan, self.events.tell, retired, wishes)
            groups = self.balancers.successors(self.current.plan.config)
            reconciler.updates = updates_for(groups)
            written = reconciler.connect()
            self._reconciler, self._steward = reconciler, Steward(reconciler)
            self._steward.start()
            self._monitors = Monitors(reconciler)
            if self._unsaved is not None:
                revision, source, plan = self.current
                self.current = self._save(
                    source, plan, revision.origin, revision.author, self._unsaved
                )
                self._unsaved = None
            self.balancers.watch(groups)
            return written

    def detach(self, *, withdraws: bool) -> None:
        with self._changing:
            reconciler, self._reconciler = self._reconciler, None
            self.balancers.watch({})
            if self._steward is not None:
                self._steward.stop()
            if self._monitors is not None:
                self._monitors.close()
            self._steward = self._monitors = None
            if reconciler is not None:
                if withdraws:
                    reconciler.withdraw()
                reconciler.settle()
                reconciler.disconnect()

    def tend(self) -> None:
        """Call it a few times a second."""
        reconciler = self.reconciler
        reconciler.tend()
        if time.monotonic() >= self._next_look:
            self._next_look = time.monotonic() + _QUIET_LOOK_SECONDS
            self.monitors.tend()
            self._has_alerts = True
        if self._has_alerts:
            self._has_alerts = self._tell_alerts()
        with reconciler.lock:
            retired = {name: list(tally) for name, tally in reconciler.retired.items()}
        if retired != self._saved_retired:
            self._saved_retired = retired
            with contextlib.suppress(Failure):  # they are only counts
                self.store.set_notes(retired=retired)
        if self.trial and time.time() >= self.trial.deadline and reconciler.switch is not None:
            self._end_unconfirmed_trial()

    def _tell_alerts(self) -> bool:
        alerts = self.reconciler.alerts()
        for plan, alert in alerts:
            record = alert_record(plan.config, alert, alert.cause)
            self.events.tell("alert", record["alert"]["signature"], alert=record)
        return bool(alerts)

    async def _is_healthy(self, check: Check) -> bool | None:
        reconciler = self._reconciler
        return (
            await reconciler.site.is_healthy(check, reconciler.dealer.deal) if reconciler else None
        )

    def _publish(self, group: Backends, news: str) -> None:
        with self._changing:
            if self._reconciler is not None and group in self.balancers.groups.values():
                self._reconciler.update_function(group.balance.index, {"choices": group.choices})
        self.events.tell("backend", f"{group.balance.where}: {news}")

    # Changes

    def rehearse(self, request: Request) -> Outcome:
        with self._changing, without_collections():
            outcome = self._compile(request)
            prove(outcome.after.plan)
            return outcome

    def apply(self, request: Request) -> Outcome:
        """When it returns, the change is live and stored. If it fails, nothing has changed."""
        with self._changing, without_collections():
            if self.trial and not request.ends_trial:
                cause = f"revision {self.current.revision.number} is waiting to be confirmed"
                raise Conflict(cause, "run 'p4chain confirm' or 'p4chain rollback' first")
            before, after, blueprints = self._compile(request)
            notes = dict(request.notes or {})
            if after.source == before.source:
                self.store.set_notes(**notes, trial=None)
                self.trial = None
                return Outcome(before, before, (blueprints[0], blueprints[0]))
            try:
                self._put_in_force(blueprints[1], lambda: prove(after.plan))
                deadline = time.time() + request.trial_seconds
                trial = Trial(before.revision.number, deadline) if request.trial_seconds else None
                try:
                    saved = self._save(
                        after.source,
                        after.plan,
                        request.origin,
                        request.author,
                        notes | {"trial": trial},
                    )
                except Failure:
                    self._put_in_force(blueprints[0], lambda: None)
                    raise
            except Failure as failure:
                self.events.tell("error", f"a change was undone: {failure}")
                raise
            self.current, self.trial = saved, trial
            until = f", on trial until {timestamp(deadline)}" if trial else ""
            number = saved.revision.number
            by = f", by {request.author}" if request.author else ""
            news = f"revision {number} is live: {request.origin}{by}{until}"
            self.events.tell("change", news, revision=number, author=request.author)
            return Outcome(before, saved, blueprints)

    def reload(self, file: Source) -> Outcome:
        """Takes up the file that it was started with."""
        return self.apply(
            Request(
                lambda _: file,
                "the file, on SIGHUP",
                notes={"file": file.digest},
                author=_own_user(),
            )
        )

    def _compile(self, request: Request) -> Outcome:
        before, reconciler = self.current, self.reconciler
        if request.expected is not None and before.revision.number not in request.expected:
            cause = f"the configuration has changed: it is now revision {before.revision.number}"
            raise Stale(cause, "read it again, and repeat your change on that")
        config, source = self._parse(request.edit(before.source), before.plan)
        if conflict := _port_change(before.plan.config, config):
            raise conflict
        plan = fitted_plan(config, self.target, self._seed, before.plan)
        blueprint = Blueprint(plan, reconciler.site, reconciler.encoder)
        after = Current(before.revision, source, plan)
        return Outcome(before, after, (reconciler.blueprint, blueprint))

    def _put_in_force(self, blueprint: Blueprint, meanwhile: Callable[[], None]) -> None:
        groups = self.balancers.successors(blueprint.plan.config)
        self.monitors.export("all")  # the change may replace a monitor
        self.reconciler.change(blueprint, updates_for(groups), meanwhile)
        self.balancers.watch(groups)

    def confirm(self, author: str = "") -> None:
        with self._changing:
            if self.trial is None:
                raise Conflict("no change is waiting to be confirmed", "see the history")
            self.store.set_notes(trial=None)
            self.trial, number = None, self.current.revision.number
            news = f"revision {number} is confirmed" + (f", by {author}" if author else "")
            self.events.tell("change", news, revision=number, author=author)

    def going_back(self, number: int | None, why: str = "") -> Request:
        """To that revision, or else to the one before the current. It makes a new revision."""
        number = self.current.revision.number - 1 if number is None else number
        source = self.store.source(number)
        return Request(lambda _: source, f"back to revision {number}{why}", ends_trial=True)

    def _end_unconfirmed_trial(self) -> None:
        with self._changing:
            if self.trial and time.time() >= self.trial.deadline:
                try:
                    self.apply(self.going_back(self.trial.fallback, ", as nobody confirmed"))
                except Failure:
                    self.trial = self.trial._replace(deadline=time.time() + 5)


def _own_user() -> str:
    try:
        return pwd.getpwuid(os.geteuid()).pw_name
    except KeyError:  # as in many containers
        return f"uid {os.geteuid()}"


def _port_change(old: Config, new: Config) -> Conflict | None:
    """This also keeps the API from naming DPDK devices, some of which read and write files."""
    fixed = {"device", "vlan", "mtu", "id", "mac", "driver"}
    before, after = (
        [(p.name, p.routed, p.options.model_dump(include=fixed)) for p in config.topology.ports]
        for config in (old, new)
    )
    if before == after:
        return None
    ports = new.topology.ports
    where = next(
        (p.where for p, own in zip(ports, after, strict=True) if own not in before), ports[0].where
    )
    return Conflict(
        "while it runs, the ports can change only their addresses, gateways, routes and guard",
        "for any other change to them, edit the chain file and restart",
        where,
    )
