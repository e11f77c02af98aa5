"""`ips`: Snort's and Suricata's rules, on streams and datagrams."""

from __future__ import annotations

import contextlib
from collections.abc import Iterable, Iterator

from p4chain.compiler.ternary import entry_count
from p4chain.config.options import OneOrMore
from p4chain.errors import InputError, Location, Notice
from p4chain.functions.base import Case, Json, Place, PlacedOptions, read_beside
from p4chain.functions.streaming import Level, StreamFunction, Window
from p4chain.ips import syntax
from p4chain.ips.encoding import encoded
from p4chain.ips.header import Header
from p4chain.ips.prefilter import prefilter_for
from p4chain.ips.reader import read_rules
from p4chain.ips.rule import Rule
from p4chain.match.boxes import includes
from p4chain.match.parser import Expression
from p4chain.match.tree import any_of

# Beyond these, the classifier gets less of the headers. The workers test them whole anyway.
MAX_HEADERS = 512
MAX_ENTRIES = 2000

_WORK = {
    Level.HELD: "inspect, and hold what comes early",
    Level.ORDERED: "inspect",
    Level.STATE: "test rules without content",
}


class IpsOptions(PlacedOptions):
    file: OneOrMore[str] = []
    rules: OneOrMore[str] = []
    vars: dict[str, OneOrMore[str]] = {}
    window: Window = 4096


class Ips(StreamFunction):
    kind = "ips"

    def __init__(self, place: Place) -> None:
        super().__init__(place)
        options = IpsOptions.read(place.node)
        if not options.file and not options.rules:
            raise InputError("ips needs 'file' or 'rules'", "name a rule file", self.where)
        statements = tuple(self._statements(options))
        variables = tuple((name, ",".join(items)) for name, items in options.vars.items())
        self.window = options.window
        self.rules, self.skipped = place.memo.get(
            ("ips", statements, variables, self.window),
            read_rules,
            statements,
            dict(variables),
            self.window,
        )
        place.warnings.extend(self.skipped)
        if not self.rules:
            place.warnings.append(Notice(self.where, "ips has no rule to apply"))
        cases: dict[Level, Case] = {}
        for level, work in _WORK.items():
            union = _union({rule.header: None for rule in self.rules if _level(rule) == level})
            higher = [box for case in cases.values() for box in case.expression.boxes]
            if not all(any(includes(other, box) for other in higher) for box in union.boxes):
                cases[level] = Case(union, work, self.where, needs_core=True)
        self.levels = list(cases)
        self.classify_by(options, cases.values())
        self.prefilter = prefilter_for(self.rules) if self.on_fpga else None

    def _statements(self, options: IpsOptions) -> Iterator[tuple[Location, str]]:
        place = self.place
        for position, name in enumerate(options.file):
            text = read_beside(place.files.read, name, place.where("file", position))
            yield from syntax.statements(text, str(place.files.folder / name))
        for position, text in enumerate(options.rules):
            where = place.where("rules", position)
            for inner, rule in syntax.statements(text, where.file):
                yield where._replace(line=where.line + inner.line - 1), rule

    def summary(self) -> str:
        skipped = f", {len(self.skipped):,} skipped" if self.skipped else ""
        return f"{len(self.rules):,} rule{'s' * (len(self.rules) != 1)}{skipped}"

    def worker_options(self) -> Json:
        cleared = (self.prefilter.name, self.prefilter.longest) if self.prefilter else (0, 0)
        own = {"window": self.window, "prefilter": cleared}
        return self.stream_options() | encoded(self.rules) | own


def _level(rule: Rule) -> Level:
    if not rule.conditions and not rule.is_http:
        return Level.STATE
    return Level.HELD if rule.blocks else Level.ORDERED


def _union(headers: Iterable[Header]) -> Expression:
    for addresses, ports in ((True, True), (False, True)):
        trees = dict.fromkeys(header.tree(addresses=addresses, ports=ports) for header in headers)
        with contextlib.suppress(InputError):  # too many cases
            if len(trees) <= MAX_HEADERS:
                union = Expression.of(any_of(*trees))
                if entry_count(union.boxes) <= MAX_ENTRIES:
                    return union
    return Expression.of(
        any_of(*dict.fromkeys(h.tree(addresses=False, ports=False) for h in headers))
    )
