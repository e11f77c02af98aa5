"""Keeps a site's switch and workers at one plan, and moves them to the next without a loss.

The pipeline changes first. It then spares every packet of the sessions that will go on, and a
worker that has yet to change classifies what it gets by itself, wholly under the old plan.
"""

from __future__ import annotations

import contextlib
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from p4chain.compiler.entries import diversion
from p4chain.compiler.plan import CORE, Plan
from p4chain.compiler.ternary import Match
from p4chain.errors import Failure, Unreachable
from p4chain.functions.base import Json
from p4chain.runtime import counters
from p4chain.runtime.blueprint import Blueprint
from p4chain.runtime.encoding import Encoder, Row
from p4chain.runtime.records import Standing
from p4chain.runtime.site import Member, Site
from p4chain.runtime.switch_client import SwitchClient, await_server
from p4chain.runtime.tables import Tables
from p4chain.traffic import Event, Statistics, Tallies

GENERATIONS = 256
# By then no packet that read the old generation is still in a pipeline.
GRACE_SECONDS = 0.1
_SWITCH_CHECK_SECONDS = 0.5

Updates = dict[int, Json]  # by function: the options that have changed since the plan was made
Tell = Callable[[str, str], None]  # takes a kind of news and its text


class Reconciler:
    """Any thread may call it."""

    def __init__(
        self, site: Site, plan: Plan, tell: Tell, retired: Tallies[str] | None = None
    ) -> None:
        self.site = site
        self.encoder = Encoder(site.target.build.p4info)
        self.blueprint = Blueprint(plan, site, self.encoder)
        self.retired = retired or Tallies[str]()  # see counters.gather
        self.updates: Updates = {}
        self._diversions: set[Row] = set()
        self.switch: SwitchClient | None = None
        self.lock = threading.RLock()
        # The plans by generation, for what the workers tell of after a change.
        self.recent: dict[int, Plan] = {}
        self._tell = tell
        self._tables: Tables
        self._retiring: tuple[Plan, float] | None = None  # and when its packets have all gone
        self._next_switch_check = 0.0
        self._troubles: dict[object, str] = {}

    @property
    def plan(self) -> Plan:
        return self.blueprint.plan

    @property
    def generation(self) -> int:
        return self._tables.generation

    def ready_members(self) -> Iterator[Member]:
        return (member for member in self.site.members if member.is_ready)

    @contextlib.contextmanager
    def tables(self) -> Iterator[Tables]:
        """The switch's, with no change under way."""
        with self.lock:
            if self.switch is None:
                raise Unreachable(f"the switch at {self.site.endpoint.address} is away")
            self.settle()
            yield self._tables

    # Starting and repairing

    def connect(self) -> int:
        """Reads what is there, and repairs what differs. Gives how many updates that took."""
        with self.lock:
            self.disconnect()
            standings = self._standings()
            # Entries and counts are of no use without the workers that they were for.
            is_new = bool(standings) and all(
                s.setup != self._standing(m, 0).setup for m, s in standings.items()
            )
            site = self.site
            self.switch = SwitchClient(
                site.endpoint,
                site.target.build,
                site.device_id,
                afresh=is_new,
                takes_large_writes=site.is_atomic,
            )
            try:
                self._tables = Tables(self.switch, site.target, is_atomic=site.is_atomic)
                self._tables.read_back()
                self._repair(standings)
            except BaseException:
                self.disconnect()
                raise
            return self.switch.written

    def disconnect(self) -> None:
        with self.lock:
            if self.switch is not None:
                self.switch.close()
            self.switch = self._retiring = None

    def _standings(self) -> dict[Member, Standing]:
        standings = {}
        for member in self.site.members:
            with contextlib.suppress(Unreachable):
                standings[member] = member.client.standing()
        return standings

    def _standing(self, member: Member, generation: int) -> Standing:
        return self.blueprint.standing(self.site.members.index(member), generation)

    def _repair(self, standings: dict[Member, Standing]) -> None:
        tables, rows = self._tables, self._rows_for(self.blueprint)
        in_use = {s.generation for s in standings.values() if s.generation is not None}
        if not any(self._admits_customers(row) for row in tables.rows):
            self._fill(rows, standings, min(in_use, default=0))
        elif tables.rows == rows:
            for member, standing in standings.items():
                self._program(member, standing, tables.generation)
        else:
            generation = self._unused(in_use)
            for member, standing in standings.items():
                if standing.setup != self._standing(member, 0).setup:
                    self._program(member, standing, generation)
                member.programmed = member.connection()
            self._move_to(self.blueprint, self.updates, generation)
            self.settle()
        self.recent[tables.generation] = self.plan

    def _fill(self, rows: set[Row], standings: dict[Member, Standing], generation: int) -> None:
        """For a switch that lets nothing in yet."""
        tables = self._tables
        self.retired.clear()
        tables.remove(tables.rows - rows)
        tables.flip(generation)
        # The customers' ports open last, once every worker's link is known to be good.
        last = set() if self.site.wiring.is_local else set(filter(self._admits_customers, rows))
        tables.add(rows - last)
        for member, standing in standings.items():
            self._program(member, standing, generation)
        self.site.test_links(self.plan)
        tables.add(last)

    def _rows_for(self, blueprint: Blueprint) -> set[Row]:
        return blueprint.rows | self._diversions if self._diversions else blueprint.rows

    def _admits_customers(self, row: Row) -> bool:
        return row.table == "ports" and "admit(" in self.encoder.text_of(row)

    def _unused(self, in_use: set[int]) -> int:
        later = ((self.generation + step) % GENERATIONS for step in range(1, GENERATIONS))
        return next(generation for generation in later if generation not in in_use)

    def _program(self, member: Member, standing: Standing, generation: int) -> None:
        """One that has only lost its connection, or missed a change, keeps its sessions."""
        connection, number = member.connection(), self.site.members.index(member)
        wanted, client = self._standing(member, generation), member.client
        stand_ins = self.site.stand_ins(self.plan.config.topology, number)
        if standing.setup != wanted.setup:
            fixtures = self.site.fixtures()
            client.configure(self.blueprint.parts[number] | fixtures, wanted)
            for warning in client.start(stand_ins) if fixtures else ():
                self._tell("warning", f"{member.label}: {warning}")
        elif standing != wanted:
            client.stage(self.blueprint.texts[number], wanted, stand_ins, self.updates)
            client.commit(holds=False)
        for function, options in self.updates.items():
            client.update_function(function, options)
        member.programmed = connection

    def tend(self) -> None:
        """Call it a few times a second. It programs whatever has come back."""
        with self.lock:
            if time.monotonic() >= self._next_switch_check:
                self._tend_switch()
                self._next_switch_check = time.monotonic() + _SWITCH_CHECK_SECONDS
            if self._retiring and time.monotonic() >= self._retiring[1]:
                self.settle()
            for member in (member for member in self.site.members if not member.is_ready):
                self._note(
                    member, f"{member.label} has gone; its share of the sessions gets no service"
                )
                try:
                    if member.connection() is not None:
                        self._program(member, member.client.standing(), self.generation)
                        self._note(member, f"{member.label} is back", is_over=True)
                except Failure as failure:
                    self._note((member, "fault"), str(failure))

    def _tend_switch(self) -> None:
        if self.switch is not None:
            with contextlib.suppress(Failure):
                if self.switch.read_generation() == self.generation and self.switch.is_primary:
                    return
            if self.switch.is_outranked:
                self._note("switch", "another controller has taken the switch over")
                return
            self.disconnect()
        self.site.check()
        self._note("switch", f"the switch at {self.site.endpoint.address} has gone")
        try:
            await_server(self.site.endpoint, 0)
            written = self.connect()
            self._note("switch", f"the switch is back, and took {written:,} updates", is_over=True)
        except Unreachable:
            pass
        except Failure as failure:
            self._note(("switch", "fault"), str(failure))

    def _note(self, subject: object, text: str, *, is_over: bool = False) -> None:
        if self._troubles.get(subject) != text:
            self._tell("repair" if is_over else "trouble", text)
        self._troubles[subject] = text
        if is_over:
            self._troubles.pop((subject, "fault"), None)

    # Changing

    def change(
        self, blueprint: Blueprint, updates: Updates, meanwhile: Callable[[], None] = lambda: None
    ) -> None:
        """The new plan is live when it returns. If it fails, the old one is.

        `meanwhile` runs while the workers get ready, and can stop the change by failing.
        """
        with self.tables():
            try:
                self._move_to(blueprint, updates, self._unused(set()), meanwhile)
            except BaseException:
                self._undo()
                raise

    def _undo(self) -> None:
        try:
            self._tables.read_back()
            self._repair(self._standings())
        except Failure:
            self.disconnect()  # and repair it when it is back

    def _move_to(
        self,
        blueprint: Blueprint,
        updates: Updates,
        generation: int,
        meanwhile: Callable[[], None] = lambda: None,
    ) -> None:
        assert self.switch is not None
        numbers = [n for n, member in enumerate(self.site.members) if member.is_ready]
        topology = blueprint.plan.config.topology
        requests = {
            n: (
                blueprint.texts[n],
                blueprint.standing(n, generation),
                self.site.stand_ins(topology, n),
            )
            for n in numbers
        }
        with ThreadPoolExecutor(max(1, len(numbers))) as pool:
            staging = [
                pool.submit(self.site.members[n].client.stage, *request, updates)
                for n, request in requests.items()
            ]
            meanwhile()
            fresh = (c for c in blueprint.plan.classes if c.id not in self.plan.by_id)
            self.switch.clear_counter("class_counter", [c.id for c in fresh if c.verdict != CORE])
            self._tables.prepare(self._rows_for(blueprint), generation)
            for staged in staging:
                staged.result()
            self._tables.flip(generation)
            self.recent = dict([*self.recent.items()][-3:]) | {generation: blueprint.plan}
            self._commit(blueprint, numbers, pool)
        self._retiring = self.plan, time.monotonic() + GRACE_SECONDS
        self.blueprint, self.updates = blueprint, updates

    def _commit(self, blueprint: Blueprint, numbers: list[int], pool: ThreadPoolExecutor) -> None:
        clients = [self.site.members[n].client for n in numbers]
        # Sessions that change server must be there before their next packet is.
        keys = {each.parts[0]["steering_key"] for each in (blueprint, self.blueprint)}
        holds = len(clients) > 1 and len(keys) > 1
        migrants = b"".join(pool.map(lambda client: client.commit(holds=holds), clients))
        if holds:
            list(pool.map(lambda client: client.take_in(migrants), clients))

    def settle(self) -> None:
        """Clears away what the last change left."""
        with self.lock:
            if self._retiring is None or self.switch is None:
                return
            (earlier, due), self._retiring = self._retiring, None
            time.sleep(max(0.0, due - time.monotonic()))
            gone = (c for c in earlier.classes if c.id not in self.plan.by_id)
            try:
                for name, tally in counters.counted_by_pipeline(earlier, self.switch, gone).items():
                    self.retired.add(name, *tally)
                self._tables.tidy()
            except Failure as failure:
                self._tell("trouble", str(failure))
                self.disconnect()
            kept = {f"counter {key}" for key in self.plan.counter_keys.all} if self.retired else ()
            for name in [n for n in self.retired if n.startswith("counter") and n not in kept]:
                del self.retired[name]

    def divert(self, matches: Iterable[Match]) -> None:
        """Sends these packets to the cores, in place of those of the last call."""
        with self.lock:
            earlier = self._diversions
            self._diversions = {self.encoder.row(diversion(match)) for match in matches}
            with self.tables() as tables:
                tables.remove(earlier - self._diversions)
                tables.add(self._diversions)

    def update_function(self, function: int, options: Json) -> None:
        with self.lock:
            self.updates[function] = options
            for member in self.ready_members():
                with contextlib.suppress(Unreachable):
                    member.client.update_function(function, options)

    def withdraw(self) -> None:
        """Leaves a switch that drops everything, and workers that wait for a controller."""
        with contextlib.suppress(Failure), self.tables() as tables:
            tables.remove([row for row in tables.rows if row.table == "ports"])
        for member in self.site.members:
            with contextlib.suppress(Failure):
                member.client.stop()

    # Looking

    def reports(self, *, groups: bool) -> list[dict[str, Any]]:
        """A member that is away stands with its last."""
        reports = []
        with self.lock:
            for member in self.site.members:
                report = member.last_report
                with contextlib.suppress(Unreachable):
                    if member.is_ready:
                        report = member.client.report(groups=groups)
                        cores = [core | {"groups": []} for core in report["cores"]]
                        member.last_report = report | {"cores": cores}
                reports += [report] if report else []
        return reports

    def statistics(self, *, groups: bool = True) -> Statistics:
        with self.lock:
            self.settle()
            return counters.gather(
                self.plan, self.switch, self.reports(groups=groups), self.retired
            )

    def alerts(self) -> list[tuple[Plan, Event]]:
        """Each with the plan that gave it."""
        alerts: list[Event] = []
        with self.lock:
            for member in self.ready_members():
                with contextlib.suppress(Unreachable):
                    alerts += member.client.alerts()
            alerts.sort(key=lambda alert: alert.cause)
            return [(self.recent[a.generation], a) for a in alerts if a.generation in self.recent]
