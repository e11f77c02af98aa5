"""What a switch finishes by itself is what nftables and conntrack deliver."""

import pytest

from p4chain.compiler.fit import proved_plan
from p4chain.config.target import describe_target
from tests.support.box import config_of
from tests.support.linux.boxes import Linux, P4chain
from tests.support.linux.comparison import compare
from tests.support.linux.known import excuse
from tests.support.linux.setups import SETUPS
from tests.support.namespaces import Network
from tests.support.switch_flows import finished_in_the_switch, replay_on

SCENARIOS = 150


@pytest.mark.long
@pytest.mark.parametrize("name", ["bmv2", "fpga"])
@pytest.mark.parametrize("setup", SETUPS)
def test_linux_delivers_the_same(switches, tmp_path, name, setup):
    plan = proved_plan(config_of(SETUPS[setup].chain_file), describe_target(name))
    with Network(tmp_path) as network, replay_on(name, switches(cores=2), plan) as replay:
        linux = Linux(network, plan.config.topology, SETUPS[setup])
        _, differences = compare(linux, P4chain(plan, replay), SETUPS[setup], range(SCENARIOS))
        statistics = replay.statistics()
        finished = finished_in_the_switch(replay.worker)
    unknown = [difference for difference in differences if not excuse(difference)]
    assert not unknown, "\n".join(map(str, unknown[:10]))
    routed = statistics.sent.total() - statistics.to_cores
    assert (finished if SETUPS[setup].is_stateful else routed) > SCENARIOS / 3
