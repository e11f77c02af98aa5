"""A plan installed on the DPDK data plane."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from p4chain import pipeline
from p4chain.compiler.entries import Wiring, entries_of
from p4chain.compiler.plan import CORE, DROP, Plan
from p4chain.compiler.worker_plan import worker_plan
from p4chain.functions.base import Json
from p4chain.layout import FAULT_CLASSES, FIRST_PLANNED_CLASS, P4_SOURCE
from p4chain.match.fields import blank_key
from p4chain.runtime.switch_client import SwitchClient
from p4chain.runtime.switch_process import SwitchProcess
from p4chain.runtime.worker_client import WorkerClient
from p4chain.traffic import Event, Kind, Statistics


class Deployment:
    def __init__(self, process: SwitchProcess, plan: Plan) -> None:
        self._plan = plan
        self._cores = process.cores
        files = P4_SOURCE / pipeline.DPDK_P4INFO, P4_SOURCE / pipeline.DPDK_SPEC
        self._switch = SwitchClient(process.address, *files)
        self.workers = WorkerClient(process.address)

    def install(self, *, show_drops: bool = False, devices: Sequence[Json] | None = None) -> None:
        """Without devices, the data plane waits for a replay."""
        self._switch.insert(
            entries_of(self._plan, Wiring.local(self._cores, show_drops=show_drops))
        )
        plan = worker_plan(self._plan, self._cores) | (
            {} if devices is None else {"devices": devices}
        )
        self.workers.configure(plan, [d["name"] for d in devices or () if not d["is_dpdk"]])

    def close(self) -> None:
        self.workers.close()
        self._switch.close()

    def explained(self, event: Event) -> Event:
        """Turns the class of a packet that the pipeline dropped into its reason and rule."""
        if event.kind != Kind.DROPPED or event.reason:
            return event
        if event.case < FIRST_PLANNED_CLASS:
            return event._replace(reason=FAULT_CLASSES.get(event.case, "pipeline"), case=0)
        traffic = self._plan.class_by_id(event.case)
        if not traffic.leaf.ended:
            return event._replace(reason=traffic.drop_reason or "pipeline", case=0)
        *_, (function, case) = traffic.steps
        return event._replace(reason=traffic.drop_reason, function=function.index, case=case)

    def statistics(self, *, groups: bool = True) -> Statistics:
        report = self.workers.report(groups=groups)
        statistics = Statistics()
        explained = self._add_pipeline(statistics)
        for core in report["cores"]:
            self._add_core(statistics, core)
        statistics.dropped["pipeline"] += (
            sum(c["pipeline_drops"] for c in report["cores"]) - explained
        )
        statistics.dropped["queue_full"] += report["missed"]
        statistics.received += report["missed"]
        statistics.dropped, statistics.sent = +statistics.dropped, +statistics.sent
        return statistics

    def _add_pipeline(self, statistics: Statistics) -> int:
        decided = [traffic for traffic in self._plan.classes if traffic.verdict != CORE]
        tallies = self._switch.read_counter(
            "class_counter", [*FAULT_CLASSES, *(t.id for t in decided)]
        )
        for class_id, reason in FAULT_CLASSES.items():
            statistics.dropped[reason] += tallies[class_id].packets
        for traffic in decided:
            for function, case in traffic.steps:
                statistics.cases.add((function.index, case), *tallies[traffic.id])
            if traffic.verdict == DROP:
                statistics.dropped[traffic.drop_reason] += tallies[traffic.id].packets
        return statistics.dropped.total()

    def _add_core(self, statistics: Statistics, core: dict[str, Any]) -> None:
        functions = self._plan.config.functions
        for name in ("received", "answered", "to_kernel", "to_cores", "sessions"):
            setattr(statistics, name, getattr(statistics, name) + core[name])
        statistics.sent.update(dict(enumerate(core["sent"])))
        statistics.dropped.update(core["dropped"])
        counters = [(f.index, case) for f in functions for case in range(len(f.cases))]
        for counter, packets, size in core["cases"]:
            statistics.cases.add(counters[counter], packets, size)
        for function, level, packets, size, *group in core["groups"]:
            family, protocol, src_high, src_low, dst_high, dst_low, src_port, dst_port = group
            key = blank_key() | {"family": family, "protocol": protocol}
            key |= {"src": src_high << 64 | src_low, "src_port": src_port}
            key |= {"dst": dst_high << 64 | dst_low, "dst_port": dst_port}
            statistics.groups.add(
                (function, *functions[function].name_group(level, key)), packets, size
            )
