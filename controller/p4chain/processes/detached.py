"""A process that outlives a killed controller, and that the next one finds again."""

from __future__ import annotations

import contextlib
import fcntl
import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from typing import BinaryIO

from p4chain import __version__
from p4chain.base.children import last_words_in
from p4chain.base.errors import Failure
from p4chain.base.watchdog import Watchdog
from p4chain.workers.protocol import PROTOCOL

_START_SECONDS = 120
_STOP_SECONDS = 10
_IN_MEMORY = "/dev/shm"
_LEAST_ROOM_BYTES = 1 << 20


def _make_folder() -> Path:
    """Only its owner can enter it, and so reach the sockets. A full disk must not stop a start."""
    with contextlib.suppress(OSError):
        if shutil.disk_usage(tempfile.gettempdir()).free >= _LEAST_ROOM_BYTES:
            return Path(tempfile.mkdtemp(prefix="p4chain-"))
    return Path(tempfile.mkdtemp(prefix="p4chain-", dir=_IN_MEMORY))


class Detached:
    """It runs `python -m MODULE FOLDER ARGUMENTS...`, and makes FOLDER/ready when it is.

    It holds a lock on FOLDER/pid for as long as it lives. The next controller follows `link`.
    One with a `link` is killed if it hangs.
    """

    def __init__(self, module: str, arguments: Sequence[str], link: Path | None = None) -> None:
        self._link = link
        self._child: subprocess.Popen[bytes] | None = None
        self._pid_file: BinaryIO | None = None  # of one that an earlier controller started
        self._watchdog: Watchdog | None = None
        network = Path("/proc/self/ns/net").stat().st_ino
        purpose = json.dumps([network, __version__, PROTOCOL, module, *arguments])
        if link is not None and self._attach(link, network, purpose):
            return
        self.folder = _make_folder()
        try:
            self._start(module, arguments, purpose)
        except BaseException:
            self.close()
            raise

    def _start(self, module: str, arguments: Sequence[str], purpose: str) -> None:
        (self.folder / "purpose").write_text(purpose)
        # On a full disk, forwarding matters more than that the next controller finds it.
        with contextlib.suppress(OSError):
            if self._link is not None:
                self._link.unlink(missing_ok=True)
                self._link.symlink_to(self.folder)
        folders = dict.fromkeys(("XDG_RUNTIME_DIR", "RUNTIME_DIRECTORY"), str(self.folder))
        with (self.folder / "log").open("wb") as log, (self.folder / "pid").open("wb") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            # The shell notes the id, which we might be killed before we could.
            note_pid = ["/bin/sh", "-c", 'echo $$ > "$0" && exec "$@"', str(self.folder / "pid")]
            self._child = subprocess.Popen(
                [*note_pid, sys.executable, "-P", "-m", module, str(self.folder), *arguments],
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
                pass_fds=[lock.fileno()],
                start_new_session=True,
                env=os.environ | folders,
            )
        self.pid = self._child.pid
        self._watchdog = Watchdog(self.pid) if self._link else None

    def _attach(self, link: Path, network: int, purpose: str) -> bool:
        self.folder = link.resolve()
        try:
            if self.folder.stat().st_uid != os.geteuid():
                return False
            its_purpose = (self.folder / "purpose").read_text()
            self._pid_file = (self.folder / "pid").open("rb")
        except (FileNotFoundError, NotADirectoryError, PermissionError):
            return False
        if self.is_running:
            self.pid = int(self._pid_file.read())
            if json.loads(its_purpose)[0] != network:
                cause = f"this state belongs to process {self.pid}, in another network namespace"
                raise Failure(cause, "give each its own --state")
            self._watchdog = Watchdog(self.pid)
            if its_purpose == purpose:
                return True
        self.close()
        return False

    @property
    def was_running(self) -> bool:
        """Whether an earlier controller started it."""
        return self._child is None

    @property
    def is_running(self) -> bool:
        if self._child:
            return self._child.poll() is None
        try:
            if self._pid_file:
                fcntl.flock(self._pid_file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
        return False

    @property
    def has_hung(self) -> bool:
        return self._watchdog is not None and self._watchdog.has_killed

    def is_silent(self, *, with_cores: bool | None = None) -> bool:
        return self._watchdog is not None and self._watchdog.is_silent(with_cores=with_cores)

    def hurry(self) -> None:
        if self._watchdog:
            self._watchdog.hurry()

    def await_ready(self) -> None:
        deadline = time.monotonic() + _START_SECONDS
        while not (self.folder / "ready").exists():
            if time.monotonic() > deadline:
                self._end()
            if not self.is_running:
                raise Failure(f"the data plane did not start\n{self.last_words()}".strip())
            time.sleep(0.005)

    def last_words(self) -> str:
        return last_words_in(self.folder / "log")

    def _end(self) -> None:
        self.hurry()
        for number in (signal.SIGTERM, signal.SIGKILL):
            if self.is_running:
                with contextlib.suppress(ProcessLookupError):
                    os.kill(self.pid, number)
            deadline = time.monotonic() + _STOP_SECONDS
            while self.is_running and time.monotonic() < deadline:
                time.sleep(0.002)

    def close(self) -> None:
        self._end()
        if self._watchdog:
            self._watchdog.close()
        for file in (self._child and self._child.stdin, self._pid_file):
            if file:
                file.close()
        self._pid_file = None
        shutil.rmtree(self.folder, ignore_errors=True)
        with contextlib.suppress(OSError):
            if self._link is not None:
                self._link.unlink()
