"""A box between a client and a server, and the mishaps that its processes can meet."""

import contextlib
import ctypes
import json
import os
import re
import shlex
import signal
import subprocess
import time
from pathlib import Path

from tests.support.namespaces import Network, eventually, stop
from tests.support.shared import P4CHAIN, program

WIRE = """
version: 1
ports: {lan: {device: lan0}, wan: {device: wan0}}
chains:
  - from: lan
    to: wan
    functions:
      - firewall:
          rules:
            - log deny udp dst port 23
            - allow icmp or tcp
"""
CLOSED = WIRE.replace("allow icmp or tcp", "allow tcp")


class Supervised(Network):
    def __init__(self, folder):
        super().__init__(folder)
        self.client, self.box, self.server = self.hosts("client", "box", "server")
        self.join(self.client, "eth0", self.box, "lan0")
        self.join(self.server, "eth0", self.box, "wan0")
        self.client.configure("eth0", "10.0.0.5/24")
        self.server.configure("eth0", "10.0.0.7/24")
        self.sender = self.client.socket(2, 2)
        self.file = folder / "chains.yaml"
        self.file.write_text(WIRE)

    def spawn(self, words, output, **more):
        """With its output and its errors in `output`, a descriptor that is closed here."""
        command = [program("ip"), "netns", "exec", self.box.name, P4CHAIN, *shlex.split(words)]
        process = subprocess.Popen(
            command, stdin=subprocess.DEVNULL, stdout=output, stderr=output, **more
        )
        os.close(output)
        self.callback(stop, process)
        return process

    def small_disk(self, name, size="2m"):
        (folder := self.folder / name).mkdir()
        subprocess.run(["mount", "-t", "tmpfs", "-o", f"size={size}", "tmpfs", folder], check=True)
        self.callback(subprocess.run, ["umount", "--lazy", folder], check=True)
        return folder

    def get(self, path):
        return self.box.fetch(f"http://127.0.0.1:8080{path}", "--fail").stdout

    def is_ready(self):
        return bool(self.get("/readyz"))

    def forwards(self):
        return self.client.attempt("ping -c1 -W0.3 10.0.0.7").returncode == 0

    def alerts_so_far(self):
        return json.loads(self.get("/v1/counters"))["rules"][0]["packets"]

    def raise_alerts(self, count):
        for _ in range(count):
            self.sender.sendto(b"", ("10.0.0.7", 23))
            time.sleep(0.002)

    def try_out(self, text, seconds):
        (path := self.folder / "trial.yaml").write_text(text)
        self.box.run(f"{P4CHAIN} apply {path} --confirm {seconds}s")


def fill(folder):
    with contextlib.suppress(OSError), (folder / "filler").open("ab", buffering=0) as file:
        while True:
            file.write(bytes(4096))


def starts(process):
    """The process of each data plane that it has run on."""
    return [*map(int, re.findall(r"Running on .*process (\d+)", process.log.read_text()))]


def await_start(process, number):
    return eventually(lambda: starts(process)[number - 1 :], 40)[0]


def is_gone(pid):
    return not Path(f"/proc/{pid}/exe").exists()


def children(pid):
    return [*map(int, Path(f"/proc/{pid}/task/{pid}/children").read_text().split())]


@contextlib.contextmanager
def frozen(pid):
    os.kill(pid, signal.SIGSTOP)
    try:
        yield
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, signal.SIGCONT)


@contextlib.contextmanager
def core_held(pid):
    """Stops one thread, as a debugger can. It must end with its process."""
    tasks = Path(f"/proc/{pid}/task").iterdir()
    core = int(next(t.name for t in tasks if (t / "comm").read_text() == "p4chain-core0\n"))
    seize, interrupt, any_thread = 0x4206, 0x4207, 0x40000000
    for request in (seize, interrupt):
        assert ctypes.CDLL(None).ptrace(request, core, None, None) == 0
    os.waitpid(core, any_thread)
    try:
        yield
        eventually(lambda: os.waitpid(core, any_thread | os.WNOHANG)[0], 40)
    except BaseException:
        os.kill(pid, signal.SIGKILL)
        os.waitpid(core, any_thread)
        raise
