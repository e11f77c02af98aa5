"""Turns the rules that forwarded packets meet into the functions of a chain, in the same order."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from p4chain.base.errors import InputError, Location, Notice
from p4chain.functions.rates import parse_rate
from p4chain.iptables.dump import Dump, Rule, Table
from p4chain.iptables.firewalls import Firewalls, Line, action_of, reached
from p4chain.iptables.matches import FAMILY_WORDS, STATE_MODULES, Host, View
from p4chain.iptables.ports import GivenPort, topology_of
from p4chain.iptables.terms import Language, Unsupported
from p4chain.iptables.translation import Translation
from p4chain.iptables.walk import LOGS, Step, Walk

BEFORE_DNAT = (("raw", "PREROUTING"), ("mangle", "PREROUTING"), ("nat", "PREROUTING"))
AFTER_DNAT = (
    ("mangle", "FORWARD"),
    ("filter", "FORWARD"),
    ("security", "FORWARD"),
    ("mangle", "POSTROUTING"),
    ("nat", "POSTROUTING"),
)
_TRANSLATING = {"PREROUTING": ("DNAT",), "POSTROUTING": ("SNAT", "MASQUERADE")}

_MOST_MERGED, _FEW_CLASSES = 10_000, 4

Hook = tuple[str, str]  # a table and a built-in chain


@dataclass
class Function:
    kind: str
    options: dict[str, object]
    key: str = ""  # of the list that the lines make
    lines: list[Line] = field(default_factory=list)
    sources: Sequence[Rule] = ()


class Importer:
    def __init__(self, dump: Dump, ports: Sequence[GivenPort], *, denies: bool) -> None:
        """If it `denies`, a rule that cannot be expressed drops all that it might decide."""
        self._dump, self._denies = dump, denies
        self._topology = topology = topology_of(ports)
        self._language = Language(topology.parse)
        self._host = Host(
            {port.interface: port.name for port in ports},
            [network for port in topology.ports for network in port.options.address],
            dump.sets,
            self._language,
        )
        self._firewalls = Firewalls(self._language, self._goes_on)
        self._translation = Translation(topology, self._language)
        self._families = sorted({family for family, _ in dump.tables})
        self.unsupported: dict[Location, Step] = {}
        self.notes: dict[Notice, None] = {}
        self._first = {hook: self._steps(hook, View.FIRST) for hook in (*BEFORE_DNAT, *AFTER_DNAT)}
        for name in ("POSTROUTING", "PREROUTING"):
            self._first["nat", name] = list(self._translated(name))
        self.functions = list(self._functions())
        self._limit_merging()
        self._note_the_rest()

    def _limit_merging(self) -> None:
        """Long lists multiply in the merged table."""
        product = 1
        for function in (own for own in self.functions if own.kind == "firewall"):
            product *= len(function.lines)
            if product > max(_MOST_MERGED, _FEW_CLASSES * len(function.lines)):
                function.options["merge"] = False
                return

    def _note(self, rule: Rule, text: str) -> None:
        self.notes[Notice(rule.where, text)] = None

    def _goes_on(self, step: Step) -> bool:
        self.unsupported.setdefault(step.rule.where, step)
        return self._denies and step.decides

    def _tables(self, name: str) -> Iterator[Table]:
        for family in self._families:
            beside = next(table for (own, _), table in self._dump.tables.items() if own == family)
            yield self._dump.tables.get((family, name), Table(family, name, beside.where))

    def _steps(self, hook: Hook, view: View) -> list[Step]:
        steps: list[Step] = []
        for table in self._tables(hook[0]):
            found = Walk(table, self._host, view, self._goes_on).steps(hook[1])
            for step in reached(found, self._language) if view == View.LATER else found:
                is_misplaced = step.target in ("DNAT", "SNAT", "MASQUERADE") and (
                    hook[0] != "nat" or step.target not in _TRANSLATING[hook[1]]
                )
                own = step._replace(unknown=(f"-j {step.target} here",)) if is_misplaced else step
                steps += [own] * (not is_misplaced or self._goes_on(own))
        return steps

    def _translated(self, name: str) -> Iterator[Step]:
        steps = self._first["nat", name]
        for place, step in enumerate(steps):
            try:
                if step.target in _TRANSLATING[name] and not step.unknown:
                    self._translation.add(step, steps[:place])
                yield step
            except Unsupported as what:
                failed = step._replace(unknown=(str(what),))
                yield from [failed] * self._goes_on(failed)

    def _tests_state(self, name: str) -> bool:
        rules = (r for table in self._tables(name) for own in table.chains.values() for r in own)
        return any(option.module in STATE_MODULES for rule in rules for option in rule.options)

    def _functions(self) -> Iterator[Function]:
        for hook in BEFORE_DNAT:
            yield from self._filtering(hook)
        for group in self._translation.forwards:
            options: dict[str, object] = {"match": group.match} if group.match else {}
            yield Function("nat", options, "forward", list(group.lines.values()))
        for hook in AFTER_DNAT:
            yield from self._filtering(hook)
        for masking in self._translation.maskings:
            options = {"address": masking.address} | (
                {"ports": masking.ports} if masking.ports else {}
            )
            if "all" not in masking.matches:
                options["match"] = (
                    " or ".join(f"({own})" for own in masking.matches)
                    if masking.matches[1:]
                    else masking.matches[0]
                )
            yield Function("nat", options, sources=[step.rule for step in masking.steps])
            what = "nat drops SCTP, which the kernel translates"
            self._note(self._translation.maskings[0].steps[0].rule, what)

    def _filtering(self, hook: Hook) -> Iterator[Function]:
        steps, name = self._first[hook], " ".join(hook)
        # There a reply has its addresses from after the translation, where the kernel has not.
        translates = self._translation.forwards or self._translation.maskings
        sees_first_only = hook[0] == "nat" or (hook in BEFORE_DNAT and bool(translates))
        later = (
            self._steps(hook, View.LATER)
            if self._tests_state(hook[0]) and not sees_first_only
            else None
        )
        # INPUT's rules may be the only ones that test the state.
        is_stateless = not sees_first_only and (later is None or not self._differs(steps, hook))
        options: dict[str, object] = {"stateful": False} if is_stateless else {}
        functions = list(
            self._of_steps(steps, name, options, is_main=hook == ("filter", "FORWARD"))
        )
        if functions and sees_first_only and hook[0] != "nat":
            first = functions[0].lines[0].sources[0]
            self._note(first, f"beside NAT, {name} judges only a connection's first packet")
        yield from functions
        if later and not is_stateless:
            yield from self._of_steps(later, f"{name}, established", {"established": True})

    def _differs(self, first: Sequence[Step], hook: Hook) -> bool:
        walks = (
            Walk(table, self._host, View.LATER, lambda _: False) for table in self._tables(hook[0])
        )
        later = (step for walk in walks for step in walk.steps(hook[1]))
        own = [(step.rule, step.terms) for step in first if not step.unknown]
        return own != [
            (step.rule, step.terms) for step, _ in zip(later, range(len(own) + 1), strict=False)
        ]

    def _of_steps(
        self, steps: Sequence[Step], name: str, options: dict[str, object], *, is_main: bool = False
    ) -> Iterator[Function]:
        passing = options | {"default": "allow"}
        for number, lines in enumerate(self._firewalls.counters(steps), start=1):
            yield Function(
                "firewall", {"name": f"{name}, counters {number}"} | passing, "rules", lines
            )
        if is_main or any(
            s.target in LOGS or (s.decides and action_of(s) != "allow") for s in steps
        ):
            lines = [*self._for_the_box() * is_main, *self._firewalls.verdicts(steps)]
            while not is_main and lines[-1].text.startswith("allow"):
                lines.pop()
                if not lines:
                    return
            own = {"name": name} | (options if is_main else passing) | self._log_rate(steps)
            yield Function("firewall", own, "rules", lines)

    def _for_the_box(self) -> list[Line]:
        """A forward that does not match leaves its packet to INPUT."""
        own = [network.address for network in self._host.addresses]
        conditional = (s for g in self._translation.forwards if g.match for s in g.lines)
        addresses = {s.endpoint.address for service in conditional for s in service.at(own)}
        why = "what is not forwarded is left to INPUT"
        return [Line(f"allow dst host {a}", (), why) for a in dict.fromkeys(own) if a in addresses]

    def _log_rate(self, steps: Iterable[Step]) -> dict[str, object]:
        rates = []
        for rule in (step.rule for step in steps if step.target in LOGS):
            limits = [o.values[0] for o in rule.options if o.name == "--limit" and o.values]
            rates.append(limits[0].replace("/sec", "/s") if limits else "")
            if limits:
                self._note(rule, "a firewall has one log_rate for all its rules")
        return (
            {"log_rate": max(rates, key=_per_second)}
            if rates and all(map(_per_second, rates))
            else {}
        )

    def _note_the_rest(self) -> None:
        for pattern, rule in self._host.absent.items():
            self._note(rule, f"no --port is the interface {pattern}, so no packet uses it")
        for table in self._dump.tables.values():
            for name in ("INPUT", "OUTPUT"):
                rules, policy = table.chains.get(name, []), table.policies.get(name)
                if rules or (policy and policy.target != "ACCEPT"):
                    what = f"{table.name} {name} is left to the kernel (rules: {len(rules)})"
                    self._note(policy or rules[0], what)
        for family in {net.family for net in self._host.addresses} - {*self._families}:
            where = Location(next(iter(self._dump.tables.values())).where.file)
            self.notes[
                Notice(where, f"no dump is for {FAMILY_WORDS[family]}, so all of it is denied")
            ] = None


def _per_second(rate: str) -> float:
    """0 if it is no rate."""
    try:
        parsed = parse_rate(rate)
    except InputError:
        return 0
    return parsed.tokens / parsed.period
