"""The DPDK data plane on this machine. Its cores can run both the pipeline and the workers."""

from __future__ import annotations

import socket
from collections.abc import Sequence

import grpc

from p4chain import __version__
from p4chain.base import health_check
from p4chain.base.endpoints import GrpcEndpoint
from p4chain.base.layout import P4_SOURCE
from p4chain.cluster.workers import Worker, Workers
from p4chain.compiler.bucket_map import BucketMap
from p4chain.compiler.entries import Wiring
from p4chain.compiler.guard_plan import guard_plan
from p4chain.compiler.plan import Plan
from p4chain.config.target import Target
from p4chain.deploy.deployment import Deployment, Switch
from p4chain.host.devices import Devices
from p4chain.host.plan import host_plan
from p4chain.pipeline import compiled as pipeline
from p4chain.processes.switch_process import SwitchProcess
from p4chain.proto.host_pb2 import Host
from p4chain.proto.workers_pb2 import Advert, Setup
from p4chain.workers.client import WorkerClient, calls_over


def dpdk_deployment(
    process: SwitchProcess,
    target: Target,
    devices: Devices | None = None,
    *,
    shows_drops: bool = True,
) -> Deployment:
    """Without devices it waits for a replay, which can see drops. The process then outlives it."""
    wiring = Wiring.local(process.cores, show_drops=shows_drops and devices is None)
    switch = DpdkSwitch(process, target.build, devices)
    return Deployment(target, switch, LocalWorkers(process, wiring, devices))


class DpdkSwitch(Switch):
    is_atomic = True
    process: SwitchProcess

    def __init__(
        self, process: SwitchProcess, build: pipeline.Build, devices: Devices | None
    ) -> None:
        super().__init__()
        self.process = process
        self.has_local_ports = devices is not None
        self._build = build
        self._devices = devices

    @property
    def endpoints(self) -> Sequence[GrpcEndpoint]:
        """It waits for the process to start."""
        return [GrpcEndpoint(self.process.address)]

    def details(self, workers: Workers) -> str:
        cores = self.process.cores
        return f"{cores} core{'s' * (cores != 1)}, process {self.process.pid}"

    def host_of(self, plan: Plan) -> Host | None:
        if self._devices is None:
            return None
        interfaces = self._devices.interfaces
        host = host_plan(plan.config, Host.DATA_PLANE, interfaces, is_fenced=bool(interfaces))
        if interfaces:
            is_ours = self._build == pipeline.build_in(P4_SOURCE, "dpdk")
            host.guard.CopyFrom(guard_plan(plan, knows_pipeline=is_ours))
        return host

    def close(self) -> None:
        if self._devices is not None:
            self.process.close()


class LocalWorkers(Workers):
    """The cores of one process, which the controller calls directly."""

    def __init__(
        self, process: SwitchProcess, wiring: Wiring, devices: Devices | None = None
    ) -> None:
        super().__init__(wiring)
        self._process = process
        self._devices = devices
        self._channel: grpc.Channel | None = None

    def missing(self) -> str:
        if self._channel is None:
            self._channel = GrpcEndpoint(self._process.address).connect()
            advert = Advert(
                version=__version__,
                name=socket.gethostname(),
                switch_port=self.wiring.servers[0].switch_port,
                cores=self._process.cores,
                queues=self._process.cores,
                dispatch=["pipeline"],
            )
            client = WorkerClient(calls_over(self._channel))
            label, is_silent = "the data plane", self._process.is_silent
            self.all = [Worker(client, lambda: advert, lambda: self, label, is_silent)]
        return ""

    def fixtures(self) -> Setup:
        return Setup(devices=self._devices.descriptions if self._devices else ())

    async def is_healthy(self, check: health_check.Check, bucket_map: BucketMap) -> bool:
        return await health_check.is_healthy(check)

    def close(self) -> None:
        if self._channel is not None:
            self._channel.close()
