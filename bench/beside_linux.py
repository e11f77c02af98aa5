"""What the guard is worth under a flood, what idling costs, and how soon a route is followed."""

from __future__ import annotations

import contextlib
import itertools
import json
import os
import random
import signal
import time
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from bench import frames
from bench.checks import WrongResult
from bench.contenders.routers import FollowedLinux, P4chainRouter, Router
from bench.figures import Figure, factor, ratios, spread
from bench.generator import Generator
from bench.interfaces import GENERATOR_PORTS, TRIAL_SECONDS, started
from bench.settings import Settings
from bench.workload import GATEWAY, Workload

FLOOD_FRAMES = 9  # for each useful one
_FLAT_OUT = 5e6  # packets a second: more than the generator can send
_IDLE_SECONDS, _MOST_IDLE_SHARE = 10, 0.02
_MOST_ROUTE_SECONDS = 1
_FOLLOWING: type[Router] = FollowedLinux


class _Guarded(P4chainRouter):
    first_functions = [
        {"firewall": {"name": "bogons", "default": "allow", "rules": "deny src net 198.18.0.0/15"}}
    ]


class _Unguarded(_Guarded):
    port_options = {"guard": False}


def _flooded(workload: Workload) -> Iterator[bytes]:
    chance = random.Random(0)
    for frame in frames.read_capture(workload.capture):
        yield frame
        for _ in range(FLOOD_FRAMES):
            source = bytes([198, 18]) + chance.randbytes(2)
            flow = frames.Flow(
                source, chance.randbytes(4), chance.randrange(1, 65536), 53, frames.UDP
            )
            yield frames.build(flow._replace(dst=b"\x08" + flow.dst[1:]), bytes(18))


def _useful_per_cpu_second(router: Router, generator: Generator, useful: list[float]) -> float:
    def trial() -> int:
        sent, received, _ = generator.trial(TRIAL_SECONDS, _FLAT_OUT)
        if not 0 < received <= sent // (FLOOD_FRAMES + 1) + 1:
            raise WrongResult(f"{received:,} of {sent:,} packets got through")
        useful.append(received / TRIAL_SECONDS)
        return received

    return router.per_cpu_second(trial)


def flood(settings: Settings) -> Iterator[Figure]:
    if not settings.takes(P4chainRouter):
        return
    workload = settings.workload(replace(settings.work, routed=True))
    boxes, rates = {}, dict[str, list[float]]()
    with contextlib.ExitStack() as stack:
        for name, kind in (("with the guard", _Guarded), ("without", _Unguarded)):
            router, host = started(stack, kind, workload)
            capture = frames.write_capture(router.folder / "flood.pcap", _flooded(workload))
            generator = stack.enter_context(
                Generator(capture, GENERATOR_PORTS, router.folder, host.prefix)
            )
            generator.trial(TRIAL_SECONDS, 200_000)  # opens the sessions
            router.rest()
            boxes[name], rates[name] = (router, generator, list[float]()), []
        for _, name in itertools.product(range(settings.rounds), boxes):
            rates[name].append(_useful_per_cpu_second(*boxes[name]))
    for name, (_, _, useful) in boxes.items():
        yield Figure(f"Useful packets {name}", spread([r / 1e3 for r in useful], ".0f", " kpps"))
    yield factor("With the guard against without", ratios(*(box[2] for box in boxes.values())))
    yield factor("The same, for each second of CPU", ratios(*rates.values()))


def _cpu_seconds(pid: int) -> float:
    tasks = Path(f"/proc/{pid}/task").glob("*/schedstat")
    return sum(int(task.read_text().split()[0]) for task in tasks) / 1e9


def idle(settings: Settings) -> Iterator[Figure]:
    workload = settings.workload(replace(settings.work, routed=True))
    kinds: list[type[Router]] = [P4chainRouter, FollowedLinux]
    for kind in filter(settings.takes, kinds):
        with contextlib.ExitStack() as stack:
            router, _ = started(stack, kind, workload)
            time.sleep(1)
            before = sum(map(_cpu_seconds, router.pids))
            time.sleep(_IDLE_SECONDS)
            used = (sum(map(_cpu_seconds, router.pids)) - before) / _IDLE_SECONDS
        work = f"{kind.name} with no traffic, all its processes"
        yield Figure(
            work, f"{used:.1%} of a CPU", f"Under {_MOST_IDLE_SHARE:.0%}", used < _MOST_IDLE_SHARE
        )


def _routes_in_force(router: FollowedLinux) -> int:
    seen = len(router.follower.output)
    os.kill(router.follower.pid, signal.SIGUSR1)
    router.follower.wait_for(lambda: router.follower.output[seen:].endswith("}\n"), 0.002)
    state = json.loads(router.follower.output.splitlines()[-1])
    return int(state["routes"] * state["is_current"])


def _await_routes(router: FollowedLinux, count: int) -> None:
    router.follower.wait_for(lambda: _routes_in_force(router) == count, 0)


def new_route(settings: Settings) -> Iterator[Figure]:
    if not settings.takes(_FOLLOWING):
        return
    with contextlib.ExitStack() as stack:
        router, _ = started(stack, FollowedLinux, settings.workload(settings.work))
        assert isinstance(router, FollowedLinux)
        routes = (f"route add 100.{n >> 8}.{n & 255}.0/24 via {GATEWAY}" for n in itertools.count())
        count = 2  # the default route and the gateway
        for size in (10, 10_000):
            seconds = []
            for more in (size, *[1] * settings.rounds):
                start, count = time.monotonic(), count + more
                router.host.ip(*itertools.islice(routes, more))
                _await_routes(router, count)
                seconds.append(time.monotonic() - start)
                time.sleep(2 * seconds[-1])
            yield Figure(
                f"A new route is in the pipeline, beside {size:,}",
                spread(seconds[1:], ".2f", " s"),
                f"At most {_MOST_ROUTE_SECONDS} s",
                max(seconds[1:]) <= _MOST_ROUTE_SECONDS,
            )
