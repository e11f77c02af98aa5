"""Puts the clock of a live data plane forward."""

import os
import socket

# Python runs it at the start of every process.
_SITE = """
import signal, socket, sys, threading

def serve():
    signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind({path!r}), listener.listen()
        while True:
            with listener.accept()[0] as test:
                sys.modules["p4chain_agent._native"].skip_time(int(test.recv(99)) * 10**9)
                test.send(b"done")

if "p4chain_agent" in sys.orig_argv:
    threading.Thread(target=serve, daemon=True).start()
"""


class LiveClock:
    """Of the next data plane that starts."""

    def __init__(self, folder, monkeypatch):
        self._path = str(folder / "clock")
        (site := folder / "site").mkdir()
        (site / "sitecustomize.py").write_text(_SITE.format(path=self._path))
        monkeypatch.setenv("PYTHONPATH", str(site), prepend=os.pathsep)

    def skip(self, seconds):
        with socket.socket(socket.AF_UNIX) as data_plane:
            data_plane.connect(self._path)
            data_plane.send(b"%d" % seconds)
            assert data_plane.recv(99) == b"done"
