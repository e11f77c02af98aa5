"""`--target fpga`: the RTL and the workers give what DPDK gives, and what the model gives."""

import contextlib
import json
import os
import re
from dataclasses import replace

import pytest

from bench.rules import rule_text
from p4chain.compiler.entries import entries_of
from p4chain.compiler.fit import fitted_plan, nominal_wiring, proved_plan, wide_count
from p4chain.compiler.merge import TOO_WIDE
from p4chain.compiler.plan import CORE, DROP
from p4chain.config.hardware import HardwareSizes
from p4chain.config.target import describe_target
from p4chain.p4rt.switch_client import SwitchClient
from p4chain.p4rt.tables import Tables
from p4chain.pipeline import tag
from p4chain.replay.deployed import DeploymentTarget
from p4chain.replay.targets import ModelTarget
from p4chain_fpga.simulation.switch import SimulatedSwitch
from tests.support.box import config_of, outcome, wire
from tests.support.fpga import model
from tests.support.packets import tcp
from tests.support.random_chains import chain_file
from tests.support.replays import assert_same_files, assert_same_outcome
from tests.support.scenarios import (
    CHAINS,
    rules_and_frames,
    scenario_behind_a_switch,
    seeds,
    two_way_scenario,
)
from tests.support.shared import ROOT, p4chain, program, real_captures

EDGE = ROOT / "examples/edge.yaml"
FPGA = describe_target("fpga")


def check(workers, plan, frames, expected):
    with (
        SimulatedSwitch(model("chain"), FPGA.hardware) as switch,
        DeploymentTarget.behind(switch, workers, plan, FPGA) as target,
    ):
        assert_same_outcome(target, frames, expected)


@pytest.mark.parametrize("seed", range(60))
@pytest.mark.long
def test_random_chains_give_the_models_output(switches, seed):
    narrowness = replace(FPGA.narrowness, wide_entries=[319, 12, 0][seed % 3])
    check(switches(cores=1 + seed % 3), *scenario_behind_a_switch(seed, narrowness=narrowness))


@pytest.mark.parametrize("chain", CHAINS)
@pytest.mark.long
def test_captures_give_the_models_output(switches, chain):
    check(switches(cores=2), *two_way_scenario(chain, has_port_layer=False))


@pytest.mark.long
def test_the_command_writes_the_same_files_as_on_dpdk(tmp_path):
    model("chain")
    assert_same_files(tmp_path, EDGE, ROOT / "examples/edge.pcap", "fpga")


@pytest.mark.long
def test_each_capture_gives_the_same_files_as_on_dpdk(tmp_path):
    (tmp_path / "chains.yaml").write_text(CHAINS["routed"])
    for capture in real_captures():
        assert_same_files(tmp_path, tmp_path / "chains.yaml", capture, "fpga")


def sized(
    folder, entries, narrow, fields="port, to, family, protocol, dst_port, src_high/32, generation"
):
    text = f"tables: {{classes: {{entries: {entries}, narrow: {{entries: {narrow}, fields: [{fields}]}}}}}}"
    (folder / "sizes.yaml").write_text(text)
    return replace(FPGA, hardware=HardwareSizes(folder / "sizes.yaml"))


@pytest.mark.parametrize("seed", seeds(20, 300))
def test_any_chain_fits_a_small_table_and_is_proved(tmp_path, seed):
    target = sized(tmp_path, 200, 199 - seed % 20)
    plan = proved_plan(config_of(chain_file(seed)), target)
    assert plan.entry_count < 200 and wide_count(plan, target) <= seed % 20


def test_narrow_rules_after_too_many_wide_ones_are_still_decided(tmp_path):
    rules = [f"deny src host 2001:db8::{n} and tcp dst port 22" for n in range(1, 21)]
    text = wire(
        f"firewall: {{stateful: false, rules: {json.dumps([*rules, 'deny udp dst port 69'])}}}"
    )
    plan = proved_plan(config_of(text), sized(tmp_path, 100, 85))
    ways = {t.cases[0].text if t.cases else t.leaf.undecided: t.verdict for t in plan.classes}
    assert ways[rules[0]] == ways["deny udp dst port 69"] == DROP
    assert rules[-1] not in ways and ways[TOO_WIDE] == CORE


