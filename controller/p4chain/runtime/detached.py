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

from p4chain import __version__
from p4chain.errors import Failure
from p4chain.runtime.records import PROTOCOL

_START_SECONDS = 120
_STOP_SECONDS = 10


class Detached:
    """It runs `python -m MODULE FOLDER ARGUMENTS...`, and makes FOLDER/ready when it is.

    It holds a lock on FOLDER/pid for as long as it lives. The next controller follows `link`.
    """

    def __init__(self, module: str, arguments: Sequence[str], link: Path | None = None) -> None:
        self._link = link
        self._child: subprocess.Popen[bytes] | None = None
        network = Path("/proc/self/ns/net").stat().st_ino
        purpose = json.dumps([network, __version__, PROTOCOL, module, *arguments])
        if link is not None and self._attach(link, network, purpose):
            return
        # Only its owner can enter the folder, and so reach the sockets.
        self.folder = Path(tempfile.mkdtemp(prefix="p4chain-"))
        (self.folder / "purpose").write_text(purpose)
        if link is not None:
            link.unlink(missing_ok=True)
            link.symlink_to(self.folder)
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

    def _attach(self, link: Path, network: int, purpose: str) -> bool:
        self.folder = link.resolve()
        try:
            if self.folder.stat().st_uid != os.geteuid():
                return False
            its_purpose = (self.folder / "purpose").read_text()
        except OSError:
            return False
        if self.is_running and its_purpose == purpose:
            return True
        if self.is_running and json.loads(its_purpose)[0] != network:
            cause = f"this state belongs to process {self.pid}, in another network namespace"
            raise Failure(cause, "give each its own --state")
        self.close()
        return False

    @property
    def was_running(self) -> bool:
        """Whether an earlier controller started it."""
        return self._child is None

    @property
    def pid(self) -> int:
        return self._child.pid if self._child else int((self.folder / "pid").read_text())

    @property
    def is_running(self) -> bool:
        if self._child:
            return self._child.poll() is None
        try:
            with (self.folder / "pid").open("rb") as lock:
                fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except OSError as error:
            return isinstance(error, BlockingIOError)
        return False

    def await_ready(self) -> None:
        deadline = time.monotonic() + _START_SECONDS
        while not (self.folder / "ready").exists():
            if not self.is_running or time.monotonic() > deadline:
                raise Failure(f"the data plane did not start\n{self.last_words()}".strip())
            time.sleep(0.005)

    def last_words(self) -> str:
        return (self.folder / "log").read_text(errors="replace")[-4000:].strip()

    def close(self) -> None:
        for number in (signal.SIGTERM, signal.SIGKILL):
            if self.is_running:
                with contextlib.suppress(ProcessLookupError):
                    os.kill(self.pid, number)
            deadline = time.monotonic() + _STOP_SECONDS
            while self.is_running and time.monotonic() < deadline:
                time.sleep(0.002)
        if self._child and self._child.stdin:
            self._child.stdin.close()
        shutil.rmtree(self.folder, ignore_errors=True)
        if self._link is not None:
            self._link.unlink(missing_ok=True)
