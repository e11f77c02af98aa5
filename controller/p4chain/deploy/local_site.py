"""The DPDK switch on this machine, whose cores run both the pipeline and the workers."""

from __future__ import annotations

import socket

import grpc

from p4chain import __version__
from p4chain.base.endpoints import GrpcEndpoint
from p4chain.base.layout import P4_SOURCE
from p4chain.compiler.bucket_map import BucketMap
from p4chain.compiler.entries import Wiring
from p4chain.compiler.guard_plan import guard_plan
from p4chain.compiler.plan import Plan
from p4chain.compiler.worker_plan import common_plan
from p4chain.config.target import Target
from p4chain.deploy import health
from p4chain.deploy.devices import Devices
from p4chain.deploy.host_plan import host_plan
from p4chain.deploy.site import Member, Site
from p4chain.deploy.switch_process import SwitchProcess
from p4chain.functions.base import Json
from p4chain.pipeline import compiled as pipeline
from p4chain.workers.client import WorkerClient, calls_over
from p4chain.workers.records import Advert


class LocalSite(Site):
    is_atomic = True

    def __init__(self, process: SwitchProcess, target: Target, devices: Devices | None) -> None:
        """Without devices, it waits for a replay."""
        self.target = target
        self.wiring = Wiring.local(process.cores, show_drops=devices is None)
        self.process = self._process = process
        self._devices = devices
        self.has_own_ports = devices is not None
        self._channel: grpc.Channel | None = None

    @property
    def endpoint(self) -> GrpcEndpoint:
        return GrpcEndpoint(self._process.address)

    @property
    def details(self) -> str:
        cores = self._process.cores
        return f"{cores} core{'s' * (cores != 1)}, process {self._process.pid}"

    def missing(self) -> str:
        if self._channel is None:
            self._channel = self.endpoint.connect()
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
            self.members = [Member(client, lambda: advert, lambda: self, label, is_silent)]
        return ""

    def describe(
        self,
        plan: Plan,
    ) -> Json:
        return common_plan(plan)

    def host_of(self, plan: Plan) -> Json | None:
        if self._devices is None:
            return None
        interfaces = self._devices.interfaces
        host = host_plan(plan.config, "data plane", interfaces, is_fenced=bool(interfaces))
        ports = plan.config.topology.ports
        if any(p.options.device in interfaces and p.options.driver != "packet" for p in ports):
            is_ours = self.target.build == pipeline.build_in(P4_SOURCE, "dpdk")
            host["guard"] = guard_plan(plan, knows_pipeline=is_ours)
        return host

    def fixtures(self) -> Json:
        return {"devices": self._devices.descriptions} if self._devices else {}

    async def is_healthy(self, check: health.Check, bucket_map: BucketMap) -> bool:
        return await health.is_healthy(check)

    def close(self) -> None:
        if self._channel is not None:
            self._channel.close()
        if self._devices is not None:
            self._process.close()
