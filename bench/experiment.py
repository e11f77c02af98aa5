"""One point of an NPF experiment, printed as NPF reads results."""

from __future__ import annotations

import argparse
import signal
import statistics
import sys
import tempfile
import time
from pathlib import Path

from bench.checks import WrongResult
from bench.contenders.base import Ports
from bench.generator import PERCENTILES, Generator
from bench.latency import TRIAL_SECONDS, highest_rate, memif_ports
from bench.lineup import CONTENDERS
from bench.settings import can_run
from bench.throughput import Runner, race, started, verify
from bench.workload import Work, Workload


def _race(workload: Workload, _: argparse.Namespace) -> None:
    """All contenders on virtual ports."""
    kinds = [kind for kind in CONTENDERS.values() if kind.can_do(workload.work) and can_run(kind)]
    for name, outcome in race({kind.name: Runner(kind, workload) for kind in kinds}, 1).items():
        print(f"RESULT-MPPS-{name} {statistics.median(outcome.rates) / 1e6:.3f}")


def _ports(options: argparse.Namespace, role: str) -> Ports:
    is_local = options.lan == options.wan == "memif"
    return memif_ports(str(Path.cwd()), role) if is_local else Ports([options.lan], [options.wan])


def _forward(workload: Workload, options: argparse.Namespace) -> None:
    """One contender between two devices, until a file appears. NPF would end it with SIGKILL."""
    if not can_run(kind := CONTENDERS[options.contender]):
        sys.exit(1)
    verify(runner := Runner(kind, workload))
    with started(runner, _ports(options, "server")):
        print("EVENT FORWARDING", flush=True)
        while not options.until.exists():
            time.sleep(0.2)


def _load(workload: Workload, options: argparse.Namespace) -> None:
    """Traffic from the other ends of those devices."""
    ports, queues = _ports(options, "client"), CONTENDERS[options.contender].output_queues
    with (
        tempfile.TemporaryDirectory(prefix="bench-") as folder,
        Generator(workload.capture, ports, Path(folder), queues=queues) as generator,
    ):
        generator.trial(TRIAL_SECONDS)  # opens the sessions
        trial = generator.trial(TRIAL_SECONDS, highest_rate(generator) * options.percent / 100)
    if not trial.microseconds:
        raise WrongResult("no packet came back")
    print(f"RESULT-MPPS {trial.received / TRIAL_SECONDS / 1e6:.3f}")
    print(f"RESULT-LOST {100 * (1 - trial.received / trial.sent):.3f}")
    for percentile, delay in zip(PERCENTILES, trial.microseconds, strict=True):
        print(f"RESULT-P{percentile.replace('.', '')} {delay:.2f}")


def main() -> None:
    roles = {"race": _race, "forward": _forward, "load": _load}
    parser = argparse.ArgumentParser(prog="python -m bench.experiment", description=__doc__)
    parser.add_argument("role", choices=roles)
    parser.add_argument("--classbench", type=Path, help="a folder of rule sets to use instead")
    parser.add_argument("--rules", default=Work.rules)
    parser.add_argument("--flows", type=int, default=Work.flows)
    parser.add_argument("--size", type=int, default=Work.size, help="0 for IMIX")
    parser.add_argument("--addresses", type=int, default=Work.addresses)
    parser.add_argument("--contender", choices=CONTENDERS, default="p4chain")
    for port in ("--lan", "--wan"):
        parser.add_argument(port, default="memif", help="a PCI address, or memif for both")
    parser.add_argument("--until", type=Path, default=Path("finished"))
    parser.add_argument("--percent", type=float, default=50, help="of the highest rate")
    options = parser.parse_args()
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that everything is undone
    work = Work(options.rules, options.flows, size=options.size, addresses=options.addresses)
    try:
        roles[options.role](Workload(work, options.classbench), options)
    except WrongResult as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
