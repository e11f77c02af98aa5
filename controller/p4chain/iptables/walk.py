"""Flattens a built-in chain, and the chains that it calls, into one list."""

from __future__ import annotations

from collections.abc import Callable, Generator, Iterator
from typing import NamedTuple

from p4chain.base.errors import InputError, quoted
from p4chain.iptables.dump import Rule, Table
from p4chain.iptables.matches import FAMILY_WORDS, Host, View, conditions
from p4chain.iptables.terms import ALL_IP, Region, Term, Unsupported, lies_within, none_of, term
from p4chain.match import boxes

MAX_DEPTH = 32
MAX_STEPS = 500_000
LOGS = ("LOG", "NFLOG", "ULOG")
# These change or note something, and the packet goes on to the next rule.
_PASSING = {
    "MARK",
    "CONNMARK",
    "TCPMSS",
    "TOS",
    "DSCP",
    "TTL",
    "HL",
    "ECN",
    "CLASSIFY",
    "CT",
    "SET",
}
_PASSING |= {"NOTRACK", "TRACE", "TEE", "SECMARK", "CONNSECMARK", "AUDIT", "TCPOPTSTRIP", "HMARK"}
_PASSING |= {"RATEEST", "IDLETIMER", "LED"}
_DECIDING = ("ACCEPT", "DROP", "REJECT", "DNAT", "SNAT", "MASQUERADE")
_FEW_RETURNS = 3


class Step(NamedTuple):
    """A rule on one of the ways that lead to it."""

    rule: Rule
    target: str  # "" for one that only counts
    terms: tuple[Term, ...]
    region: Region  # may hold more than the terms do
    unknown: tuple[str, ...] = ()  # what could not be expressed, and is left out of the terms

    @property
    def decides(self) -> bool:
        """Whether a packet may skip the rules after it."""
        return self.target not in ("", *LOGS, *_PASSING)


class _Exit(NamedTuple):
    terms: list[Term]
    region: Region


class Walk:
    def __init__(
        self, table: Table, host: Host, view: View, goes_on: Callable[[Step], bool]
    ) -> None:
        """`goes_on` gets each step that cannot be expressed, and says whether to give it too."""
        self._table, self._host, self._view = table, host, view
        self._language = host.language
        self._goes_on = goes_on
        self._known: dict[int, tuple[list[Term], list[str]]] = {}
        self._budget = MAX_STEPS

    def steps(self, hook: str) -> Iterator[Step]:
        """The last is the policy."""
        table = self._table
        terms = (term(FAMILY_WORDS[table.family]),)
        region = self._language.narrowed(ALL_IP, terms)
        policy = table.policies.get(hook, Rule(table.where, f":{hook} ACCEPT", target="ACCEPT"))
        if not (yield from self._chain((hook,), terms, region, policy)):
            yield Step(policy, policy.target, terms, region)

    def _chain(
        self, stack: tuple[str, ...], context: tuple[Term, ...], around: Region, policy: Rule | None
    ) -> Generator[Step, None, bool]:
        """Gives whether no packet comes back. In a built-in chain, to return is the `policy`."""
        exits: list[_Exit] = []
        for rule in self._table.chains.get(stack[-1], ()):
            own, unknown = self._conditions(rule, stack)
            try:
                step = self._step(rule, context, around, own, exits)
            except Unsupported as what:
                step, unknown = Step(rule, rule.target, context, around), [*unknown, str(what)]
            if step is None or step.target == "CHECKSUM":
                continue
            is_call = rule.target in self._table.chains
            if not is_call and rule.target not in ("", "RETURN", *LOGS, *_DECIDING):
                unknown = [*unknown, f"-j {rule.target}"]
            if unknown:
                step = step._replace(unknown=tuple(unknown))
                yield from [step] * self._goes_on(step)
                continue
            is_final = step.decides
            if is_call:
                is_final = yield from self._chain(
                    (*stack, rule.target), step.terms, step.region, None
                )
            elif rule.target != "RETURN":
                yield step
            if rule.target == "RETURN" or (rule.is_goto and not is_final):
                is_final = True
                if policy:
                    yield step._replace(target=policy.target)
                else:
                    exits.append(_Exit(self._language.shortened(own, around), step.region))
            if is_final and lies_within(around, self._language.narrowed(ALL_IP, own)):
                return not exits
        return False

    def _conditions(self, rule: Rule, stack: tuple[str, ...]) -> tuple[list[Term], list[str]]:
        self._budget -= 1
        if rule.target in stack or len(stack) > MAX_DEPTH:
            cause = f"the chain {quoted(rule.target)} calls itself, or lies over {MAX_DEPTH} deep"
            raise InputError(cause, "remove a jump", rule.where)
        if self._budget < 0:
            cause = f"the jumps lead to rules in over {MAX_STEPS:,} ways"
            raise InputError(cause, "call long chains from fewer places", rule.where)
        if id(rule) not in self._known:
            self._known[id(rule)] = conditions(rule, self._host, self._table.family, self._view)
        return self._known[id(rule)]

    def _step(
        self,
        rule: Rule,
        context: tuple[Term, ...],
        around: Region,
        own: list[Term],
        exits: list[_Exit],
    ) -> Step | None:
        language = self._language
        region = language.narrowed(around, own)
        near = [each for each in exits if boxes.product(each.region, region)]
        if not region or any(lies_within(region, language.narrowed(ALL_IP, e.terms)) for e in near):
            return None
        left = (language.shortened(each.terms, region) for each in near)
        others = [none_of(terms, apart=len(near) > _FEW_RETURNS) for terms in left]
        if others and not language.narrowed(region, others):
            return None
        return Step(rule, rule.target, (*context, *own, *others), region)
