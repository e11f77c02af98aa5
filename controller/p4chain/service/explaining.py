"""Explains a packet by the configuration in force and by what has happened since."""

from __future__ import annotations

import copy
from collections.abc import Iterator
from dataclasses import replace

from p4chain.base.addresses import Address
from p4chain.base.layout import SCTP, TCP, UDP
from p4chain.base.options import SECOND
from p4chain.functions.balance.function import Balance
from p4chain.functions.base import Function
from p4chain.functions.kinds import Visit
from p4chain.functions.monitor.function import Monitor
from p4chain.match.fields import Key, end_of
from p4chain.model.explanation import Journey, explanation, parse_packet
from p4chain.service import sessions, views
from p4chain.service.controller import Controller
from p4chain.service.events import timestamp
from p4chain.service.filters import at_end
from p4chain.service.monitors import Block


class _BlockingMonitor(Monitor):
    def __init__(self, monitor: Monitor, blocks: list[Block]) -> None:
        vars(self).update(vars(monitor))
        self._blocks = {block.address: block for block in blocks if block.monitor is monitor}

    def block_of(self, key: Key) -> Block | None:
        return self._blocks.get(Address(key["family"], key["src"]))

    def reference(self, visit: Visit) -> str:
        return "blocked" if self.block_of(visit.key) else super().reference(visit)


def explain(controller: Controller, port: str, packet: str) -> list[Journey]:
    troubles = [f"Warning: {trouble}" for trouble in views.troubles(controller)]
    if not controller.is_attached:
        return _with_warnings(explanation(controller.current.plan, port, packet), troubles)
    blocks: list[Block] = []
    with (reconciler := controller.reconciler).lock:
        plan = reconciler.plan
        if any(reconciler.workers.ready()):
            blocks = controller.monitors.blocks()
    config = plan.config
    groups = controller.balancers.groups
    down = {n: groups[own].known_down for n, own in enumerate(config.identities) if own in groups}

    def as_it_runs(function: Function) -> Function:
        if isinstance(function, Monitor):
            return _BlockingMonitor(function, blocks)
        if isinstance(function, Balance) and (dead := down.get(function.index)):
            pairs = zip(function.backends, function.weights, strict=True)
            function = copy.copy(function)
            function.weights = tuple(weight * (backend not in dead) for backend, weight in pairs)
        return function

    def remark(function: Function, key: Key) -> str:
        if isinstance(function, _BlockingMonitor) and (block := function.block_of(key)):
            until = timestamp(block.until / SECOND)[:19].replace("T", " ")
            return f"{block.address} is blocked until {until} UTC ({block.cause})"
        dead = sorted(down.get(function.index, ()))
        return f"down: {', '.join(map(str, dead))}" if dead else ""

    chains = (replace(c, functions=tuple(map(as_it_runs, c.functions))) for c in config.chains)
    running = replace(config, chains=tuple(chains))
    journeys = explanation(plan, port, packet, running, remark)
    key = parse_packet(packet, config.topology.fields)
    return _with_warnings(journeys, troubles or list(_of_sessions(controller, key)))


def _with_warnings(journeys: list[Journey], warnings: list[str]) -> list[Journey]:
    journeys[0].outcomes.extend(warnings)
    return journeys


def _of_sessions(controller: Controller, key: Key) -> Iterator[str]:
    """The model's table of sessions is empty, and the real one is not."""
    reconciler = controller.reconciler
    has_ports = key["protocol"] in (TCP, UDP, SCTP)
    ends = ((side, end_of(key, side)) for side in ("src", "dst"))
    tests = [at_end(side, end if has_ports else end._replace(port=0)) for side, end in ends]
    wanted = " and ".join([f"proto {key['protocol']}", *tests])
    for session in sessions.page(reconciler, wanted, 1, "")["sessions"]:
        if session["state"] != "closed":
            yield (
                f"Warning: a session with these ends is open, and its packets keep their way: "
                f"{session['original']} leaves by {session['to']} as {session['translated']}"
            )
            return
    limit = reconciler.plan.config.sessions.limit
    for report in reconciler.reports(groups=False):
        if sum(core.sessions for core in report.cores) >= limit:
            yield "Warning: the session table is full, so a new session may be dropped"
            return
