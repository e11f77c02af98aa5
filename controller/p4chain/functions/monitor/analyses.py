"""The costlier analyses of a `monitor`, and when they run."""

from __future__ import annotations

import re
from typing import Annotated, NamedTuple

from p4chain.base.document import Node
from p4chain.base.errors import InputError, quoted, suggest
from p4chain.base.options import SECOND, Duration, Name, Options, parsed_by
from p4chain.functions.base import Place, read_expression
from p4chain.functions.monitor import settings_pb2
from p4chain.functions.rates import parse_amount, parse_rate
from p4chain.match import boxes
from p4chain.match.fields import SESSION_FIELDS
from p4chain.proto import values as messages

# In the order that the data plane numbers them, each with the traffic that it can be about.
KINDS = {
    "accounting": "",
    "half_open": "tcp",
    "dns": "udp port 53 or tcp port 53",
    "heavy_hitters": "",
}
METRICS = ("packets_per_second", "bytes_per_second", "flows_per_second", "syns_per_second")
_TESTABLE = SESSION_FIELDS - {"to"} | {"tcp_flags"}


class When(NamedTuple):
    text: str
    metric: str = ""
    wants_more: bool = True
    level: float = 0


def _parse_when(text: str) -> When:
    if (words := text.strip().lower()) in ("always", "request", "on request"):
        return When(words.split()[-1])
    found = re.fullmatch(
        r"([a-z_-]+) *([<>])(=?) *([0-9][0-9_,]{0,16}(?:\.[0-9]{1,6})?)([kmg]?)", words
    )
    if not found:
        fix = "write always, request, or a condition like 'flows_per_second > 10000'"
        raise InputError(f"{quoted(text)} does not say when", fix)
    if (metric := found[1].replace("-", "_")) not in METRICS:
        raise InputError(f"there is no rate {quoted(found[1])}", suggest(metric, METRICS))
    level = float(re.sub("[_,]", "", found[4])) * 1000 ** " kmg".index(found[5] or " ")
    wants_more = found[2] == ">"
    return When(text, metric, wants_more, level + bool(found[3]) * (-1e-3 if wants_more else 1e-3))


class AnalysisOptions(Options):
    name: Name = ""
    when: Annotated[When, parsed_by(_parse_when)] = When("always")
    match: str = ""
    above: str = ""
    block: Duration = 0


class Analysis:
    def __init__(self, item: Node, place: Place, interval: int) -> None:
        self.kind, node = _kind_and_options(item)
        self.options = options = AnalysisOptions.read(node)
        self.name, self.where = options.name or self.kind, item.where
        where = node.at("match").where
        match = read_expression(options.match, where, place.topology, place.warnings)
        if not match.fields <= _TESTABLE:
            cause = "an analysis selects by 'from', addresses, protocol, ports and TCP flags alone"
            raise InputError(cause, "move the rest to the monitor's own 'match'", where)
        self._region = boxes.product(match.boxes, place.topology.parse(KINDS[self.kind]).boxes)
        if options.block and not options.above:
            fix = "add 'above', which says what a finding is"
            raise InputError("nothing would be blocked", fix, node.at("block").where)
        try:
            self._threshold, self.by_bytes = self._read_threshold(interval)
        except InputError as error:
            raise error.at(node.at("above").where) from None

    def _read_threshold(self, interval: int) -> tuple[int, bool]:
        """For one source in one interval, and whether it is in bytes."""
        if not (above := self.options.above):
            return 0, self.kind in ("accounting", "heavy_hitters")
        if self.kind == "accounting":
            raise InputError("accounting makes no findings", "use heavy_hitters")
        if self.kind == "half_open":
            if (amount := parse_amount(above)).unit:
                raise InputError("half_open counts connections", "write a plain number")
            return int(amount.size), False
        rate = parse_rate(above)
        if not (threshold := rate.tokens * interval // rate.period):
            cause = f"that is less than one in the interval of {interval / SECOND:g} s"
            raise InputError(cause, "raise it, or the monitor's interval")
        return threshold, rate.in_bytes

    def worker_options(self) -> settings_pb2.Analysis:
        when = self.options.when
        return settings_pb2.Analysis(
            name=self.name,
            kind=list(KINDS).index(self.kind),
            match=messages.classifier([messages.region(self._region)]),
            runs_always=when.text == "always",
            metric=when.metric,
            wants_more=when.wants_more,
            level=when.level,
            threshold=self._threshold,
            by_bytes=self.by_bytes,
            finding=f"{self.name}: the source is above {self.options.above}",
            block_time=self.options.block,
        )


def _kind_and_options(item: Node) -> tuple[str, Node]:
    if item.text is None and (item.kind != "map" or len(item.children) != 1):
        fix = "write it like '- dns' or '- dns: {when: request}'"
        raise InputError("each item of 'analyses' must name one analysis", fix, item.where)
    word, node = next(iter(item.children.items()), (item.text, Node(item.where)))
    if (kind := str(word).lower().replace("-", "_")) not in KINDS:
        raise InputError(f"unknown analysis {quoted(word)}", suggest(kind, KINDS), item.where)
    return kind, node
