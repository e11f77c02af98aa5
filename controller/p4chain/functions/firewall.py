"""`firewall`: the first rule that matches decides."""

from __future__ import annotations

from typing import TYPE_CHECKING, Annotated, Literal

from p4chain.config.options import SECOND, Lowered, OneOrMore
from p4chain.errors import InputError, Location, Notice
from p4chain.functions.base import ALWAYS, Case, Function, FunctionOptions, Json, Place, read_beside
from p4chain.functions.rates import Allowance, Rate, RateText, TokenBucket
from p4chain.match.rules import Rule, parse_rule, rule_lines

if TYPE_CHECKING:
    from p4chain.model.visit import Visit


class FirewallOptions(FunctionOptions):
    rules: OneOrMore[str] = []
    file: str = ""
    default: Annotated[Literal["allow", "deny", "reject"], Lowered] = "deny"
    stateful: bool = True
    log_rate: RateText = Rate(100, SECOND)


class Firewall(Function):
    kind = "firewall"

    def __init__(self, place: Place) -> None:
        super().__init__(place)
        options = FirewallOptions.read(place.node)
        if options.log_rate.in_bytes:
            raise InputError("log_rate counts lines", "write it like 10/s", place.where("log_rate"))
        self.file = options.file
        self.stateful = options.stateful
        self.every_packet = not options.stateful
        self.log_allowance = Allowance(options.log_rate, options.log_rate.per_second)
        written = self._read_rules(options)
        place.warnings.extend(
            Notice(rule.where, text) for rule in written for text in rule.expression.warnings
        )
        if options.file and not written:
            place.warnings.append(Notice(place.where("file"), f"{options.file} holds no rules"))
        self._named = frozenset().union(*(rule.expression.link_traffic for rule in written))
        text = f"default {options.default}"
        default = Rule(options.default, False, ALWAYS, text, place.where("default"))
        self.rules = [*written, default]
        cases = (
            Case(
                rule.expression,
                rule.text,
                rule.where,
                drop="" if rule.action == "allow" else "firewall",
                needs_core=rule.logs or rule.action == "reject",
                is_rule=rule is not default,
            )
            for rule in self.rules
        )
        self.classify_by(options, cases)

    def _read_rules(self, options: FirewallOptions) -> list[Rule]:
        place = self.place
        if not options.file:
            return [
                self._rule(text, place.where("rules", position))
                for position, text in enumerate(options.rules)
            ]
        if options.rules:
            raise InputError(
                "a firewall takes 'rules' or 'file', not both",
                "move the rules into the file",
                place.where("file"),
            )
        text = read_beside(place.files.read, options.file, place.where("file"))
        lines = rule_lines(text, str(place.files.folder / options.file))
        return [self._rule(line, where) for where, line in lines]

    def _rule(self, line: str, where: Location) -> Rule:
        known = self.place.memo.get(line, parse_rule, line, where, self.place.topology.parse)
        return Rule(known.action, known.logs, known.expression, known.text, where)

    def effect(self, case: int) -> str:
        if self.cases[case].skips:
            return ""
        rule = self.rules[case]
        return " ".join(["log"] * rule.logs + [rule.action] * (rule.action != "allow"))

    def sees_link_traffic(self, kind: str, *, own_direction: bool) -> bool:
        return kind in self._named

    def worker_options(self) -> Json:
        return {
            "actions": [rule.action for rule in self.rules],
            "logs": [rule.logs for rule in self.rules],
            "log_allowance": self.log_allowance.worker_options(),
        }

    def reference(self, visit: Visit) -> str:
        rule = self.rules[visit.case]
        log = visit.memory.setdefault("log", TokenBucket(self.log_allowance))
        if rule.logs and log.take(1, visit.now):
            visit.alert()
        visit.rejected = rule.action == "reject"
        return "" if rule.action == "allow" else "firewall"
