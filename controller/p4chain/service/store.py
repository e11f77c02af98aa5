"""What a controller must remember, and its keeping in SQLite."""

from __future__ import annotations

import contextlib
import fcntl
import hashlib
import itertools
import json
import os
import sqlite3
import tempfile
import threading
import time
import zlib
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from p4chain.base.errors import Failure, Location, Missing
from p4chain.config.source import Source
from p4chain.service.spare import SLOT_BYTES, Spare

if TYPE_CHECKING:
    from p4chain.service.election import Election

KEPT_REVISIONS = 500
_MOST_WAITING = 100
_SLACK_BYTES = 1 << 18  # beside a revision's texts: its notes, and the pages that it touches

# Each takes the schema from one version to the next. SQLite's user_version counts those that ran.
MIGRATIONS = (
    (
        "CREATE TABLE texts (digest TEXT PRIMARY KEY, deflated BLOB NOT NULL)",
        """CREATE TABLE revisions (
            number INTEGER PRIMARY KEY AUTOINCREMENT, time REAL NOT NULL, origin TEXT NOT NULL,
            name TEXT NOT NULL, text TEXT NOT NULL REFERENCES texts)""",
        """CREATE TABLE files (
            revision INTEGER NOT NULL REFERENCES revisions ON DELETE CASCADE, name TEXT NOT NULL,
            text TEXT NOT NULL REFERENCES texts, PRIMARY KEY (revision, name))""",
        "CREATE TABLE notes (name TEXT PRIMARY KEY, json TEXT NOT NULL)",
    ),
    ("ALTER TABLE revisions ADD COLUMN author TEXT NOT NULL DEFAULT ''",),
)


class Revision(NamedTuple):
    number: int
    time: float
    origin: str  # what made it
    author: str = ""  # who did, if that is known


def default_folder(chain_file: Path) -> Path:
    """systemd's for the service, or else one for each chain file."""
    if given := os.environ.get("STATE_DIRECTORY"):
        return Path(given.split(":")[0])
    home = Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local/state")
    return home / "p4chain" / hashlib.sha256(bytes(chain_file.absolute())).hexdigest()[:16]


def text_digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()


def text_digests(source: Source) -> tuple[str, dict[str, str]]:
    return text_digest(source.text), {n: text_digest(text) for n, text in source.files.items()}


class AnyStore(ABC):
    """The latest revision is the one in force."""

    folder: Path  # on this machine
    election: Election | None = None  # if several controllers share it

    @abstractmethod
    def close(self) -> None: ...

    @abstractmethod
    def note(self, name: str) -> Any: ...

    @abstractmethod
    def set_notes(self, **notes: object) -> None: ...

    @abstractmethod
    def add(
        self, source: Source, origin: str, notes: Mapping[str, object], author: str = ""
    ) -> Revision:
        """With the notes, all or nothing."""

    @abstractmethod
    def history(self) -> list[Revision]:
        """The latest first."""

    @abstractmethod
    def source(self, number: int) -> Source: ...

    @abstractmethod
    def latest_with(self, source: Source) -> int:
        """The latest revision that has these texts, or 0."""

    def repeat(
        self, number: int, origin: str, notes: Mapping[str, object], author: str = ""
    ) -> Revision:
        """Adds an earlier revision again."""
        return self.add(self.source(number), origin, notes, author)

    def check_room(self, source: Source) -> None:  # noqa: B027
        """Raises a failure if it can tell that `add` would."""

    def latest_number(self) -> int | None:
        return next((revision.number for revision in self.history()), None)

    def next_term(self) -> int:
        """Switches and workers obey the controller with the highest."""
        return time.time_ns()


