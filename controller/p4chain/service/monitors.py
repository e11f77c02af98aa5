"""Tends the running monitors: sends their IPFIX, tells when analyses start, and takes requests."""

from __future__ import annotations

import contextlib
import socket
import time
from collections import defaultdict
from typing import NamedTuple

from p4chain.base.addresses import Address
from p4chain.base.errors import Conflict, Failure, Missing, Unreachable, quoted, suggest
from p4chain.base.layout import IPV6
from p4chain.base.options import SECOND
from p4chain.deploy.reconciler import Reconciler
from p4chain.functions.base import Json
from p4chain.functions.monitor.function import MAX_BLOCKS, Monitor
from p4chain.functions.monitor.ipfix import Exporter
from p4chain.functions.monitor.settings_pb2 import Answer, Question
from p4chain.proto import values as messages
from p4chain.service.events import timestamp
from p4chain.workers import monitoring
from p4chain.workers.reports import function_identity

# A collector's socket holds only so many, so a long burst pauses.
_BURST_MESSAGES, _PAUSE_SECONDS = 50, 0.002


class Block(NamedTuple):
    monitor: Monitor
    address: Address
    until: int  # nanoseconds since 1970
    cause: str

    def record(self) -> Json:
        own = {"line": self.monitor.where.line, "address": str(self.address)}
        own |= {"until": timestamp(self.until / SECOND), "cause": self.cause}
        return function_identity(self.monitor) | own


class Monitors:
    def __init__(self, reconciler: Reconciler) -> None:
        self._reconciler = reconciler
        self._exporters: dict[str, Exporter] = {}  # by identity
        self._running: set[tuple[str, str]] = set()
        since = time.time_ns()
        self._starts: defaultdict[tuple[str, str], int] = defaultdict(lambda: since)
        self._sockets: dict[int, socket.socket] = {}
        self._last_fault = ""

    def _all(self, chain: str | None = None) -> list[Monitor]:
        monitors = monitoring.monitors_of(self._reconciler.plan.config)
        return [own for own in monitors if own.needs_cores and chain in (None, own.place.chain)]

    def _ask(self, monitor: Monitor, question: Question) -> list[Answer]:
        return [*map(Answer.FromString, self._reconciler.consult(monitor.index, question))]

    def records(self, top: int) -> list[Json]:
        with (reconciler := self._reconciler).lock:
            config, statistics = reconciler.plan.config, reconciler.statistics(groups=False)
            return list(monitoring.monitor_records(config, statistics, reconciler.consult, top))

    def blocks(self, chain: str | None = None) -> list[Block]:
        """The one that lasts longest first."""
        with self._reconciler.lock:
            answers = {
                monitor: self._ask(monitor, Question(lists_blocks=True))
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
        with self._reconciler.lock:
            for monitor in (monitor for monitor in self._all() if monitor.analyses):
                self._tell_changes(monitor)
        self.export(Question.DUE)

    def _tell_changes(self, monitor: Monitor) -> None:
        answers = self._ask(monitor, Question(top=0))
        identity = self._reconciler.plan.config.identities[monitor.index]
        for number, analysis in enumerate(monitor.analyses):
            key, when = (identity, analysis.name), analysis.options.when.text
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
                self._reconciler.tell("analysis", f"{analysis.where}: {news}")

    def export(self, which: Question.Records) -> None:
        with self._reconciler.lock:
            identities = self._reconciler.plan.config.identities
            taken = [
                (monitor, answer)
                for monitor in self._all()
                if monitor.options.ipfix
                for answer in self._ask(monitor, Question(records=which))
            ]
        for monitor, answer in taken:
            records = [answer.ipv4_records, answer.ipv6_records]
            fresh = Exporter(len(self._exporters) + 1)
            self._send(
                monitor, self._exporters.setdefault(identities[monitor.index], fresh), records
            )
            if lost := answer.lost_records:
                self._reconciler.tell(
                    "warning", f"{monitor.where}: {lost:,} flow records were lost"
                )

    def _send(self, monitor: Monitor, exporter: Exporter, records: list[bytes]) -> None:
        assert monitor.options.ipfix is not None
        address, port = monitor.options.ipfix.collector
        try:
            for number, message in enumerate(exporter.messages(records, int(time.time())), start=1):
                self._socket(address.family).sendto(message, (str(address), port))
                if number % _BURST_MESSAGES == 0:
                    time.sleep(_PAUSE_SECONDS)
        except OSError as error:
            text = f"{monitor.where}: flow records were lost, as {address} fails: {error.strerror}"
            if text != self._last_fault:
                self._reconciler.tell("warning", text)
            self._last_fault = text

    def _socket(self, family: int) -> socket.socket:
        """A collector keeps templates by the sender's port, so that must stay."""
        if family not in self._sockets:
            kind = socket.AF_INET6 if family == IPV6 else socket.AF_INET
            self._sockets[family] = socket.socket(kind, socket.SOCK_DGRAM)
        return self._sockets[family]

    def close(self) -> None:
        with contextlib.suppress(Failure):
            self.export(Question.ALL)
        for own in self._sockets.values():
            own.close()

    def run(self, name: str, seconds: float, chain: str | None) -> None:
        """With no seconds, it withdraws the request."""
        with self._reconciler.lock:
            names = {analysis.name: None for own in self._all(chain) for analysis in own.analyses}
            if name not in names:
                fix = suggest(name, names, "list it under a monitor's 'analyses'")
                raise Missing(f"there is no analysis {quoted(name)}", fix)
            for monitor in self._all(chain):
                self._ask(
                    monitor,
                    Question(run=Question.Run(analysis=name, duration=round(seconds * SECOND))),
                )

    def block(self, address: Address, seconds: float, chain: str | None) -> None:
        """With no seconds, it lifts the block."""
        order = Question.Block(source=messages.address(address), duration=round(seconds * SECOND))
        with self._reconciler.lock:
            monitors = [monitor for monitor in self._all(chain) if monitor.blocks_sources]
            done = [a.is_done for own in monitors for a in self._ask(own, Question(block=order))]
        if not monitors:
            raise Missing("there is no monitor that could block it", "add one to the chain")
        if seconds and not all(done):
            raise Conflict(f"a monitor blocks at most {MAX_BLOCKS:,} sources", "lift some")
        if not any(done):
            raise Missing(f"{address} is not blocked", "see p4chain blocks")
        news = f"blocked for {seconds:g} s" if seconds else "no longer blocked"
        self._reconciler.tell("block", f"{address} is {news}, on request")
