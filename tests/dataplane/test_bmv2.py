"""BMv2 and workers give what DPDK gives, and what the model gives."""

import os

import pytest

from p4chain.config.target import describe_target
from p4chain.replay.deployed import DeploymentTarget
from p4chain_bmv2.process import Bmv2Process
from tests.support.replays import assert_same_files, assert_same_outcome
from tests.support.scenarios import CHAINS, scenario_behind_a_switch, seeds, two_way_scenario
from tests.support.shared import ROOT, needs_bmv2, p4chain, real_captures

EDGE = ROOT / "examples/edge.yaml"


@pytest.fixture(scope="module")
def bmv2():
    needs_bmv2()
    with Bmv2Process() as process:
        yield process


def check(bmv2, workers, plan, frames, expected):
    with DeploymentTarget.behind(bmv2, workers, plan, describe_target("bmv2")) as target:
        assert_same_outcome(target, frames, expected)


@pytest.mark.parametrize("seed", seeds(10, 120))
def test_random_chains_give_the_models_output(bmv2, switches, seed):
    check(bmv2, switches(cores=1 + seed % 3), *scenario_behind_a_switch(seed))


@pytest.mark.parametrize("chain", CHAINS)
def test_captures_give_the_models_output(bmv2, switches, chain):
    check(bmv2, switches(cores=2), *two_way_scenario(chain, has_port_layer=False))


def test_the_command_writes_the_same_files_as_on_dpdk(tmp_path):
    needs_bmv2()
    assert_same_files(tmp_path, EDGE, ROOT / "examples/edge.pcap", "bmv2")


@pytest.mark.long
@pytest.mark.parametrize("chain", ["stateless", "routed"])
def test_each_capture_gives_the_same_files_as_on_dpdk(tmp_path, chain):
    needs_bmv2()
    (tmp_path / "chains.yaml").write_text(CHAINS[chain])
    for capture in real_captures():
        assert_same_files(tmp_path, tmp_path / "chains.yaml", capture, "bmv2")


@pytest.mark.parametrize(
    "command", [["replay", f"--in=lan={ROOT}/examples/edge.pcap"], ["lab"], ["run"]]
)
def test_without_bmv2_the_command_says_what_to_install(tmp_path, command):
    result = p4chain(*command, EDGE, "--target=bmv2", env=os.environ | {"PATH": str(tmp_path)})
    assert result.returncode == 1
    assert (
        "simple_switch_grpc is not on the PATH" in result.stderr
        and "p4lang/behavioral-model" in result.stderr
    )
