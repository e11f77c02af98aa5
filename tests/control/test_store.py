"""The store in SQLite."""

import contextlib
import hashlib
import os
import sqlite3
import zlib

from p4chain.config.source import Source
from p4chain.service.store import Store
from tests.support.restarts import small_disk

SCHEMA_1 = """
CREATE TABLE texts (digest TEXT PRIMARY KEY, deflated BLOB NOT NULL);
CREATE TABLE revisions (
    number INTEGER PRIMARY KEY AUTOINCREMENT, time REAL NOT NULL, origin TEXT NOT NULL,
    name TEXT NOT NULL, text TEXT NOT NULL REFERENCES texts);
CREATE TABLE files (
    revision INTEGER NOT NULL REFERENCES revisions ON DELETE CASCADE, name TEXT NOT NULL,
    text TEXT NOT NULL REFERENCES texts, PRIMARY KEY (revision, name));
CREATE TABLE notes (name TEXT PRIMARY KEY, json TEXT NOT NULL);
PRAGMA user_version = 1;
PRAGMA journal_mode = WAL;
"""
OLD = Source("chains.yaml", "version: 1", {"rules": "allow all"})


def write_schema_1(folder):
    with contextlib.closing(sqlite3.connect(folder / "p4chain.db")) as db, db:
        db.executescript(SCHEMA_1)
        texts = {hashlib.sha256(t).hexdigest(): t for t in (b"version: 1", b"allow all")}
        db.executemany(
            "INSERT INTO texts VALUES (?, ?)", [(d, zlib.compress(t)) for d, t in texts.items()]
        )
        text, rules = texts
        db.execute("INSERT INTO revisions VALUES (7, 5.0, 'old', 'chains.yaml', ?)", (text,))
        db.execute("INSERT INTO files VALUES (7, 'rules', ?)", (rules,))
        db.execute("INSERT INTO notes VALUES ('seed', '12')")


def test_schema_1_opens_whole_and_then_keeps_authors(tmp_path):
    write_schema_1(tmp_path)
    with contextlib.closing(Store(tmp_path)) as store:
        new = store.add(Source("chains.yaml", "# more"), "new", {}, "root")
    with contextlib.closing(Store(tmp_path)) as store:
        assert store.history() == [(8, new.time, "new", "root"), (7, 5.0, "old", "")]
        assert (store.source(7), store.note("seed")) == (OLD, 12)


def test_schema_1_opens_on_a_full_disk_and_is_migrated_when_there_is_room(tmp_path):
    with small_disk(folder := tmp_path / "state") as fill:
        write_schema_1(folder)
        fill()
        with contextlib.closing(Store(folder)) as store:
            assert (store.history(), store.source(7)) == ([(7, 5.0, "old", "")], OLD)
            (folder / "filler").unlink()
            assert store.repeat(7, "back", {}, "root") == store.history()[0]


def test_a_torn_write_of_the_spare_file_leaves_the_one_before(tmp_path):
    with small_disk(folder := tmp_path / "state") as fill:
        write_schema_1(folder)
        Store(folder).close()
        fill()
        with contextlib.closing(Store(folder)) as store:
            first = store.repeat(7, "back", {"numbering": os.urandom(1 << 17).hex()})
            store.repeat(8, "back again", {})
        with (folder / "spare").open("r+b") as spare:
            spare.seek(20)
            spare.write(bytes(9))
        with contextlib.closing(Store(folder)) as store:
            assert (store.history()[0], store.source(8)) == (first, OLD)
