"""Runs the benchmarks, and fails if one misses its target."""

from __future__ import annotations

import argparse
import shutil
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

from bench.change_time import change_seconds
from bench.load_time import load_seconds
from bench.pause_time import SESSIONS, pause_seconds
from bench.streams import RULES, stream_rates
from bench.throughput import WrongResult, p4chain_rate, testpmd_rate, write_chain_file

BENCHMARKS = ("throughput", "load", "change", "pause", "streams")
FLOWS = 16384
LEAST_SHARE_OF_TESTPMD = 0.20
MOST_LOAD_SECONDS = 30
MOST_CHANGE_SECONDS = 1
LEAST_SHARE_OF_HYPERSCAN = 0.70
MOST_FOR_A_SECOND_FUNCTION = 0.10


def _workload(shared: Path, folder: Path, name: str) -> Path:
    generator, rules = shared / "tools/mkworkload", shared / "data/classbench" / name
    for needed in (generator, rules):
        if not needed.exists():
            sys.exit(f"the benchmarks need {needed}; see docs/performance.md")
    command = [sys.executable, generator, rules, folder / name, f"--flows={FLOWS}"]
    subprocess.run([str(word) for word in command], check=True, stdout=subprocess.DEVNULL)
    return folder / name


def _throughput(workload: Path, rounds: int) -> bool:
    print(f"Firewall ({workload.name}) + NAT + counter: one core, 64 bytes, {FLOWS:,} flows")
    shares = []
    for _ in range(rounds):
        ceiling, ours = testpmd_rate(workload), p4chain_rate(workload, FLOWS)
        shares.append(ours / ceiling)
        print(
            f"  testpmd {ceiling / 1e6:5.1f} Mpps",
            f"  p4chain {ours / 1e6:5.1f} Mpps   {shares[-1]:.1%}",
            flush=True,
        )
    share = statistics.median(shares)
    print(f"  median {share:.1%} of testpmd; the target is at least {LEAST_SHARE_OF_TESTPMD:.0%}")
    return share >= LEAST_SHARE_OF_TESTPMD


def _loading(workload: Path) -> bool:
    seconds, entries = load_seconds(write_chain_file(workload))
    print(f"The same chain with {workload.name}, {entries:,} entries")
    print("  " + ", ".join(f"{step} {taken:.1f} s" for step, taken in seconds.items()))
    print(f"  {sum(seconds.values()):.1f} s in all; the target is at most {MOST_LOAD_SECONDS} s")
    return sum(seconds.values()) <= MOST_LOAD_SECONDS


def _changing(workload: Path, rounds: int) -> bool:
    print(f"One changed rule of {workload.name}, under full load")
    seconds = change_seconds(workload, rounds)
    median = statistics.median(seconds)
    print("  " + ", ".join(f"{taken:.2f} s" for taken in seconds))
    print(f"  median {median:.2f} s; the target is at most {MOST_CHANGE_SECONDS} s")
    return median <= MOST_CHANGE_SECONDS


def _pausing() -> bool:
    print(f"The pause of a core with {SESSIONS:,} sessions during a change")
    for name, seconds in pause_seconds().items():
        print(f"  {seconds * 1000:7.1f} ms for {name}")
    return True


def _streaming(folder: Path, rounds: int) -> bool:
    print(f"ips with {RULES:,} rules: one core, full-size segments and their acknowledgements")
    rates = stream_rates(folder, rounds)
    for name, own in rates.items():
        print(f"  {name:24} {statistics.median(own) * 8 / 1e9:5.1f} Gbit/s")

    def ratio(one: str, other: str) -> float:
        return statistics.median(a / b for a, b in zip(rates[one], rates[other], strict=True))

    shares = [ratio(name, "Hyperscan") for name in ("alert rules", "drop rules")]
    cost = 1 - ratio("drop rules and replace", "drop rules")
    print(f"  {shares[0]:.1%} and {shares[1]:.1%} of Hyperscan", end="; ")
    print(f"the target is at least {LEAST_SHARE_OF_HYPERSCAN:.0%}")
    print(f"  replace costs {cost:.1%}; the target is under {MOST_FOR_A_SECOND_FUNCTION:.0%}")
    return min(shares) >= LEAST_SHARE_OF_HYPERSCAN and cost < MOST_FOR_A_SECOND_FUNCTION


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench", description=__doc__)
    parser.add_argument("--shared", type=Path, default=Path(__file__).parents[2] / "shared")
    parser.add_argument("--rules", default="acl1_1k", help="the ClassBench set for throughput")
    parser.add_argument("--rounds", type=int, default=9)
    parser.add_argument("--only", choices=BENCHMARKS, action="append", help="may be repeated")
    options = parser.parse_args()
    if not shutil.which("dpdk-testpmd"):
        sys.exit("the benchmarks need dpdk-testpmd, from Debian's dpdk-dev")
    with tempfile.TemporaryDirectory() as folder:

        def workload(name: str) -> Path:
            return _workload(options.shared, Path(folder), name)

        benchmarks: dict[str, Callable[[], bool]] = {
            "throughput": lambda: _throughput(workload(options.rules), options.rounds),
            "load": lambda: _loading(workload("fw1_10k")),
            "change": lambda: _changing(workload("fw1_10k"), options.rounds),
            "pause": _pausing,
            "streams": lambda: _streaming(Path(folder), options.rounds),
        }
        try:
            results = [benchmarks[name]() for name in options.only or BENCHMARKS]
        except WrongResult as error:
            sys.exit(str(error))
    if not all(results):
        sys.exit("a target was missed")


if __name__ == "__main__":
    main()
