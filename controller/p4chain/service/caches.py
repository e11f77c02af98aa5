"""The `cache` functions of a running configuration, over all its servers."""

from __future__ import annotations

import re
from collections import Counter

from p4chain.base.errors import InputError, Missing, Unreachable, quoted
from p4chain.deploy.reconciler import Reconciler
from p4chain.functions.base import Json
from p4chain.functions.cache.function import Cache
from p4chain.functions.cache.settings_pb2 import Answer, Question
from p4chain.workers.reports import function_identity

FIGURES = ("entries", "bytes", "hits", "misses", "revalidated", "bypassed", "evictions")
_URL = re.compile(
    r"(?:https?://)?(\[[0-9a-f:.]+\]|[\w-][\w.-]*)(?::[0-9]{1,5})?(/[^\s#\ud800-\udfff]*?)?(\*)?",
    re.ASCII | re.IGNORECASE,
)


def _caches(reconciler: Reconciler, chain: str | None) -> list[Cache]:
    functions = reconciler.plan.config.functions
    return [f for f in functions if isinstance(f, Cache) and chain in (None, f.place.chain)]


def cache_records(reconciler: Reconciler, chain: str | None) -> list[Json]:
    records = []
    with reconciler.lock:
        for cache in _caches(reconciler, chain):
            sums: Counter[str] = Counter()
            for answer in map(Answer.FromString, reconciler.consult(cache.index, Question())):
                sums.update({name: getattr(answer, name) for name in FIGURES})
            own = {"line": cache.where.line, "memory": cache.memory}
            records.append(function_identity(cache) | own | {name: sums[name] for name in FIGURES})
    return records


def purge_order(url: str) -> Question.Purge:
    """A last * stands for any rest, and alone for everything."""
    if url == "*":
        return Question.Purge(is_prefix=True)
    if not (found := _URL.fullmatch(url)):
        fix = "write example.com/page, example.com/images/* or *"
        raise InputError(f"{quoted(url)} is not a URL", fix)
    host = found[1].lower().rstrip(".")
    return Question.Purge(host=host, target=found[2] or "/", is_prefix=bool(found[3]))


def purge(reconciler: Reconciler, url: str, chain: str | None) -> int:
    order = Question(purge=purge_order(url))
    with reconciler.lock:
        if not (caches := _caches(reconciler, chain)):
            raise Missing("there is no cache", "add '- cache' to a chain's functions")
        answers = [a for cache in caches for a in reconciler.consult(cache.index, order)]
        is_whole = len(answers) >= len(caches) * len(reconciler.workers.all)
    count = sum(Answer.FromString(answer).purged for answer in answers)
    reconciler.tell("purge", f"{url}: {count:,} purged")
    if not is_whole:
        cause = f"{count:,} purged, but not every worker answered"
        raise Unreachable(cause, "see p4chain status, and purge again")
    return count
