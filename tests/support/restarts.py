"""A controller that a test starts, stops and crashes: in this process, or live in a namespace."""

import contextlib
import json
import os
import re
import signal
import subprocess
import time
from pathlib import Path

import pytest

from p4chain.config.source import Source
from p4chain.config.target import describe_target
from p4chain.deploy.dpdk import dpdk_deployment
from p4chain.pipeline.traffic import Frame, Kind
from p4chain.service.controller import Controller, Request
from p4chain.service.events import Events
from p4chain.service.store import Store
from tests.support.namespaces import eventually, stop
from tests.support.shared import P4CHAIN, program


class Restartable:
    """Over a data plane that replays. Nothing tends it but the test."""

    def __init__(self, file, process, state=None):
        self.file, self.state, self.log = file, state or file.parent / "state", []
        self._process, self._running = process, contextlib.ExitStack()

    def start(self, *, replaces=False):
        """It first stops, and a stop stores nothing that a crash would not."""
        self.close()
        self.log.clear()
        target, events = describe_target(), Events(self.log.append)
        self._running.callback((store := Store(self.state)).close)
        file = Source.read(self.file)
        self.controller = Controller(store, target, events, file, replaces=replaces)
        self._running.callback((deployment := dpdk_deployment(self._process, target)).close)
        deployment.missing()
        self.workers = deployment.workers.all[0].client
        self.controller.attach(deployment)
        self._running.callback(self.controller.detach, withdraws=False)
        return self

    def close(self):
        self._running.close()

    @property
    def text(self):
        return self.controller.current.source.text

    @property
    def said(self):
        return "\n".join(event["message"] for event in self.log)

    def apply(self, text=None, trial=0):
        """With no text, as `p4chain apply` of the file does."""
        source = Source.read(self.file) if text is None else Source("other.yaml", text)
        return self.controller.apply(Request(lambda _: source, "a test", trial_seconds=trial))

    def roll_back(self, number=None):
        return self.controller.apply(self.controller.going_back(number))

    def hang_up(self):
        self.log.clear()
        return self.controller.reload(Source.read(self.file))

    def passes(self, packet):
        events = self.workers.replay([Frame(time.time_ns(), 0, bytes(packet))], record=True)[1]
        return any(event.kind == Kind.SENT for event in events)


class Gateway:
    """`p4chain run`, with its file and its state in a folder of its own."""

    def __init__(self, host, folder, text, options=""):
        folder.mkdir(exist_ok=True)
        self.host, self.file, self.state = host, folder / "chains.yaml", folder / "state"
        self._options = options
        self.file.write_text(text)

    def start(self):
        self.process = self.host.start(
            f"{P4CHAIN} run {self.file} --state {self.state} {self._options}"
        )
        self._await_start(1)
        return self

    def _await_start(self, count):
        eventually(
            lambda: self.said.count("Running on") >= count or self.process.poll() is not None, 900
        )
        assert self.process.poll() is None, self.said

    @property
    def said(self):
        return self.process.log.read_text()

    def call(self, path, options=""):
        return json.loads(
            self.host.fetch(f"http://127.0.0.1:8080/v1/{path}", options).stdout or "0"
        )

    def _kill_data_plane(self):
        os.killpg(int(re.findall(r"process (\d+);", self.said)[-1]), signal.SIGKILL)

    def crash_data_plane(self):
        """It is running again when this returns."""
        count = self.said.count("Running on")
        self._kill_data_plane()
        self._await_start(count + 1)

    def crash_controller(self):
        stop(self.process, signal.SIGKILL)

    def crash(self):
        self.crash_controller()
        self._kill_data_plane()

    def shared_memory(self):
        tokens = (file.read_text().split()[2] for file in self.state.glob("ipsec/*"))
        return [Path(f"/dev/shm/p4chain-esp-{token}") for token in tokens]

    def lose_power(self):
        """The tunnels' files hold nothing that they have not flushed."""
        self.crash()
        for memory in self.shared_memory():
            memory.unlink()

    def stop(self):
        assert stop(self.process) == 0, self.said


@contextlib.contextmanager
def small_disk(folder):
    """Gives a function that takes whatever room is left."""
    folder.mkdir(parents=True)
    if subprocess.run([program("mount"), "-ttmpfs", "-osize=4m", "none", folder]).returncode:
        pytest.skip("cannot mount a tmpfs (run as root)")

    def fill():
        with (folder / "filler").open("ab", buffering=0) as filler, pytest.raises(OSError):
            while True:
                filler.write(bytes(4096))

    try:
        yield fill
    finally:
        subprocess.run([program("umount"), "--lazy", folder], check=True)
