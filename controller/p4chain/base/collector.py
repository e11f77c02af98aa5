"""Keeps Python's garbage collector out of the way of large plans."""

from __future__ import annotations

import contextlib
import gc
from collections.abc import Iterator


@contextlib.contextmanager
def without_collections() -> Iterator[None]:
    """A plan is many small objects and no garbage, and Python would search them again and again."""
    if not gc.isenabled():
        yield
        return
    gc.disable()
    try:
        yield
    finally:
        # This moves them all to the oldest generation, unsearched.
        gc.freeze()
        gc.unfreeze()
        gc.enable()
