"""A server's part in moving buckets; p4chain.cluster.migration makes these calls."""

from __future__ import annotations

import json
import threading
from collections.abc import Callable

from p4chain.workers import records
from p4chain_agent._native import DataPlane
from p4chain_agent.markers import Markers

_PATIENCE_SECONDS = records.MOVE_SECONDS + 0.5


class BucketService:
    def __init__(self, data_plane: DataPlane, call: Callable[[str, bytes], bytes]) -> None:
        """`call` takes the service's locks."""
        self._data_plane = data_plane
        self._call = call
        self._markers: Markers | None = None
        self._table = b""  # of the latest bucket map
        self._yielded = b""  # sessions that come back unless a bucket map gives their buckets away
        self._watchdog: threading.Timer | None = None
        self._move = 0
        self.methods: dict[str, Callable[[bytes], bytes]] = {
            "Heartbeat": self._heartbeat,
            "Pinned": lambda _: str(data_plane.count_pinned()).encode(),
            "Mapped": lambda _: self._table,
            "Expect": self._expect,
            "Yield": self._yield,
            "BucketMap": self._bucket_map,
            "UndoMove": self._undo_move,
        }

    def start_afresh(self, markers: Markers | None = None) -> None:
        self._end_move()
        self._markers, self._table = markers, b""

    def _heartbeat(self, _: bytes) -> bytes:
        heard = self._markers.heartbeat() if self._markers else {"links": 0, "short": 0}
        return records.compact(self._data_plane.heartbeat() | heard).encode()

    def _flush(self) -> None:
        if self._markers:
            self._markers.flush(self._data_plane.cores)

    def _expect(self, request: bytes) -> bytes:
        self._data_plane.expect([(bucket, core) for bucket, core in json.loads(request)])
        self._begin_move()
        return b""

    def _yield(self, request: bytes) -> bytes:
        heirs, waits = json.loads(request)
        if waits:
            self._flush()
        if not heirs:
            return b""
        transfer_batch = self._data_plane.yield_buckets(
            [(bucket, server) for bucket, server in heirs]
        )
        self._yielded += transfer_batch
        # What the sessions have sent must be through the switch before their heirs send more.
        if waits:
            self._flush()
        self._begin_move()
        return transfer_batch

    def _bucket_map(self, request: bytes) -> bytes:
        table, _, transfer_batches = request.partition(b"\n")
        # For the packets that other servers have handed on to sessions that are pinned here.
        if transfer_batches:
            self._flush()
        self._data_plane.bucket_map(table.decode(), transfer_batches + self._yielded)
        self._table = table
        self._end_move()
        return b""

    def _begin_move(self) -> None:
        """A controller that dies in the middle must not leave packets waiting."""
        if self._watchdog:
            self._watchdog.cancel()
        self._move += 1
        undo = ("UndoMove", str(self._move).encode())
        self._watchdog = threading.Timer(_PATIENCE_SECONDS, self._call, undo)
        self._watchdog.daemon = True
        self._watchdog.start()

    def _end_move(self) -> None:
        if self._watchdog:
            self._watchdog.cancel()
        self._watchdog, self._yielded = None, b""

    def _undo_move(self, move: bytes) -> bytes:
        is_unfinished = self._watchdog is not None and int(move) == self._move
        return self._bucket_map(self._table) if is_unfinished and self._table else b""
