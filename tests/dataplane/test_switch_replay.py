"""Replays in which BMv2 or the FPGA finishes packets by itself give what the model gives."""

import json

import pytest
from scapy.utils import wrpcap

from p4chain.config.target import describe_target
from tests.support.box import routed
from tests.support.conversations import conversations_on
from tests.support.fpga import model
from tests.support.packets import udp
from tests.support.replays import assert_same_files, assert_same_outcome
from tests.support.shared import needs_bmv2, p4chain
from tests.support.switch_flows import finished_in_the_switch, replay_on

NAT = "nat: {address: [203.0.113.1, '2001:db8::1'], match: to wan}"
EDGE = routed("firewall: {rules: [allow from lan, allow from dmz]}", NAT, "count: {per: session}")
ON_FPGA = pytest.param("fpga", marks=pytest.mark.long)


def check(name, workers, seed, text=""):
    """Gives how many packets flow entries finished."""
    plan, frames, expected = conversations_on(describe_target(name), seed, text=text)
    with replay_on(name, workers, plan) as replay:
        assert_same_outcome(replay, frames, expected)
        return finished_in_the_switch(replay.worker)


@pytest.mark.parametrize("name", ["bmv2", ON_FPGA])
def test_conversations_pass_the_switch_and_give_the_models_output(switches, name):
    assert check(name, switches(cores=2), 1, EDGE) > 100


@pytest.mark.long
@pytest.mark.parametrize(
    ("name", "first"), [("bmv2", n) for n in range(0, 60, 10)] + [("fpga", 60), ("fpga", 70)]
)
def test_random_chains_give_the_models_output(switches, name, first):
    finished = [check(name, switches(cores=1 + n % 3), n) for n in range(first, first + 10)]
    assert sum(finished) > 200, finished


@pytest.mark.long
@pytest.mark.parametrize("name", ["bmv2", "fpga"])
@pytest.mark.parametrize(
    ("text", "to_cores"), [(EDGE, 32), (routed("firewall: {stateful: false, default: allow}"), 1)]
)
def test_the_command_shows_how_few_packets_needed_a_core(tmp_path, name, text, to_cores):
    needs_bmv2() if name == "bmv2" else model("chain")
    (chains := tmp_path / "chains.yaml").write_text(text)
    wrpcap(str(capture := tmp_path / "in.pcap"), [udp("10.0.0.5:4000", "198.51.100.7:53")] * 999)
    result = p4chain("replay", chains, f"--in=lan={capture}", f"--target={name}", "--json")
    assert json.loads(result.stdout)["to_cores"] == to_cores
    assert_same_files(tmp_path, chains, capture, name)
