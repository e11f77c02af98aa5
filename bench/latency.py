"""Round trips through each contender at half of its own highest rate, over shared memory."""

from __future__ import annotations

import contextlib
import statistics
import tempfile
from collections.abc import Iterator
from pathlib import Path

from bench.checks import WrongResult
from bench.contenders.base import Ports
from bench.figures import Figure
from bench.generator import PERCENTILES, Generator, Trial
from bench.lineup import CONTENDERS
from bench.processes import freeze, thaw
from bench.settings import Settings
from bench.throughput import Runner, blaming, started, verify

TRIAL_SECONDS = 0.5
MOST_LOST = 0.01


def memif_ports(folder: str, role: str) -> Ports:
    # A deep ring, so that a pause shows as delay and not as loss.
    common = f"role={role},socket={folder}/memif,socket-abstract=no,rsize=14"
    return Ports([f"net_memif0,id=0,{common}"], [f"net_memif1,id=1,{common}"])


def highest_rate(generator: Generator) -> float:
    return generator.trial(TRIAL_SECONDS).received / TRIAL_SECONDS


def _figure(name: str, trials: list[Trial]) -> Figure:
    lost = statistics.median(1 - trial.received / max(trial.sent, 1) for trial in trials)
    if lost > MOST_LOST or not all(trial.microseconds for trial in trials):
        raise WrongResult(f"{name} lost {lost:.1%} of the packets at half load")
    delays = map(statistics.median, zip(*(trial.microseconds for trial in trials), strict=True))
    rate = statistics.median(trial.sent for trial in trials) / TRIAL_SECONDS
    return Figure(
        f"{name} at {rate / 1e6:.2f} Mpps; percentiles {', '.join(PERCENTILES)}",
        f"{', '.join(f'{delay:,.1f}' for delay in delays)} µs",
    )


def latency(settings: Settings) -> Iterator[Figure]:
    workload = settings.workload(settings.work)
    with contextlib.ExitStack() as stack:
        pairs = {}
        able = (kind for kind in CONTENDERS.values() if kind.can_do(settings.work))
        for kind in filter(settings.takes, able):
            folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="bench-"))
            with blaming(kind.name):
                verify(runner := Runner(kind, workload))
                ports = memif_ports(folder, "server")
                generator = Generator(
                    workload.capture, ports, Path(folder), queues=kind.output_queues
                )
                stack.enter_context(generator).wait_for_text("ready\n")
                contender = stack.enter_context(started(runner, memif_ports(folder, "client")))
                generator.trial(TRIAL_SECONDS)  # opens the sessions
            freeze(contender.pids)
            pairs[kind.name] = generator, contender
        trials: dict[str, list[Trial]] = {name: [] for name in pairs}
        for _ in range(settings.rounds):
            for name, (generator, contender) in pairs.items():
                thaw(contender.pids)
                highest = highest_rate(generator)
                contender.settle()  # overloaded, it may drop
                trials[name].append(generator.trial(TRIAL_SECONDS, highest / 2))
                with blaming(name):
                    contender.check()
                freeze(contender.pids)
    for name, own in trials.items():
        yield _figure(name, own)
