"""The changes that a function's routes can ask for."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple


class ListEdit(NamedTuple):
    """Of one of its options in the chain file."""

    option: str
    change: Callable[[list[Any]], object]
    # The same change to the file's text. It is quicker, and used if it gives the right data.
    by_lines: Callable[[str], str] | None = None


class FileEdit(NamedTuple):
    """Of a file that its options name."""

    name: str
    change: Callable[[str], str]


Edit = ListEdit | FileEdit
