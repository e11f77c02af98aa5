"""The rules that are left out, in the status and the metrics."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Self

from pydantic import BaseModel

from p4chain.functions.base import Function
from p4chain.functions.ips.function import Ips
from p4chain.functions.kinds import of_kind
from p4chain.functions.runtime import Metric
from p4chain.functions.status import StatusPart


class SkippedRules(BaseModel):
    """Those of one action that an `ips` leaves out."""

    chain: str
    function: str
    action: str
    rules: int


class IpsStatus(StatusPart):
    skipped_rules: list[SkippedRules]

    @classmethod
    def of(cls, functions: Sequence[Function]) -> Self:
        skipped = [
            SkippedRules(**ips.labels, action=action, rules=count)
            for ips in of_kind(Ips, functions)
            for action, count in sorted(Counter(own.action for own in ips.skipped).items())
        ]
        return cls(skipped_rules=skipped)

    def metrics(self) -> Iterator[Metric]:
        records, labels = map(dict, self.skipped_rules), ("chain", "function", "action")
        yield Metric("ips_skipped_rules", "Rules that are left out", records, labels, "rules")
