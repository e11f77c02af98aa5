"""`p4chain run`."""

from __future__ import annotations

import asyncio
import contextlib
import json
import signal
import socket
from collections.abc import Callable

import uvicorn

from p4chain import api
from p4chain.commands.launch import Launched, launch
from p4chain.commands.output import complain, say, show_warnings
from p4chain.commands.summary import say_summary
from p4chain.compiler.plan import Plan, compile_plan
from p4chain.compiler.worker_plan import worker_plan
from p4chain.config.chains import Config
from p4chain.config.target import Target
from p4chain.errors import Failure, InputError
from p4chain.functions.balance import Balance
from p4chain.functions.base import Json
from p4chain.reports import alert_record, statistics_record
from p4chain.runtime.health import Backends

_POLL_SECONDS = 0.2


def run(load: Callable[[], Config], target: Target, cores: int, listen: str | None) -> None:
    """`load` reads the chain file."""
    # Until the loop below takes the signals over, they unwind the stack and so undo everything.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    signal.signal(signal.SIGINT, signal.default_int_handler)
    config = load()
    with contextlib.ExitStack() as stack:
        listener = _listen(listen)
        show_warnings(config)
        launched = launch(stack, config, target, cores)
        try:
            asyncio.run(_Running(load, launched).serve(listener))
        except Failure:
            launched.check()
            raise
        say_summary(statistics_record(config, launched.deployment.statistics()))


def _listen(address: str | None) -> socket.socket | None:
    try:
        return api.listening_socket(address or api.DEFAULT_ADDRESS)
    except Failure as failure:
        if address is not None:
            raise
        complain("warning", f"running without the API: {failure}")
        return None


class _Server(uvicorn.Server):
    def capture_signals(self) -> contextlib.AbstractContextManager[None]:  # type: ignore[override]
        return contextlib.nullcontext()


class _Running:
    def __init__(self, load: Callable[[], Config], launched: Launched) -> None:
        self._load = load
        self._plan, self._deployment, self._details, self._check = launched
        balancers = (f for f in self._plan.config.functions if isinstance(f, Balance))
        self._backends = {balance.index: Backends(balance, self._publish) for balance in balancers}

    async def serve(self, listener: socket.socket | None) -> None:
        details = self._details
        stopping, loop = asyncio.Event(), asyncio.get_running_loop()
        loop.add_signal_handler(signal.SIGINT, stopping.set)
        loop.add_signal_handler(signal.SIGTERM, stopping.set)
        loop.add_signal_handler(signal.SIGHUP, self._reload)
        checks = [
            asyncio.create_task(backends.watch(self._deployment.is_healthy))
            for backends in self._backends.values()
        ]
        settings = uvicorn.Config(
            api.make_app(self._counters), log_level="critical", lifespan="off"
        )
        server = _Server(settings)
        serving = asyncio.create_task(server.serve([listener])) if listener else None
        if listener:
            host, port, *_ = listener.getsockname()
            details += (
                f"; counters at http://{f'[{host}]' if ':' in host else host}:{port}/v1/counters"
            )
        names = ", ".join(port.name for port in self._plan.config.topology.ports)
        say(f"Running on {names} ({details})")
        try:
            while not stopping.is_set():
                with contextlib.suppress(TimeoutError):
                    await asyncio.wait_for(stopping.wait(), _POLL_SECONDS)
                self._check()
                for news in await asyncio.to_thread(self._deployment.tend):
                    say(news)
                for event in await asyncio.to_thread(self._deployment.alerts):
                    say(json.dumps(alert_record(self._plan.config, event, event.cause)))
                for check in (check for check in checks if check.done()):
                    check.result()
        finally:
            server.should_exit = server.force_exit = True
            if serving:
                await serving

    def _counters(self, groups: bool) -> Json:
        record = statistics_record(self._plan.config, self._deployment.statistics(groups=groups))
        record["backends"] = [
            {
                "line": group.balance.where.line,
                "address": str(backend),
                "weight": weight,
                "up": is_up,
            }
            for group in self._backends.values()
            for backend, weight, is_up in zip(
                group.balance.backends, group.weights, group.is_up, strict=True
            )
        ]
        return record

    def _publish(self, backends: Backends, news: str) -> None:
        self._deployment.update_function(backends.balance.index, {"choices": backends.choices})
        say(f"{backends.balance.where}: {news}")

    def _reload(self) -> None:
        """Takes up new weights and drains."""
        try:
            config = self._load()
            plan = compile_plan(config, budget=self._plan.budget, seed=self._plan.steering.seed)
            if _without_weights(plan) != _without_weights(self._plan):
                raise InputError(
                    "only backends' weight and drain can change while running", "restart"
                )
        except Failure as failure:
            complain("error", f"{failure}\n  nothing was changed")
            return
        for function in config.functions:
            if isinstance(function, Balance):
                self._backends[function.index].reweigh(function.weights)


def _without_weights(plan: Plan) -> object:
    described = worker_plan(plan, 1)
    for function in described["functions"]:
        function["options"].pop("choices", None)
    checks = [f.health for f in plan.config.functions if isinstance(f, Balance)]
    return described, checks, [port.options for port in plan.config.topology.ports]
