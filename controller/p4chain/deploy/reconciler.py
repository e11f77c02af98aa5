"""Keeps a site's switches and workers at one plan, and moves them to the next without a loss.

The pipeline changes first. It then spares every packet of the sessions that will go on, and a
worker that has yet to change classifies what it gets by itself, wholly under the old plan.
"""

from __future__ import annotations

import contextlib
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from p4chain.base.endpoints import GrpcEndpoint
from p4chain.base.errors import Failure, Unreachable
from p4chain.base.faults import as_failure
from p4chain.cluster.migration import Migrator, Wishes, on_each
from p4chain.compiler.bucket_map import BucketMap
from p4chain.compiler.entries import diversion, mapped_entries, worker_admission
from p4chain.compiler.plan import CORE, Plan
from p4chain.deploy.blueprint import Blueprint
from p4chain.deploy.port_watch import PortWatch
from p4chain.deploy.site import Member, Site
from p4chain.deploy.switches import Link, Switches, answers, await_any_switch
from p4chain.functions.base import Json
from p4chain.match.ternary import Match
from p4chain.p4rt.encoding import Encoder, Row
from p4chain.p4rt.switch_client import SwitchClient
from p4chain.pipeline.traffic import Event, Statistics, Tallies
from p4chain.workers import counters
from p4chain.workers.records import ConfigVersion

GENERATIONS = 256
# By then no packet that read the old generation is still in a pipeline.
GRACE_SECONDS = 0.1
_SWITCH_CHECK_SECONDS, _OWN_SWITCH_CHECK_SECONDS = 0.5, 2
_PORT_CHECK_SECONDS = 0.5

Updates = dict[int, Json]  # by function: the options that have changed since the plan was made
Tell = Callable[[str, str], None]  # takes a kind of news and its text


