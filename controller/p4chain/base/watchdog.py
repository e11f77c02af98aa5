"""Tells from /proc whether a data plane's processes hang, and kills them if they do.

A process with cores has a thread that waits for each core in turn, and then counts up in its own
name. That heartbeat needs no socket and no disk. It also pauses during a long call into C++, which
differs from a hang in that a thread other than a core is at work.
"""

from __future__ import annotations

import contextlib
import os
import select
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

HEARTBEAT_THREAD, _CORE_THREAD = "p4chain-beat", "p4chain-core"
HEARTBEAT_SECONDS = 0.2
CALL_SECONDS = 600  # the most that any call may take; the SWX engine can need minutes for a write
HUNG_SECONDS = 4.5
_SILENT_SECONDS = 1.1
_LOOK_SECONDS = 0.4
# A longer time between two looks was our own absence, and says nothing of the others.
_LONGEST_STEP_SECONDS = 1
# Of a CPU, in ticks of 10 ms. Threads that only wait for the interpreter's lock take about one.
_WORKING_TICKS_A_SECOND = 10


class _Thread(NamedTuple):
    name: str
    state: str
    ticks: int
    sleeps: int | None  # how often it has gone to sleep, if it is now running or stopped


Threads = dict[str, _Thread]


def _read(path: str) -> str:
    """Nothing if the thread has ended."""
    try:
        with open(path, "rb", buffering=0) as file:  # noqa: PTH123
            return file.read(8192).decode(errors="replace")
    except (FileNotFoundError, ProcessLookupError):
        return ""


def _threads(pid: int) -> Threads:
    threads = {}
    with contextlib.suppress(FileNotFoundError, ProcessLookupError):
        for task in Path(f"/proc/{pid}/task").iterdir():
            name, _, rest = _read(f"{task}/stat").partition("(")[2].rpartition(")")
            if fields := rest.split():
                status = _read(f"{task}/status") if fields[0] in "RTt" else ""
                sleeps = status.partition("\nvoluntary_ctxt_switches:")[2].split()
                ticks = int(fields[11]) + int(fields[12])
                threads[task.name] = _Thread(
                    name, fields[0], ticks, int(sleeps[0]) if sleeps else None
                )
    return threads


def _family(pid: int) -> Iterator[int]:
    yield pid
    for child in _read(f"/proc/{pid}/task/{pid}/children").split():
        yield from _family(int(child))


class _Process:
    def __init__(self) -> None:
        self.heartbeat = ""
        self.is_stopped = False
        self.silent_seconds = self._busy_seconds = 0.0
        self._threads: Threads = {}

    def look(self, threads: Threads, seconds: float) -> None:
        pairs = [(self._threads[n], now) for n, now in threads.items() if n in self._threads]
        self._threads, before = threads, self.heartbeat
        names = (thread.name for thread in threads.values())
        self.heartbeat = next((name for name in names if name.startswith(HEARTBEAT_THREAD)), "")
        self.is_stopped = any(_has_stayed("Tt", *pair) for pair in pairs)
        if not self.is_stopped and (not self.heartbeat or self.heartbeat != before):
            self.silent_seconds = self._busy_seconds = 0
        elif (
            not self.is_stopped
            and self._busy_seconds < CALL_SECONDS
            and any(_has_worked(seconds, *pair) for pair in pairs)
        ):
            self.silent_seconds, self._busy_seconds = 0, self._busy_seconds + seconds
        else:
            self.silent_seconds += seconds


def _has_stayed(states: str, before: _Thread, now: _Thread) -> bool:
    return now.state in states and now.sleeps is not None and now.sleeps == before.sleeps


def _has_worked(seconds: float, before: _Thread, now: _Thread) -> bool:
    """On a crowded machine it may only have wanted to. A stuck core spins, so cores never count."""
    return not now.name.startswith(_CORE_THREAD) and (
        now.ticks - before.ticks >= _WORKING_TICKS_A_SECOND * seconds
        or _has_stayed("R", before, now)
    )


class Watchdog:
    """For a process and its children, on a thread of its own."""

    def __init__(self, pid: int, *, spares_stopped: bool = False) -> None:
        self.has_killed = False
        self._pid, self._spares_stopped = pid, spares_stopped
        self._patience = HUNG_SECONDS
        self._processes: dict[int, _Process] = {}
        self._closing = threading.Event()
        # The /proc of another PID namespace would show other processes under these numbers.
        if Path("/proc/self").resolve().name == str(os.getpid()):
            threading.Thread(target=self._run, daemon=True).start()

    def is_silent(self, *, with_cores: bool | None = None) -> bool:
        """Whether any process is, or any of those with or without cores."""
        return any(
            process.silent_seconds >= _SILENT_SECONDS
            for process in self._processes.values()
            if with_cores in (None, bool(process.heartbeat))
        )

    def hurry(self) -> None:
        """They are to stop anyway, so one that is silent gets no time to recover."""
        self._patience = _SILENT_SECONDS

    def close(self) -> None:
        self._closing.set()

    def _run(self) -> None:
        last = time.monotonic()
        while not self.has_killed and not self._closing.wait(_LOOK_SECONDS):
            seconds, last = (now := time.monotonic()) - last, now
            with contextlib.suppress(OSError, MemoryError):  # our own trouble; look again
                self._look(min(seconds, _LONGEST_STEP_SECONDS))

    def _look(self, seconds: float) -> None:
        self._processes = {n: self._processes.get(n) or _Process() for n in _family(self._pid)}
        for pid, process in self._processes.items():
            process.look(_threads(pid), seconds)
            if process.is_stopped and self._spares_stopped:
                process.silent_seconds = 0
        hung = [n for n, own in self._processes.items() if own.silent_seconds >= self._patience]
        self.has_killed = bool(hung)
        # A parent that is well clears up after its children.
        for pid in self._processes if self._pid in hung else hung:
            with contextlib.suppress(ProcessLookupError):
                if pid != os.getpid():
                    os.kill(pid, signal.SIGKILL)


_own_watchdogs: list[subprocess.Popen[bytes]] = []


def watch_this_process() -> None:
    """Where no controller can: its end lets the others take over, and systemd start it again."""
    command = [sys.executable, "-I", "-S", __file__, str(os.getpid())]
    _own_watchdogs.append(
        subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL, start_new_session=True
        )
    )


if __name__ == "__main__":
    # Whoever has stopped it, a debugger say, means to let it go on.
    watchdog = Watchdog(int(sys.argv[1]), spares_stopped=True)
    select.select([sys.stdin], [], [])  # until the parent has ended
    if watchdog.has_killed:
        sys.exit("error: the data plane hung, and was killed")
