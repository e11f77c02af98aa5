"""Starts, freezes and ends the programs under test."""

from __future__ import annotations

import contextlib
import os
import re
import select
import signal
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Self, TypeVar

from bench.checks import WrongResult

T = TypeVar("T")

CPUS = sorted(os.sched_getaffinity(0))
_START_SECONDS = 120
_STOP_SECONDS = 5


class Program:
    """It ends when we do, even if we are killed."""

    def __init__(
        self, command: Iterable[object], folder: Path, ends_by: int = signal.SIGTERM
    ) -> None:
        self._ends_by = ends_by
        self._command = [str(word) for word in command]
        descriptor, name = tempfile.mkstemp(".log", dir=folder)
        self._log = Path(name)
        with os.fdopen(descriptor, "wb") as log:
            self._process = subprocess.Popen(
                ["setpriv", "--pdeathsig", "KILL", *self._command],
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
                bufsize=0,
                env=os.environ | {"RUNTIME_DIRECTORY": str(folder)},  # where DPDK keeps its files
            )
        self.pid = self._process.pid

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._process.send_signal(self._ends_by)
        try:
            self._process.communicate(timeout=_STOP_SECONDS)
        except subprocess.TimeoutExpired:
            self._process.kill()
            self._process.communicate()

    @property
    def output(self) -> str:
        return self._log.read_text(errors="replace")

    def tell(self, line: str) -> None:
        assert self._process.stdin is not None
        self._process.stdin.write(f"{line}\n".encode())

    def wait_for(self, condition: Callable[[], T | None], pause: float = 0.02) -> T:
        deadline = time.monotonic() + _START_SECONDS
        while True:
            has_ended = self._process.poll() is not None
            if result := condition():
                return result
            if has_ended or time.monotonic() > deadline:
                raise WrongResult(f"{' '.join(self._command)} failed:\n{self.output[-2000:]}")
            time.sleep(pause)

    def wait_for_text(self, pattern: str) -> re.Match[str]:
        return self.wait_for(lambda: re.search(pattern, self.output))


def run(*command: object, text: str = "") -> str:
    words = [str(word) for word in command]
    result = subprocess.run(words, input=text, capture_output=True, text=True, check=False)
    if result.returncode:
        raise WrongResult(f"{' '.join(words)} failed:\n{result.stderr[-2000:]}")
    return result.stdout


def kill_and_wait(pid: int) -> None:
    """For a process that is not our child."""
    descriptor = os.pidfd_open(pid)
    signal.pidfd_send_signal(descriptor, signal.SIGKILL)
    select.select([descriptor], [], [])
    os.close(descriptor)


def freeze(pids: Sequence[int]) -> None:
    for pid in pids:
        os.kill(pid, signal.SIGSTOP)


def thaw(pids: Sequence[int]) -> None:
    for pid in reversed(pids):
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, signal.SIGCONT)


def resident_bytes(pid: int) -> int:
    (kilobytes,) = re.findall(r"^Rss:\s*(\d+)", Path(f"/proc/{pid}/smaps_rollup").read_text(), re.M)
    return int(kilobytes) << 10
