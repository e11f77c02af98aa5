"""The controller's state as JSON."""

from __future__ import annotations

import contextlib
import time
from typing import NamedTuple

from p4chain import __version__
from p4chain.base.errors import Unreachable
from p4chain.base.flow_places import EXECUTORS, FlowPlace
from p4chain.base.output import timestamp
from p4chain.functions.base import Json
from p4chain.functions.status import status_parts
from p4chain.service import scaling
from p4chain.service.controller import Controller
from p4chain.service.store import Revision
from p4chain.workers.groups import Groups
from p4chain.workers.reports import (
    SUMMARY_GROUPS,
    cache_record,
    drop_records,
    group_record,
    statistics_record,
)


def revision_record(revision: Revision) -> Json:
    return {
        "revision": revision.number,
        "time": timestamp(revision.time),
        "origin": revision.origin,
        "author": revision.author,
    }


def troubles(controller: Controller) -> list[str]:
    """Why it is not ready."""
    if not controller.is_attached:
        election = controller.store.election
        return [
            election.refusal().cause
            if election and not election.is_leader
            else "the data plane is not up yet"
        ]
    reconciler = controller.reconciler
    switch, workers = reconciler.deployment.switch, reconciler.workers
    away = [
        f"the switch{f' at {e.address}' * (len(switch.endpoints) > 1)}"
        for e in reconciler.switches.away
    ]
    hung = [worker for worker in workers.all if worker.is_silent()]
    away += [w.label for w in workers.all if not w.is_ready and w not in hung]
    unseen = workers.wiring.worker_exits.keys() - {worker.port for worker in workers.all}
    away += [f"the worker on switch port {port}" for port in sorted(unseen)]
    deaf = [w.label for w in workers.all if w.is_ready and w.is_heard is False]
    return (
        [f"{name} is away" for name in away]
        + [f"{worker.label} is away: its process hangs" for worker in hung]
        + [f"the link to {name} fails" for name in deaf]
        + workers.troubles()
        + reconciler.ports.troubles()
    )


def leader(controller: Controller) -> Json:
    election = controller.store.election
    return {"leads": election is None or election.is_leader, "leader": election and election.leader}


class Usage(NamedTuple):
    """The part of the status that has to wait for a change, or for a call to the data plane."""

    tables: Json = {}
    scale: list[Json] = []


def usage(controller: Controller) -> Usage:
    reconciler = controller.reconciler
    with reconciler.lock:
        used = reconciler.entry_counts()
        sizes = reconciler.deployment.target.sizes
        tables = {name: {"used": used[name], "size": size} for name, size in sizes.items()}
        return Usage(tables, scaling.groups(controller))


def status(controller: Controller, usage: Usage) -> Json:
    """It waits for nothing."""
    revision, source, plan = controller.current
    trial, parts = controller.trial, (part.of(plan.config.functions) for part in status_parts())
    return (
        revision_record(revision)
        | {
            "version": __version__,
            "file": source.name,
            "target": controller.target.name,
            "started": timestamp(controller.started),
            "uptime_seconds": round(time.time() - controller.started),
            "ready": not (found := troubles(controller)),
            "troubles": found,
            **leader(controller),
            "trial": trial and {"fallback": trial.fallback, "deadline": timestamp(trial.deadline)},
            "ports": [port.name for port in plan.config.topology.ports],
            "chains": [chain.name for chain in plan.config.chains],
            **{key: value for part in parts for key, value in part.model_dump().items()},
        }
        | _data_plane(controller, usage)
    )


def _data_plane(controller: Controller, usage: Usage) -> Json:
    with contextlib.suppress(Unreachable):
        reconciler = controller.reconciler
        switch, sessions = reconciler.deployment.switch, dict(reconciler.switches.sessions)
        switches = [
            {
                "address": endpoint.address,
                "device_id": switch.device_id,
                "connected": endpoint not in reconciler.switches.away,
                "generation": reconciler.generation,
                "updates_written": sessions[endpoint].client.written if endpoint in sessions else 0,
                "tables": usage.tables,
            }
            for endpoint in switch.endpoints
        ]
        workers = reconciler.workers
        joined = max((worker.ready_since for worker in workers.all), default=0)
        return {
            "links": reconciler.ports.ports,
            "switches": switches,
            "workers": [scaling.worker_record(controller, worker) for worker in workers.all],
            "scale": usage.scale,
            "incarnation": f"{joined:.6f}",
        }
    return {"links": [], "switches": [], "workers": [], "scale": [], "incarnation": None}


def cores(controller: Controller, *, afresh: bool = True) -> list[Json]:
    """Unless `afresh`, as of the latest statistics."""
    reconciler = controller.reconciler
    if afresh:
        reconciler.reports(groups=False)
    active, parked = scaling.core_records(controller), {"buckets": 0, "chain": None}
    return [
        {
            "worker": worker.advert().name,
            "switch_port": worker.advert().switch_port,
            "core": number,
            "connected": worker.is_ready,
            "packets": core.received - core.cached[EXECUTORS.index(FlowPlace.KERNEL)],
            "sessions": core.sessions,
            "busy_seconds": core.busy_nanoseconds / 1e9,
        }
        | active.get((worker.port, number), parked)
        for worker in reconciler.workers.all
        for number, core in enumerate(worker.last_report.cores if worker.last_report else ())
    ]


def counters(controller: Controller, *, groups: bool = False, top: int | None = None) -> Json:
    """With `top`, only that many of the busiest rules. With `groups`, those for a summary."""
    reconciler = controller.reconciler
    with reconciler.lock:
        config, statistics = reconciler.plan.config, reconciler.statistics(groups=False)
        reports = [worker.last_report for worker in reconciler.workers.all if worker.last_report]
    record = statistics_record(config, statistics)
    if top is not None:
        record["rules"] = sorted(record["rules"], key=lambda rule: -rule["packets"])[:top]
    chains = [
        {
            "name": chain.name,
            "packets": statistics.entered[chain.name],
            "dropped": [statistics.stopped[function.index] for function in chain.functions],
        }
        for chain in config.chains
    ]
    return record | {
        **cache_record(reports),
        "counts": _busiest(counted_groups(controller)) if groups else [],
        "drops": drop_records(config, statistics, top),
        "time": time.time(),
        "revision": controller.current.revision.number,
        "chains": chains,
        "cores": cores(controller, afresh=False),
        **{key: value for own in controller.runtimes for key, value in own.counters().items()},
    }


def counted_groups(controller: Controller) -> Groups:
    with (reconciler := controller.reconciler).lock:
        config = reconciler.plan.config
        reports = [worker.client.report(groups=True) for worker in reconciler.workers.ready()]
    return Groups(config, reports)


def _busiest(groups: Groups) -> list[Json]:
    return [
        group_record(groups.config, *group) | {"among": len(level)}
        for level in groups.levels
        for group in groups.named(level[:SUMMARY_GROUPS])
    ]
