"""Carries results from one compilation to the next, so that a small edit is quick to compile."""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Hashable
from typing import Any, TypeVar

T = TypeVar("T")
_ABSENT = object()


class Memo:
    """It keeps only what was asked of it, so nothing piles up over many edits.

    A key may hold the `id` of an object that this memo keeps alive.
    """

    def __init__(self, earlier: Memo | None = None) -> None:
        self._earlier: dict[Hashable, Any] = earlier._results if earlier else {}
        self._results: dict[Hashable, Any] = {}

    def get(self, key: Hashable, make: Callable[..., T], *arguments: object) -> T:
        result: Any = self._results.get(key, _ABSENT)
        if result is _ABSENT:
            result = self._earlier.get(key, _ABSENT)
            if result is _ABSENT:
                result = make(*arguments)
            self._results[key] = result
        return result  # type: ignore[no-any-return]


def fingerprint(*parts: str | bytes) -> int:
    """63 bits that are the same in every process."""
    data = b"".join(own.encode(errors="replace") if isinstance(own, str) else own for own in parts)
    return int.from_bytes(hashlib.blake2b(data, digest_size=8).digest()) >> 1
