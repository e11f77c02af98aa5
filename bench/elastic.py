"""How evenly the balancer spreads Zipf traffic, how it follows the load, and how fast it plans."""

from __future__ import annotations

import contextlib
import itertools
import json
import random
import statistics
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

from bench import frames
from bench.checks import WrongResult
from bench.figures import Figure, spread
from bench.settings import Settings
from bench.workload import ROOT
from p4chain.base.layout import MAX_BUCKETS
from p4chain.cluster.autoscaling import Balancer, Claim
from p4chain.cluster.worker_monitor import ROUND_SECONDS
from p4chain.compiler.bucket_map import BucketMap, CoreId
from p4chain.compiler.fit import fitted_plan
from p4chain.config.loader import parse_config
from p4chain.config.target import describe_target
from p4chain.deploy.dpdk import dpdk_deployment
from p4chain.deploy.reconciler import Reconciler
from p4chain.pipeline.traffic import Frame
from p4chain.processes.switch_process import SwitchProcess

CORES, FLOWS, SAMPLE = 8, 16384, 40_000
MOST_ABOVE_BEST, MOST_PLAN_SECONDS = 0.10, 1
PLOT = ROOT / "build/plots/elastic.png"
_SERVERS, _CORES_EACH = 64, 32


def _zipf(count: int, exponent: float) -> list[float]:
    return [rank**-exponent for rank in range(1, count + 1)]


class _Box(contextlib.ExitStack):
    """The real data plane and balancer, in a replay. A sample of frames stands for each round."""

    def __init__(self, seed: int, exponent: float, fewest: int) -> None:
        super().__init__()
        functions = [{"firewall": {"rules": ["allow udp"]}}, {"nat": {"address": "192.0.2.1"}}]
        chain = {"from": "lan", "to": "wan", "functions": functions}
        text = {"version": 1, "ports": {"lan": {}, "wan": {}}, "chains": [chain]}
        # A replay gives all frames to one core, which would finish the cached ones.
        options = {"cores": {"min": fewest}, "sessions": {"cached": 0}}
        config = parse_config(json.dumps(text | options), Path())
        process = self.enter_context(contextlib.closing(SwitchProcess("tuned", CORES)))
        deployment = self.enter_context(
            contextlib.closing(dpdk_deployment(process, describe_target()))
        )
        deployment.missing()
        reconciler = Reconciler(
            deployment, fitted_plan(config, deployment.target, seed), lambda *_: None
        )
        self.callback(reconciler.disconnect)
        reconciler.connect()
        self.migrator, self._workers = reconciler.migrator, deployment.workers.all[0].client
        self._balancer, self._chance, self.now = Balancer(MAX_BUCKETS), random.Random(seed), 0.0
        flows = (
            frames.Flow((10 << 24 | n).to_bytes(4), b"\xc6\x33\x64\7", 9, 53, frames.UDP)
            for n in range(FLOWS)
        )
        self._frames = [Frame(10**18, 0, frames.build(flow, bytes(18))) for flow in flows]
        self._weights = list(itertools.accumulate(_zipf(FLOWS, exponent)))
        self._workers.replay(self._frames, record=False)
        self._workers.heartbeat()

    def _sent(self) -> list[int]:
        cores = self._workers.report(groups=False).cores
        if sum(core.sessions for core in cores) != FLOWS:
            raise WrongResult("sessions were lost")
        return [sum(core.sent) for core in cores]

    def sample(self) -> tuple[list[int], list[int]]:
        """The packets that each core sent, and each bucket's work."""
        before = self._sent()
        drawn = self._chance.choices(self._frames, cum_weights=self._weights, k=SAMPLE)
        self._workers.replay(drawn, record=False)
        sent = [now - earlier for now, earlier in zip(self._sent(), before, strict=True)]
        if sum(sent) != SAMPLE:
            raise WrongResult("packets were lost")
        return sent, list(self._workers.heartbeat().work)

    def run_round(self, offered: float) -> float:
        """`offered` is in cores. Gives the load of the busiest."""
        migrator, (sent, work) = self.migrator, self.sample()
        loads = {core_id: offered * sent[core_id.core] / SAMPLE for core_id in migrator.cores()}
        busy = {core_id: min(1.0, load) for core_id, load in loads.items()}
        self._balancer.observe(migrator.owners, migrator.claims(), work, busy)
        self.now += ROUND_SECONDS
        if moves := self._balancer.moves(
            migrator.owners, migrator.claims(), migrator.cores(), self.now
        ):
            migrator.move(moves)
        return max(loads.values())

    def above_best(self) -> float:
        """No assignment can beat the mean, or the heaviest bucket. It takes a fresh sample."""
        sent, work = self.sample()
        return max(sent) / max(SAMPLE / CORES, *work) - 1


