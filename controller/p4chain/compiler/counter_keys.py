"""Names for the counters that stay the same across changes, so that counts carry over."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from typing import TYPE_CHECKING

from p4chain.base.memo import fingerprint

if TYPE_CHECKING:
    from p4chain.compiler.plan import Plan, TrafficClass


class CounterKeys:
    """In the workers' order: the functions' cases, their drops, and then the service paths."""

    def __init__(self, plan: Plan) -> None:
        config = plan.config
        self.cases: list[list[int]] = []
        for function in config.functions:
            own, seen, keys = fingerprint(function.identity), Counter[str](), []
            for case in function.cases:
                seen[case.text] += 1
                keys.append(
                    plan.memo.get(case.text, fingerprint, case.text) ^ own ^ seen[case.text]
                )
            self.cases.append(keys)
        self.drops = [fingerprint(f"drops of {f.identity}") for f in config.functions]
        # Stored counts go by these keys, so their texts must stay.
        self.service_paths = [
            fingerprint(f"lane {service_path.name} {service_path.exits}")
            for service_path in plan.service_paths
        ]
        self.all = [*(key for keys in self.cases for key in keys), *self.drops, *self.service_paths]

    def of_class(self, traffic: TrafficClass) -> Iterator[int]:
        """Those that a worker would add to for one of its packets."""
        steps = list(traffic.steps)
        yield from (self.cases[function.index][case] for function, case in steps)
        if traffic.leaf.ended:
            yield self.drops[steps[-1][0].index]
        if traffic.service_path and not traffic.service_path.drop:
            yield self.service_paths[traffic.leaf.path[0]]
