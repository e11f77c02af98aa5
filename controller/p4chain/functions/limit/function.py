"""`limit`: a token bucket for all packets, or one for each session, address, pair or prefix."""

from __future__ import annotations

from p4chain.base.errors import InputError, Notice
from p4chain.base.options import OneOrMore
from p4chain.functions.base import ALWAYS, Case, Place, PlacedOptions
from p4chain.functions.kinds import PacketFunction, Visit
from p4chain.functions.levels import LevelText
from p4chain.functions.limit.settings_pb2 import Settings
from p4chain.functions.rates import (
    FULL_FRAME,
    Allowance,
    AmountText,
    RateText,
    TokenBucket,
    allowance_for,
)

_BUCKET_BYTES = 16


class LimitOptions(PlacedOptions):
    rate: RateText
    burst: AmountText | None = None
    per: OneOrMore[LevelText] = []


class Limit(PacketFunction):
    kind = "limit"
    reason_prefixes = ("limit",)
    takes_meter = True

    def __init__(self, place: Place) -> None:
        super().__init__(place)
        options = LimitOptions.read(place.node)
        if len(options.per) > 1:
            raise InputError(
                "a limit has one rate and so one level",
                "write one limit for each level",
                place.where("per"),
            )
        self.level = options.per[0] if options.per else None
        self.allowance = self._allowance(options)
        self.stateful = self.level is not None and self.level.is_session
        self.reads_addresses = self.level is not None and not self.stateful
        self.state_bytes = _BUCKET_BYTES if self.stateful else 0
        self.state_format = str(self.allowance.worker_options()) * self.stateful
        self.has_memory = True
        self.grouping_sides = self.level.sides if self.level else frozenset()
        text = f"limit to {place.node.at('rate').text}"
        text += f" per {self.level.name}" if self.level else ""
        self.classify_by(options, [Case(ALWAYS, text, self.where, needs_core=True)])

    def _allowance(self, options: LimitOptions) -> Allowance:
        where = self.place.where("burst")
        try:
            allowance = allowance_for(options.rate, options.burst)
        except InputError as error:
            raise error.at(where) from None
        if options.rate.in_bytes and allowance.burst < FULL_FRAME:
            self.place.warnings.append(Notice(where, "a frame larger than the burst never passes"))
        return allowance

    def why_must_see(self, case: int) -> str:
        return ""

    def worker_options(self) -> Settings:
        return Settings(
            allowance=self.allowance.worker_options(),
            in_bytes=self.allowance.rate.in_bytes,
            level=self.level.worker_options() if self.level else None,
        )

    def reference(self, visit: Visit) -> str:
        group = self.level.group_of(visit.key) if self.level else ()
        if group is None or (self.stateful and visit.state is None):
            return ""
        buckets = visit.state if self.stateful and visit.state is not None else visit.memory
        bucket = buckets.setdefault(group, TokenBucket(self.allowance))
        cost = visit.size if self.allowance.rate.in_bytes else 1
        return "" if bucket.take(cost, visit.now) else "limit"
