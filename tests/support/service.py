"""A real controller and API over a data plane that replays, so that tests choose its packets."""

import contextlib
import ctypes
import os
import threading
import time

import httpx
import pytest

from p4chain.api.access import Access
from p4chain.api.app import make_app
from p4chain.api.server import serving
from p4chain.config.source import Source
from p4chain.config.target import describe_target
from p4chain.deploy.dpdk import dpdk_deployment
from p4chain.pipeline.traffic import Frame
from p4chain.service.controller import Controller
from p4chain.service.events import Events
from p4chain.service.store import Store
from p4chain.service.tracing import Watches
from p4chain.workers import counters
from tests.support.box import Result
from tests.support.shared import p4chain

LOOPBACK = Access("127.0.0.1:0")
NOBODY = 65534


def needs_root():
    if os.geteuid() != 0:
        pytest.skip("only root can act as other users")


@contextlib.contextmanager
def sockets_of(uid):
    """The sockets that this thread makes meanwhile belong to that user."""
    needs_root()
    libc = ctypes.CDLL(None)
    libc.setfsuid(uid)
    try:
        yield
    finally:
        libc.setfsuid(0)


class Service(contextlib.ExitStack):
    def __init__(self, file, process, access=LOOPBACK):
        super().__init__()
        self.folder, self.log, target = file.parent, [], describe_target()
        self.callback((store := Store(file.parent / "state")).close)
        self.controller = Controller(store, target, Events(self.log.append), Source.read(file))
        self.callback((deployment := dpdk_deployment(process, target)).close)
        deployment.missing()
        self.written = self.controller.attach(deployment)
        self.callback(self.controller.detach, withdraws=False)
        self._workers, watches, stopping = (
            deployment.workers.all[0].client,
            Watches(),
            threading.Event(),
        )

        def tend():
            while not stopping.wait(0.05):
                self.controller.tend()
                watches.tend()

        (thread := threading.Thread(target=tend)).start()
        self.callback(thread.join)
        self.callback(stopping.set)
        listener = self.enter_context(access.listen())
        self.url = access.url_of(listener)
        self.enter_context(serving(make_app(self.controller, watches), access, listener))
        self.http = self.enter_context(httpx.Client(base_url=self.url, trust_env=False, timeout=60))

    def get(self, path, **query):
        return self.http.get(path, params=query).raise_for_status().json()

    def send(self, port, *packets):
        plan = self.controller.current.plan
        frames = [Frame(time.time_ns(), plan.config.topology.ids[port], bytes(p)) for p in packets]
        events = [counters.explained(plan, e) for e in self._workers.replay(frames, record=True)[1]]
        return Result(events, [port.name for port in plan.config.topology.ports])

    def command(self, *arguments):
        return p4chain(*arguments, f"--api={self.url}", cwd=self.folder)
