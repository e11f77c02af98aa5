"""Plays scenarios on both boxes, and finds where each first goes another way."""

import random
from collections import defaultdict
from typing import NamedTuple

from tests.support.linux.flows import Outcome, Run
from tests.support.linux.scenarios import SCENARIOS
from tests.support.linux.setups import TIMEOUTS

AT_ONCE = 250  # one byte of an address tells them apart


class Difference(NamedTuple):
    seed: int
    run: Run
    before: list[Outcome]  # on which they agreed
    linux: Outcome
    ours: Outcome

    @property
    def step(self):
        return self.ours.step

    @property
    def fates(self):
        return self.linux.fate, self.ours.fate

    def __str__(self):
        lines = [f"seed {self.seed}, {self.run.name}"]
        lines += [f"  {own.step}: {[seen.kind for seen in own.seen]}" for own in self.before]
        lines += [f"  {self.ours.step}:", f"    Linux:   {self.linux.seen}"]
        return "\n".join([*lines, f"    p4chain: {self.ours.seen} {self.ours.reasons}"])


def _play(box, setup, seeds):
    """The scenarios take turns, and time passes when all of them idle."""
    runs = [Run(setup, random.Random(seed), seed % AT_ONCE) for seed in seeds]
    due, now = defaultdict(list), 0
    for run in runs:
        (scenario,) = run.chance.choices(list(SCENARIOS), SCENARIOS.values())
        run.name = scenario.__name__
        due[0].append(scenario(run))
    while due:
        if min(due) > now:
            box.wait(min(due) - now)
        now = min(due)
        results = dict.fromkeys(due.pop(now))
        while results:
            bursts = {}
            for scenario, result in results.items():
                try:
                    wish = scenario.send(result)
                except StopIteration:
                    continue
                if isinstance(wish, int):
                    due[now + wish].append(scenario)
                else:
                    bursts[scenario] = wish
            results = dict(zip(bursts, box.exchange(list(bursts.values())), strict=True))
    box.wait(2 * max(TIMEOUTS.values()))
    return runs


def compare(linux, ours, setup, seeds):
    """Gives the outcomes that agreed, and the differences."""
    agreed, differences = [], []
    for start in range(0, len(seeds), AT_ONCE):
        batch = seeds[start : start + AT_ONCE]
        runs = (_play(box, setup, batch) for box in (linux, ours))
        for seed, theirs, run in zip(batch, *runs, strict=True):
            for count, pair in enumerate(zip(theirs.outcomes, run.outcomes, strict=True)):
                if pair[0][:2] != pair[1][:2]:
                    differences.append(Difference(seed, run, run.outcomes[:count], *pair))
                    break
                agreed.append(pair[1])
    return agreed, differences
