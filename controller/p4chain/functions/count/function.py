"""`count`: packets and bytes, in total and by session, address, pair or prefix."""

from __future__ import annotations

from p4chain.base.errors import InputError
from p4chain.base.layout import OTHER
from p4chain.base.options import OneOrMore
from p4chain.functions.base import ALWAYS, Case, FunctionOptions, Place
from p4chain.functions.count.settings_pb2 import Settings
from p4chain.functions.kinds import GroupCounter, Visit
from p4chain.functions.levels import LevelText
from p4chain.match.fields import Key, describe

MAX_LEVELS = 8
_TALLY_BYTES = 16


class CountOptions(FunctionOptions):
    per: OneOrMore[LevelText] = []


class Count(GroupCounter):
    kind = "count"

    def __init__(self, place: Place) -> None:
        super().__init__(place)
        options = CountOptions.read(place.node)
        self.levels = list(dict.fromkeys(options.per))
        if len(self.levels) > MAX_LEVELS:
            raise InputError(f"more than {MAX_LEVELS} levels", "remove some", place.where("per"))
        self.stateful = any(level.is_session for level in self.levels)
        self.reads_addresses = any(not level.is_session for level in self.levels)
        self.state_bytes = _TALLY_BYTES if self.stateful else 0
        self.state_format, self.has_memory = "tally" * self.stateful, True
        self.grouping_sides = frozenset(side for level in self.levels for side in level.sides)
        names = ", ".join(level.name for level in self.levels)
        text = f"count per {names}" if names else "count"
        # The total is the case's own counter, which the pipeline can keep.
        self.classify_by(options, [Case(ALWAYS, text, self.where, needs_core=bool(self.levels))])

    def effect(self, case: int) -> str:
        return ""

    def why_must_see(self, case: int) -> str:
        return ""

    def sees_link_traffic(self, kind: str, *, own_direction: bool) -> bool:
        return own_direction

    def name_group(self, level: int, group: Key) -> tuple[str, str]:
        own = self.levels[level]
        if group["family"] == OTHER:
            return own.name, "others"
        if own.is_session:
            return own.name, describe(group)
        return own.name, own.describe(group["family"], group["src"], group["dst"])

    def worker_options(self) -> Settings:
        return Settings(levels=[level.worker_options() for level in self.levels])

    def reference(self, visit: Visit) -> str:
        for level in self.levels:
            if level.is_session:
                visit.count_for_session()
            elif group := level.group_of(visit.key):
                visit.count_for(level.name, level.describe(*group))
        return ""
