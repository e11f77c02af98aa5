"""Packet rates on DPDK's virtual ports: a capture repeated from memory in, the null port out.

All runners of a race start once, and then take turns on the same CPU while the others are frozen.
Short turns close together see the same machine, whose speed drifts.
"""

from __future__ import annotations

import contextlib
import functools
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from bench import chain, rss
from bench.checks import PASSES, check_output
from bench.checks import WrongResult as WrongResult
from bench.contenders.base import Contender, Ports
from bench.frames import arp_request, read_capture, write_capture
from bench.processes import freeze, resident_bytes, thaw
from bench.workload import Workload
from p4chain.base.layout import TAG_SIZE

TURNS_PER_ROUND = 3
TURN_SECONDS = 0.3
_THAW_SECONDS = 0.05
_WARMING_PASSES = 12  # after which every flow has its entry
_PATIENCE_SECONDS = 60


class Runner(NamedTuple):
    contender: type[Contender]
    workload: Workload


class Outcome(NamedTuple):
    rates: list[float]  # packets a second, in each turn
    cores: int
    resident_bytes: int


@contextlib.contextmanager
def started(runner: Runner, ports: Ports) -> Iterator[Contender]:
    with (
        tempfile.TemporaryDirectory(prefix="bench-") as folder,
        runner.contender(runner.workload, ports, Path(folder)) as contender,
    ):
        contender.start()
        try:
            yield contender
        finally:
            thaw(contender.pids)


@contextlib.contextmanager
def blaming(name: str) -> Iterator[None]:
    try:
        yield
    except WrongResult as error:
        raise WrongResult(f"{name}: {error}") from None


def _inputs(workload: Workload, frames: Sequence[bytes], folder: Path) -> list[Path]:
    """A capture for each core."""
    work = workload.work
    if work.split_by_bucket:
        shares = chain.split_by_bucket(workload, frames)
    elif work.tagged:
        shares = [chain.tagged(workload, frames)]
    else:
        shares = rss.spread(frames, work.cores) if work.cores > 1 else [list(frames)]
    return [write_capture(folder / f"in{n}.pcap", share) for n, share in enumerate(shares)]


def endless_ports(workload: Workload, folder: Path) -> Ports:
    work, captures = workload.work, [workload.capture]
    if work.tagged or work.cores > 1:
        captures = _inputs(workload, list(read_capture(workload.capture)), folder)
    sources = [f"net_pcap{n},rx_pcap={path},infinite_rx=1" for n, path in enumerate(captures)]
    sinks = [] if work.is_one_armed else [f"net_null{n},no-rx=1" for n in range(work.cores)]
    return Ports(sources, sinks, work.flows * work.repeats)


def _await_received(contender: Contender, packets: int) -> None:
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while (received := contender.counters().received) < packets:
        if time.monotonic() > deadline:
            raise WrongResult(f"only {received:,} of {packets:,} packets went in")
        time.sleep(0.02)


@functools.cache
def verify(runner: Runner) -> None:
    """Sends the sample through the same configuration, and checks every frame that leaves."""
    workload, work = runner.workload, runner.workload.work
    frames = [arp_request(bytes(4), bytes(4))] * runner.contender.lost_while_starting
    frames += workload.greeting + [frame for frame, _ in workload.sample] * PASSES
    with tempfile.TemporaryDirectory(prefix="bench-") as folder:
        inputs = _inputs(workload, frames, Path(folder))
        outputs = [write_capture(Path(folder, f"out{n}.pcap"), ()) for n in range(work.cores)]
        sources = [f"net_pcap{n},rx_pcap={path}" for n, path in enumerate(inputs)]
        sinks = [f"net_pcap_out{n},tx_pcap={path}" for n, path in enumerate(outputs)]
        if work.is_one_armed:
            sources, sinks = [f"{sources[0]},tx_pcap={outputs[0]}"], []
        with started(runner, Ports(sources, sinks)) as contender:
            _await_received(contender, sum(1 for path in inputs for _ in read_capture(path)))
            time.sleep(_THAW_SECONDS)
            expected = contender.expected()
        if work.tagged or work.split_by_bucket:  # the pipeline has dropped the denied frames
            expected = expected._replace(filters=True)
        left = [frame[TAG_SIZE * work.tagged :] for path in outputs for frame in read_capture(path)]
    check_output(workload.sample, left, expected)


def _turn(contender: Contender) -> float:
    thaw(contender.pids)
    time.sleep(_THAW_SECONDS)
    start, before = time.perf_counter(), contender.counters()
    time.sleep(TURN_SECONDS)
    end, after = time.perf_counter(), contender.counters()
    freeze(contender.pids)
    return (after.sent - before.sent) / (end - start)


def take_turns(contenders: Mapping[str, Contender], rounds: int) -> dict[str, list[float]]:
    """They are frozen before and after."""
    rates: dict[str, list[float]] = {name: [] for name in contenders}
    for _ in range(rounds * TURNS_PER_ROUND):
        for name, contender in contenders.items():
            rates[name].append(_turn(contender))
    return rates


def race(runners: Mapping[str, Runner], rounds: int) -> dict[str, Outcome]:
    with contextlib.ExitStack() as stack:
        contenders: dict[str, Contender] = {}
        ports: dict[Workload, Ports] = {}
        for name, runner in runners.items():
            if runner.workload not in ports:
                folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="bench-"))
                ports[runner.workload] = endless_ports(runner.workload, Path(folder))
            with blaming(name):
                verify(runner)
                contenders[name] = stack.enter_context(started(runner, ports[runner.workload]))
                _await_received(
                    contenders[name], _WARMING_PASSES * ports[runner.workload].held_frames
                )
                contenders[name].settle()
            freeze(contenders[name].pids)
        rates, outcomes = take_turns(contenders, rounds), {}
        for name, contender in contenders.items():
            thaw(contender.pids)
            outcomes[name] = Outcome(
                rates[name], contender.work.cores, resident_bytes(contender.pids[-1])
            )
            with blaming(name):
                contender.check()
            freeze(contender.pids)
    return outcomes
