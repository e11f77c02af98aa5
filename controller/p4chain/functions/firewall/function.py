"""`firewall`: the first rule that matches decides."""

from __future__ import annotations

from typing import Annotated, Literal

from p4chain.base.errors import InputError, Location, Notice
from p4chain.base.options import SECOND, Lowered, OneOrMore
from p4chain.functions.base import ALWAYS, Case, FunctionOptions, Place, read_beside
from p4chain.functions.firewall.settings_pb2 import Settings
from p4chain.functions.kinds import PacketFunction, Visit
from p4chain.functions.rates import Allowance, Rate, RateText, TokenBucket
from p4chain.match.parser import REVERSE_PATH
from p4chain.match.rules import ANSWERS, Rule, parse_rule, rule_lines

_ACTIONS = {"deny": Settings.DENY, "allow": Settings.ALLOW, "reject": Settings.REJECT}


class FirewallOptions(FunctionOptions):
    rules: OneOrMore[str] = []
    file: str = ""
    default: Annotated[Literal["allow", "deny", "reject"], Lowered] = "deny"
    stateful: bool = True
    established: bool = False
    log_rate: RateText = Rate(100, SECOND)


class Firewall(PacketFunction):
    kind = "firewall"

    def __init__(self, place: Place) -> None:
        super().__init__(place)
        options = FirewallOptions.read(place.node)
        if options.log_rate.in_bytes:
            raise InputError("log_rate counts lines", "write it like 10/s", place.where("log_rate"))
        if options.established and not options.stateful:
            cause = "only a stateful firewall knows what is established"
            raise InputError(cause, "remove 'stateful'", place.where("stateful"))
        self.file = options.file
        self.awaits_answer = options.established
        self.stateful = self.checks_tcp = options.stateful
        self.every_packet = options.established or not options.stateful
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
                drop="" if rule.action == "allow" or options.established else "firewall",
                needs_core=rule.logs or rule.action == "reject" or options.established,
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
        topology = self.place.topology
        key = (line, topology.routes) if REVERSE_PATH in line.lower() else line
        known = self.place.memo.get(key, parse_rule, line, where, topology.parse)
        return Rule(known.action, known.logs, known.expression, known.text, where, known.answer)

    def denies(self, case: int) -> bool:
        return self.rules[case].action != "allow"

    def effect(self, case: int) -> str:
        if self.cases[case].skips:
            return ""
        rule = self.rules[case]
        words = ["log"] * rule.logs + [rule.action] * (rule.action != "allow")
        words += ["with", rule.answer] if rule.answer else []
        return " ".join([*words, "once established"] if words and self.awaits_answer else words)

    def why_must_see(self, case: int) -> str:
        return "it logs their packets" * (self.every_packet and self.rules[case].logs)

    def sees_link_traffic(self, kind: str, *, own_direction: bool) -> bool:
        return kind in self._named

    def worker_options(self) -> Settings:
        answers = {n: ANSWERS[rule.answer] for n, rule in enumerate(self.rules) if rule.answer}
        return Settings(
            actions=[_ACTIONS[rule.action] for rule in self.rules],
            logs=[rule.logs for rule in self.rules],
            answers={
                n: Settings.Answer(ipv4_code=v4, ipv6_code=v6) for n, (v4, v6) in answers.items()
            },
            awaits_answer=self.awaits_answer,
            log_allowance=self.log_allowance.worker_options(),
        )

    def reference(self, visit: Visit) -> str:
        rule = self.rules[visit.case]
        log = visit.memory.setdefault("log", TokenBucket(self.log_allowance))
        if rule.logs and log.take(1, visit.now):
            visit.alert()
        if rule.action == "reject":
            visit.reject(ANSWERS.get(rule.answer))
        return "" if rule.action == "allow" else "firewall"
