"""Runs the benchmarks, prints their figures as a table, and fails if one misses its target."""

from __future__ import annotations

import argparse
import signal
import statistics
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

from bench import beside_linux, fabric, scenarios
from bench.balancing import balancing
from bench.bulk import bulk
from bench.caching import caching
from bench.chain import write_chain_file
from bench.change_time import change_seconds
from bench.checks import WrongResult
from bench.contenders.balancers import BALANCERS
from bench.contenders.base import Ports
from bench.contenders.caches import CACHES
from bench.elastic import elastic
from bench.figures import TABLE_HEAD, Figure, ratios, share, spread
from bench.interfaces import following, interfaces
from bench.latency import latency
from bench.lineup import CONTENDERS
from bench.load_time import Cost, command_figures, load_seconds
from bench.pause_time import SESSIONS, pause_seconds
from bench.settings import Settings
from bench.streams import RULES, SUBSTITUTES, stream_rates
from bench.switch_cache import switch_cache
from bench.workload import Work

MOST_LOAD_SECONDS = 5
MOST_LARGE_LOAD_SECONDS = 60
MOST_LOAD_BYTES = 2 * 10**9
MOST_CHANGE_SECONDS = 1
LEAST_SHARE_OF_HYPERSCAN = 0.70
MOST_FOR_A_SECOND_FUNCTION = 0.10


def _load(settings: Settings) -> Iterator[Figure]:
    workload, ports = settings.workload(Work(rules="fw1_10k")), Ports(["net_null0"], ["net_null1"])
    with tempfile.TemporaryDirectory() as folder:
        seconds, entries = load_seconds(write_chain_file(workload, ports, Path(folder)))
    total = sum(seconds.values())
    steps = ", ".join(f"{step} {taken:.1f}" for step, taken in seconds.items())
    yield Figure(
        f"`fw1_10k`, {entries:,} entries",
        f"{total:.1f} s: {steps}",
        f"At most {MOST_LOAD_SECONDS} s",
        total <= MOST_LOAD_SECONDS,
    )
    yield from command_figures(settings, 10_000, Cost(MOST_LOAD_SECONDS, MOST_LOAD_BYTES))


def _large_load(settings: Settings) -> Iterator[Figure]:
    return command_figures(settings, 100_000, Cost(MOST_LARGE_LOAD_SECONDS, MOST_LOAD_BYTES))


def _change(settings: Settings) -> Iterator[Figure]:
    seconds = change_seconds(settings.workload(Work(rules="fw1_10k")), settings.rounds)
    yield Figure(
        "One changed rule of `fw1_10k`, under full load",
        spread(seconds, ".2f", " s"),
        f"At most {MOST_CHANGE_SECONDS} s",
        statistics.median(seconds) <= MOST_CHANGE_SECONDS,
    )


def _pause(_: Settings) -> Iterator[Figure]:
    for name, seconds in pause_seconds().items():
        yield Figure(f"{SESSIONS:,} sessions wait for {name}", f"{seconds * 1000:,.1f} ms")


def _streams(settings: Settings) -> Iterator[Figure]:
    with tempfile.TemporaryDirectory() as folder:
        rates = stream_rates(Path(folder), settings.rounds)
    for name, own in rates.items():
        yield Figure(name, spread([rate * 8 / 1e9 for rate in own], ".1f", " Gbit/s"))
    for name in ("alert rules", "drop rules"):
        shares = ratios(rates[name], rates["Hyperscan"])
        yield share(f"{RULES:,} {name} against Hyperscan", shares, LEAST_SHARE_OF_HYPERSCAN)
    passing, holding = (
        [1 - part for part in ratios(rates[name], rates["drop rules"])] for name in SUBSTITUTES
    )
    yield Figure(
        "The cost of `replace`",
        spread(passing, ".1%"),
        f"Under {MOST_FOR_A_SECOND_FUNCTION:.0%}",
        statistics.median(passing) < MOST_FOR_A_SECOND_FUNCTION,
    )
    yield Figure("The cost of one that holds bytes", spread(holding, ".1%"))


BENCHMARKS: dict[str, Callable[[Settings], Iterator[Figure]]] = {
    "throughput": scenarios.throughput,
    "routed": scenarios.routed,
    "tagged": scenarios.tagged,
    "rules": scenarios.rules,
    "sessions": scenarios.sessions,
    "new-sessions": scenarios.new_sessions,
    "counters": scenarios.counters,
    "cores": scenarios.cores,
    "hand-over": scenarios.hand_over,
    "variety": scenarios.variety,
    "latency": latency,
    "interfaces": interfaces,
    "bulk": bulk,
    "switch-cache": switch_cache,
    "follow": following,
    "new-route": beside_linux.new_route,
    "flood": beside_linux.flood,
    "idle": beside_linux.idle,
    "http": balancing,
    "cache": caching,
    "load": _load,
    "large-load": _large_load,
    "change": _change,
    "pause": _pause,
    "streams": _streams,
    "elastic": elastic,
    "transit": fabric.transit,
    "healing": fabric.healing,
    "fabric-routes": fabric.routes,
}


def _arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m bench", description=__doc__)
    rivals = dict.fromkeys([*CONTENDERS, *(box.name for box in (*BALANCERS, *CACHES))])
    parser.add_argument("--classbench", type=Path, help="a folder of rule sets to use instead")
    parser.add_argument("--rules", default=Work.rules, help="the rule set for throughput")
    parser.add_argument("--rounds", type=int, default=9)
    parser.add_argument("--only", choices=BENCHMARKS, action="append", help="may be repeated")
    parser.add_argument(
        "--against", choices=rivals, action="append", help="only this rival; may be repeated"
    )
    options = parser.parse_args()
    if options.rounds < 1:
        parser.error("--rounds must be at least 1")
    return options


def main() -> None:
    options = _arguments()
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that everything is undone
    work = Work(rules=options.rules)
    settings = Settings(options.classbench, work, options.rounds, options.against)
    failures = []
    print(TABLE_HEAD)
    for name in options.only or BENCHMARKS:
        try:
            for figure in BENCHMARKS[name](settings):
                print(figure.row(name), flush=True)
                failures += [f"{name} missed a target"] * (not figure.is_met)
        except WrongResult as error:
            failures.append(f"{name} does not count: {error}")
    if failures:
        sys.exit("\n".join(dict.fromkeys(failures)))


if __name__ == "__main__":
    main()
