"""Devices that are opened as `p4chain run` opens them, but that no core polls."""

from __future__ import annotations

import json
import threading
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from p4chain.compiler.guard_plan import guard_plan
from p4chain.compiler.plan import compile_plan
from p4chain.compiler.worker_plan import worker_plan
from p4chain.config.loader import config_of_ports, parse_config
from p4chain.host.devices import Devices
from p4chain.host.plan import host_plan
from p4chain.ports.device_names import split_arguments
from p4chain.processes.switch_process import LIVE_BUFFERS, held_frames
from p4chain.proto.host_pb2 import Host, PortStates
from p4chain.workers.client import WorkerClient
from p4chain_agent import _native
from p4chain_agent.launch import start_data_plane
from p4chain_agent.worker_service import WorkerService

LINK_SECONDS = 15  # 10GBASE-T can take 9


class IdlePorts:
    """They are the two ends of a wire. A process can have only one of these."""

    def __init__(self, names: Sequence[str], cores: int, driver: str = "auto") -> None:
        self._ports = {
            port: {"device": name, "driver": driver} for port, name in zip("ab", names, strict=True)
        }
        self.devices = devices = Devices(config_of_ports(self._ports).topology)
        buffers = LIVE_BUFFERS + sum(map(held_frames, devices.for_dpdk))
        self.data_plane = start_data_plane(cores, buffers, devices=devices.for_dpdk)
        # Hold it to use a device, which is replaced if its interface changes.
        self.lock = threading.Lock()
        self._client = WorkerClient(WorkerService(self.data_plane, self.lock).call)

    def open(self, mtu: int, *, has_end_points: bool = False) -> None:
        """Both matter to DPDK devices alone, which get their offloads only for end points."""
        chains = [{"from": "a", "to": "b", "functions": ["cache"]}] * has_end_points
        text = json.dumps({"version": 1, "ports": self._ports, "chains": chains})
        plan = compile_plan(config := parse_config(text, Path()))
        setup = worker_plan(plan, self.data_plane.cores)
        setup.devices.extend(self.devices.descriptions)
        for device in setup.devices:
            device.mtu = mtu
        setup.host.CopyFrom(host_plan(config, Host.DATA_PLANE, self.devices.interfaces))
        if self.devices.interfaces:  # this guard drops nothing
            setup.host.guard.CopyFrom(guard_plan(plan, knows_pipeline=False))
        self._client.configure(setup)

    def close(self) -> None:
        self._client.stop()

    def states(self) -> Sequence[PortStates.Port]:
        return self._client.ports().ports

    def await_links(self, sleep: Callable[[float], None] = time.sleep) -> None:
        deadline = time.monotonic() + LINK_SECONDS
        while any(own.state != "up" for own in self.states()) and time.monotonic() < deadline:
            sleep(0.05)

    def facts(self, port: int) -> dict[str, Any]:
        """See dataplane/switch/device_facts.cpp."""
        state = self.states()[port]
        with self.lock:
            facts: dict[str, Any] = self.data_plane.device_facts(port)
            if state.driver == "dpdk":
                facts |= _native.dpdk_facts(split_arguments(state.device)[0])
        return facts
