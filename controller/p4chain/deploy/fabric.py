"""Workers that sit in a fabric. The fabric's controller lives and leads with this one."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from dataclasses import replace

from p4chain.base.errors import Failure
from p4chain.base.output import Tell
from p4chain.cluster.workers import Worker
from p4chain.config.target import OwnSwitch
from p4chain.deploy.remote import RegisteredWorkers
from p4chain.fabric.controller import FabricController
from p4chain.pipeline.fabric_profile import MAX_NODES


class FabricWorkers(RegisteredWorkers):
    def __init__(
        self,
        switch: OwnSwitch,
        links: Sequence[tuple[int, int]],
        next_term: Callable[[], int],
        tell: Tell,
    ) -> None:
        super().__init__(switch, links, next_term())
        assert switch.fabric is not None
        self._layout = replace(switch.fabric, mtu=max(switch.fabric.mtu, self._mtu))
        self._fabric = FabricController(self._layout, tell, next_term())

    @property
    def details(self) -> str:
        return f"{super().details} in a fabric of {self._fabric.extent}"

    def missing(self) -> str:
        return super().missing() or ("" if self._fabric.is_settled else "for the fabric's nodes")

    def distances(self) -> dict[int, int]:
        return self._fabric.worker_distances()

    def troubles(self) -> list[str]:
        return self._fabric.troubles()

    def admit(self, ports: Collection[int]) -> None:
        self._fabric.admit_workers(ports)

    def link_fault(self, worker: Worker, *, hears_short_frames: bool) -> Failure:
        if self.distances()[worker.port] == MAX_NODES:
            cause = f"the fabric has no path to {worker.label}"
            return Failure(cause, f"see: p4chain fabric status {self._layout.where}")
        return super().link_fault(worker, hears_short_frames=hears_short_frames)

    def close(self) -> None:
        self._fabric.close()
        super().close()
