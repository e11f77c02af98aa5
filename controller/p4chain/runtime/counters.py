"""Adds up what the pipeline and the cores have counted."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from p4chain.compiler.plan import CORE, DROP, Plan
from p4chain.layout import FAULT_CLASSES, FIRST_PLANNED_CLASS
from p4chain.match.fields import blank_key
from p4chain.traffic import Event, Kind, Statistics

if TYPE_CHECKING:
    from p4chain.runtime.switch_client import SwitchClient


def explained(plan: Plan, event: Event) -> Event:
    """Turns the class of a packet that the pipeline dropped into its reason and rule."""
    if event.kind != Kind.DROPPED or event.reason:
        return event
    if not 0 <= event.case - FIRST_PLANNED_CLASS < len(plan.classes):
        return event._replace(reason=FAULT_CLASSES.get(event.case, "pipeline"), case=0)
    traffic = plan.class_by_id(event.case)
    if not traffic.leaf.ended:
        return event._replace(reason=traffic.drop_reason or "pipeline", case=0)
    *_, (function, case) = traffic.steps
    return event._replace(reason=traffic.drop_reason, function=function.index, case=case)


def gather(plan: Plan, switch: SwitchClient, reports: Sequence[dict[str, Any]]) -> Statistics:
    statistics = Statistics()
    _add_pipeline(statistics, plan, switch)
    cores = [core for report in reports for core in report["cores"]]
    if plan.has_port_layer:
        counted = statistics.dropped.total()
        statistics.dropped["pipeline"] += sum(core["pipeline_drops"] for core in cores) - counted
    else:
        # The workers never see these.
        statistics.received = statistics.dropped.total() + statistics.sent.total()
    for core in cores:
        _add_core(statistics, plan, core)
    missed = sum(report["missed"] for report in reports)
    statistics.dropped["queue_full"] += missed
    statistics.received += missed
    statistics.dropped, statistics.sent = +statistics.dropped, +statistics.sent
    return statistics


def _add_pipeline(statistics: Statistics, plan: Plan, switch: SwitchClient) -> None:
    decided = [traffic for traffic in plan.classes if traffic.verdict != CORE]
    tallies = switch.read_counter("class_counter", [*FAULT_CLASSES, *(t.id for t in decided)])
    for class_id, reason in FAULT_CLASSES.items():
        statistics.dropped[reason] += tallies[class_id].packets
    for traffic in decided:
        for function, case in traffic.steps:
            statistics.cases.add((function.index, case), *tallies[traffic.id])
        if traffic.verdict == DROP:
            statistics.dropped[traffic.drop_reason] += tallies[traffic.id].packets
        elif traffic.lane and not plan.has_port_layer:
            statistics.sent[traffic.lane.exits[0]] += tallies[traffic.id].packets


def _add_core(statistics: Statistics, plan: Plan, core: dict[str, Any]) -> None:
    functions = plan.config.functions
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
