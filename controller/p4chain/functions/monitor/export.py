"""Sends the monitors' flow records to their collectors."""

from __future__ import annotations

import contextlib
import socket
import time

from p4chain.base.errors import Failure
from p4chain.base.layout import IPV6
from p4chain.functions.kinds import of_kind
from p4chain.functions.monitor.function import Monitor
from p4chain.functions.monitor.ipfix import Exporter
from p4chain.functions.monitor.records import ask
from p4chain.functions.monitor.settings_pb2 import Question
from p4chain.functions.runtime import Context

# A collector's socket holds only so many, so a long burst pauses.
_BURST_MESSAGES, _PAUSE_SECONDS = 50, 0.002


class FlowSender:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._exporters: dict[str, Exporter] = {}  # by identity
        self._sockets: dict[int, socket.socket] = {}
        self._last_fault = ""

    def export(self, which: Question.Records) -> None:
        with self._context.lock:
            taken = [
                (monitor, answer)
                for monitor in of_kind(Monitor, self._context.functions)
                if monitor.options.ipfix
                for answer in ask(self._context.consult, monitor, Question(records=which))
            ]
        for monitor, answer in taken:
            records = [answer.ipv4_records, answer.ipv6_records]
            fresh = Exporter(len(self._exporters) + 1)
            self._send(monitor, self._exporters.setdefault(monitor.identity, fresh), records)
            if lost := answer.lost_records:
                self._context.tell("warning", f"{monitor.where}: {lost:,} flow records were lost")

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
                self._context.tell("warning", text)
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
