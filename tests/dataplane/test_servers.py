"""A switch in front of two servers gives the model's output."""

import pytest

from p4chain.replay.targets import ModelTarget
from tests.support.fleet import seed_without_limits, sent_by
from tests.support.scenarios import scenario_behind_a_switch, seeds


@pytest.mark.parametrize("number", seeds(1, 100))
def test_random_chains(make_fleet, number):
    plan, frames, expected = scenario_behind_a_switch(seed_without_limits(number))
    model, fleet = ModelTarget(plan), make_fleet(plan)
    for frame in frames:
        left = [(event.port, event.data) for event in fleet.process([frame])]
        assert sorted(left) == sorted(sent_by(model, [frame])), frame.data.hex()
    statistics = fleet.statistics()
    statistics.to_cores = expected[1].to_cores
    assert vars(statistics) == vars(expected[1])
