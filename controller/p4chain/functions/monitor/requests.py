"""The operator's blocks and requests for analyses, which hold until their time is up."""

from __future__ import annotations

import time
from collections.abc import Sequence

from p4chain.base.addresses import Address
from p4chain.base.errors import Failure
from p4chain.base.options import SECOND
from p4chain.functions.base import Function
from p4chain.functions.kinds import of_kind
from p4chain.functions.monitor.function import Monitor
from p4chain.functions.monitor.settings_pb2 import Update
from p4chain.functions.runtime import Context, Updates
from p4chain.proto import values as messages
from p4chain.proto.host_pb2 import Blocks

_ALL_CHAINS = ""
# By address or analysis, and by chain: the end, in nanoseconds since 1970.
Ends = dict[str, dict[str, int]]


class Requests:
    """It stores them, and gives them to each monitor that starts afresh."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self._requests: dict[str, Ends] = context.note("requests") or {"blocks": {}, "runs": {}}

    def remember(self, kind: str, subject: str, seconds: float, chain: str | None) -> None:
        now, ends = time.time_ns(), self._requests[kind]
        # A chain's own end, even a past one, goes before that for all chains.
        others = ends.get(subject, {}) if chain else {}
        ends[subject] = others | {chain or _ALL_CHAINS: now + round(seconds * SECOND)}
        self._requests[kind] = {n: own for n, own in ends.items() if max(own.values()) > now}
        self._context.update_later(self.updates_for(self._context.functions))
        try:
            self._context.set_note("requests", self._requests)
        except Failure as failure:
            self._context.tell("error", f"{failure}\n  a restart would forget that request")

    def updates_for(self, functions: Sequence[Function]) -> Updates:
        return {
            own.index: self._update(own.place.chain, blocks=own.blocks_sources)
            for own in of_kind(Monitor, functions)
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
