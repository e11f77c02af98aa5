"""BMv2 and workers give what DPDK gives, and what the model gives."""

import json
import os

import pytest

from p4chain.config.target import describe_target
from p4chain.runtime.cabled_replay import CabledTarget
from p4chain_bmv2.process import Bmv2Process
from tests.support.box import assert_same, outcome
from tests.support.scenarios import CHAINS, scenario_behind_a_switch, seeds, two_way_scenario
from tests.support.shared import ROOT, needs_bmv2, p4chain, shared_captures

EDGE = ROOT / "examples/edge.yaml"


@pytest.fixture(scope="module")
def bmv2():
    needs_bmv2()
    with Bmv2Process() as process:
        yield process


def check(bmv2, workers, plan, frames, expected):
    with CabledTarget(bmv2, workers, plan, describe_target("bmv2").build) as target:
        events, statistics = outcome(target, frames)
        counted = target.counted()
    # Which packets need a core differs by target.
    for figures in (statistics, counted):
        figures.to_cores = expected[1].to_cores
    assert_same((events, statistics), expected, frames)
    assert vars(counted) == vars(expected[1])


@pytest.mark.parametrize("seed", seeds(10, 120))
def test_random_chains_give_the_models_output(bmv2, switches, seed):
    check(bmv2, switches(cores=1 + seed % 3), *scenario_behind_a_switch(seed))


@pytest.mark.parametrize("chain", CHAINS)
def test_captures_give_the_models_output(bmv2, switches, chain):
    check(bmv2, switches(cores=2), *two_way_scenario(chain, has_port_layer=False))


def replayed(folder, chain, capture, target):
    result = p4chain(
        "replay",
        chain,
        f"--in=lan:wan={capture}",
        f"--target={target}",
        f"--out={folder / target}",
        "--json",
    )
    assert result.returncode == 0, result.stderr
    figures = json.loads(result.stdout) | {"seconds": None, "to_cores": None}
    return figures, {path.name: path.read_bytes() for path in (folder / target).iterdir()}


def assert_same_files(folder, chain, capture):
    needs_bmv2()
    assert replayed(folder, chain, capture, "bmv2") == replayed(folder, chain, capture, "dpdk"), (
        capture
    )


def test_the_command_writes_the_same_files_as_on_dpdk(tmp_path):
    assert_same_files(tmp_path, EDGE, ROOT / "examples/edge.pcap")


@pytest.mark.long
@pytest.mark.parametrize("chain", ["stateless", "routed"])
def test_each_capture_gives_the_same_files_as_on_dpdk(tmp_path, chain):
    (tmp_path / "chains.yaml").write_text(CHAINS[chain])
    for capture in shared_captures():
        assert_same_files(tmp_path, tmp_path / "chains.yaml", capture)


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
