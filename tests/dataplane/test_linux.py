"""What p4chain delivers is what nftables and conntrack deliver, but for what docs/linux.md says."""

import re
from collections import Counter

import pytest

from tests.support.box import dpdk_target, plan_of
from tests.support.docs import page
from tests.support.linux.boxes import Linux, P4chain
from tests.support.linux.comparison import compare
from tests.support.linux.known import KNOWN, excuse
from tests.support.linux.setups import SETUPS
from tests.support.namespaces import Network
from tests.support.placed import cached, on_fpga, plan_for_fpga

LONG_RUN = 2000  # scenarios for each setup


@pytest.fixture
def differences_in(switches, tmp_path):
    def play(name, count, edit=("", "")):
        setup, place = SETUPS[name], list(SETUPS).index(name)
        plan = plan_of(setup.chain_file.replace(*edit))
        seeds = range(place * LONG_RUN, place * LONG_RUN + count)
        with Network(tmp_path) as network, dpdk_target(switches(cores=2), plan) as target:
            linux = Linux(network, plan.config.topology, setup)
            agreed, differences = compare(linux, P4chain(plan, target), setup, seeds)
        fates = Counter(outcome.fate for outcome in agreed if outcome.step.by)
        assert fates["forwarded"] > 3 * count and fates["dropped"] > count / 10 and fates["answer"]
        return differences

    return play


def assert_all_known(differences):
    unknown = [difference for difference in differences if not excuse(difference)]
    assert not unknown, "\n".join(map(str, unknown[:10]))


@pytest.mark.parametrize("setup", SETUPS)
def test_linux_delivers_the_same(differences_in, setup):
    assert_all_known(differences_in(setup, 250))


@pytest.mark.parametrize(
    ("name", "switch", "count"),
    [
        ("gateway", "bmv2", 20),
        *(pytest.param(name, "fpga", 150, marks=pytest.mark.long) for name in SETUPS),
    ],
)
def test_linux_delivers_the_same_as_the_fpgas_elements(switches, tmp_path, name, switch, count):
    setup = SETUPS[name]._replace(warm_up=6)
    functions = [re.sub("^(nat|balance): {", r"\g<0>place: fpga, ", f) for f in setup.functions]
    if functions == setup.functions:  # a firewall alone cannot be placed
        functions.append("limit: {rate: 1000000pps, place: fpga}")
    plan = plan_for_fpga(setup._replace(functions=functions).chain_file, switch)
    with Network(tmp_path) as network, on_fpga(switches(cores=2), plan, switch) as target:
        linux = Linux(network, plan.config.topology, setup)
        assert_all_known(compare(linux, P4chain(plan, target), setup, range(count))[1])
        assert cached(target)["cached"]["elements"] > count


@pytest.mark.long
def test_linux_delivers_the_same_in_many_scenarios_and_each_known_difference_shows(differences_in):
    differences = [own for setup in SETUPS for own in differences_in(setup, LONG_RUN)]
    assert_all_known(differences)
    assert {excuse(difference) for difference in differences} == set(KNOWN)


@pytest.mark.parametrize(
    ("edit", "step"),
    [
        (("sessions: {", "sessions: {tcp_invalid: pass, "), "stray"),
        (("udp: 4500s", "udp: 9500s"), "datagram"),
        (("tcp_closed: 2500s", "tcp_closed: 7500s"), "segment"),
    ],
)
def test_a_box_that_behaves_otherwise_is_found_out(differences_in, edit, step):
    differences = differences_in("stateful", 250, edit)
    assert step in {difference.step.name for difference in differences if not excuse(difference)}


def test_the_known_differences_are_those_in_the_manual():
    table = page("linux.md").text.partition("|---|---|---|---|")[2]
    assert re.findall(r"^\| (.+?) \|", table, re.MULTILINE) == list(KNOWN)
