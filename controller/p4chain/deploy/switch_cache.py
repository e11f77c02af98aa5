"""What a running switch learns from its workers: next hops and flow entries.

Its caller holds the reconciler's lock.
"""

from __future__ import annotations

import contextlib
import time
from collections.abc import Collection, Iterator

from p4chain.base.errors import Failure, Unreachable
from p4chain.base.output import Tell
from p4chain.compiler.plan import FORWARD, Plan
from p4chain.deploy.deployment import Deployment
from p4chain.deploy.flow_slots import FlowSlots
from p4chain.deploy.next_hops import NextHopKeeper
from p4chain.deploy.switches import Switches
from p4chain.p4rt.encoding import Encoder
from p4chain.workers import counters
from p4chain.workers.client import WorkerClient

_COUNT_SECONDS = 0.8
_SHARE_FOR_CLASSES = 0.05  # of the time, since there can be very many
# After that a session that moves has its TCP windows learnt anew.
_RECALL_SECONDS, _POLL_SECONDS = 0.5, 0.002


class SwitchCache:
    def __init__(
        self, deployment: Deployment, switches: Switches, encoder: Encoder, tell: Tell
    ) -> None:
        self.next_hops = NextHopKeeper(deployment.target, encoder)
        self._workers, self._switches, self._tell = deployment.workers, switches, tell
        self._next_count = self._next_class_count = 0.0
        self._has_new_counts = False

    @property
    def flows(self) -> FlowSlots | None:
        return next((session.flows for session in self._switches.sessions.values()), None)

    @property
    def _ready(self) -> list[WorkerClient]:
        return [worker.client for worker in self._workers.ready()]

    @contextlib.contextmanager
    def _repairing(self) -> Iterator[None]:
        """A switch that fails is disconnected, so that it is read back and repaired."""
        try:
            yield
        except Failure as failure:
            if not isinstance(failure, Unreachable):
                self._tell("trouble", str(failure))
            self._switches.disconnect(*self._switches.sessions)

    def tend(self, plan: Plan, *, is_at_rest: bool) -> None:
        """Call it a few times a second."""
        if not plan.has_next_hops or not self._switches.sessions:
            return
        if counts := (now := time.monotonic()) >= self._next_count:
            self._next_count = now + _COUNT_SECONDS
        with self._repairing():
            if counts:
                self._read_counts(plan)
            self.learn_next_hops(plan)
            if is_at_rest and not self.next_hops.is_written:
                self.write_next_hops(plan)
            flows, most = self.flows, plan.most_switch_sessions
            if flows is not None and (most or len(flows)):
                flows.tend(self._ready, now, counts=counts, admits_up_to=most)

    def _read_counts(self, plan: Plan) -> None:
        """So that a switch that restarts loses few of those of the packets that it has routed."""
        self._has_new_counts |= self.next_hops.note_traffic(plan, self._switches)
        if self._has_new_counts and (start := time.monotonic()) >= self._next_class_count:
            forwarded = (traffic for traffic in plan.classes if traffic.verdict == FORWARD)
            counters.counted_by_pipeline(plan, self._switches, forwarded)
            self._next_class_count = start + (time.monotonic() - start) / _SHARE_FOR_CLASSES
            self._has_new_counts = False

    def learn_next_hops(self, plan: Plan) -> None:
        switches = self._switches
        self.next_hops.learn(plan, self._ready, switches.sessions, is_any_away=bool(switches.away))

    def write_next_hops(self, plan: Plan) -> None:
        on_each = self._switches.on_each
        self.next_hops.write(plan, lambda write: on_each(lambda session: write(session.tables)))

    def before_change(self, before: Plan, after: Plan) -> None:
        """Packets that could have had a session have closed no routing gate on their way."""
        if before.session_levels != after.session_levels:
            self.next_hops.stop(self._ready)

    def after_change(self) -> None:
        """Call it before the workers commit."""
        # No flow entry runs under another generation, so these counts are their last.
        self.catch_up(counts=True)
        if self._switches.away:
            self.next_hops.stop(self._ready)  # or it would route by the old rules

    def catch_up(self, *, counts: bool = False) -> None:
        """Afterwards no flow that a worker has given up passes the switch."""
        if (flows := self.flows) is not None and len(flows):
            with self._repairing():
                flows.tend(self._ready, time.monotonic(), counts=counts)

    def recall(self, buckets: Collection[int] | None = None) -> None:
        """Gives the owners all that the switch knows of these buckets' sessions, or of all."""
        if (flows := self.flows) is None or not len(flows):
            return
        flows.tend(self._ready, now := time.monotonic(), counts=False)
        while not flows.recall(buckets) and time.monotonic() < now + _RECALL_SECONDS:
            time.sleep(_POLL_SECONDS)
