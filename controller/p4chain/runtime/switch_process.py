"""Starts and stops the DPDK data plane's process."""

from __future__ import annotations

import importlib.util
import os
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

from p4chain.errors import Failure

LIVE_BUFFERS = 32768
_STOP_SECONDS = 10


def require_data_plane() -> None:
    if importlib.util.find_spec("p4chain_dpdk._native") is None:
        raise Failure("the DPDK data plane is not built", "run make")


class SwitchProcess:
    """It starts in the background, while the controller compiles."""

    def __init__(self, engine: str, cores: int, arguments: Sequence[str] = ("--attached",)) -> None:
        require_data_plane()
        self.cores = cores
        # Only its owner can enter the folder, and so reach the socket.
        self._folder = tempfile.TemporaryDirectory(prefix="p4chain-")
        folder = Path(self._folder.name)
        self._socket, self._log = folder / "switch", folder / "log"
        self._is_ready = False
        command = [sys.executable, "-P", "-m", "p4chain_dpdk", str(self._socket)]
        with self._log.open("wb") as log:
            # In a session of its own, so that it outlives a controller that is killed.
            self._process = subprocess.Popen(
                [*command, f"--engine={engine}", f"--cores={cores}", *arguments],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                start_new_session=True,
                env=os.environ | {"XDG_RUNTIME_DIR": str(folder), "RUNTIME_DIRECTORY": str(folder)},
            )

    @property
    def address(self) -> str:
        assert self._process.stdout is not None
        while not self._is_ready:
            line = self._process.stdout.readline()
            if not line:
                raise Failure(f"the data plane did not start\n{self.last_words()}")
            self._is_ready = line == b"ready\n"
        return f"unix:{self._socket}"

    @property
    def pid(self) -> int:
        return self._process.pid

    @property
    def is_running(self) -> bool:
        return self._process.poll() is None

    def last_words(self) -> str:
        return self._log.read_text(errors="replace")[-4000:].strip()

    def close(self) -> None:
        self._process.terminate()
        try:
            self._process.communicate(timeout=_STOP_SECONDS)
        except subprocess.TimeoutExpired:
            self._process.kill()
            self._process.communicate()
        self._folder.cleanup()
