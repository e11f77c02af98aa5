"""The operator's say in where the buckets are: the number of cores, and drained workers."""

from __future__ import annotations

from collections import Counter
from dataclasses import asdict, replace

from p4chain.base.errors import Conflict, Missing, quoted, suggest
from p4chain.cluster.autoscaling import holders
from p4chain.cluster.migration import Wishes
from p4chain.cluster.workers import Worker
from p4chain.compiler.bucket_map import NO_SERVER
from p4chain.functions.base import Json
from p4chain.proto.values import as_json
from p4chain.service.controller import Controller


def groups(controller: Controller) -> list[Json]:
    reconciler, loads = controller.reconciler, controller.worker_monitor.balancer.loads
    with reconciler.lock:
        migrator, claims = reconciler.migrator, reconciler.migrator.claims()
        available = len(migrator.cores())
        return [
            {
                "chain": claim.name or None,
                "cores": len({migrator.owners[bucket] for bucket in claim.block}),
                "min": claim.fewest,
                "max": min(claim.most, max(available, claim.fewest)),
                "by_hand": claim.name in migrator.wishes.scales,
                "buckets": len(claim.block),
                "load": round(sum(loads[bucket] for bucket in claim.block), 3),
            }
            for claim in claims
        ]


def buckets(controller: Controller) -> list[Json]:
    reconciler, loads = controller.reconciler, controller.worker_monitor.balancer.loads
    with reconciler.lock:
        bucket_map, claims = reconciler.migrator.bucket_map, reconciler.migrator.claims()
    return [
        {
            "bucket": bucket,
            "chain": claim.name or None,
            "switch_port": bucket_map.owners[bucket].server,
            "core": bucket_map.owners[bucket].core,
            "standby": None
            if bucket_map.standbys[bucket] == NO_SERVER
            else bucket_map.standbys[bucket],
            "load": round(loads[bucket], 5),
        }
        for claim in sorted(claims, key=lambda claim: claim.block.start)
        for bucket in claim.block
    ]


def core_records(controller: Controller) -> dict[tuple[int, int], Json]:
    """By switch port and core, for those that have buckets."""
    migrator = controller.reconciler.migrator
    owners = migrator.owners
    shares = Counter(owners)
    return {
        owner: {"buckets": shares[owner], "chain": name or None}
        for owner, name in holders(owners, migrator.claims()).items()
    }


def worker_record(controller: Controller, worker: Worker) -> Json:
    migrator, heartbeat = controller.reconciler.migrator, worker.is_ready and worker.heartbeat
    return as_json(worker.advert()) | {
        "connected": worker.is_ready,
        "link_works": worker.is_ready and worker.is_heard is not False,
        "drained": migrator.is_drained(worker),
        "buckets": sum(owner.server == worker.port for owner in migrator.owners),
        "pinned_sessions": heartbeat.pinned if heartbeat else 0,
        "replicas": heartbeat.replicas if heartbeat else 0,
    }


def _wish(controller: Controller, wishes: Wishes) -> None:
    controller.store.set_notes(wishes=asdict(wishes))
    controller.reconciler.migrator.wishes = wishes


def scale(controller: Controller, chain: str | None, count: int | None) -> None:
    """With no `count`, the file's limits hold again. The buckets have moved when it returns."""
    reconciler = controller.reconciler
    with reconciler.at_rest():
        migrator, names = reconciler.migrator, [each.name for each in reconciler.plan.config.chains]
        claims = migrator.claims()
        if chain is not None and chain not in names:
            raise Missing(f"there is no chain {quoted(chain)}", suggest(chain, names))
        claim = next((claim for claim in claims if chain in (None, claim.name)), None)
        if claim is None and len(names) > 1:
            cause = f"chain {chain} has no cores of its own"
            raise Conflict(cause, "give it 'cores' in the chain file, or name no chain")
        claim = claim or claims[0]
        others = sum(each.fewest for each in claims[1:] if each != claim) + (claim != claims[0])
        most = max(1, min(len(migrator.cores()) - others, len(claim.block)))
        if count is not None and count > most:
            fix = "ask for fewer, or start more cores with --cores"
            raise Conflict(f"it can have {most} core{'s' * (most != 1)}, not {count}", fix)
        scales = {name: n for name, n in migrator.wishes.scales.items() if name != claim.name}
        _wish(
            controller,
            replace(migrator.wishes, scales=scales | ({claim.name: count} if count else {})),
        )
    whose = f"chain {claim.name}" if claim.name else "the chains"
    controller.events.tell("balance", f"cores for {whose}: {count or 'as the chain file says'}")
    controller.worker_monitor.rebalance()


def find_worker(controller: Controller, name: str) -> Worker:
    """By its name, or else by its switch port."""
    workers = controller.reconciler.workers.all
    found = [w for w in workers if w.advert().name == name] or [
        w for w in workers if str(w.port) == name
    ]
    if not found:
        known = {worker.advert().name for worker in workers}
        raise Missing(f"there is no worker {quoted(name)}", suggest(name, known))
    if len(found) > 1:
        ports = ", ".join(str(worker.port) for worker in found)
        raise Conflict(
            f"several workers are named {quoted(name)}", f"name its switch port: {ports}"
        )
    return found[0]


def drain(controller: Controller, worker: Worker, *, undoes: bool = False) -> None:
    """Its buckets have moved when it returns. Pinned sessions may be left."""
    reconciler = controller.reconciler
    with reconciler.at_rest():
        migrator = reconciler.migrator
        if not undoes and all(w is worker or migrator.is_drained(w) for w in migrator.takers()):
            cause = f"no other worker can take the buckets of {worker.label}"
            raise Conflict(cause, "start another worker first")
        others = [w for w in reconciler.workers.all if w is not worker and migrator.is_drained(w)]
        drained = [w.advert().instance for w in others + [worker] * (not undoes)]
        _wish(controller, replace(migrator.wishes, drained=drained))
    controller.events.tell(
        "balance", f"{worker.label} {'takes buckets again' if undoes else 'is drained'}"
    )
    controller.worker_monitor.rebalance()
    with reconciler.lock:
        if worker.is_ready and worker.heartbeat:
            worker.heartbeat.pinned = worker.client.pinned_sessions()
