"""Explains a packet by the configuration in force and by what has happened since."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from p4chain.base.layout import SCTP, TCP, UDP
from p4chain.functions.base import Function
from p4chain.match.fields import Key, end_of
from p4chain.model.explanation import Journey, explanation, parse_packet
from p4chain.service import sessions, views
from p4chain.service.controller import Controller
from p4chain.service.filters import at_end


def explain(controller: Controller, port: str, packet: str) -> list[Journey]:
    troubles = [f"Warning: {trouble}" for trouble in views.troubles(controller)]
    if not controller.is_attached:
        return _with_warnings(explanation(controller.current.plan, port, packet), troubles)
    with (reconciler := controller.reconciler).lock:
        plan, config = reconciler.plan, reconciler.plan.config
        live = {v.function.index: v for own in controller.runtimes for v in own.live_views()}

    def as_it_runs(function: Function) -> Function:
        return live[function.index].function if function.index in live else function

    def remark(function: Function, key: Key) -> str:
        return live[function.index].remark(key) if function.index in live else ""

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