@pytest.mark.long
def test_check_says_by_how_much_the_rules_are_too_many(tmp_path):
    def report(*rules):
        (tmp_path / "chains.yaml").write_text(wire(f"firewall: {{rules: {json.dumps(rules)}}}"))
        result = p4chain("check", tmp_path / "chains.yaml", "--target=fpga")
        assert result.returncode == 0, result.stderr
        found = re.findall(
            r"need ([\d,]+) (.*) in classes, ([\d,]+) more than the ([\d,]+)", result.stdout
        )
        return {
            kind: [int(n.replace(",", "")) for n in numbers]
            for *numbers, kind in ((a, c, d, b) for a, b, c, d in found)
        }

    assert report("allow tcp") == {}
    (needed, more, fitting), *others = report(
        *(f"allow ip and tcp dst port {2 * n}" for n in range(2000))
    ).values()
    assert needed - more == fitting == 1727 and 2000 < needed < 2050 and not others
    ((kind, (needed, more, fitting)),) = report(
        *(f"allow src host 2001:db8::{2 * n}" for n in range(400))
    ).items()
    assert kind == "wide entries" and needed - more == fitting == 319 and 400 <= needed < 420


@pytest.mark.parametrize("name", ["acl1_1k", "fw1_10k"])
@pytest.mark.long
def test_rule_sets_and_ipv6_rules_fit_or_go_on_in_software(switches, tmp_path, name):
    rules, frames = rules_and_frames(name, 300)
    hosts = [f"2001:db8::{2 * n:x}" for n in range(256)]
    sixes = "".join(
        f"allow src host {host} and dst host 2001:db8::1 and tcp dst port 22\n" for host in hosts
    )
    (tmp_path / "all.rules").write_text(sixes + rule_text(rules))
    plan = proved_plan(
        config_of(wire(f"firewall: {{stateful: false, file: {tmp_path}/all.rules}}")), FPGA
    )
    frames += [
        frames[-1]._replace(data=bytes(tcp(f"[{host}]:9", "[2001:db8::1]:22"))) for host in hosts
    ]
    expected = outcome(ModelTarget(plan), frames)
    assert (
        plan.entry_count > 1200 + 256 and expected[1].dropped["firewall"] > 50 < expected[1].sent[1]
    )
    assert any(traffic.leaf.undecided for traffic in plan.classes) == (name != "acl1_1k")
    check(switches(), plan, frames, expected)


@pytest.mark.parametrize(("count", "shift"), [(100, 50), (300, 3), (300, 200)])
@pytest.mark.long
def test_a_change_with_few_wide_entries_to_spare_gives_no_packet_a_wrong_fate(count, shift):
    def allowed(first):
        return range(first, first + count)

    def rows(first, previous=None):
        rules = [f"allow src host 2001:db8::{2 * n:x}" for n in allowed(first)]
        text = wire(f"firewall: {{stateful: false, rules: {json.dumps(rules)}}}")
        plan = fitted_plan(config_of(text), FPGA, 0, previous)
        return plan, set(map(client.encoder.encode, entries_of(plan, nominal_wiring(FPGA))))

    def look(first):
        for n, out in zip(probed, switch.simulator.pass_through(probes), strict=True):
            if not (out and out[0] == 256 and tag.unpack(out[1])["class_id"] == 0):
                assert (out is not None) == (n in allowed(first))

    probed = range(0, count + shift, 3)
    probes = [(0, bytes(tcp(f"[2001:db8::{2 * n:x}]:9", "[2001:db8::1]:22"))) for n in probed]
    with (
        SimulatedSwitch(model("chain"), FPGA.hardware) as switch,
        contextlib.closing(SwitchClient(switch.endpoint, FPGA.build)) as client,
    ):
        tables, (plan, old), write = Tables(client, FPGA, is_atomic=False), rows(0), client.write
        tables.add(old)
        client.write = lambda updates: (write(updates), look(shift * tables.generation))
        tables.prepare(new := rows(shift, plan)[1], 1)
        client.write, checked_write = write, client.write
        tables.flip(1)
        client.write = checked_write
        tables.tidy()
        assert tables.entries == new and tables.is_tidy


@pytest.mark.long
def test_the_configuration_fits_half_of_the_virtex_7():
    program("yosys")
    result = p4chain("fpga", "report", "--only=size", timeout=7200)
    assert result.returncode == 0, result.stderr
    assert 10 < float(re.search(r"LUTs .* ([\d.]+)%", result.stdout)[1]) <= 50


def test_without_verilator_the_command_says_what_to_install(tmp_path):
    environment = os.environ | {"PATH": str(tmp_path), "XDG_CACHE_HOME": str(tmp_path)}
    result = p4chain("lab", EDGE, "--target=fpga", env=environment)
    assert result.returncode == 1 and "apt-get install verilator" in result.stderr
