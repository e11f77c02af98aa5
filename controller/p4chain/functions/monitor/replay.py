"""What the monitors have seen in a replay, and their flow records."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from p4chain.base.options import SECOND
from p4chain.functions.base import Function, Json
from p4chain.functions.kinds import of_kind
from p4chain.functions.monitor.function import Monitor
from p4chain.functions.monitor.ipfix import Exporter
from p4chain.functions.monitor.records import ask, monitor_records
from p4chain.functions.monitor.settings_pb2 import Question
from p4chain.functions.replay import ReplayPart
from p4chain.functions.runtime import Consult
from p4chain.pipeline.traffic import Statistics

FLOWS = "flows.ipfix"


class MonitorReplay(ReplayPart):
    def __init__(self, functions: Sequence[Function]) -> None:
        super().__init__(functions)
        exporting = (own for own in of_kind(Monitor, functions) if own.options.ipfix)
        self._exporters = {monitor: Exporter(n) for n, monitor in enumerate(exporting, 1)}
        self.files = [FLOWS] if self._exporters else []

    def write(self, folder: Path, consult: Consult, now: int, *, is_last: bool) -> None:
        question = Question(records=Question.ALL if is_last else Question.DUE)
        for monitor, exporter in self._exporters.items():
            with (folder / FLOWS).open("ab") as file:
                for answer in ask(consult, monitor, question):
                    records = answer.ipv4_records, answer.ipv6_records
                    file.writelines(exporter.messages(records, now // SECOND))

    def record(self, statistics: Statistics, consult: Consult) -> Json:
        return {"monitors": list(monitor_records(self._functions, statistics, consult))}
