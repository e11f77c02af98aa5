"""The revision in force and its trial: which it is at the start, and how each is stored."""

from __future__ import annotations

import contextlib
import os
import pwd
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from p4chain.base.collector import without_collections
from p4chain.base.errors import Failure, InputError
from p4chain.compiler.plan import Plan
from p4chain.compiler.proof import prove
from p4chain.config.chains import Config
from p4chain.config.source import Source
from p4chain.config.target import Target
from p4chain.service.chain_file import ChainFile, Freshness, Notes, conflict, staying
from p4chain.service.events import Events
from p4chain.service.planner import Planner, numbering_note
from p4chain.service.store import AnyStore, Revision
from p4chain.service.stored_tabs import with_tabs_migrated


class Current(NamedTuple):
    revision: Revision
    source: Source
    plan: Plan


class Trial(NamedTuple):
    """A change that is undone unless it is confirmed."""

    fallback: int
    deadline: float


class _Unstored(NamedTuple):
    notes: Notes
    is_revision: bool = False  # the current one, with the notes
    repeats: int = 0


def own_user() -> str:
    try:
        return pwd.getpwuid(os.geteuid()).pw_name
    except KeyError:  # as in many containers
        return f"uid {os.geteuid()}"


class Revisions:
    """Its calls come one at a time. Until `store_the_rest`, a start writes nothing."""

    def __init__(
        self,
        store: AnyStore,
        target: Target,
        events: Events,
        file: Source | None,
        adapt: Callable[[Config], Config],
        *,
        replaces: bool,
    ) -> None:
        self.chain_file = ChainFile(store, Path(file.name) if file else None)
        self._store = store
        self._events = events
        self._target, self._adapt = target, adapt
        self._file, self._replaces = file, replaces
        self._load()

    # Starting

    def _load(self) -> None:
        self._stored_number = self._store.latest_number() or 0
        self.planner = Planner(self._store, self._target, self._adapt)
        self._read_trial()
        self._unstored: _Unstored | None = None
        with without_collections():
            self.current = self._first(self._file)
            prove(self.current.plan)

    def _read_trial(self) -> None:
        self.trial: Trial | None = (trial := self._store.note("trial")) and Trial(*trial)

    def catch_up(self) -> None:
        """With what another controller has stored."""
        if (self._store.latest_number() or 0) != self._stored_number:
            self._file = self._file if self._replaces else None
            try:
                self._load()
            except BaseException:
                self._stored_number = -1
                raise
        elif not (self._unstored and self._unstored.is_revision):
            self._read_trial()

    def source(self, number: int) -> Source:
        return with_tabs_migrated(self._store.source(number), self._target.fields)

    def _first(self, file: Source | None) -> Current:
        latest = next(iter(self._store.history()), None)
        stored = self.source(latest.number) if latest else None
        if latest and stored and not (file and self._takes(file, latest, stored)):
            return Current(latest, stored, self.planner.stored(stored))
        if file is None:
            raise InputError("the state holds no configuration yet", "name a chain file")
        file, plan = self.planner.first(file, stored)
        revision = self._next("the file, at the start", own_user())
        notes = self.chain_file.notes_when_in_force(file, revision.number) | numbering_note(plan)
        notes |= {"seed": self.planner.seed, "trial": None}
        self._unstored, self.trial = _Unstored(notes, is_revision=True), None
        return Current(revision, file, plan)

    def _takes(self, file: Source, latest: Revision, stored: Source) -> bool:
        """Whether the file replaces the stored revision. If not, it says why."""
        if self._replaces:
            return True
        kind, news, notes = "warning", "", Notes()
        if self._store.election:  # each of its controllers has a file
            if file.digest != stored.digest:
                news = staying(file, "only fills an empty store", latest)
        elif (freshness := self.chain_file.judge(file, stored)) is Freshness.IN_FORCE:
            notes = self.file_notes(file, latest.number, self.trial)
        elif freshness is Freshness.OLD:
            news, notes = staying(file, "is not new", latest), self.chain_file.notes_when_seen(file)
        elif freshness is Freshness.CONFLICTING or self.trial:
            news, notes = str(conflict(file, latest)), {"file_refused": file.digest}
        elif self.chain_file.was_refused(file):
            news = staying(file, "was refused before", latest)
        else:
            try:
                self._store.check_room(file)
                return True
            except Failure as failure:
                kind, news = "error", f"{failure}\n  {staying(file, 'cannot be stored', latest)}"
        if news:
            self._events.tell(kind, news)
        self._unstored = _Unstored(notes) if notes else None
        return False

    # Storing

    def file_notes(self, file: Source, revision: int, trial: Trial | None) -> Notes:
        """For a revision that has the file's texts."""
        if trial:
            return self.chain_file.notes_when_seen(file)
        return self.chain_file.notes_when_in_force(file, revision)

    def _next(self, origin: str, author: str) -> Revision:
        return Revision(self._stored_number + 1, time.time(), origin, author)

    def _notes(self, source: Source, number: int, trial: Trial | None, *, is_file: bool) -> Notes:
        is_file = is_file or self.chain_file.is_ours(source)
        notes = self.file_notes(source, number, trial) if is_file else {}
        return notes | (self._unstored.notes if self._unstored else {}) | {"trial": trial}

    def _write(self, current: Current, unstored: _Unstored) -> None:
        (_, _, origin, author), source, _ = current
        if unstored.repeats:
            revision = self._store.repeat(unstored.repeats, origin, unstored.notes, author)
        elif unstored.is_revision:
            revision = self._store.add(source, origin, unstored.notes, author)
        else:
            with contextlib.suppress(Failure):  # the next start would find the same
                self._store.set_notes(**unstored.notes)
            revision = current.revision
        self.current, self._unstored = current._replace(revision=revision), None
        self._stored_number, self._file = revision.number, None

    def store_the_rest(self) -> None:
        """What a start has decided, or a rollback that the store did not take."""
        if self._unstored:
            self._write(self.current, self._unstored)

    def add(
        self, after: Current, trial: Trial | None, *, repeats: int = 0, is_file: bool = False
    ) -> None:
        """One that `repeats` an earlier revision is the current one even if this fails."""
        _, _, origin, author = after.revision
        after = after._replace(revision=self._next(origin, author))
        notes: Notes = {"trial": trial}
        with contextlib.suppress(*[Failure] * bool(repeats)):
            notes = self._notes(after.source, after.revision.number, trial, is_file=is_file)
        unstored = _Unstored(notes | numbering_note(after.plan), is_revision=True, repeats=repeats)
        if repeats:
            self.current, self.trial, self._unstored = after, trial, unstored
        self._write(after, unstored)
        self.trial = trial

    def settle(self, *, is_file: bool = False) -> None:
        """The current revision stays, and is on trial no longer."""
        self.store_the_rest()
        revision, source, _ = self.current
        self._store.set_notes(**self._notes(source, revision.number, None, is_file=is_file))
        self.trial = None
