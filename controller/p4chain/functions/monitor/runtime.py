"""Tends the running monitors: sends their IPFIX, tells when analyses start, and takes requests."""

from __future__ import annotations

import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from p4chain.base.addresses import Address
from p4chain.base.errors import Conflict, Missing, Unreachable, quoted, suggest
from p4chain.base.options import SECOND
from p4chain.base.output import short_time, timestamp
from p4chain.functions.base import Function, Json
from p4chain.functions.kinds import Visit, of_kind
from p4chain.functions.monitor.export import FlowSender
from p4chain.functions.monitor.function import MAX_BLOCKS, Monitor
from p4chain.functions.monitor.records import ask, monitor_records
from p4chain.functions.monitor.requests import Requests
from p4chain.functions.monitor.settings_pb2 import Question
from p4chain.functions.runtime import Context, LiveView, Metric, Runtime, Updates
from p4chain.match.fields import Key
from p4chain.proto import values as messages


class Block(NamedTuple):
    monitor: Monitor
    address: Address
    until: int  # nanoseconds since 1970
    cause: str

    def record(self) -> Json:
        own = {"line": self.monitor.where.line, "address": str(self.address)}
        own |= {"until": timestamp(self.until / SECOND), "cause": self.cause}
        return self.monitor.labels | own


class _BlockingMonitor(Monitor):
    """For `explain`."""

    def __init__(self, monitor: Monitor, blocks: list[Block]) -> None:
        vars(self).update(vars(monitor))
        self._blocks = {block.address: block for block in blocks if block.monitor is monitor}

    def _block_of(self, key: Key) -> Block | None:
        return self._blocks.get(Address(key["family"], key["src"]))

    def reference(self, visit: Visit) -> str:
        return "blocked" if self._block_of(visit.key) else super().reference(visit)

    def remark(self, key: Key) -> str:
        if not (block := self._block_of(key)):
            return ""
        until = short_time(timestamp(block.until / SECOND))
        return f"{block.address} is blocked until {until} ({block.cause})"


class Monitors(Runtime):
    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._requests = Requests(context)
        self._sender = FlowSender(context)
        self._running: set[tuple[str, str]] = set()
        since = time.time_ns()
        self._starts: defaultdict[tuple[str, str], int] = defaultdict(lambda: since)

    def _all(self, chain: str | None = None) -> list[Monitor]:
        monitors = of_kind(Monitor, self._context.functions)
        return [own for own in monitors if own.needs_cores and chain in (None, own.place.chain)]

    def before_change(self) -> None:
        self._sender.export(Question.ALL)

    def prepare(self, functions: Sequence[Function]) -> Updates:
        return self._requests.updates_for(functions)

    def close(self) -> None:
        self._sender.close()

    def metrics(self) -> Iterator[Metric]:
        if not of_kind(Monitor, self._context.functions):
            return
        records, labels = self.records(top=0), ("chain", "function")
        counting = [record for record in records if record["flows"] is not None]
        yield Metric(
            "monitor_flows_total", "An estimate of the flows seen", counting, labels, "flows"
        )
        blocking = [record | {"blocks": len(record["blocks"])} for record in records]
        yield Metric("monitor_blocks", "Sources that are blocked", blocking, labels, "blocks")
        analyses = [record | analysis for record in records for analysis in record["analyses"]]
        yield Metric("analysis_running", "Whether it runs", analyses, (*labels, "name"), "running")

    def live_views(self) -> Iterator[LiveView]:
        blocks = self.blocks() if self._context.has_ready_worker else []
        for monitor in self._all():
            yield LiveView(blocking := _BlockingMonitor(monitor, blocks), blocking.remark)

    def records(self, top: int) -> list[Json]:
        with (context := self._context).lock:
            return list(
                monitor_records(context.functions, context.statistics(), context.consult, top)
            )

    def blocks(self, chain: str | None = None) -> list[Block]:
        """The one that lasts longest first."""
        with self._context.lock:
            answers = {
                monitor: ask(self._context.consult, monitor, Question(lists_blocks=True))
                for monitor in self._all(chain)
            }
        if not all(answers.values()):
            raise Unreachable("the data plane does not answer", "see p4chain status")
        listed = [
            Block(monitor, messages.read_address(block.source), block.until, block.cause)
            for monitor, own in answers.items()
            for answer in own
            for block in answer.blocks.blocks
        ]
        # Several servers can have the same.
        longest: dict[tuple[Monitor, Address], Block] = {}
        for block in sorted(listed, key=lambda block: -block.until):
            longest.setdefault((block.monitor, block.address), block)
        return list(longest.values())

    def tend(self) -> None:
        with self._context.lock:
            for monitor in (monitor for monitor in self._all() if monitor.analyses):
                self._tell_changes(monitor)
        self._sender.export(Question.DUE)

    def _tell_changes(self, monitor: Monitor) -> None:
        answers = ask(self._context.consult, monitor, Question(top=0))
        for number, analysis in enumerate(monitor.analyses):
            key, when = (monitor.identity, analysis.name), analysis.options.when.text
            states = [answer.analyses[number] for answer in answers]
            runs, ran = any(state.is_running for state in states), key in self._running
            known = self._starts[key]
            self._starts[key] = max([known, *(state.started for state in states)])
            if runs != ran:
                self._running ^= {key}
                change = "started" if runs else "stopped"
            elif not runs and self._starts[key] > known:
                change = "started and stopped"  # between two looks
            else:
                continue
            if when != "always":
                news = f"{analysis.name} ({when}) has {change}"
                self._context.tell("analysis", f"{analysis.where}: {news}")

    def run(self, name: str, seconds: float, chain: str | None) -> None:
        """With no seconds, it withdraws the request."""
        with self._context.lock:
            names = {analysis.name: None for own in self._all(chain) for analysis in own.analyses}
            if name not in names:
                fix = suggest(name, names, "list it under a monitor's 'analyses'")
                raise Missing(f"there is no analysis {quoted(name)}", fix)
            order = Question.Run(analysis=name, duration=round(seconds * SECOND))
            for monitor in self._all(chain):
                self._context.consult(monitor.index, Question(run=order))
            self._requests.remember("runs", name, seconds, chain)

    def block(self, address: Address, seconds: float, chain: str | None) -> None:
        """With no seconds, it lifts the block."""
        order = Question.Block(source=messages.address(address), duration=round(seconds * SECOND))
        with self._context.lock:
            monitors = [monitor for monitor in self._all(chain) if monitor.blocks_sources]
            done = [
                a.is_done
                for own in monitors
                for a in ask(self._context.consult, own, Question(block=order))
            ]
            if not monitors:
                raise Missing("there is no monitor that could block it", "add one to the chain")
            if seconds and not all(done):
                raise Conflict(f"a monitor blocks at most {MAX_BLOCKS:,} sources", "lift some")
            if not any(done):
                raise Missing(f"{address} is not blocked", "see p4chain blocks")
            news = f"blocked for {seconds:g} s" if seconds else "no longer blocked"
            self._context.tell("block", f"{address} is {news}, on request")
            self._requests.remember("blocks", str(address), seconds, chain)
