"""What the driver keeps of a table's entries."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple


class Match(NamedTuple):
    rank: int  # the higher wins
    key: int
    mask: int


Entries = Mapping[Match, int]  # with each one's action data


class NoRoom(RuntimeError):
    """Some of the changes may have been made."""
