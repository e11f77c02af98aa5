"""Frames that a server sends to itself through each switch: to test its links, and to learn that it
has had all that a switch sent it before."""

from __future__ import annotations

import time

from p4chain.base.layout import TAG_SIZE
from p4chain_agent._native import DataPlane

_HEADS = 2 * TAG_SIZE + 16 - 14  # two tags and a PeerHead, less what the MTU leaves out
_HEARTBEATS_UNTIL_DEAD = 5
_TRIES, _TRY_SECONDS, _POLL_SECONDS = 5, 0.1, 0.0002


class Markers:
    def __init__(self, data_plane: DataPlane, links: int, mtu: int) -> None:
        self._data_plane = data_plane
        self._full_size = mtu - _HEADS
        self._number = 0
        self._silent_heartbeats = [0] * links
        self._heard: set[tuple[int, bool]] = set()  # a link, and whether at full size

    def heartbeat(self) -> tuple[int, int]:
        """How many links have brought back the last full-size one, and how many only the short."""
        self._listen(0)
        heard, self._heard = self._heard, set()
        for link, silent in enumerate(self._silent_heartbeats):
            self._silent_heartbeats[link] = 0 if (link, False) in heard else silent + 1
        for size in (0, self._full_size):
            self._data_plane.send_markers(0, size, False)
        full = sum(is_full for _, is_full in heard)
        return full, len({link for link, _ in heard}) - full

    def flush(self, cores: int) -> None:
        """Returns once each core has been heard on each link that works, or after half a second."""
        self._number += 1
        links = [
            n for n, silent in enumerate(self._silent_heartbeats) if silent < _HEARTBEATS_UNTIL_DEAD
        ]
        waiting = {(link, core) for link in links for core in range(cores)}
        for _ in range(_TRIES):
            self._data_plane.send_markers(self._number, 0, True)
            deadline = time.monotonic() + _TRY_SECONDS
            while waiting and time.monotonic() < deadline:
                time.sleep(_POLL_SECONDS)
                waiting -= self._listen(self._number)
            if not waiting:
                return

    def _listen(self, wanted: int) -> set[tuple[int, int]]:
        echoes = self._data_plane.take_echoes()
        self._heard |= {(link, size == self._full_size) for _, link, _, size in echoes}
        return {(link, core) for number, link, core, _ in echoes if number == wanted}
