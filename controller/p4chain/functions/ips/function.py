"""`ips`: Snort's and Suricata's rules, on streams and datagrams."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Iterable, Iterator
from typing import Annotated

from p4chain.base.errors import InputError, Location, Notice, quoted
from p4chain.base.layout import UDP
from p4chain.base.options import OneOrMore, parsed_by
from p4chain.functions.base import Case, Place, PlacedOptions, read_beside
from p4chain.functions.ips import syntax
from p4chain.functions.ips.encoding import encoded
from p4chain.functions.ips.header import Header
from p4chain.functions.ips.prefilter import Prefilter, prefilter_for
from p4chain.functions.ips.reader import read_rules
from p4chain.functions.ips.rule import Rule
from p4chain.functions.ips.settings_pb2 import Settings
from p4chain.functions.streaming import Level, StreamFilter, Unreadable, Window
from p4chain.functions.tls.function import decrypted_before
from p4chain.match.boxes import includes
from p4chain.match.parser import Expression
from p4chain.match.ternary import entry_count
from p4chain.match.tree import any_of

# Beyond these, the classifier gets less of the headers. The workers test them whole anyway.
MAX_HEADERS = 512
MAX_ENTRIES = 2000

_WORK = {
    Level.RESIZED: "inspect, and keep HTTP readable",
    Level.HELD: "inspect, and hold what comes early",
    Level.ORDERED: "inspect",
    Level.STATE: "test rules without content",
}


def _accepted(text: str) -> int | str:
    if text.lower() == "all":
        return "all"
    if not re.fullmatch("[0-9]{1,10}", text):
        raise InputError(f"{quoted(text)} is not a sid", "list sids, or write 'all'")
    return int(text)


class IpsOptions(PlacedOptions):
    file: OneOrMore[str] = []
    rules: OneOrMore[str] = []
    vars: dict[str, OneOrMore[str]] = {}
    window: Window = 4096
    unreadable: Unreadable = "reject"
    accept_skipped: OneOrMore[Annotated[int | str, parsed_by(_accepted)]] = []


class Ips(StreamFilter):
    kind = "ips"
    reason_prefixes = ("ips", "stream")

    prefilter: Prefilter | None

    def __init__(self, place: Place) -> None:
        super().__init__(place)
        options = IpsOptions.read(place.node)
        if not options.file and not options.rules:
            raise InputError("ips needs 'file' or 'rules'", "name a rule file", self.where)
        self._accepted = frozenset(options.accept_skipped)
        self._passes_unreadable = options.unreadable == "pass"
        decrypted = decrypted_before(place)
        # Behind `tls`, plain HTTP still has its port. As the first line, this yields to any other.
        ports = [(self.where, "portvar HTTP_PORTS [80,443]")] * bool(decrypted)
        statements = (*ports, *self._statements(options))
        variables = tuple((name, ",".join(items)) for name, items in options.vars.items())
        self.window = options.window
        self.rules, self.skipped = place.memo.get(
            ("ips", statements, variables, self.window),
            read_rules,
            statements,
            dict(variables),
            self.window,
        )
        for own in self.skipped:
            # A published file may have a rule that we cannot parse. In the chain file it is a slip.
            if own.fix and own.where.file == self.where.file:
                raise InputError(own.cause, own.fix, own.where)
        place.warnings.extend(own.notice for own in self.skipped)
        if not self.rules:
            place.warnings.append(Notice(self.where, "ips has no rule to apply"))
        cases: dict[Level, Case] = {}
        for level, work in _WORK.items():
            union = _union({rule.header: None for rule in self.rules if self._level(rule) == level})
            higher = [box for case in cases.values() for box in case.expression.boxes]
            if not all(any(includes(other, box) for other in higher) for box in union.boxes):
                cases[level] = Case(union, work, self.where, needs_core=True)
        self.levels = list(cases)
        self.classify_by(options, cases.values())
        if decrypted and Level.RESIZED in cases:
            reads_udp = any(UDP in (rule.header.protocols or (UDP,)) for rule in self.rules)
            self.refuse_quic(any_of(*decrypted), reads_udp=reads_udp)
        self.prefilter = prefilter_for(self.rules) if self.on_fpga else None

    def _level(self, rule: Rule) -> Level:
        if not rule.conditions and not rule.is_http:
            return Level.STATE
        if not rule.blocks:
            return Level.ORDERED
        return Level.RESIZED if rule.is_http and not self._passes_unreadable else Level.HELD

    def check_new(self) -> None:
        """No skipped rule may change verdicts without the chain file's consent."""
        lost = [
            own
            for own in self.skipped
            if own.changes_verdicts and self._accepted.isdisjoint(("all", own.sid))
        ]
        if not lost:
            return
        first = lost[0]
        cause = f"a skipped rule would change what is dropped: {first.notice.text}"
        cause += f" (and {len(lost) - 1:,} more)" * (len(lost) > 1)
        accepted = "all" if first.sid is None or len(lost) > 1 else first.sid
        fix = f"correct or remove the rule, or give the ips 'accept_skipped: {accepted}'"
        raise InputError(cause, fix, first.where)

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

    def worker_options(self) -> Settings:
        settings = encoded(self.rules)
        settings.stream.CopyFrom(self.stream_options())
        settings.window, settings.passes_unreadable = self.window, self._passes_unreadable
        if self.prefilter:
            settings.prefilter_name = self.prefilter.name
            settings.longest_pattern = self.prefilter.longest
        return settings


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
