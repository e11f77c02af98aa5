"""The routers' packets for each second of their CPU."""

from __future__ import annotations

import contextlib
import functools
import socket
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace

from bench import frames
from bench.checks import PASSES, Expected, check_counters, check_output
from bench.contenders.base import Ports
from bench.contenders.routers import (
    ROUTERS,
    FollowedLinux,
    NftablesRouter,
    P4chainRouter,
    PlainLinux,
    Router,
    XdpRouter,
)
from bench.figures import Figure, factor, packet_rate, ratios
from bench.generator import Generator
from bench.namespaces import Host
from bench.settings import Settings
from bench.throughput import blaming
from bench.workload import GATEWAY, Workload

TRIAL_SECONDS = 1
LEAST_AGAINST_NFTABLES = {P4chainRouter.name: 1.25, XdpRouter.name: 2.0}
_QUIET_SECONDS = _WARMING_SECONDS = 0.3
_CHECKS = 5  # the later ones meet the flow cache
GENERATOR_PORTS = Ports(
    ["net_af_packet_lan,iface=lan,framecnt=4096"], ["net_af_packet_wan,iface=wan,framecnt=4096"]
)


def started(stack: contextlib.ExitStack, kind: type[Router], work: Workload) -> tuple[Router, Host]:
    """One host is both the sender and the gateway."""
    host, router = Host(stack), stack.enter_context(kind(work))
    router.connect(host, host)
    host.ip(f"address add {GATEWAY}/24 dev wan", f"link set wan address {frames.PEER_MAC.hex(':')}")
    router.start()
    return router, host


def _verify(kind: type[Router], workload: Workload) -> None:
    left: list[bytes] = []
    pool = {address.packed for address in workload.work.pool if kind.translates}
    with contextlib.ExitStack() as stack:
        _, host = started(stack, kind, workload)
        lan, wan = (stack.enter_context(host.packet_socket(name)) for name in ("lan", "wan"))

        def collect(seconds: float) -> None:
            wan.settimeout(seconds)
            with contextlib.suppress(TimeoutError, BlockingIOError):
                while True:
                    frame, (_, _, direction, *_) = wan.recvfrom(2048)
                    left.extend([frame] * (direction != socket.PACKET_OUTGOING))

        for _ in range(_CHECKS):
            for number, (frame, _) in enumerate(workload.sample * PASSES):
                lan.send(frame)
                collect(0.002 if number % 32 == 0 else 0)  # or queues would overflow
            collect(_QUIET_SECONDS)
            check_output(workload.sample, left, Expected(pool=pool, hops=frames.HOPS - 1))
            left.clear()


def _trial(router: Router, generator: Generator) -> int:
    trial = generator.trial(TRIAL_SECONDS)
    check_counters(
        trial.sent,
        trial.received,
        router.sessions(),
        router.workload.work.flows * router.translates,
    )
    return trial.received


def _rates(settings: Settings, kinds: Sequence[type[Router]]) -> dict[str, list[float]]:
    workload = settings.workload(replace(settings.work, routed=True))
    turns: dict[str, Callable[[], float]] = {}
    with contextlib.ExitStack() as stack:
        for kind in filter(settings.takes, kinds):
            with blaming(kind.name):
                _verify(kind, workload)
                router, host = started(stack, kind, workload)
                generator = Generator(workload.capture, GENERATOR_PORTS, router.folder, host.prefix)
                stack.enter_context(generator).trial(TRIAL_SECONDS)  # opens the sessions
            router.rest()
            trial = functools.partial(_trial, router, generator)
            warm_up = functools.partial(generator.trial, _WARMING_SECONDS)
            turns[kind.name] = functools.partial(router.per_cpu_second, trial, warm_up)
        rates: dict[str, list[float]] = {name: [] for name in turns}
        for _ in range(settings.rounds):
            for name, turn in turns.items():
                with blaming(name):
                    rates[name].append(turn())
    return rates


def _compared(
    rates: dict[str, list[float]], targets: Mapping[str, float | None], rival: str
) -> Iterator[Figure]:
    yield from (Figure(name, packet_rate(own)) for name, own in rates.items())
    for ours, least in targets.items():
        if rates.keys() >= {ours, rival}:
            yield factor(f"{ours} against {rival}", ratios(rates[ours], rates[rival]), least)


def interfaces(settings: Settings) -> Iterator[Figure]:
    return _compared(_rates(settings, ROUTERS), LEAST_AGAINST_NFTABLES, NftablesRouter.name)


def following(settings: Settings) -> Iterator[Figure]:
    rates = _rates(settings, [FollowedLinux, PlainLinux])
    return _compared(rates, {FollowedLinux.name: None}, PlainLinux.name)
