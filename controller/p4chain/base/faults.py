"""For the loops that must outlast any exception, and tell of it."""

from __future__ import annotations

import os
import traceback

from p4chain.base.errors import Failure


def as_failure(error: Exception) -> Failure:
    if isinstance(error, Failure):
        return error
    if isinstance(error, OSError):
        return Failure(str(error))
    if os.environ.get("P4CHAIN_TRACEBACK"):
        traceback.print_exception(error)
    fix = "this is a fault in p4chain; please report it, with P4CHAIN_TRACEBACK=1 set"
    return Failure(f"{type(error).__name__}: {error}", fix)