class Store(AnyStore):
    """One controller at a time has it.

    Rollbacks and notes that the database has no room for wait in the spare file, and move over
    with its next write.
    """

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._where = Location(str(folder / "p4chain.db"))
        self._lock = threading.RLock()
        try:
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            self._claim = (folder / "lock").open("a")
            fcntl.flock(self._claim, fcntl.LOCK_EX | fcntl.LOCK_NB)
            # It holds the hash seed, which is a secret.
            (folder / "p4chain.db").touch(mode=0o600)
            self._spare = Spare(folder / "spare")
        except BlockingIOError:
            fix = "use its API, stop it, or give this one its own --state"
            raise Failure("another controller is running on this state", fix, self._where) from None
        except OSError as error:
            cause = f"cannot keep the state there: {error.strerror}"
            raise Failure(cause, "choose another --state", Location(str(folder))) from None
        self._waiting_notes: dict[str, object] = {}
        self._waiting: list[tuple[Revision, int]] = []  # each with the stored one that it repeats
        try:
            version = self._connect("NORMAL")
        except Failure:  # this way needs no room for an index that others can read
            version = self._connect("EXCLUSIVE")
        if version:
            self._read_spare()
        # A store that has been made opens even if nothing can be written.
        with contextlib.suppress(*[Failure] * bool(version)), self._writing():
            self._spare.set_aside()

    def _read_spare(self) -> None:
        """Unless its content has moved over, or the database is not the one that it went with."""
        moved, found = self.note("spare") or 0, self._spare.found
        if self._spare.serial > moved and found["follows"] == self._latest_stored():
            self._waiting_notes = found["notes"]
            self._waiting = [(Revision(*own), number) for own, number in found["revisions"]]
        self._spare.serial = max(self._spare.serial, moved)

    def _latest_stored(self) -> int:
        with self._transaction() as db:
            return db.execute("SELECT max(number) FROM revisions").fetchone()[0] or 0

    def _connect(self, locking: str) -> int:
        """Gives the schema's version."""
        with self._failures(), contextlib.ExitStack() as undo:
            self._db = sqlite3.connect(
                self._where.file, isolation_level=None, check_same_thread=False
            )
            undo.callback(self._db.close)
            self._db.row_factory = sqlite3.Row
            self._db.execute(f"PRAGMA locking_mode = {locking}")
            if (version := _version_of(self._db)) > len(MIGRATIONS):
                cause = f"a later p4chain wrote this, with schema {version}"
                raise Failure(cause, "upgrade p4chain, or choose another --state", self._where)
            for pragma in ("journal_mode = WAL", "synchronous = FULL", "foreign_keys = ON"):
                self._db.execute(f"PRAGMA {pragma}")
            undo.pop_all()
        return version

    def close(self) -> None:
        with self._lock:
            self._db.close()
        self._spare.close()
        self._claim.close()

    @contextlib.contextmanager
    def _failures(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.Error, zlib.error, OSError) as error:
            why = error.strerror if isinstance(error, OSError) else error
            fix = "make room on the disk, or check it; a damaged store can be moved aside"
            raise Failure(f"the store has failed: {why}", fix, self._where) from None

    @contextlib.contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        with self._lock, self._failures(), self._db:
            self._db.execute("BEGIN")
            yield self._db

    @contextlib.contextmanager
    def _writing(self) -> Iterator[sqlite3.Connection]:
        """First it catches up with what could not be written before."""
        with self._lock:
            with self._transaction() as db:
                if steps := MIGRATIONS[_version_of(db) :]:
                    for statement in itertools.chain(*steps):
                        db.execute(statement)
                    db.execute(f"PRAGMA user_version = {len(MIGRATIONS)}")
                for revision, original in self._waiting:
                    _put_revision(db, revision, _source(db, original))
                _set_notes(db, self._waiting_notes)
                if (_note(db, "spare") or 0) != self._spare.serial:
                    _set_notes(db, {"spare": self._spare.serial})
                yield db
            self._waiting, self._waiting_notes = [], {}

    def _put_aside(
        self,
        notes: Mapping[str, object],
        *rollback: tuple[Revision, int],
        is_last_resort: bool = False,
    ) -> None:
        """Half of the room is kept for the last resort."""
        all_notes = self._waiting_notes | dict(notes)
        waiting = [*self._waiting, *rollback][-_MOST_WAITING:]
        with self._failures():
            most = SLOT_BYTES if is_last_resort else SLOT_BYTES // 2
            content = {"follows": self._latest_stored(), "notes": all_notes, "revisions": waiting}
            self._spare.write(content, most)
        self._waiting, self._waiting_notes = waiting, json.loads(json.dumps(all_notes))

    def check_room(self, source: Source) -> None:
        size = _SLACK_BYTES + 2 * sum(map(len, (source.text, *source.files.values())))
        with self._failures(), tempfile.TemporaryFile(dir=self.folder) as probe:
            self._spare.set_aside()
            os.posix_fallocate(probe.fileno(), 0, size)

    def note(self, name: str) -> Any:
        with self._transaction() as db:
            if name in self._waiting_notes:
                return self._waiting_notes[name]
            return _note(db, name)

    def notes(self) -> dict[str, object]:
        with self._transaction() as db:
            rows = db.execute("SELECT * FROM notes WHERE name != 'spare'")
            return {name: json.loads(text) for name, text in rows} | self._waiting_notes

    def set_notes(self, **notes: object) -> None:
        with self._lock:
            try:
                with self._writing() as db:
                    _set_notes(db, notes)
            except Failure:
                self._put_aside(notes)

    def _next(self, origin: str, author: str) -> Revision:
        return Revision((self.latest_number() or 0) + 1, time.time(), origin, author)

    def add(
        self, source: Source, origin: str, notes: Mapping[str, object], author: str = ""
    ) -> Revision:
        with self._lock:
            revision = self._next(origin, author)
            with self._writing() as db:
                _put_revision(db, revision, source)
                _set_notes(db, notes)
                if db.execute(
                    "DELETE FROM revisions WHERE number <= ?", (revision.number - KEPT_REVISIONS,)
                ).rowcount:
                    db.execute(
                        "DELETE FROM texts WHERE digest NOT IN "
                        "(SELECT text FROM revisions UNION SELECT text FROM files)"
                    )
        return revision

    def repeat(
        self, number: int, origin: str, notes: Mapping[str, object], author: str = ""
    ) -> Revision:
        with self._lock:
            source = self.source(number)
            with contextlib.suppress(Failure):
                return self.add(source, origin, notes, author)
            rollback = self._next(origin, author), self._original_of(number)
            try:
                self._put_aside(notes, rollback)
            except Failure:  # the classes' numbers only save writes to the switch
                self._put_aside({**notes, "numbering": None}, rollback, is_last_resort=True)
            return rollback[0]

    def _original_of(self, number: int) -> int:
        return next((n for own, n in self._waiting if own.number == number), number)

    def history(self) -> list[Revision]:
        with self._transaction() as db:
            # Schema 1 has no authors, and on a full disk it has yet to be migrated.
            stored = [
                Revision(**{name: row[name] for name in Revision._fields if name in row.keys()})  # noqa: SIM118
                for row in db.execute("SELECT * FROM revisions ORDER BY number DESC")
            ]
            return [own for own, _ in reversed(self._waiting)] + stored

    def source(self, number: int) -> Source:
        with self._transaction() as db:
            return _source(db, self._original_of(number))

    def latest_with(self, source: Source) -> int:
        text, files = text_digests(source)
        with self._transaction() as db:
            query = "SELECT name, text FROM files WHERE revision = ?"
            found = [
                number
                for (number,) in db.execute("SELECT number FROM revisions WHERE text = ?", (text,))
                if dict(db.execute(query, (number,)).fetchall()) == files
            ]
            return max([0, *found, *(own.number for own, n in self._waiting if n in found)])


