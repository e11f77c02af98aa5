"""Standard output or error for a long-running command: writing neither waits nor fails."""

from __future__ import annotations

import contextlib
import fcntl
import io
import os
import select
import stat
import sys
import termios
import threading
import time
from collections.abc import Callable, Iterator

MAX_WAITING_BYTES = 4 << 20
_RETRY_SECONDS = 0.5
# At the exit, a reader may pause for this long, and take this long in all.
_STALL_SECONDS, _DRAIN_SECONDS = 2, 30


class LogStream(io.TextIOBase):
    """Whole lines wait for a thread that writes them. Those that find no room are counted."""

    def __init__(self, descriptor: int, encoding: str, notice: Callable[[int], str]) -> None:
        """`notice` gives the line that tells of so many dropped ones."""
        self.dropped = 0
        self._descriptor, self._encoding, self._notice = descriptor, encoding, notice
        self._mode = os.fstat(descriptor).st_mode
        self._news = threading.Condition()
        self._unfinished = threading.local()
        self._waiting = bytearray()
        self._told = 0  # of the dropped lines
        self._is_writing = False
        self._wrote_at = time.monotonic()
        threading.Thread(target=self._run, daemon=True).start()

    def write(self, text: str) -> int:
        unfinished = getattr(self._unfinished, "text", "")
        whole, end, self._unfinished.text = (unfinished + text).rpartition("\n")
        lines = (whole + end).encode(self._encoding, "backslashreplace")
        with self._news:
            if len(self._waiting) < MAX_WAITING_BYTES:
                self._waiting += lines
            else:
                self.dropped += lines.count(b"\n")
            self._news.notify()
        if MAX_WAITING_BYTES // 4 < len(self._waiting) < MAX_WAITING_BYTES:
            time.sleep(0)  # or a flood of lines would keep the interpreter from the writer
        return len(text)

    def drain(self) -> None:
        """Waits for a reader that keeps reading."""
        start = time.monotonic()
        while self._waiting or self._is_writing:
            stalled_at = max(start, self._wrote_at) + _STALL_SECONDS
            if time.monotonic() > min(stalled_at, start + _DRAIN_SECONDS):
                return
            time.sleep(0.005)

    def _run(self) -> None:
        while True:
            with self._news:
                self._is_writing = False
                if not self._waiting:
                    self._news.wait(_RETRY_SECONDS if self.dropped > self._told else None)
                self._is_writing = True
                lines, self._waiting = bytes(self._waiting), bytearray()
            lost = sum(map(self._put, _pieces(lines)))
            with self._news:
                self.dropped += lost
                untold = self.dropped - self._told
            if untold and not lost and not self._put(f"{self._notice(untold)}\n".encode()):
                self._told += untold

    def _put(self, lines: bytes) -> int:
        """Gives how many of them were lost."""
        done = 0
        with contextlib.suppress(OSError):
            self._await_room(len(lines))
            while done < len(lines):
                try:
                    done += os.write(self._descriptor, lines[done:])
                    self._wrote_at = time.monotonic()
                except BlockingIOError:
                    self._poll(select.POLLOUT)
        if torn := len(lines[:done].rpartition(b"\n")[2]):
            self._take_back(torn)
        return lines.count(b"\n", done)

    def _await_room(self, size: int) -> None:
        """A pipe takes a long line in parts unless it is empty, and we might exit between two."""
        if size > select.PIPE_BUF and stat.S_ISFIFO(self._mode):
            while int.from_bytes(
                fcntl.ioctl(self._descriptor, termios.FIONREAD, bytes(4)), sys.byteorder
            ) and not self._poll(select.POLLERR, 2):
                pass

    def _poll(self, event: int, milliseconds: int | None = None) -> bool:
        (poller := select.poll()).register(self._descriptor, event)
        return bool(poller.poll(milliseconds))

    def _take_back(self, size: int) -> None:
        """A disk can fill in the middle of a line."""
        with contextlib.suppress(OSError):
            if os.lseek(self._descriptor, 0, os.SEEK_CUR) == os.fstat(self._descriptor).st_size:
                os.ftruncate(self._descriptor, os.lseek(self._descriptor, -size, os.SEEK_CUR))


def _pieces(lines: bytes) -> Iterator[bytes]:
    """Each has as many whole lines as a pipe takes in one step, or else one."""
    start = 0
    while start < len(lines):
        last = lines.rfind(b"\n", start, start + select.PIPE_BUF)
        end = 1 + (last if last >= 0 else lines.index(b"\n", start))
        yield lines[start:end]
        start = end


def unblock(descriptor: int) -> None:
    """For DPDK, gRPC and users' functions, which write to it by themselves, even on a core."""
    with contextlib.suppress(OSError):
        mode = os.fstat(descriptor).st_mode
        if stat.S_ISSOCK(mode):
            os.set_blocking(descriptor, False)
        elif stat.S_ISFIFO(mode) or os.isatty(descriptor):
            # Opened anew, since the shell and its other commands share the flags of this one.
            own = os.open(f"/proc/self/fd/{descriptor}", os.O_WRONLY | os.O_NONBLOCK | os.O_NOCTTY)
            os.dup2(own, descriptor)
            os.close(own)
