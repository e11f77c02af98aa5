"""The data plane's sign of life, for p4chain.base.watchdog."""

from __future__ import annotations

import ctypes
import itertools
import threading
import time

from p4chain.base.watchdog import HEARTBEAT_SECONDS, HEARTBEAT_THREAD
from p4chain_agent._native import DataPlane

_PR_SET_NAME = 15


class WatchedDataPlane(DataPlane):
    """It has a heartbeat once it has started on live devices."""

    def __init__(self, cores: int, buffers: int, /) -> None:
        super().__init__(cores, buffers)
        self._replacing_cores = threading.Lock()
        self._heartbeat = threading.Thread(target=self._beat, daemon=True)

    def configure(self, request: bytes, /) -> bytes:
        with self._replacing_cores:
            return super().configure(request)

    def start(self) -> None:
        super().start()
        if self._heartbeat.ident is None:
            self._heartbeat.start()

    def _beat(self) -> None:
        """It does not wait for its turn among the calls, which may be long and yet healthy."""
        prctl = ctypes.CDLL(None).prctl
        for count in itertools.cycle(range(1000)):
            prctl(_PR_SET_NAME, f"{HEARTBEAT_THREAD}{count}".encode())
            time.sleep(HEARTBEAT_SECONDS)
            if self._replacing_cores.acquire(blocking=False):
                try:
                    self.count_pinned()  # it pauses each core
                except RuntimeError:
                    pass  # there are none
                finally:
                    self._replacing_cores.release()
