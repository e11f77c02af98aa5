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
from bench.flood import Flood
from bench.interfaces import TRIAL_SECONDS, started
from bench.processes import thaw
from bench.settings import Settings
from bench.workload import GATEWAY, Workload

FLOOD_FRAMES = 9  # for each useful one
_IDLE_SECONDS, _MOST_IDLE_SHARE = 10, 0.02
_MOST_ROUTE_SECONDS = 1
_FOLLOWING: type[Router] = FollowedLinux


class _Guarded(P4chainRouter):
    first_functions = [
        {"firewall": {"name": "bogons", "default": "allow", "rules": "deny src net 198.18.0.0/15"}}
    ]


class _Unguarded(_Guarded):
    port_options = {"guard": False}


def _flooded(workload: Workload) -> Iterator[frames.Flow]:
    chance = random.Random(0)
    flows = (frames.parse(frame).flow for frame in frames.read_capture(workload.capture))
    for flow in itertools.islice((own for own in flows if own.protocol == frames.UDP), 1000):
        yield flow
        for _ in range(FLOOD_FRAMES):
            source, destination = (
                bytes([198, 18]) + chance.randbytes(2),
                b"\x08" + chance.randbytes(3),
            )
            yield frames.Flow(source, destination, chance.randrange(1, 65536), 53, frames.UDP)


def _trial(router: Router, sender: Flood) -> tuple[float, float]:
    thaw(router.pids)
    sent, useful = sender.trial(TRIAL_SECONDS)
    router.rest()
    if not 0 < useful <= 1.01 * sent / (FLOOD_FRAMES + 1):
        raise WrongResult(f"{useful:,.0f} of {sent:,.0f} packets a second got through")
    return sent, useful


def flood(settings: Settings) -> Iterator[Figure]:
    if not settings.takes(P4chainRouter):
        return
    workload = settings.workload(replace(settings.work, routed=True))
    boxes = {}
    with contextlib.ExitStack() as stack:
        for name, kind in (("with the guard", _Guarded), ("without", _Unguarded)):
            router, host = started(stack, kind, workload)
            boxes[name] = router, Flood(stack, host, _flooded(workload))
            _trial(*boxes[name])  # opens the sessions
        turns = [[_trial(*box) for box in boxes.values()] for _ in range(settings.rounds)]
    offered = [sent / 1e6 for turn in turns for sent, _ in turn]
    yield Figure(f"Offered, 1 in {FLOOD_FRAMES + 1} useful", spread(offered, ".1f", " Mpps"))
    useful = [[turn[n][1] / 1e3 for turn in turns] for n in range(len(boxes))]
    for name, own in zip(boxes, useful, strict=True):
        yield Figure(f"Useful packets {name}", spread(own, ".0f", " kpps"))
    yield factor("With the guard against without", ratios(*useful))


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
