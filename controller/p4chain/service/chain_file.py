"""Whether the controller's own chain file is to come into force, at the start or on SIGHUP.

The file and the API both change the configuration, and neither may silently undo the other.

| Note | Holds the digest of |
|---|---|
| `file` | The file as it last was when its texts were a revision's |
| `file_base` | The same, leaving out trials; and the revision before it first was so |
| `file_refused` | The file as it was when it was last turned down |
"""

from __future__ import annotations

import contextlib
from enum import Enum, auto
from pathlib import Path

from p4chain.base.errors import Conflict, Failure
from p4chain.config.source import Source
from p4chain.service.store import AnyStore, Revision

Notes = dict[str, object]


class Freshness(Enum):
    NEW = auto()  # it was edited, and taking it up loses nothing
    IN_FORCE = auto()
    OLD = auto()  # it was in force, and a later change or a rollback has replaced it
    CONFLICTING = auto()  # it was edited, and the configuration has changed too


class ChainFile:
    def __init__(self, store: AnyStore, path: Path | None) -> None:
        self._store = store
        self._path = path

    def _base(self) -> tuple[str | None, int]:
        if noted := self._store.note("file_base"):
            return noted[0], noted[1]
        # A store without the note tells by its history.
        taken = (own.number for own in self._store.history() if own.origin.startswith("the file"))
        return self._store.note("file"), next(taken, 1) - 1

    def judge(self, file: Source, in_force: Source) -> Freshness:
        digest, (base, before) = file.digest, self._base()
        if digest == in_force.digest:
            return Freshness.IN_FORCE
        if digest in (base, self._store.note("file")) or self._store.latest_with(file) > before:
            return Freshness.OLD
        return Freshness.NEW if in_force.digest == base else Freshness.CONFLICTING

    def is_ours(self, source: Source) -> bool:
        """Whether these are the file's texts, however they came."""
        is_on_disk = self._path is not None and source.is_at(self._path)
        return is_on_disk or source.digest == self._store.note("file")

    def notes_when_seen(self, file: Source) -> Notes:
        """For one that is old or on trial."""
        pardon = {"file_refused": None} if self.was_refused(file) else {}
        return {"file": file.digest, "file_base": self._base(), **pardon}

    def notes_when_in_force(self, file: Source, revision: int) -> Notes:
        is_moving = file.digest != self._base()[0]
        base = {"file_base": (file.digest, revision - 1)} if is_moving else {}
        return self.notes_when_seen(file) | base

    def was_refused(self, file: Source) -> bool:
        return bool(file.digest == self._store.note("file_refused"))

    def note_refusal(self, file: Source) -> None:
        with contextlib.suppress(Failure):
            self._store.set_notes(file_refused=file.digest)


def staying(file: Source, why: str, revision: Revision) -> str:
    return (
        f"{file.name} {why}, so revision {revision.number} ({revision.origin}) stays in force; "
        f"to put the file in force, run: p4chain apply {file.name}"
    )


def conflict(file: Source, revision: Revision) -> Conflict:
    return Conflict(
        f"{file.name} was edited, and the configuration was changed through the API too, "
        f"so revision {revision.number} ({revision.origin}) stays in force",
        f"see 'p4chain diff {file.name}'. To choose the file, run 'p4chain apply {file.name}' or "
        "start with --replace. To choose what is in force, save GET /v1/config to the file, "
        "and send SIGHUP before you edit it again",
    )
