"""What the monitors of one server or several say, as JSON for people."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from datetime import UTC, datetime

from p4chain.base.addresses import Address
from p4chain.base.options import SECOND
from p4chain.functions.base import Function, Json
from p4chain.functions.kinds import of_kind
from p4chain.functions.monitor.analyses import METRICS, Analysis
from p4chain.functions.monitor.function import PROTOCOLS, Monitor
from p4chain.functions.monitor.settings_pb2 import Answer, Question
from p4chain.functions.runtime import Consult
from p4chain.pipeline.traffic import Statistics, Tallies, Tally
from p4chain.proto import values as messages

DEFAULT_TOP = 10
_LISTS = ("sources", "destinations", "answered")


def ask(consult: Consult, monitor: Monitor, question: Question) -> list[Answer]:
    return [*map(Answer.FromString, consult(monitor.index, question))]


def _moment(nanoseconds: int) -> str | None:
    return datetime.fromtimestamp(nanoseconds / SECOND, UTC).isoformat() if nanoseconds else None


def monitor_records(
    functions: Sequence[Function], statistics: Statistics, consult: Consult, top: int = DEFAULT_TOP
) -> Iterator[Json]:
    """A flow stays on one server, so their estimates add up."""
    for monitor in of_kind(Monitor, functions):
        question = Question(top=top, lists_blocks=True)
        answers = ask(consult, monitor, question) if monitor.needs_cores else []
        protocols = {
            name: statistics.cases.get((monitor.index, case), Tally())._asdict()
            for case, name in enumerate(PROTOCOLS)
        }
        has_flows = bool(answers) and monitor.options.flows
        metrics = [m for m in METRICS if answers and (has_flows or m != "flows_per_second")]
        yield monitor.labels | {
            "line": monitor.where.line,
            "interval_seconds": monitor.options.interval / SECOND,
            "protocols": protocols,
            "flows": round(sum(answer.flows for answer in answers)) if has_flows else None,
            "rates": {m: round(sum(a.rates.get(m, 0) for a in answers), 1) for m in metrics},
            "analyses": [
                _analysis_record(analysis, [answer.analyses[n] for answer in answers], top)
                for n, analysis in enumerate(monitor.analyses)
            ],
            "blocks": _block_records(answers),
        }


def _block_records(answers: Sequence[Answer]) -> list[Json]:
    blocks = sorted(
        (block for answer in answers for block in answer.blocks.blocks), key=lambda b: b.until
    )
    latest = {messages.read_address(block.source): (block.until, block.cause) for block in blocks}
    return [
        {"address": str(address), "until": _moment(until), "cause": cause}
        for address, (until, cause) in sorted(latest.items())
    ]


def _analysis_record(analysis: Analysis, answers: Sequence[Answer.AnalysisState], top: int) -> Json:
    def counted(tally: Tally) -> Json:
        return {"connections": tally.packets} if analysis.kind == "half_open" else tally._asdict()

    def ranked(lists: Sequence[Answer.List]) -> list[Json]:
        tallies = Tallies[Address]()
        for entry in (entry for own in lists for entry in own.entries):
            tallies.add(
                messages.read_address(entry.address), entry.tally.packets, entry.tally.bytes
            )
        heaviest = sorted(tallies.items(), key=lambda item: (-item[1][analysis.by_bytes], item[0]))
        return [{"address": str(address)} | counted(tally) for address, tally in heaviest[:top]]

    lists = zip(*(answer.lists for answer in answers), strict=True)
    total = Tally(sum(a.total.packets for a in answers), sum(a.total.bytes for a in answers))
    return {
        "name": analysis.name,
        "kind": analysis.kind,
        "when": analysis.options.when.text,
        "running": any(answer.is_running for answer in answers),
        "started": _moment(max((answer.started for answer in answers), default=0)),
        "total": counted(total),
        "top": {name: ranked(own) for name, own in zip(_LISTS, lists, strict=False)},
    }
