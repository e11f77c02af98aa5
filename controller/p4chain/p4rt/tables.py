"""A switch's entries, changed so that each packet meets all the old ones or all the new.

At rest every entry matches any generation. A change first pins the entries that go to the old
generation and adds those that come under the new, which no packet has yet. One write then flips the
generation. Afterwards the old ones are deleted, and the new ones made to match any generation.
"""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from operator import attrgetter

from finsy.proto import p4r

from p4chain.base.errors import Conflict
from p4chain.compiler.entries import diversion
from p4chain.config.target import Target
from p4chain.p4rt.encoding import EncodedEntry
from p4chain.p4rt.switch_client import UPDATES_PER_WRITE, SwitchClient

Placed = tuple[EncodedEntry, int | None]  # and the one generation that it matches, if not all
INSERT, MODIFY, DELETE = p4r.Update.INSERT, p4r.Update.MODIFY, p4r.Update.DELETE
_ABOVE_ANY_TRACE = 2


class Tables:
    def __init__(self, switch: SwitchClient, target: Target, *, is_atomic: bool) -> None:
        """`is_atomic`: a write's updates apply in order, and a table takes them in one step."""
        self._switch = switch
        self._encoder = switch.encoder
        self._target = target
        self._sizes = target.sizes
        self._is_atomic = is_atomic
        self.generation = 0
        self.entries: set[EncodedEntry] = set()  # that match any generation
        self._pinned: set[Placed] = set()
        self._leftovers: set[EncodedEntry] = set()  # needed until the flip, and harmless after it

    def read_back(self) -> None:
        """Leaves in force what is in force, and clears away the rest of an unfinished change."""
        self.generation = self._switch.read_generation()
        # Flow entries come and go by themselves, and no change writes them.
        messages = self._switch.read_entries(lambda table: table != "flows")
        found = [self._encoder.from_message(each) for each in messages]
        self.entries = {entry for entry, generation in found if generation is None}
        self._pinned = {placed for placed in found if placed[1] is not None}
        self._leftovers = set()
        self.tidy()

    def add(self, entries: Iterable[EncodedEntry]) -> None:
        """At once, for entries that need no other."""
        # In the table's own order, which also keeps the entries of one class together.
        best_first = sorted(entries, key=attrgetter("priority"), reverse=True)
        self._write([(INSERT, (entry, None)) for entry in best_first if entry not in self.entries])

    def remove(self, entries: Iterable[EncodedEntry]) -> None:
        self._write([(DELETE, (entry, None)) for entry in entries if entry in self.entries])

    def set_apart(self, wanted: set[EncodedEntry], unwanted: Iterable[EncodedEntry]) -> None:
        """At once, for entries that need no other. One with the same key takes another's place."""
        new = wanted - self.entries
        self.remove(unwanted)
        if new:
            self._replace([entry for entry in self.entries if entry.table == "buckets"], new)

    def update(self, table: str, wanted: set[EncodedEntry]) -> None:
        """At once, for a table in which it is harmless to miss.

        No entry is ever there without those of a higher priority, which are its exceptions.
        """
        held = {entry for entry in self.entries if entry.table == table}
        keys = {(entry.match, entry.priority) for entry in wanted}
        going = {entry for entry in held if (entry.match, entry.priority) not in keys}
        lowest_new = min((entry.priority for entry in wanted - held), default=0)
        # What a new entry may be about to replace stays until the end, if there is room.
        late = {entry for entry in going if entry.priority >= lowest_new > 0}
        if len(wanted) + len(late) > self._sizes[table]:
            going, late = held, set()
        for level in _by_priority(going - late):
            self.remove(level)
        for level in reversed(_by_priority(wanted - self.entries)):
            self._replace(held & self.entries, level)
        for level in _by_priority(late):
            self.remove(level)

    def prepare(self, wanted: set[EncodedEntry], generation: int) -> None:
        """No packet's fate changes. After a failure, call `read_back`."""
        going, coming = _by_table(self.entries - wanted), _by_table(wanted - self.entries)
        spare = self._spare(self.entries, *coming.values())
        changed = sorted(going.keys() | coming.keys())
        for name in changed:
            if self._encoder.has_generations(name) and spare[name] < 1 and name != "classes":
                raise Conflict(
                    f"the table {name} has {self._sizes[name]:,} entries, and needs "
                    f"{self._sizes[name] - spare[name] + 1:,} to hold the old and the new at once",
                    "make the change in smaller steps",
                )
        for name in changed:
            old, new = going.get(name, []), coming.get(name, [])
            if not self._encoder.has_generations(name):
                self._leftovers |= self._replace(old, new)
            elif spare[name] < 1:
                self._rewrite_behind_a_diversion(old, new)
            else:
                pins = [((entry, self.generation), (entry, None)) for entry in old]
                self._swap(pins, spare[name], [(entry, generation) for entry in new])

    def flip(self, generation: int) -> None:
        self._switch.set_generation(generation)
        self.generation = generation

    @property
    def is_tidy(self) -> bool:
        return not (self._pinned or self._leftovers)

    def tidy(self) -> None:
        """Call it once no packet of the generation before is still in the pipeline."""
        self._write(
            [(DELETE, p) for p in self._pinned if p[1] != self.generation or p[0] in self.entries]
        )
        spare = self._spare(self.entries, [entry for entry, _ in self._pinned])
        for name, entries in _by_table(entry for entry, _ in self._pinned).items():
            swaps = [((entry, None), (entry, self.generation)) for entry in entries]
            self._swap(swaps, spare[name])
        self.remove(self._leftovers)
        self._leftovers = set()

    def _spare(self, *groups: Collection[EncodedEntry]) -> dict[str, int]:
        """How many more entries of any kind each table takes, beside these."""
        used = Counter(entry.table for entries in groups for entry in entries)
        spare = {name: size - used[name] for name, size in self._sizes.items()}
        if masks := self._target.narrow_keys:
            classes = (entry for entries in groups for entry in entries if entry.table == "classes")
            wide = sum(self._encoder.tests_beyond(entry, masks) for entry in classes)
            spare["classes"] = min(spare["classes"], self._target.wide_size - wide)
        return spare

    def _replace(
        self, old: Collection[EncodedEntry], new: Collection[EncodedEntry]
    ) -> set[EncodedEntry]:
        """Gives those of `old` whose key nothing new has."""
        by_key = {(entry.match, entry.priority): entry for entry in old}
        modified = [
            (entry, by_key.pop(key))
            for entry in new
            if (key := (entry.match, entry.priority)) in by_key
        ]
        self._write([(MODIFY, (entry, None)) for entry, _ in modified])
        self.entries -= {earlier for _, earlier in modified}
        self.add(new)
        return set(by_key.values())

    def _rewrite_behind_a_diversion(
        self, old: Collection[EncodedEntry], new: Collection[EncodedEntry]
    ) -> None:
        """For a classifier with no room for both: meanwhile the cores classify everything."""
        usual = self._encoder.encode(diversion((), _ABOVE_ANY_TRACE))
        # The first release left higher priorities, and perhaps its own diversion.
        above = (e.priority + (e._replace(priority=usual.priority) != usual) for e in old)
        everything = usual._replace(priority=max(usual.priority, max(above, default=0)))
        self.add([everything])
        self.remove(entry for entry in old if entry != everything)
        self.add(new)
        self._leftovers.add(everything)

    def _swap(
        self, swaps: Sequence[tuple[Placed, Placed]], spare: int, more: Sequence[Placed] = ()
    ) -> None:
        """Puts in the first of each pair before it takes out the second."""
        size = max(1, min(spare, UPDATES_PER_WRITE // 2))
        additions = [(INSERT, placed) for placed in more]
        for start in range(0, len(swaps), size):
            part = swaps[start : start + size]
            steps = [(INSERT, new) for new, _ in part], [(DELETE, old) for _, old in part]
            # The DPDK switch builds a table anew for each write, so there one write is quickest.
            for step in [[*steps[0], *steps[1], *additions]] if self._is_atomic else steps:
                self._write(step)
            additions = [] if self._is_atomic else additions
        self._write(additions)

    def _write(self, steps: Sequence[tuple[int, Placed]]) -> None:
        self._switch.write(self._encoder.serialized_update(kind, *placed) for kind, placed in steps)
        for kind, (entry, generation) in steps:
            if generation is None:
                (self.entries.discard if kind == DELETE else self.entries.add)(entry)
            else:
                (self._pinned.discard if kind == DELETE else self._pinned.add)((entry, generation))


def _by_table(entries: Iterable[EncodedEntry]) -> dict[str, list[EncodedEntry]]:
    tables: dict[str, list[EncodedEntry]] = {}
    for entry in entries:
        tables.setdefault(entry.table, []).append(entry)
    return tables


def _by_priority(entries: Iterable[EncodedEntry]) -> list[list[EncodedEntry]]:
    """From the lowest."""
    priority = attrgetter("priority")
    return [list(level) for _, level in itertools.groupby(sorted(entries, key=priority), priority)]
