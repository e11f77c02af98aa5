"""The `cache` functions of a running configuration, over all its servers."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator

from p4chain.base.errors import InputError, Missing, Unreachable, quoted
from p4chain.functions.base import Json
from p4chain.functions.cache.function import Cache
from p4chain.functions.cache.settings_pb2 import Answer, Question
from p4chain.functions.kinds import of_kind
from p4chain.functions.runtime import Metric, Runtime

FIGURES = ("entries", "bytes", "hits", "misses", "revalidated", "bypassed", "evictions")
_URL = re.compile(
    r"(?:https?://)?(\[[0-9a-f:.]+\]|[\w-][\w.-]*)(?::[0-9]{1,5})?(/[^\s#\ud800-\udfff]*?)?(\*)?",
    re.ASCII | re.IGNORECASE,
)


class Caches(Runtime):
    def _all(self, chain: str | None) -> list[Cache]:
        caches = of_kind(Cache, self._context.functions)
        return [cache for cache in caches if chain in (None, cache.place.chain)]

    def records(self, chain: str | None) -> list[Json]:
        records = []
        with self._context.lock:
            for cache in self._all(chain):
                sums: Counter[str] = Counter()
                for answer in map(
                    Answer.FromString, self._context.consult(cache.index, Question())
                ):
                    sums.update({name: getattr(answer, name) for name in FIGURES})
                own = {"line": cache.where.line, "memory": cache.memory}
                records.append(cache.labels | own | {name: sums[name] for name in FIGURES})
        return records

    def purge(self, url: str, chain: str | None) -> int:
        context, order = self._context, Question(purge=purge_order(url))
        with context.lock:
            if not (caches := self._all(chain)):
                raise Missing("there is no cache", "add '- cache' to a chain's functions")
            answers = [a for cache in caches for a in context.consult(cache.index, order)]
            is_whole = len(answers) >= len(caches) * context.worker_count
        count = sum(Answer.FromString(answer).purged for answer in answers)
        context.tell("purge", f"{url}: {count:,} purged")
        if not is_whole:
            cause = f"{count:,} purged, but not every worker answered"
            raise Unreachable(cause, "see p4chain status, and purge again")
        return count

    def metrics(self) -> Iterator[Metric]:
        if not (records := self.records(None)):
            return
        labels = ("chain", "function")
        yield Metric("cache_entries", "Responses that it holds", records, labels, "entries")
        yield Metric("cache_bytes", "Memory in use", records, labels, "bytes")
        outcomes = [
            record | {"outcome": outcome, "count": record[outcome]}
            for record in records
            for outcome in ("hits", "misses", "revalidated", "bypassed")
        ]
        yield Metric("cache_requests_total", "By outcome", outcomes, (*labels, "outcome"), "count")


def purge_order(url: str) -> Question.Purge:
    """A last * stands for any rest, and alone for everything."""
    if url == "*":
        return Question.Purge(is_prefix=True)
    if not (found := _URL.fullmatch(url)):
        fix = "write example.com/page, example.com/images/* or *"
        raise InputError(f"{quoted(url)} is not a URL", fix)
    host = found[1].lower().rstrip(".")
    return Question.Purge(host=host, target=found[2] or "/", is_prefix=bool(found[3]))
