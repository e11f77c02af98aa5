"""The core's 4 KiB of registers. An entry is staged in them, and a command stores it."""

from __future__ import annotations

from enum import IntEnum

WINDOW_BYTES = 4096
MAGIC = 0x50344348  # "P4CH"
INTERFACE_VERSION = 1
STAGED_BITS = 2048
MAX_STORES = 255
INDEX_BITS = 22


class Register(IntEnum):
    MAGIC = 0x000
    DIGEST_LOW = 0x004
    DIGEST_HIGH = 0x008
    ENABLED = 0x00C  # until it is 1, as after a reset, every frame is dropped
    USED = 0x010  # 1 once anything has been written; like the stores, it outlasts a reset
    COMMAND = 0x014  # any access waits until the last command is done
    # Counts of frames, which wrap around.
    RECEIVED = 0x020
    SENT = 0x024
    DROPPED = 0x028
    MISFRAMED = 0x02C  # whose beats did not fit their stated length
    ELEMENT_DROPS = 0x030
    COPIER_BEGUN = 0x034  # frames that it was given, and copies that it made
    COPIER_ENDED = 0x038  # frames of which it has made all copies
    COPIER_DROPS = 0x03C
    # Each of these starts a wide value, lowest word first.
    KEY = 0x400
    MASK = 0x500
    DATA = 0x600
    RESULT = 0x700


class Operation(IntEnum):
    WRITE = 0
    CLEAR = 1
    MODIFY = 2  # only the data of a ternary entry
    READ = 3  # a counter's cell, into RESULT


def command(store: int, operation: Operation, index: int) -> int:
    return (store << 2 | operation) << INDEX_BITS | index
