"""Programs that run beside us and end when we do, and how such a one waits for its end."""

from __future__ import annotations

import os
import signal
import subprocess
import threading
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, Self

from p4chain.base.errors import Failure

_START_SECONDS = 120
_STOP_SECONDS = 10
_LAST_BYTES = 4000


def last_words_in(log: Path) -> str:
    try:
        with log.open("rb") as file:
            file.seek(max(0, file.seek(0, os.SEEK_END) - _LAST_BYTES))
            return file.read().decode(errors="replace").strip()
    except OSError:
        return ""


class Child:
    def __init__(
        self,
        name: str,
        command: Sequence[str],
        log: Path,
        start: Callable[..., subprocess.Popen[Any]] = subprocess.Popen,
    ) -> None:
        self._name = name
        self.log = log
        with log.open("wb") as file:
            # In a session of its own, so that Ctrl-C lets us stop things in order.
            self._process = start(
                ["setsid", "setpriv", "--pdeathsig", "TERM", *command],
                stdin=subprocess.DEVNULL,
                stdout=file,
                stderr=file,
            )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._process.terminate()
        self._process.send_signal(signal.SIGCONT)  # or one that is stopped would not hear
        try:
            self._process.wait(_STOP_SECONDS)
        except subprocess.TimeoutExpired:
            self._process.kill()
            self._process.wait()

    @property
    def output(self) -> str:
        return self.log.read_text(errors="replace")

    def check(self) -> None:
        if (status := self._process.poll()) is not None:
            failure = Failure(f"{self._name} has stopped\n{last_words_in(self.log)}".strip())
            failure.exit_status = 2 if status == 2 else 1
            raise failure

    def wait_until(self, is_ready: Callable[[], object]) -> None:
        deadline = time.monotonic() + _START_SECONDS
        while not is_ready():
            self.check()
            if time.monotonic() > deadline:
                raise Failure(f"{self._name} does not start\n{last_words_in(self.log)}".strip())
            time.sleep(0.02)


class Stopping(threading.Event):
    """Set by SIGINT and SIGTERM."""

    def __init__(self) -> None:
        super().__init__()
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, lambda *_: self.set())

    def wait_for_signal(self) -> None:
        # A signal that lands on another thread does not end a wait here.
        while not self.wait(0.25):
            pass
