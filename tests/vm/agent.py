"""Runs in a guest, and does what the host asks over a serial port, in lines of JSON.

Each request has an `id`, and gets one reply with that id when it has ended.
"""

import json
import os
import socket
import subprocess
import threading
from pathlib import Path

ENVIRONMENT = {
    "PATH": "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin",
    "HOME": "/root",
    "LANG": "C.UTF-8",
    "TMPDIR": "/run/tests",
    "XDG_STATE_HOME": "/var/lib/tests",
}


class Agent:
    def __init__(self, port):
        self._port, self._lock, self._started = port, threading.Lock(), {}

    def serve(self):
        self._send(id="boot")
        for line in os.fdopen(self._port, "rb"):
            threading.Thread(target=self._answer, kwargs=json.loads(line), daemon=True).start()

    def _answer(self, id, action, **arguments):
        try:
            self._send(id=id, result=getattr(self, action)(**arguments))
        except Exception as error:
            self._send(id=id, error=repr(error))

    def _send(self, **message):
        data = json.dumps(message).encode() + b"\n"
        with self._lock:
            while data:
                data = data[os.write(self._port, data) :]

    def run(self, command, seconds):
        done = subprocess.run(
            command,
            env=ENVIRONMENT,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            errors="replace",
            timeout=seconds,
        )
        return done.returncode, done.stdout, done.stderr

    def start(self, command, log):
        with Path(log).open("a") as file:
            process = subprocess.Popen(
                command, env=ENVIRONMENT, stdin=subprocess.DEVNULL, stdout=file, stderr=file
            )
        self._started[process.pid] = process
        return process.pid

    def wait(self, pid):
        return self._started[pid].wait()

    def signal(self, pid, number):
        self._started[pid].send_signal(number)

    def read(self, path):
        return Path(path).read_text()

    def write(self, path, text):
        Path(path).write_text(text)

    def get(self, path):
        with socket.socket() as api:
            api.connect(("127.0.0.1", 8080))
            api.sendall(f"GET {path} HTTP/1.0\r\nHost: 127.0.0.1:8080\r\n\r\n".encode())
            return api.makefile(newline="").read().partition("\r\n\r\n")[2]


if __name__ == "__main__":
    (device,) = Path("/dev").glob("vport*p1")
    Agent(os.open(device, os.O_RDWR)).serve()
