"""The store in SQLite."""

import contextlib
import hashlib
import sqlite3
import zlib

from p4chain.config.source import Source
from p4chain.service.store import Store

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


def test_schema_1_opens_whole_and_then_keeps_authors(tmp_path):
    old = Source("chains.yaml", "version: 1", {"rules": "allow all"})
    with contextlib.closing(sqlite3.connect(tmp_path / "p4chain.db")) as db, db:
        db.executescript(SCHEMA_1)
        texts = {hashlib.sha256(t).hexdigest(): t for t in (b"version: 1", b"allow all")}
        db.executemany(
            "INSERT INTO texts VALUES (?, ?)", [(d, zlib.compress(t)) for d, t in texts.items()]
        )
        text, rules = texts
        db.execute("INSERT INTO revisions VALUES (7, 5.0, 'old', 'chains.yaml', ?)", (text,))
        db.execute("INSERT INTO files VALUES (7, 'rules', ?)", (rules,))
        db.execute("INSERT INTO notes VALUES ('seed', '12')")
    with contextlib.closing(Store(tmp_path)) as store:
        new = store.add(Source("chains.yaml", "# more"), "new", {}, "root")
    with contextlib.closing(Store(tmp_path)) as store:
        assert store.history() == [(8, new.time, "new", "root"), (7, 5.0, "old", "")]
        assert (store.source(7), store.note("seed")) == (old, 12)
