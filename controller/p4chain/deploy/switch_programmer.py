"""Writes a plan's entries to a deployment's switches. Its caller holds the reconciler's lock."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Collection, Iterable
from typing import NamedTuple

from p4chain.base.endpoints import GrpcEndpoint
from p4chain.base.errors import Failure, Unreachable
from p4chain.base.faults import as_failure
from p4chain.base.output import Tell
from p4chain.compiler.bucket_map import BucketMap
from p4chain.compiler.entries import NEXT_HOP_TABLES, bucket_entries, diversion, worker_admission
from p4chain.compiler.plan import CORE, Plan
from p4chain.deploy.deployment import Deployment
from p4chain.deploy.desired_state import DesiredState
from p4chain.deploy.switch_cache import SwitchCache
from p4chain.deploy.switches import LastCounts, Switches, SwitchSession
from p4chain.match.ternary import Match
from p4chain.p4rt.encoding import EncodedEntry, Encoder
from p4chain.pipeline.traffic import Tallies
from p4chain.workers import counters

# By then no packet that read the old generation is still in a pipeline.
GRACE_SECONDS = 0.1


class Survey(NamedTuple):
    """What the connected switches hold."""

    closed: list[SwitchSession]  # those that let no customer's packet in
    generations: set[int]  # of the others
    is_current: bool  # whether the others all hold the plan, at one generation


class _LastChange(NamedTuple):
    before: Plan
    after: Plan
    drained_at: float  # when the packets of the plan before have all gone


class SwitchProgrammer:
    def __init__(
        self, deployment: Deployment, encoder: Encoder, tell: Tell, retired: Tallies[str]
    ) -> None:
        """It adds to `retired` what the pipeline has counted for the classes that a change ends."""
        self.switches = Switches(deployment)
        self.cache = SwitchCache(deployment, self.switches, encoder, tell)
        self.generation = 0
        self._switch, self._wiring = deployment.switch, deployment.workers.wiring
        self._encoder = encoder
        self._tell = tell
        self._retired = retired
        self._diversions: set[EncodedEntry] = set()
        ways = map(self._wiring.way_to, self._wiring.worker_exits)
        self._admissions = {encoder.encode(worker_admission(port)) for port in ways}
        self._unsettled: _LastChange | None = None

    @property
    def is_connected(self) -> bool:
        return bool(self.switches.sessions)

    def disconnect(self, *endpoints: GrpcEndpoint) -> None:
        """From these, or else from all."""
        self.switches.disconnect(*(endpoints or self._switch.endpoints))
        if not self.is_connected:
            self._unsettled = None

    def is_sound(self, endpoint: GrpcEndpoint) -> bool:
        """It needs no lock."""
        if session := self.switches.sessions.get(endpoint):
            with contextlib.suppress(Failure):
                client = session.client
                return client.is_primary and client.read_generation() == self.generation
        return False

    # Taking over

    def survey(self, desired: DesiredState) -> Survey:
        wanted, sessions = self._wanted(desired), list(self.switches.sessions.values())
        opened = [s for s in sessions if any(map(self._admits_customers, s.tables.entries))]
        generations = {session.tables.generation for session in opened}
        is_current = len(generations) <= 1 and all(
            all(map(self._follows_workers, session.tables.entries ^ wanted)) for session in opened
        )
        return Survey([s for s in sessions if s not in opened], generations, is_current)

    def keep_counts(self, plan: Plan, closed: list[SwitchSession], *, are_all: bool) -> None:
        """Of those that have restarted under this controller."""
        last_counts = self.switches.last_counts
        if are_all and not last_counts:
            self._retired.clear()
        for last in [last_counts[own.endpoint] for own in closed if own.endpoint in last_counts]:
            for name, tally in counters.counted_by_switch(plan, last):
                self._retired.add(name, *tally)
        last_counts |= {own.endpoint: LastCounts() for own in closed if own.endpoint in last_counts}

    def fill(self, closed: list[SwitchSession], desired: DesiredState) -> set[EncodedEntry]:
        """Gives the entries that it holds back, which open the customers' ports."""
        if not closed:
            return set()
        wanted = self._wanted(desired)
        # A switch's own cores have no links that must be known to be good first.
        openers = set() if self._wiring.is_local else set(filter(self._admits_customers, wanted))
        entries = wanted - openers

        def fill(session: SwitchSession) -> None:
            session.tables.remove(session.tables.entries - entries)
            session.tables.flip(self.generation)
            session.tables.add(entries)

        self.switches.on_each(fill, closed)
        return openers

    def _wanted(self, desired: DesiredState) -> set[EncodedEntry]:
        more = self._diversions | self.cache.next_hops.entries(desired.plan)
        return desired.entries | more if more else desired.entries

    def _admits_customers(self, entry: EncodedEntry) -> bool:
        return entry.table == "ports" and self._encoder.action_name(entry) == "admit"

    # Buckets

    def bucket_entries(
        self, plan: Plan, bucket_map: BucketMap, admitted: Collection[int]
    ) -> set[EncodedEntry]:
        owners = bucket_map.owners if bucket_map.serial else ()
        return set(map(self._encoder.encode, bucket_entries(plan, self._wiring, owners, admitted)))

    def _follows_workers(self, entry: EncodedEntry) -> bool:
        return entry.table in ("buckets", *NEXT_HOP_TABLES) or entry in self._admissions

    def write_buckets(self, plan: Plan, bucket_map: BucketMap, admitted: Collection[int]) -> None:
        entries = self.bucket_entries(plan, bucket_map, admitted)
        for session in list(self.switches.sessions.values()):
            # The switch answers for a flow to whoever has its bucket then.
            if session.flows is not None and len(session.flows):
                moving = (e for e in entries - session.tables.entries if e.table == "buckets")
                self.cache.recall({self._encoder.exact_key(entry)["bucket"] for entry in moving})
        self.switches.on_each(lambda s: s.tables.set_apart(entries, self._admissions - entries))

    # Changing

    def prepare(
        self, before: Plan, desired: DesiredState, buckets: set[EncodedEntry], generation: int
    ) -> None:
        """No packet's fate changes until `flip`."""
        classes = desired.plan.classes
        fresh = [c.id for c in classes if c.id not in before.by_id and c.verdict != CORE]
        self.cache.learn_next_hops(desired.plan)
        entries = self._wanted(desired) | buckets
        for counter in ["class_counter"] + ["vlan_counter"] * desired.plan.has_next_hops:
            self.switches.clear_counter(counter, fresh)

        def prepare(session: SwitchSession) -> None:
            self.cache.next_hops.make_room(desired.plan, session.tables)
            session.tables.prepare(entries, generation)

        self.switches.on_each(prepare)

    def flip(self, generation: int) -> None:
        self.switches.on_each(lambda session: session.tables.flip(generation))
        self.generation = generation

    def note_change(self, before: Plan, after: Plan) -> None:
        self._unsettled = _LastChange(before, after, time.monotonic() + GRACE_SECONDS)

    def settle(self, *, waits: bool = True) -> None:
        """Clears away what the last change left, once its packets have gone."""
        change, retired = self._unsettled, self._retired
        if change is None or not self.is_connected:
            return
        before, after, drained_at = change
        if not waits and time.monotonic() < drained_at:
            return
        self._unsettled = None
        time.sleep(max(0.0, drained_at - time.monotonic()))
        gone = (c for c in before.classes if c.id not in after.by_id)
        try:
            for name, tally in counters.counted_by_pipeline(before, self.switches, gone).items():
                retired.add(name, *tally)
            self.switches.on_each(lambda session: session.tables.tidy())
        except Exception as error:
            self._tell("trouble", str(as_failure(error)))
            self.disconnect()
        kept = {f"counter {key}" for key in after.counter_keys.all} if retired else ()
        for name in [n for n in retired if n.startswith("counter") and n not in kept]:
            del retired[name]

    def tend(self, plan: Plan) -> None:
        self.settle(waits=False)
        self.cache.tend(plan, is_at_rest=self._unsettled is None)

    def come_to_rest(self) -> None:
        """Afterwards no change is under way. It fails if no switch is connected."""
        self.settle()
        if not self.is_connected:
            raise Unreachable(f"the switch at {self._switch.endpoints[0].address} is away")

    def divert(self, matches: Iterable[Match]) -> None:
        earlier = self._diversions
        self._diversions = {self._encoder.encode(diversion(match)) for match in matches}
        self.come_to_rest()
        self.switches.on_each(lambda session: session.tables.remove(earlier - self._diversions))
        self.switches.on_each(lambda session: session.tables.add(self._diversions))
        self.cache.catch_up()

    def close_ports(self) -> None:
        self.come_to_rest()
        self.switches.on_each(
            lambda s: s.tables.remove([e for e in s.tables.entries if e.table == "ports"])
        )
