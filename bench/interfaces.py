"""The routers' packets for each second of their CPU."""

from __future__ import annotations

import contextlib
import functools
import socket
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

from bench import frames
from bench.checks import PASSES, Expected, WrongResult, check_counters, check_output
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
from bench.flood import Flood
from bench.generator import Generator
from bench.namespaces import Host
from bench.settings import Settings
from bench.throughput import blaming
from bench.veth import COALESCED
from bench.workload import GATEWAY, Workload

TRIAL_SECONDS = 1
LEAST_AGAINST_NFTABLES = {P4chainRouter.name: 1.25, XdpRouter.name: 2.0}
_AT_FULL_LOAD = ", at full load"
_QUIET_SECONDS = _WARMING_SECONDS = 0.3
_CHECKS = 5  # the later ones meet the flow cache
GENERATOR_PORTS = Ports(
    ["net_af_packet_lan,iface=lan,framecnt=4096"], ["net_af_packet_wan,iface=wan,framecnt=4096"]
)

Load = Callable[[float], int]  # for so many seconds; it gives the packets that came back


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


def _trial(router: Router, generator: Generator, seconds: float) -> int:
    trial = generator.trial(seconds)
    check_counters(
        trial.sent,
        trial.received,
        router.sessions(),
        router.workload.work.flows * router.translates,
    )
    return trial.received


def _flood_trial(flood: Flood, seconds: float) -> int:
    sent, received = flood.trial(seconds)
    if not 0 < received <= 1.01 * sent:
        raise WrongResult(f"{received:,.0f} of {sent:,.0f} packets a second came back")
    return round(received * seconds)


def _floods(stack: contextlib.ExitStack, routers: Iterable[Router]) -> dict[Router, Load]:
    """The generator cannot keep a router busy, so that waking up takes most of its time."""
    floods: dict[Router, Load] = {}
    for router in routers:
        flows = (frames.parse(own).flow for own in frames.read_capture(router.workload.capture))
        datagrams = (flow for flow in flows if flow.protocol == frames.UDP)
        floods[router] = functools.partial(
            _flood_trial, Flood(stack, router.peers["lan"], datagrams)
        )
    return floods


def _loaded(
    stack: contextlib.ExitStack, settings: Settings, kinds: Sequence[type[Router]]
) -> dict[Router, Load]:
    workload = settings.workload(replace(settings.work, routed=True))
    generators: dict[Router, Load] = {}
    for kind in filter(settings.takes, kinds):
        with blaming(kind.name):
            _verify(kind, workload)
            router, host = started(stack, kind, workload)
            generator = Generator(workload.capture, GENERATOR_PORTS, router.folder, host.prefix)
            stack.enter_context(generator).trial(TRIAL_SECONDS)  # opens the sessions
        router.rest()
        generators[router] = functools.partial(_trial, router, generator)
    return generators


def _rates(settings: Settings, loads: Mapping[Router, Load]) -> dict[str, list[float]]:
    rates = {router.name: list[float]() for router in loads}
    for router, load in [*loads.items()] * settings.rounds:
        with blaming(router.name):
            trial = functools.partial(load, TRIAL_SECONDS)
            warm_up = functools.partial(load, _WARMING_SECONDS)
            rates[router.name].append(router.per_cpu_second(trial, warm_up))
    return rates


def _compared(
    rates: dict[str, list[float]], rival: str, how: str, targets: Mapping[str, float]
) -> Iterator[Figure]:
    yield from (Figure(name + how, packet_rate(own)) for name, own in rates.items())
    for name in (name for name in rates if rival in rates and name != rival):
        gains = ratios(rates[name], rates[rival])
        yield factor(f"{name} against {rival}{how}", gains, targets.get(name))


def interfaces(settings: Settings) -> Iterator[Figure]:
    with contextlib.ExitStack() as stack:
        generators = _loaded(stack, settings, ROUTERS)
        yield from _compared(_rates(settings, generators), NftablesRouter.name, "", {})
        # Behind XDP the receiver is a thread, which the flood would starve of their shared CPU.
        flooded = (router for router in generators if not isinstance(router, XdpRouter))
        rates = _rates(settings, _floods(stack, flooded))
        yield from _compared(rates, NftablesRouter.name, _AT_FULL_LOAD, LEAST_AGAINST_NFTABLES)
        for router in generators:
            router.coalesce_interrupts()
        rates = _rates(settings, generators)
    yield from _compared(rates, NftablesRouter.name, COALESCED, LEAST_AGAINST_NFTABLES)


def following(settings: Settings) -> Iterator[Figure]:
    with contextlib.ExitStack() as stack:
        rates = _rates(settings, _loaded(stack, settings, [FollowedLinux, PlainLinux]))
    return _compared(rates, PlainLinux.name, "", {})
