"""The operator's blocks and requests for analyses, which hold until their time is up."""

from __future__ import annotations

import time

from p4chain.base.addresses import Address
from p4chain.base.errors import Failure
from p4chain.base.options import SECOND
from p4chain.config.chains import Config
from p4chain.deploy.desired_state import Updates
from p4chain.deploy.reconciler import Reconciler
from p4chain.functions.monitor.settings_pb2 import Update
from p4chain.proto import values as messages
from p4chain.proto.host_pb2 import Blocks
from p4chain.service.monitors import Monitors
from p4chain.service.store import AnyStore
from p4chain.workers.monitoring import monitors_of

_ALL_CHAINS = ""
# By address or analysis, and by chain: the end, in nanoseconds since 1970.
Ends = dict[str, dict[str, int]]


class LastingMonitors(Monitors):
    """It stores them, and gives them to each monitor that starts afresh."""

    def __init__(self, reconciler: Reconciler, store: AnyStore) -> None:
        super().__init__(reconciler)
        self._store = store
        self._requests: dict[str, Ends] = store.note("requests") or {"blocks": {}, "runs": {}}

    def block(self, address: Address, seconds: float, chain: str | None) -> None:
        with self._reconciler.lock:
            super().block(address, seconds, chain)
            self._remember("blocks", str(address), seconds, chain)

    def run(self, name: str, seconds: float, chain: str | None) -> None:
        with self._reconciler.lock:
            super().run(name, seconds, chain)
            self._remember("runs", name, seconds, chain)

    def _remember(self, kind: str, subject: str, seconds: float, chain: str | None) -> None:
        now, ends = time.time_ns(), self._requests[kind]
        # A chain's own end, even a past one, goes before that for all chains.
        others = ends.get(subject, {}) if chain else {}
        ends[subject] = others | {chain or _ALL_CHAINS: now + round(seconds * SECOND)}
        self._requests[kind] = {n: own for n, own in ends.items() if max(own.values()) > now}
        self._reconciler.updates |= self.updates_for(self._reconciler.plan.config)
        try:
            self._store.set_notes(requests=self._requests)
        except Failure as failure:
            self._reconciler.tell("error", f"{failure}\n  a restart would forget that request")

    def updates_for(self, config: Config) -> Updates:
        return {
            own.index: self._update(own.place.chain, blocks=own.blocks_sources)
            for own in monitors_of(config)
            if own.needs_cores
        }

    def _update(self, chain: str, *, blocks: bool) -> Update:
        now = time.time_ns()

        def running(kind: str) -> dict[str, int]:
            ends = self._requests[kind].items()
            found = {name: own.get(chain, own.get(_ALL_CHAINS, 0)) for name, own in ends}
            return {name: end for name, end in found.items() if end > now}

        sources = [(Address.parse(text), end) for text, end in running("blocks").items() if blocks]
        listed = [Blocks.Block(source=messages.address(own), until=end) for own, end in sources]
        return Update(blocks=Blocks(blocks=listed), runs=running("runs"))
