"""Room that is set aside on the disk, for what must be stored even when that is full."""

from __future__ import annotations

import contextlib
import errno
import json
import os
import zlib
from pathlib import Path
from typing import Any

SLOT_BYTES = 1 << 17


class Spare:
    """One JSON object. It goes into two slots in turn, so that a torn write leaves the last one."""

    def __init__(self, path: Path) -> None:
        self._file = os.open(path, os.O_RDWR | os.O_CREAT, 0o600)
        self.serial, self.found = max(map(self._read, range(2)), key=lambda slot: slot[0])

    def close(self) -> None:
        os.close(self._file)

    def _read(self, slot: int) -> tuple[int, dict[str, Any]]:
        with contextlib.suppress(zlib.error):
            data = zlib.decompress(os.pread(self._file, SLOT_BYTES, slot * SLOT_BYTES))
            serial, found = json.loads(data)
            return serial, found
        return 0, {}

    def set_aside(self) -> None:
        """With real zeros, since filling what is only allocated can take room of its own."""
        while (size := os.fstat(self._file).st_size) < 2 * SLOT_BYTES:
            os.pwrite(self._file, bytes(2 * SLOT_BYTES - size), size)
            os.fsync(self._file)

    def write(self, content: dict[str, Any], most_bytes: int) -> None:
        serial = self.serial + 1
        data = zlib.compress(json.dumps([serial, content]).encode())
        place = serial % 2 * SLOT_BYTES
        if len(data) > most_bytes or os.pwrite(self._file, data, place) < len(data):
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        os.fdatasync(self._file)
        self.serial = serial
