"""A switch in front of two servers gives the model's output."""

import itertools

import pytest

from p4chain.pipeline.traffic import Kind
from p4chain.replay.targets import ModelTarget
from tests.support.cabling import Cabling
from tests.support.random_chains import chain_file
from tests.support.scenarios import scenario_behind_a_switch, seeds

# Each server allows a limit's rate by itself.
SEEDS = [*itertools.islice((n for n in itertools.count() if "rate" not in chain_file(n)), 100)]


@pytest.mark.parametrize("number", seeds(1, len(SEEDS)))
def test_random_chains(switches, number):
    plan, frames, expected = scenario_behind_a_switch(SEEDS[number])
    model = ModelTarget(plan)
    with Cabling(plan, switches(cores=1), [switches(cores=2), switches(cores=3)]) as cabling:
        for frame in frames:
            sent = [
                (e.port, e.data) for e in model.process([frame]) if e.kind in (Kind.SENT, Kind.MADE)
            ]
            assert sorted(cabling.leaving(frame)) == sorted(sent), frame.data.hex()
        statistics = cabling.statistics()
    statistics.to_cores = expected[1].to_cores
    assert vars(statistics) == vars(expected[1])