def _evenness(exponent: float, rounds: int) -> Iterator[Figure]:
    before, after, moved = [], [], []
    for seed in range(rounds):
        with _Box(seed, exponent, CORES) as box:
            before.append(box.above_best())
            for _ in range(12):
                box.run_round(CORES / 2)
            after.append(box.above_best())
            moved.append(box.migrator.moved)
    yield Figure(
        f"Zipf {exponent}, {CORES} cores: the busiest above the best possible",
        f"{spread(after, '.1%')}, at worst {max(after):.1%}; from {statistics.median(before):.0%}, "
        f"by moving {statistics.median(moved):.0f} buckets",
        f"At most {MOST_ABOVE_BEST:.0%}",
        max(after) <= MOST_ABOVE_BEST,
    )


def _following() -> Iterator[Figure]:
    rising = [step / 4 for step in range(1, 23)]
    steps = []
    with _Box(0, 0.8, 1) as box:
        for offered in rising + rising[-2::-1]:
            busiest = [box.run_round(offered) for _ in range(14)]
            steps.append((offered, len(set(box.migrator.owners)), busiest[-1]))
    _plot(steps[: len(rising)], steps[len(rising) - 1 :])
    counts = [count for _, count, _ in steps]
    signs = [later > earlier for earlier, later in itertools.pairwise(counts) if later != earlier]
    turns = sum(one != other for one, other in itertools.pairwise(signs))
    yield Figure(
        f"A load that rises to {rising[-1]} cores and falls ({PLOT.relative_to(ROOT)})",
        f"{counts[0]} to {max(counts)} to {counts[-1]} cores, the busiest at most "
        f"{max(busiest for *_, busiest in steps):.0%} busy; the count turns round {turns} time",
        "Once",
        turns == 1,
    )


def _plot(*halves: Sequence[tuple[float, int, float]]) -> None:
    from matplotlib.figure import Figure as Drawing

    axes = (drawing := Drawing(figsize=(7, 4), layout="constrained")).subplots()
    for label, half in zip(("Load rising", "Load falling"), halves, strict=True):
        offered, counts, _ = zip(*half, strict=True)
        axes.step(offered, counts, where="mid", label=label)
    axes.plot(offered, offered, ":", color="grey", label="Every core fully busy")
    axes.set(xlabel="Offered load, in fully busy cores", ylabel="Cores in use")
    axes.grid(alpha=0.3)
    axes.legend()
    PLOT.parent.mkdir(parents=True, exist_ok=True)
    drawing.savefig(PLOT, dpi=90)


def _planning(buckets: int, rounds: int) -> Iterator[Figure]:
    """Each round has new loads and a drained server, so each makes a whole plan."""
    cores = [CoreId(server, core) for server in range(_SERVERS) for core in range(_CORES_EACH)]
    claims, seconds, above = [Claim("", range(buckets), len(cores), len(cores))], [], []
    balancer, nowhere = Balancer(buckets), [BucketMap().owners[0]] * buckets
    owners = [*balancer.moves(nowhere, claims, cores, 0).values()]
    for seed in range(rounds):
        work = [round(1e6 * load) for load in _zipf(buckets, 0.3)]
        random.Random(seed).shuffle(work)
        start, left = time.perf_counter(), [core_id for core_id in cores if core_id.server != seed]
        balancer.observe(owners, claims, work, dict.fromkeys(cores, 0.5))
        moves = balancer.moves(owners, claims, left, seed)
        seconds.append(time.perf_counter() - start)
        owners, totals = (
            [moves.get(n, core_id) for n, core_id in enumerate(owners)],
            Counter[CoreId](),
        )
        for core_id, load in zip(owners, balancer.loads, strict=True):
            totals[core_id] += round(load * 1e9)
        above.append(
            max(totals.values()) / 1e9 / max(sum(balancer.loads) / len(left), *balancer.loads) - 1
        )
        if any(core_id.server == seed for core_id in owners):
            raise WrongResult("a drained server has kept buckets")
    yield Figure(
        f"A plan for {_SERVERS} servers of {_CORES_EACH} cores, {buckets:,} buckets",
        f"{spread(seconds, '.3f', ' s')}; the busiest at most {max(above):.1%} above the best",
        f"Under {MOST_PLAN_SECONDS} s",
        statistics.median(seconds) < MOST_PLAN_SECONDS,
    )


def elastic(settings: Settings) -> Iterator[Figure]:
    for exponent in (0.9, 1.0, 1.2):
        yield from _evenness(exponent, settings.rounds)
    yield from _following()
    for buckets in (MAX_BUCKETS, 16384):
        yield from _planning(buckets, min(settings.rounds, _SERVERS))
