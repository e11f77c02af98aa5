"""What a controller must remember, and its keeping in SQLite."""

from __future__ import annotations

import contextlib
import fcntl
import hashlib
import json
import os
import sqlite3
import threading
import time
import zlib
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from p4chain.config.source import Source
from p4chain.errors import Failure, Location, Missing

if TYPE_CHECKING:
    from p4chain.service.election import Election

KEPT_REVISIONS = 500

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

    def latest_number(self) -> int | None:
        return next((revision.number for revision in self.history()), None)

    def next_term(self) -> int:
        """Switches and workers obey the controller with the highest."""
        return time.time_ns()


class Store(AnyStore):
    """One controller at a time has it."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._where = Location(str(folder / "p4chain.db"))
        self._lock = threading.Lock()
        try:
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            self._claim = (folder / "lock").open("a")
            fcntl.flock(self._claim, fcntl.LOCK_EX | fcntl.LOCK_NB)
            # It holds the hash seed, which is a secret.
            (folder / "p4chain.db").touch(mode=0o600)
        except BlockingIOError:
            fix = "use its API, stop it, or give this one its own --state"
            raise Failure("another controller is running on this state", fix, self._where) from None
        except OSError as error:
            cause = f"cannot keep the state there: {error.strerror}"
            raise Failure(cause, "choose another --state", Location(str(folder))) from None
        with self._failures():
            self._db = sqlite3.connect(
                self._where.file, isolation_level=None, check_same_thread=False
            )
            (version,) = self._db.execute("PRAGMA user_version").fetchone()
            if version > len(MIGRATIONS):
                cause = f"a later p4chain wrote this, with schema {version}"
                raise Failure(cause, "upgrade p4chain, or choose another --state", self._where)
            for pragma in ("journal_mode = WAL", "synchronous = FULL", "foreign_keys = ON"):
                self._db.execute(f"PRAGMA {pragma}")
        with self._transaction() as db:
            for statement in (statement for step in MIGRATIONS[version:] for statement in step):
                db.execute(statement)
            db.execute(f"PRAGMA user_version = {len(MIGRATIONS)}")

    def close(self) -> None:
        with self._lock:
            self._db.close()
        self._claim.close()

    @contextlib.contextmanager
    def _failures(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.Error, zlib.error) as error:
            fix = "check the disk; a damaged store can be moved aside"
            raise Failure(f"the store has failed: {error}", fix, self._where) from None

    @contextlib.contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        with self._lock, self._failures(), self._db:
            self._db.execute("BEGIN")
            yield self._db

    def note(self, name: str) -> Any:
        with self._transaction() as db:
            found = db.execute("SELECT json FROM notes WHERE name = ?", (name,)).fetchone()
        return found and json.loads(found[0])

    def notes(self) -> dict[str, object]:
        with self._transaction() as db:
            return {name: json.loads(text) for name, text in db.execute("SELECT * FROM notes")}

    def set_notes(self, **notes: object) -> None:
        with self._transaction() as db:
            _set_notes(db, notes)

    def add(
        self, source: Source, origin: str, notes: Mapping[str, object], author: str = ""
    ) -> Revision:
        with self._transaction() as db:
            row = (now := time.time()), origin, source.name, _put_text(db, source.text), author
            number = db.execute("INSERT INTO revisions VALUES (NULL, ?, ?, ?, ?, ?)", row).lastrowid
            assert number is not None
            for name, text in source.files.items():
                db.execute(
                    "INSERT INTO files VALUES (?, ?, ?)", (number, name, _put_text(db, text))
                )
            _set_notes(db, notes)
            if db.execute(
                "DELETE FROM revisions WHERE number <= ?", (number - KEPT_REVISIONS,)
            ).rowcount:
                db.execute(
                    "DELETE FROM texts WHERE digest NOT IN "
                    "(SELECT text FROM revisions UNION SELECT text FROM files)"
                )
        return Revision(number, now, origin, author)

    def history(self) -> list[Revision]:
        with self._transaction() as db:
            rows = db.execute(
                "SELECT number, time, origin, author FROM revisions ORDER BY number DESC"
            )
            return [Revision(*row) for row in rows]

    def source(self, number: int) -> Source:
        with self._transaction() as db:
            query = "SELECT name, deflated FROM {} JOIN texts ON text = digest WHERE {} = ?"
            key = (number if 0 < number < 1 << 62 else 0,)
            main = db.execute(query.format("revisions", "number"), key).fetchone()
            if main is None:
                raise Missing(f"there is no revision {number}", "see the history")
            files = db.execute(query.format("files", "revision"), key)
            return Source(
                main[0], _inflated(main[1]), {name: _inflated(data) for name, data in files}
            )


def _set_notes(db: sqlite3.Connection, notes: Mapping[str, object]) -> None:
    rows = [(name, json.dumps(value)) for name, value in notes.items()]
    db.executemany("INSERT OR REPLACE INTO notes VALUES (?, ?)", rows)


def _put_text(db: sqlite3.Connection, text: str) -> str:
    digest = hashlib.sha256(data := text.encode()).hexdigest()
    if not db.execute("SELECT 1 FROM texts WHERE digest = ?", (digest,)).fetchone():
        db.execute("INSERT INTO texts VALUES (?, ?)", (digest, zlib.compress(data, 1)))
    return digest


def _inflated(data: bytes) -> str:
    return zlib.decompress(data).decode()
