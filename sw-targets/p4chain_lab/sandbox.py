"""Namespaces of our own. The kernel removes all that is in them when we end, however we end."""

from __future__ import annotations

import ctypes
import os
import signal
import sys
from pathlib import Path

from p4chain.base.errors import Failure
from p4chain.host.kernel import run_tool

# A private file system covers this folder, so that no temporary one needs removing.
FOLDER = Path("/run/lock")

_NEW_MOUNTS, _NEW_USERS, _NEW_PROCESSES, _NEW_NETWORK = 1 << 17, 1 << 28, 1 << 29, 1 << 30
_SET_PARENT_DEATH_SIGNAL = 1
_FROM_A_TERMINAL = 0x80


def enter_sandbox() -> None:
    """Returns in a new process, while this one waits and exits with its status.

    It must come before any thread is started.
    """
    libc = ctypes.CDLL(None, use_errno=True)
    user, group = os.geteuid(), os.getegid()
    if libc.unshare(_NEW_MOUNTS | _NEW_PROCESSES | _NEW_NETWORK | _NEW_USERS * (user != 0)):
        cause = f"cannot make namespaces: {os.strerror(ctypes.get_errno())}"
        raise Failure(cause, "run it with sudo, outside any container that forbids them")
    if user != 0:
        own = {"uid_map": f"0 {user} 1", "setgroups": "deny", "gid_map": f"0 {group} 1"}
        for name, text in own.items():
            Path("/proc/self", name).write_text(text)
    sys.stdout.flush()
    _continue_in_a_child()
    libc.prctl(_SET_PARENT_DEATH_SIGNAL, signal.SIGKILL)
    # That child is process 1 of the sandbox, and has a job of its own.
    _continue_in_a_child()
    signal.signal(signal.SIGINT, signal.default_int_handler)
    os.environ["PATH"] += ":/usr/sbin:/sbin"
    run_tool("mount", "--make-rprivate", "/")
    run_tool("mount", "--types", "proc", "proc", "/proc")
    run_tool("mount", "--types", "tmpfs", "--options", "mode=700", "tmpfs", str(FOLDER))
    run_tool("ip", "link", "set", "dev", "lo", "up")


def _continue_in_a_child() -> None:
    """The parent passes signals on, buries orphans, and exits with the child's status."""
    watched = {signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGCHLD}
    before = signal.pthread_sigmask(signal.SIG_BLOCK, watched)
    if not (child := os.fork()):
        signal.pthread_sigmask(signal.SIG_SETMASK, before)
        return
    while True:
        caught = signal.sigwaitinfo(watched)
        if caught.si_signo == signal.SIGCHLD:
            while (ended := os.waitpid(-1, os.WNOHANG))[0]:
                if ended[0] == child:
                    status = os.waitstatus_to_exitcode(ended[1])
                    os._exit(status if status >= 0 else 128 + signal.SIGTERM)
        elif caught.si_signo != signal.SIGINT:
            os.kill(child, signal.SIGKILL)
        elif caught.si_code != _FROM_A_TERMINAL:  # which has told the child itself
            os.kill(child, signal.SIGINT)
