"""Adds up what the pipeline and the cores have counted."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Protocol

from p4chain.base.layout import FAULT_CLASSES
from p4chain.compiler.plan import CORE, DROP, Plan, TrafficClass
from p4chain.pipeline.traffic import Event, Kind, Statistics, Tallies, Tally
from p4chain.proto.workers_pb2 import CoreReport, Report
from p4chain.workers.groups import Groups

_VLAN_TAG_BYTES = 4


class Counting(Protocol):
    """One switch or several."""

    def read_counter(self, name: str, indexes: Sequence[int]) -> dict[int, Tally]: ...


def explained(plan: Plan, event: Event) -> Event:
    """Turns the class of a packet that the pipeline dropped into its reason and rule."""
    if event.kind != Kind.DROPPED or event.reason:
        return event
    if (traffic := plan.by_id.get(event.case)) is None:
        return event._replace(reason=FAULT_CLASSES.get(event.case, "pipeline"), case=0)
    if not traffic.leaf.ended:
        return event._replace(reason=traffic.drop_reason or "pipeline", case=0)
    *_, (function, case) = traffic.steps
    return event._replace(reason=traffic.drop_reason, function=function.index, case=case)


def counted_by_pipeline(
    plan: Plan, switch: Counting, classes: Iterable[TrafficClass]
) -> Tallies[str]:
    """By names that outlast the plan: "dropped REASON", "sent PORT" and "counter KEY"."""
    decided, totals = [traffic for traffic in classes if traffic.verdict != CORE], Tallies[str]()
    tallies = switch.read_counter("class_counter", [traffic.id for traffic in decided])
    if plan.has_next_hops and any(port.options.vlan for port in plan.config.topology.ports):
        # A port's own tag is no part of a frame's size.
        met = [number for number, tally in tallies.items() if tally.packets]
        for number, tagged in switch.read_counter("vlan_counter", met).items():
            size = tallies[number].bytes - _VLAN_TAG_BYTES * tagged.packets
            tallies[number] = Tally(tallies[number].packets, max(0, size))
    for traffic in (traffic for traffic in decided if tallies[traffic.id].packets):
        names = [f"counter {key}" for key in plan.counter_keys.of_class(traffic)]
        if traffic.verdict == DROP:
            names.append(f"dropped {traffic.drop_reason}")
        elif traffic.service_path and not (plan.has_port_layer or plan.has_next_hops):
            names.append(f"sent {traffic.service_path.exits[0]}")
        for name in names:
            totals.add(name, *tallies[traffic.id])
    return totals


def counted_by_switch(plan: Plan, switch: Counting) -> list[tuple[str, Tally]]:
    """All but its flow entries' counts, by the same names."""
    named = list(counted_by_pipeline(plan, switch, plan.classes).items())
    faults = switch.read_counter("class_counter", list(FAULT_CLASSES))
    named += [(f"dropped {reason}", faults[number]) for number, reason in FAULT_CLASSES.items()]
    ports = range(len(plan.config.topology.ports) if plan.has_next_hops else 0)
    exits = switch.read_counter("exit_counter", ports)
    return named + [(f"sent {port}", tally) for port, tally in exits.items()]


def gather(
    plan: Plan,
    switch: Counting | None,
    reports: Sequence[Report],
    retired: Tallies[str] | None = None,
) -> Statistics:
    """`retired` is what the pipeline counted for the classes of earlier plans."""
    statistics, counters = Statistics(), Tallies[int]()
    named = list((retired or {}).items())
    if switch is not None:
        named += counted_by_switch(plan, switch)
    guarded = [(n, Tally(own.packets, own.bytes)) for r in reports for n, own in r.guard.items()]
    statistics.guarded = sum(t.packets for name, t in guarded if name.startswith("dropped"))
    for name, tally in (*named, *guarded):
        kind, which = name.split()
        if kind == "counter":
            counters.add(int(which), *tally)
        elif kind == "dropped":
            statistics.dropped[which] += tally.packets
        else:
            statistics.sent[int(which)] += tally.packets
    cores = [core for report in reports for core in report.cores]
    if plan.has_port_layer:
        counted = statistics.dropped.total() - statistics.guarded
        statistics.dropped["pipeline"] += sum(core.pipeline_drops for core in cores) - counted
    else:
        # The workers never see these.
        statistics.received = statistics.dropped.total() + statistics.sent.total()
    for core in cores:
        _add_core(statistics, core)
        for counter in core.counters:
            counters.add(counter.key, counter.packets, counter.bytes)
    _name_counters(statistics, plan, counters)
    groups = Groups(plan.config, reports)
    statistics.groups.update(groups.named(range(len(groups))))
    for report in reports:
        statistics.device_errors += Counter(
            rx_errors=report.rx_errors, tx_errors=report.tx_errors, rx_nombuf=report.rx_nombuf
        )
        statistics.device_errors += Counter(dict(report.interface_losses))
    missed = sum(report.missed for report in reports) + statistics.device_errors.pop("missed", 0)
    statistics.dropped["queue_full"] += missed
    statistics.received += missed + statistics.guarded
    statistics.dropped, statistics.sent = +statistics.dropped, +statistics.sent
    return statistics


def _name_counters(statistics: Statistics, plan: Plan, counters: Tallies[int]) -> None:
    keys = plan.counter_keys
    for function, cases in enumerate(keys.cases):
        for case, key in enumerate(cases):
            if key in counters:
                statistics.cases[function, case] = counters[key]
        if keys.drops[function] in counters:
            statistics.stopped[function] = counters[keys.drops[function]].packets
    for service_path, key in zip(plan.service_paths, keys.service_paths, strict=True):
        if service_path.chain and key in counters:
            statistics.entered[service_path.name] += counters[key].packets


def _add_core(statistics: Statistics, core: CoreReport) -> None:
    for name in ("received", "answered", "to_kernel", "to_cores", "sessions"):
        setattr(statistics, name, getattr(statistics, name) + getattr(core, name))
    statistics.sent.update(dict(enumerate(core.sent)))
    statistics.dropped.update(dict(core.dropped))
