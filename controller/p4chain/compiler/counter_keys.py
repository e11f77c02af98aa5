"""Names for the counters that stay the same across changes, so that counts carry over."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from typing import TYPE_CHECKING

from p4chain.base.memo import fingerprint

if TYPE_CHECKING:
    from p4chain.compiler.plan import Plan, TrafficClass


class CounterKeys:
    """In the workers' order: each function's cases, then each function's drops, then each lane."""

    def __init__(self, plan: Plan) -> None:
        config = plan.config
        self.cases: list[list[int]] = []
        for function, identity in zip(config.functions, config.identities, strict=True):
            own, seen, keys = fingerprint(identity), Counter[str](), []
            for case in function.cases:
                seen[case.text] += 1
                keys.append(
                    plan.memo.get(case.text, fingerprint, case.text) ^ own ^ seen[case.text]
                )
            self.cases.append(keys)
        self.drops = [fingerprint(f"drops of {identity}") for identity in config.identities]
        self.lanes = [fingerprint(f"lane {lane.name} {lane.exits}") for lane in plan.lanes]
        self.all = [*(key for keys in self.cases for key in keys), *self.drops, *self.lanes]

    def of_class(self, traffic: TrafficClass) -> Iterator[int]:
        """Those that a worker would add to for one of its packets."""
        steps = list(traffic.steps)
        yield from (self.cases[function.index][case] for function, case in steps)
        if traffic.leaf.ended:
            yield self.drops[steps[-1][0].index]
        if traffic.lane and not traffic.lane.drop:
            yield self.lanes[traffic.leaf.path[0]]