class Reconciler:
    """Any thread may call it."""

    def __init__(
        self,
        site: Site,
        plan: Plan,
        tell: Tell,
        retired: Tallies[str] | None = None,
        wishes: Wishes | None = None,
    ) -> None:
        self.site = site
        self.encoder = Encoder(site.target.build.p4info)
        self.blueprint = Blueprint(plan, site, self.encoder)
        self.retired = retired or Tallies[str]()  # see counters.gather
        self.updates: Updates = {}
        self.switches = Switches(site)
        self.migrator = Migrator(self, wishes or Wishes())
        self.generation = 0
        self.lock = threading.RLock()
        # The plans by generation, for what the workers tell of after a change.
        self.recent: dict[int, Plan] = {}
        self.tell = tell
        self.ports = PortWatch(tell)
        self._diversions: set[Row] = set()
        ways = map(site.wiring.way_to, site.wiring.worker_exits)
        self._admissions = {self.encoder.row(worker_admission(port)) for port in ways}
        self._retiring: tuple[Plan, float] | None = None  # and when its packets have all gone
        self._next_switch_check = self._next_port_check = 0.0
        self._unstarted: list[Member] = []
        self._troubles: dict[object, str] = {}

    @property
    def plan(self) -> Plan:
        return self.blueprint.plan

    @property
    def switch(self) -> SwitchClient | None:
        """One that is connected."""
        return next((link.client for link in self.switches.links.values()), None)

    def ready_members(self) -> Iterator[Member]:
        return (member for member in self.site.members if member.is_ready)

    @contextlib.contextmanager
    def at_rest(self) -> Iterator[Switches]:
        """With no change under way."""
        with self.lock:
            self.settle()
            if self.switch is None:
                raise Unreachable(f"the switch at {self.site.endpoint.address} is away")
            yield self.switches

    # Starting and repairing

    def connect(self) -> int:
        """Reads what is there, and repairs what differs. Gives how many updates that took."""
        with self.lock:
            self.disconnect()
            written = self._take_in(await_any_switch(self.site))
            self._look_at_ports()
            return written

    def _take_in(self, endpoints: Sequence[GrpcEndpoint]) -> int:
        self.settle()
        config_versions = self._config_versions()
        # Entries and counts are of no use without the workers that they were for.
        is_new = bool(config_versions) and not any(map(self._is_set_up, config_versions.values()))
        try:
            for endpoint in endpoints:
                self.switches.connect(endpoint, afresh=is_new)
            self._repair(config_versions)
        except BaseException:
            self.switches.disconnect(*endpoints)
            raise
        return sum(link.client.written for e, link in self.switches.links.items() if e in endpoints)

    def disconnect(self) -> None:
        with self.lock:
            self.switches.disconnect(*self.site.endpoints)
            self._retiring = None

    def _config_versions(self) -> dict[Member, ConfigVersion]:
        """Also takes up the latest bucket map that they know."""
        config_versions, bucket_maps = {}, []
        for member in self.site.members:
            with contextlib.suppress(Unreachable):
                config_version = member.client.config_version()
                bucket_maps += [member.client.mapped()] if self._is_set_up(config_version) else []
                config_versions[member] = config_version
        self.migrator.adopt(bucket_maps)
        return config_versions

    def _is_set_up(self, config_version: ConfigVersion) -> bool:
        return config_version.setup == self.blueprint.config_version(0).setup

    def _repair(self, config_versions: dict[Member, ConfigVersion]) -> None:
        rows, links = self._rows_for(self.blueprint), list(self.switches.links.values())
        in_use = {s.generation for s in config_versions.values() if s.generation is not None}
        filled = [link for link in links if any(map(self._admits_customers, link.tables.rows))]
        empty = [link for link in links if link not in filled]
        generations = {link.tables.generation for link in filled}
        is_current = len(generations) <= 1 and all(
            all(map(self._is_mapped, link.tables.rows ^ rows)) for link in filled
        )
        if not filled:
            self.retired.clear()
        self.generation = min(generations or in_use, default=0)
        generation = self.generation if is_current else self._unused(in_use | generations)
        # The customers' ports open last, once every worker's link is known to be good.
        is_local = self.site.wiring.is_local
        last = set() if is_local or not empty else set(filter(self._admits_customers, rows))
        self.switches.on_each(lambda link: self._fill(link, rows - last), empty)
        for member, config_version in config_versions.items():
            if is_current or not self._is_set_up(config_version):
                self._program(member, config_version, generation)
            member.note_programmed(member.connection())
        self.migrator.mend()
        self.write_bucket_map(self.migrator.bucket_map)
        self._start_members()
        if not filled:
            self.site.test_links()
        self.switches.on_each(lambda link: link.tables.add(last), empty)
        if not is_current:
            self._move_to(self.blueprint, self.updates, generation)
            self.settle()
        self.recent[self.generation] = self.plan

    def _fill(self, link: Link, rows: set[Row]) -> None:
        """For a switch that lets nothing in yet."""
        link.tables.remove(link.tables.rows - rows)
        link.tables.flip(self.generation)
        link.tables.add(rows)

    def _rows_for(self, blueprint: Blueprint) -> set[Row]:
        return blueprint.rows | self._diversions if self._diversions else blueprint.rows

    def mapped_rows(self, plan: Plan, bucket_map: BucketMap) -> set[Row]:
        seats = bucket_map.seats if bucket_map.serial else ()
        entries = mapped_entries(plan, self.site.wiring, seats, self.migrator.admitted())
        return set(map(self.encoder.row, entries))

    def _is_mapped(self, row: Row) -> bool:
        return row.table == "buckets" or row in self._admissions

    def write_bucket_map(self, bucket_map: BucketMap) -> None:
        with self.at_rest() as switches:
            rows = self.mapped_rows(self.plan, bucket_map)
            self.site.admit(self.migrator.admitted())
            switches.on_each(lambda link: link.tables.set_apart(rows, self._admissions - rows))

    def _admits_customers(self, row: Row) -> bool:
        return row.table == "ports" and "admit(" in self.encoder.text_of(row)

    def _unused(self, in_use: set[int]) -> int:
        later = ((self.generation + step) % GENERATIONS for step in range(1, GENERATIONS))
        return next(generation for generation in later if generation not in in_use)

    def _program(self, member: Member, config_version: ConfigVersion, generation: int) -> None:
        """One that has only lost its connection, or missed a change, keeps its sessions."""
        connection, site = member.connection(), self.site
        wanted, client = self.blueprint.config_version(generation), member.client
        if not self._is_set_up(config_version):
            own = site.place_of(member) | site.fixtures() | {"bucket_map": BucketMap()._asdict()}
            client.configure(self.blueprint.common | own | {"host": self.blueprint.host}, wanted)
            if site.fixtures():
                self._unstarted.append(member)
            if not site.wiring.is_local:  # a worker must run to find out whether it is heard
                self._start_members()
            member.programmed = None
            self.migrator.note_fresh_start(member)
        elif config_version != wanted:
            self._stage(member, self.blueprint, wanted, self.updates)
            client.commit(holds=False)
        for function, options in self.updates.items():
            client.update_function(function, options)
        member.note_programmed(connection)

    def _start_members(self) -> None:
        """A switch's own cores start only once they have buckets, or its first frames are lost."""
        while self._unstarted:
            self._unstarted.pop().client.start()

    def _stage(
        self, member: Member, wanted: Blueprint, config_version: ConfigVersion, updates: Updates
    ) -> None:
        member.client.stage(wanted.text_for(member), config_version, updates, wanted.host)

    def tend(self) -> None:
        """Call it a few times a second. It programs whatever has come back."""
        if time.monotonic() >= self._next_switch_check:
            for endpoint in self.site.endpoints:
                self._tend_switch(endpoint)
            is_own = self.site.wiring.is_local and self.switch is not None
            pause = _OWN_SWITCH_CHECK_SECONDS if is_own else _SWITCH_CHECK_SECONDS
            self._next_switch_check = time.monotonic() + pause
        with self.lock:
            if self._retiring and time.monotonic() >= self._retiring[1]:
                self.settle()
            known = set(self.site.members)
            self.site.welcome()
            for member in (member for member in self.site.members if not member.is_ready):
                self._tend_member(member, is_new=member not in known)
            if time.monotonic() >= self._next_port_check:
                self._look_at_ports()

    def _look_at_ports(self) -> None:
        self._next_port_check = time.monotonic() + _PORT_CHECK_SECONDS
        for member in self.ready_members() if self.site.has_own_ports else ():
            with contextlib.suppress(Unreachable):
                self.ports.update(member.client.ports())

    def _tend_member(self, member: Member, *, is_new: bool) -> None:
        if not is_new:
            self._note(member, f"{member.label} has gone")
        try:
            if member.connection() is not None:
                self._program(member, member.client.config_version(), self.generation)
                self.migrator.note_return()
                self.migrator.mend()
                self._start_members()
                news = f"Worker {member.advert()}" if is_new else f"{member.label} is back"
                self._note(member, news, is_over=True)
        except Failure as failure:
            self._note((member, "fault"), str(failure))

    def _tend_switch(self, endpoint: GrpcEndpoint) -> None:
        """A switch that is cut off takes long to fail, so it is asked without the lock first."""
        if self._is_sound(endpoint):
            return
        with self.lock:
            if self._is_sound(endpoint):
                return
            if (link := self.switches.links.get(endpoint)) and link.client.is_outranked:
                self._note(endpoint, "another controller has taken the switch over")
                return
            self.switches.disconnect(endpoint)
            self._retiring = self._retiring if self.switch else None
            self.site.check()
            self._note(endpoint, f"the switch at {endpoint.address} has gone")
        try:
            if answers(endpoint):
                with self.lock:
                    written = self._take_in([endpoint])
                self._note(
                    endpoint, f"the switch is back, and took {written:,} updates", is_over=True
                )
        except Unreachable:
            pass
        except Failure as failure:
            self._note((endpoint, "fault"), str(failure))

    def _is_sound(self, endpoint: GrpcEndpoint) -> bool:
        link = self.switches.links.get(endpoint)
        with contextlib.suppress(Failure):
            return bool(
                link and link.client.is_primary and link.client.read_generation() == self.generation
            )
        return False

    def _note(self, subject: object, text: str, *, is_over: bool = False) -> None:
        if self._troubles.get(subject) != text:
            self.tell("repair" if is_over else "trouble", text)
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
        self.site.require_answer()
        with self.at_rest():
            # Or the change would be acknowledged before a silent one that is back had it.
            for member in self.site.members if self.site.process else ():
                if not member.is_ready:
                    self._tend_member(member, is_new=False)
            try:
                self._move_to(blueprint, updates, self._unused(set()), meanwhile)
            except BaseException:
                self._undo()
                raise

    def _undo(self) -> None:
        try:
            self.switches.on_each(lambda link: link.tables.read_back())
            self._repair(self._config_versions())
        except Exception:
            self.disconnect()  # and repair it when it is back

    def _move_to(
        self,
        blueprint: Blueprint,
        updates: Updates,
        generation: int,
        meanwhile: Callable[[], None] = lambda: None,
    ) -> None:
        members, config_version = list(self.ready_members()), blueprint.config_version(generation)
        with ThreadPoolExecutor(max(1, len(members))) as pool:
            staging = [
                pool.submit(self._stage, m, blueprint, config_version, updates) for m in members
            ]
            meanwhile()
            fresh = [
                c.id
                for c in blueprint.plan.classes
                if c.id not in self.plan.by_id and c.verdict != CORE
            ]
            rows = self._rows_for(blueprint) | self.mapped_rows(
                blueprint.plan, self.migrator.bucket_map
            )

            def prepare(link: Link) -> None:
                link.client.clear_counter("class_counter", fresh)
                link.tables.prepare(rows, generation)

            self.switches.on_each(prepare)
            for staged in staging:
                staged.result()
        self.switches.on_each(lambda link: link.tables.flip(generation))
        self.generation = generation
        self.recent = dict([*self.recent.items()][-3:]) | {generation: blueprint.plan}
        self._commit(blueprint, members)
        self._retiring = self.plan, time.monotonic() + GRACE_SECONDS
        self.blueprint, self.updates = blueprint, updates
        for endpoint in self.switches.away:
            self.tell(
                "warning", f"the switch at {endpoint.address} is away, and has missed a change"
            )

    def _commit(self, blueprint: Blueprint, members: list[Member]) -> None:
        # Sessions that change server must be there before their next packet is.
        keys = {each.common["steering_key"] for each in (blueprint, self.blueprint)}
        holds = len(members) > 1 and len(keys) > 1
        snapshots = b"".join(on_each(members, lambda member: member.client.commit(holds=holds)))
        if holds:
            on_each(members, lambda member: member.client.take_in(snapshots))

    def settle(self) -> None:
        """Clears away what the last change left."""
        with self.lock:
            if self._retiring is None or self.switch is None:
                return
            (earlier, due), self._retiring = self._retiring, None
            time.sleep(max(0.0, due - time.monotonic()))
            gone = (c for c in earlier.classes if c.id not in self.plan.by_id)
            try:
                for name, tally in counters.counted_by_pipeline(
                    earlier, self.switches, gone
                ).items():
                    self.retired.add(name, *tally)
                self.switches.on_each(lambda link: link.tables.tidy())
            except Exception as error:
                self.tell("trouble", str(as_failure(error)))
                self.disconnect()
            kept = {f"counter {key}" for key in self.plan.counter_keys.all} if self.retired else ()
            for name in [n for n in self.retired if n.startswith("counter") and n not in kept]:
                del self.retired[name]

    def divert(self, matches: Iterable[Match]) -> None:
        """Sends these packets to the cores, in place of those of the last call."""
        with self.lock:
            earlier = self._diversions
            self._diversions = {self.encoder.row(diversion(match)) for match in matches}
            with self.at_rest() as switches:
                switches.on_each(lambda link: link.tables.remove(earlier - self._diversions))
                switches.on_each(lambda link: link.tables.add(self._diversions))

    def update_function(self, function: int, options: Json) -> None:
        with self.lock:
            self.updates[function] = options
            for member in self.ready_members():
                with contextlib.suppress(Unreachable):
                    member.client.update_function(function, options)

    def withdraw(self) -> None:
        """Leaves a switch that drops everything, and workers that wait for a controller."""
        with contextlib.suppress(Failure), self.at_rest() as switches:
            switches.on_each(
                lambda link: link.tables.remove([r for r in link.tables.rows if r.table == "ports"])
            )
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
                self.plan, self.switch and self.switches, self.reports(groups=groups), self.retired
            )

    def consult(self, function: int, question: Json) -> list[Json]:
        answers: list[Json] = []
        with self.lock:
            for member in self.ready_members():
                with contextlib.suppress(Unreachable):
                    answers += member.client.consult(function, question)
        return answers

    def alerts(self) -> list[tuple[Plan, Event]]:
        """Each with the plan that gave it."""
        alerts: list[Event] = []
        with self.lock:
            for member in self.ready_members():
                with contextlib.suppress(Unreachable):
                    alerts += member.client.alerts()
            alerts.sort(key=lambda alert: alert.cause)
            return [(self.recent[a.generation], a) for a in alerts if a.generation in self.recent]
