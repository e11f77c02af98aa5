"""Compiles the sources of one store into plans that follow each other."""

from __future__ import annotations

import contextlib
import secrets
from collections.abc import Callable

from p4chain.base.errors import Conflict, InputError
from p4chain.compiler.fit import fitted_plan
from p4chain.compiler.numbering import Numbering, within_range
from p4chain.compiler.plan import Plan, renumbered
from p4chain.config.chains import Config
from p4chain.config.source import Source
from p4chain.config.target import Target
from p4chain.service.store import AnyStore


class Planner:
    """It proves nothing."""

    def __init__(self, store: AnyStore, target: Target, adapt: Callable[[Config], Config]) -> None:
        self._store = store
        self._target = target
        self._adapt = adapt
        # A secret seed keeps outsiders from aiming at one bucket or guessing NAT ports.
        self.seed: int = store.note("seed") or secrets.randbits(64)

    def _parse(self, source: Source, previous: Plan | None) -> tuple[Config, Source]:
        config, trimmed = source.parse(self._target.fields, previous.config if previous else None)
        return self._adapt(config), trimmed

    def stored(self, source: Source) -> Plan:
        """Of the latest revision, as a switch may still hold it."""
        plan = fitted_plan(self._parse(source, None)[0], self._target, self.seed)
        if noted := self._store.note("numbering"):
            ids, priorities, buckets = noted
            return renumbered(plan, within_range(Numbering(ids, priorities)), buckets)
        return plan

    def first(self, source: Source, latest: Source | None) -> tuple[Source, Plan]:
        """For a start, at which the ports may change too."""
        previous = None
        # Starting from it keeps the entries of unchanged rules, which may still be in a switch.
        with contextlib.suppress(InputError):
            previous = self.stored(latest) if latest else None
        config, source = self._parse(source, previous)
        is_sequel = previous is not None and not _port_change(previous.config, config)
        return source, fitted_plan(config, self._target, self.seed, previous if is_sequel else None)

    def following(self, source: Source, previous: Plan) -> tuple[Source, Plan]:
        config, source = self._parse(source, previous)
        if conflict := _port_change(previous.config, config):
            raise conflict
        return source, fitted_plan(config, self._target, self.seed, previous)


def numbering_note(plan: Plan) -> dict[str, object]:
    return {"numbering": [*plan.numbering, plan.steering.buckets]}


def _port_change(old: Config, new: Config) -> Conflict | None:
    """This also keeps the API from naming DPDK devices, some of which read and write files."""
    fixed = {"device", "vlan", "mtu", "id", "mac", "driver"}
    before, after = (
        [(p.name, p.routed, p.options.model_dump(include=fixed)) for p in config.topology.ports]
        for config in (old, new)
    )
    if before == after:
        return None
    ports = new.topology.ports
    where = next(
        (p.where for p, own in zip(ports, after, strict=True) if own not in before), ports[0].where
    )
    return Conflict(
        "while it runs, the ports can change only their addresses, gateways, routes and guard",
        "for any other change to them, edit the chain file and restart",
        where,
    )
