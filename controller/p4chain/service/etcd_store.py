"""What several controllers share, in etcd. Only the leader writes.

| Key | Holds |
|---|---|
| `latest` | The layout's version and the revision in force. Without it, the store is empty. |
| `revisions/N`, `notes/NAME` | JSON, which names long texts by their digests |
| `texts/DIGEST/N` | The parts of a deflated text |
"""

from __future__ import annotations

import contextlib
import json
import socket
import threading
import time
import zlib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from p4chain.base.errors import Conflict, Failure, Missing
from p4chain.config.source import Source
from p4chain.functions.base import Json
from p4chain.service import store
from p4chain.service.election import Election
from p4chain.service.etcd import Etcd, EtcdAddress
from p4chain.service.store import AnyStore, Revision, Store, text_digest, text_digests

LAYOUT = 1
# etcd takes 1.5 MiB in a request, and 128 steps.
_PART_BYTES, _LONGEST_NOTE, _MOST_STEPS = 1 << 19, 1 << 14, 100


def _key_of(number: int) -> str:
    return f"revisions/{number:012}"


class EtcdStore(AnyStore):
    def __init__(self, address: EtcdAddress, folder: Path) -> None:
        self.folder = folder
        self._etcd = Etcd(address)
        self._writing = threading.RLock()
        self._election = self.election = Election(self._etcd, socket.gethostname())

    def close(self) -> None:
        self._election.close()
        self._etcd.close()

    @contextlib.contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except (ValueError, LookupError, TypeError, zlib.error) as error:
            cause = f"{self._etcd.address} holds something damaged, or not p4chain's: {error}"
            raise Failure(cause, "restore etcd, or choose another prefix") from None

    def _json(self, key: str) -> Any:
        return next((json.loads(entry.value) for entry in self._etcd.get(key)), None)

    def _text(self, digest: str) -> str:
        data = zlib.decompress(b"".join(part.value for part in self._etcd.get(f"texts/{digest}/")))
        if text_digest(text := data.decode()) != digest:
            raise ValueError("a text has changed")
        return text

    def _put_text(self, text: str, known: set[str]) -> str:
        digest = text_digest(text)
        deflated = b"" if digest in known else zlib.compress(text.encode(), 1)
        for start in range(0, len(deflated), _PART_BYTES):
            key = f"texts/{digest}/{start // _PART_BYTES:06}"
            self._election.write([self._etcd.put(key, deflated[start : start + _PART_BYTES])])
        known.add(digest)
        return digest

    def _put(self, key: str, value: object) -> Json:
        return self._etcd.put(key, json.dumps(value).encode())

    def latest_number(self) -> int | None:
        with self._reading():
            if (latest := self._json("latest")) is None:
                return None
            if latest["layout"] > LAYOUT:
                cause = (
                    f"a later p4chain wrote {self._etcd.address}, with layout {latest['layout']}"
                )
                raise Failure(cause, "upgrade p4chain, or choose another prefix")
            return int(latest["revision"])

    def note(self, name: str) -> Any:
        with self._reading():
            found = self._json(f"notes/{name}") or {"value": None}
            return json.loads(self._text(found["text"])) if "text" in found else found["value"]

    def _note_steps(self, notes: Mapping[str, object]) -> list[Json]:
        steps = []
        for name, value in notes.items():
            is_long = len(text := json.dumps(value)) > _LONGEST_NOTE
            stored = {"text": self._put_text(text, set())} if is_long else {"value": value}
            steps.append(self._put(f"notes/{name}", stored))
        return steps

    def set_notes(self, **notes: object) -> None:
        with self._writing:
            self._election.write(self._note_steps(notes))

    def next_term(self) -> int:
        """Even if this machine's clock is behind the last leader's."""
        with self._writing:
            self.set_notes(term=(term := max((self.note("term") or 0) + 1, time.time_ns())))
        return term

    def _records(self) -> dict[int, Json]:
        """Those beyond the latest were left by a copy that did not finish."""
        latest = self.latest_number() or 0
        with self._reading():
            found = {
                int(e.key.split("/")[1]): json.loads(e.value) for e in self._etcd.get("revisions/")
            }
        return {number: record for number, record in found.items() if number <= latest}

    def _record_of(self, revision: Revision, source: Source, known: set[str]) -> Json:
        return {
            "time": revision.time,
            "origin": revision.origin,
            "author": revision.author,
            "name": source.name,
            "text": self._put_text(source.text, known),
            "files": {name: self._put_text(text, known) for name, text in source.files.items()},
        }

    def _in_force(self, number: int) -> Json:
        return self._put("latest", {"layout": LAYOUT, "revision": number})

    def add(
        self, source: Source, origin: str, notes: Mapping[str, object], author: str = ""
    ) -> Revision:
        with self._writing:
            records = self._records()
            revision = Revision(max(records, default=0) + 1, time.time(), origin, author)
            records[revision.number] = record = self._record_of(
                revision, source, _texts_of(records)
            )
            steps = [self._put(_key_of(revision.number), record), self._in_force(revision.number)]
            self._election.write(steps + self._note_steps(notes))
            with contextlib.suppress(Failure):  # the next one tries again
                self._clear_away(records, revision.number - store.KEPT_REVISIONS)
        return revision

    def _clear_away(self, records: dict[int, Json], last_unwanted: int) -> None:
        unwanted = [_key_of(number) for number in records if number <= last_unwanted]
        used = _texts_of({n: record for n, record in records.items() if n > last_unwanted})
        with self._reading():
            used |= {json.loads(entry.value).get("text") for entry in self._etcd.get("notes/")}
        stored = {entry.key.split("/")[1] for entry in self._etcd.get("texts/", keys_only=True)}
        steps = [*map(self._etcd.delete, unwanted + [f"texts/{each}/" for each in stored - used])]
        for start in range(0, len(steps), _MOST_STEPS):
            self._election.write(steps[start : start + _MOST_STEPS])

    def history(self) -> list[Revision]:
        records = sorted(self._records().items(), reverse=True)
        with self._reading():
            return [
                Revision(n, record["time"], record["origin"], record.get("author", ""))
                for n, record in records
            ]

    def source(self, number: int) -> Source:
        with self._reading():
            is_stored = 0 < number <= (self.latest_number() or 0)
            if not (record := is_stored and self._json(_key_of(number))):
                raise Missing(f"there is no revision {number}", "see the history")
            files = {name: self._text(digest) for name, digest in record["files"].items()}
            return Source(record["name"], self._text(record["text"]), files, is_stored=True)

    def latest_with(self, source: Source) -> int:
        wanted, records = text_digests(source), self._records().items()
        with self._reading():
            return max([0, *(n for n, own in records if (own["text"], own["files"]) == wanted)])

    def copy_from(self, other: Store) -> int:
        """All or nothing, with the revisions' numbers. Gives how many."""
        is_empty = self.latest_number() is None
        if is_empty and not self._election.campaign():
            cause = f"{self._election.leader} already runs on {self._etcd.address}"
            raise Conflict(cause, "stop it first")
        if not is_empty or self.latest_number() is not None:
            cause = f"{self._etcd.address} already holds a configuration"
            raise Conflict(cause, "choose another prefix, or delete its keys with etcdctl")
        history, known = other.history(), set[str]()
        self._election.write([*map(self._etcd.delete, ("revisions/", "texts/"))])
        for revision in history:
            record = self._record_of(revision, other.source(revision.number), known)
            self._election.write([self._put(_key_of(revision.number), record)])
        self._election.write([*self._note_steps(other.notes()), self._in_force(history[0].number)])
        return len(history)


def _texts_of(records: Mapping[int, Json]) -> set[str]:
    return {text for each in records.values() for text in (each["text"], *each["files"].values())}