def _version_of(db: sqlite3.Connection) -> int:
    return int(db.execute("PRAGMA user_version").fetchone()[0])


def _source(db: sqlite3.Connection, number: int) -> Source:
    query = "SELECT name, deflated FROM {} JOIN texts ON text = digest WHERE {} = ?"
    key = (number if 0 < number < 1 << 62 else 0,)
    main = db.execute(query.format("revisions", "number"), key).fetchone()
    if main is None:
        raise Missing(f"there is no revision {number}", "see the history")
    files = db.execute(query.format("files", "revision"), key)
    texts = {name: _inflated(data) for name, data in files}
    return Source(main[0], _inflated(main[1]), texts, is_stored=True)


def _put_revision(db: sqlite3.Connection, revision: Revision, source: Source) -> None:
    number, when, origin, author = revision
    row = number, when, origin, source.name, _put_text(db, source.text), author
    db.execute("INSERT INTO revisions VALUES (?, ?, ?, ?, ?, ?)", row)
    for name, text in source.files.items():
        db.execute("INSERT INTO files VALUES (?, ?, ?)", (number, name, _put_text(db, text)))


def _note(db: sqlite3.Connection, name: str) -> Any:
    found = db.execute("SELECT json FROM notes WHERE name = ?", (name,)).fetchone()
    return found and json.loads(found[0])


def _set_notes(db: sqlite3.Connection, notes: Mapping[str, object]) -> None:
    rows = [(name, json.dumps(value)) for name, value in notes.items()]
    db.executemany("INSERT OR REPLACE INTO notes VALUES (?, ?)", rows)


def _put_text(db: sqlite3.Connection, text: str) -> str:
    digest = text_digest(text)
    if not db.execute("SELECT 1 FROM texts WHERE digest = ?", (digest,)).fetchone():
        db.execute("INSERT INTO texts VALUES (?, ?)", (digest, zlib.compress(text.encode(), 1)))
    return digest


def _inflated(data: bytes) -> str:
    return zlib.decompress(data).decode()
