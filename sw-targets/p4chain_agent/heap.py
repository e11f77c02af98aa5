"""Gives back the memory that building a large table or plan has freed."""

from __future__ import annotations

import ctypes

# Below this there is little to gain, and the next change would have to fetch its pages again.
_LARGE_BYTES = 8 << 20


def trim_after(input_bytes: int) -> None:
    """glibc keeps a heap for each thread, and any of gRPC's threads may build the next one."""
    if input_bytes >= _LARGE_BYTES and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
        trim(0)
