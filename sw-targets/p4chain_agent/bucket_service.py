"""A server's part in moving buckets; p4chain.cluster.migration makes these calls."""

from __future__ import annotations

import threading
from collections.abc import Callable
from contextlib import AbstractContextManager

from p4chain.proto.workers_pb2 import BucketMap, Count, Heartbeat, Heirs, MapChange, Transfer
from p4chain.workers.protocol import MOVE_SECONDS
from p4chain_agent._native import DataPlane
from p4chain_agent.markers import Markers

_PATIENCE_SECONDS = MOVE_SECONDS + 0.5


class BucketService:
    def __init__(
        self, data_plane: DataPlane, locked: Callable[[], AbstractContextManager[object]]
    ) -> None:
        """`locked` takes the service's locks."""
        self._data_plane = data_plane
        self._locked = locked
        self._markers: Markers | None = None
        self._map = BucketMap()  # the latest
        self._yielded = b""  # sessions that come back unless a bucket map gives their buckets away
        self._watchdog: threading.Timer | None = None
        self._move = 0
        self.methods: dict[str, Callable[[bytes], bytes]] = {
            "GetHeartbeat": self._heartbeat,
            "CountPinned": lambda _: Count(count=data_plane.count_pinned()).SerializeToString(),
            "GetBucketMap": lambda _: self._map.SerializeToString(),
            "Expect": self._expect,
            "Yield": self._yield,
            "SetBucketMap": lambda request: self._set_map(MapChange.FromString(request)),
        }

    def start_afresh(self, markers: Markers | None = None) -> None:
        self._end_move()
        self._markers, self._map = markers, BucketMap()

    def _heartbeat(self, request: bytes) -> bytes:
        links, short_links = self._markers.heartbeat() if self._markers else (0, 0)
        heartbeat = Heartbeat.FromString(self._data_plane.heartbeat(request))
        heartbeat.links, heartbeat.short_links = links, short_links
        return heartbeat.SerializeToString()

    def _flush(self) -> None:
        if self._markers:
            self._markers.flush(self._data_plane.cores)

    def _expect(self, request: bytes) -> bytes:
        self._data_plane.expect(request)
        self._begin_move()
        return b""

    def _yield(self, request: bytes) -> bytes:
        heirs = Heirs.FromString(request)
        if heirs.waits:
            self._flush()
        if not heirs.by_bucket:
            return b""
        response = self._data_plane.yield_buckets(request)
        self._yielded += Transfer.FromString(response).batches
        # What the sessions have sent must be through the switch before their heirs send more.
        if heirs.waits:
            self._flush()
        self._begin_move()
        return response

    def _set_map(self, change: MapChange) -> bytes:
        # For the packets that other servers have handed on to sessions that are pinned here.
        if change.batches:
            self._flush()
        change.batches += self._yielded
        self._data_plane.set_bucket_map(change.SerializeToString())
        self._map = BucketMap.FromString(change.bucket_map.SerializeToString())  # frees the batches
        self._end_move()
        return b""

    def _begin_move(self) -> None:
        """A controller that dies in the middle must not leave packets waiting."""
        if self._watchdog:
            self._watchdog.cancel()
        self._move += 1
        self._watchdog = threading.Timer(_PATIENCE_SECONDS, self._undo_move, [self._move])
        self._watchdog.daemon = True
        self._watchdog.start()

    def _end_move(self) -> None:
        if self._watchdog:
            self._watchdog.cancel()
        self._watchdog, self._yielded = None, b""

    def _undo_move(self, move: int) -> None:
        with self._locked():
            if self._watchdog is not None and move == self._move and self._map.servers:
                self._set_map(MapChange(bucket_map=self._map))
