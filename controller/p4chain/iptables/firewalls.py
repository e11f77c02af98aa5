"""Flattened chains as firewalls, in which only the first rule that matches does anything."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

from p4chain.iptables.dump import Rule
from p4chain.iptables.terms import Language, Unsupported, lies_within
from p4chain.iptables.walk import LOGS, Step
from p4chain.match import boxes
from p4chain.match.packet_sets import PacketSets
from p4chain.match.rules import ANSWERS

MAX_COUNTING_LAYERS, MAX_COUNTING_RULES = 4, 2000
_ANSWER_SPELLINGS = {
    "no-route": "net-unreachable",
    "adm-prohibited": "admin-prohibited",
    "addr-unreachable": "host-unreachable",
}


class Line(NamedTuple):
    text: str
    sources: tuple[Rule, ...]
    remark: str = ""


def action_of(step: Step) -> str:
    if step.unknown or step.target == "DROP":
        return "deny"
    if step.target != "REJECT":
        return "allow"
    answer = step.rule.arguments.get("--reject-with", "port-unreachable")
    answer = answer.removeprefix("icmp6-").removeprefix("icmp-")
    answer = _ANSWER_SPELLINGS.get(answer, answer)
    return f"reject with {answer}" if answer in ANSWERS else "reject"


def reached(steps: Iterable[Step], language: Language) -> Iterator[Step]:
    """Without those that get no packet. It reads no further than it must."""
    sets = PacketSets()
    left = None
    for step in steps:
        left = sets.of_tree(language.tree(step.terms[0])) if left is None else left
        if met := left & sets.of_tree(language.tree(*step.terms)):
            yield step
            left = left - met if step.decides else left
        if not left:
            return


class Firewalls:
    def __init__(self, language: Language, goes_on: Callable[[Step], bool]) -> None:
        """See `Walk`."""
        self._language = language
        self._goes_on = goes_on

    def _lines(self, action: str, step: Step, *before: Rule) -> list[Line]:
        try:
            if not self._language.narrowed(step.region, step.terms):
                return []
            texts = list(self._language.texts(self._language.shortened(step.terms)))
        except Unsupported as what:
            # Its first term is the family.
            whole = step._replace(terms=step.terms[:1], unknown=(str(what),))
            return self._lines("deny", whole) if self._goes_on(whole) else []
        remark = (
            f"denied, since it cannot express {'; '.join(step.unknown)}" if step.unknown else ""
        )
        return [Line(f"{action} {text}", (*before, step.rule), remark) for text in texts]

    def verdicts(self, steps: Sequence[Step]) -> Iterator[Line]:
        """A rule that only logs is joined to each later one that can decide its packets."""
        logs: list[Step] = []
        for step in steps:
            logs += [step] * (step.target in LOGS)
            if not step.decides:
                continue
            action, is_covered = action_of(step), False
            for log in [log for log in logs if boxes.product(log.region, step.region)]:
                if not is_covered:
                    both = step._replace(terms=(*step.terms, *log.terms))
                    yield from self._lines(f"log {action}", both, log.rule)
                is_covered = is_covered or self._lies_within(step, log)
                if self._lies_within(log, step):
                    logs.remove(log)
            if not is_covered:
                yield from self._lines(action, step)

    def _lies_within(self, inner: Step, outer: Step) -> bool:
        beyond = (each for each in outer.terms if each not in inner.terms)
        return all(lies_within(inner.region, self._language.region(each)) for each in beyond)

    def counters(self, steps: Sequence[Step]) -> list[list[Line]]:
        """Lists of `allow` rules. A packet meets at most one counting rule in each."""
        layers: list[dict[int, Step]] = []
        counting = [(place, step) for place, step in enumerate(steps) if not step.target]
        for number, (place, step) in enumerate(counting):
            free = (own for own in layers if not _overlaps(step, own.values()))
            if number >= MAX_COUNTING_RULES:
                self._goes_on(step._replace(unknown=(f"over {MAX_COUNTING_RULES} counting rules",)))
            elif (layer := next(free, None)) is not None:
                layer[place] = step
            elif len(layers) < MAX_COUNTING_LAYERS:
                layers.append({place: step})
            else:
                what = f"a packet that over {MAX_COUNTING_LAYERS} rules count"
                self._goes_on(step._replace(unknown=(what,)))
        return [list(self._layer(steps, layer)) for layer in layers]

    def _layer(self, steps: Sequence[Step], layer: dict[int, Step]) -> Iterator[Line]:
        for place, step in enumerate(steps[: max(layer) + 1]):
            later = (counter for own, counter in layer.items() if own > place)
            if place in layer:
                yield from self._lines("allow", step)
            elif step.decides and _overlaps(step, later):
                remark = "only keeps its packets from being counted below"
                yield from (line._replace(remark=remark) for line in self._lines("allow", step))


def _overlaps(step: Step, others: Iterable[Step]) -> bool:
    return any(boxes.product(step.region, other.region) for other in others)
