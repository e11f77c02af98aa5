"""How long a core with very many sessions stands still during a change."""

from __future__ import annotations

import contextlib
import json
import time
from pathlib import Path

from bench.checks import WrongResult
from p4chain.compiler.fit import fitted_plan
from p4chain.compiler.plan import Plan
from p4chain.compiler.worker_plan import classifier
from p4chain.config.loader import parse_config
from p4chain.config.target import describe_target
from p4chain.deploy.desired_state import DesiredState
from p4chain.deploy.dpdk import dpdk_deployment
from p4chain.deploy.reconciler import Reconciler
from p4chain.pipeline.traffic import Frame
from p4chain.processes.switch_process import SwitchProcess

SESSIONS = 1_000_000
_BATCH = 50_000
_CHANGES = {
    "a new function": {"limit": {"rate": "9pps", "per": "session"}},
    "a new service": {"balance": {"service": "tcp 192.0.2.1:80", "backends": ["192.0.2.2"]}},
    "a first NAT, which moves every session": {"nat": {"address": "192.0.2.1", "match": "tcp"}},
}
# UDP to 198.51.100.7:80 from 10.x.x.x:1, around the three bytes that differ.
_BEFORE = bytes.fromhex("020000000002 020000000001 0800 4500001c 00000000 40110000 0a")
_AFTER = bytes.fromhex("c6336407 00010050 00080000")


def _plan(previous: Plan | None, *more: object) -> Plan:
    functions = [{"firewall": {"rules": ["allow udp"]}}, *more, {"count": {"per": "session"}}]
    chain = {"from": "lan", "to": "wan", "functions": functions}
    text = json.dumps({"version": 1, "ports": {"lan": {}, "wan": {}}, "chains": [chain]})
    return fitted_plan(parse_config(text, Path()), describe_target(), 0, previous)


def pause_seconds() -> dict[str, float]:
    """The time of the call that switches the worker, during which it takes no packet."""
    with contextlib.ExitStack() as stack:
        process = stack.enter_context(contextlib.closing(SwitchProcess("tuned", 1)))
        deployment = stack.enter_context(
            contextlib.closing(dpdk_deployment(process, describe_target()))
        )
        deployment.missing()
        reconciler, workers = (
            Reconciler(deployment, _plan(None), lambda *_: None),
            deployment.workers.all[0].client,
        )
        stack.callback(reconciler.disconnect)
        reconciler.connect()
        for first in range(0, SESSIONS, _BATCH):
            clients = range(first, first + _BATCH)
            frames = [Frame(10**18, 0, _BEFORE + n.to_bytes(3) + _AFTER) for n in clients]
            workers.replay(frames, record=False)
        seconds = {}
        for generation, (name, function) in enumerate(_CHANGES.items(), start=1):
            desired = DesiredState(_plan(reconciler.plan, function), deployment, reconciler.encoder)
            workers.stage(
                desired.plan_for(deployment.workers.all[0]), desired.config_version(generation), {}
            )
            start = time.perf_counter()
            workers.commit(holds=False)
            seconds[name] = time.perf_counter() - start
            reconciler.desired = desired
            # A search moves over the sessions that are still waiting.
            workers.find_sessions(classifier([None]), 1, ends_them=False)
            if workers.report(groups=False).cores[0].sessions != SESSIONS:
                raise WrongResult(f"{name} ended sessions")
        return seconds
