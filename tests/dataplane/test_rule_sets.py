"""Large rule sets give the model's output on every engine and core count."""

import contextlib
import functools

import pytest

from bench.rule_sets import RULE_SETS, generate
from bench.rules import rule_text
from p4chain.replay.targets import ModelTarget
from tests.support.box import START, assert_same, dpdk_target, outcome, plan_of, wire
from tests.support.scenarios import NAT, rules_and_frames

EVERY_WAY = [(engine, cores) for engine in ("tuned", "swx") for cores in (1, 2, 3)]


@pytest.fixture(scope="module")
def workload(tmp_path_factory):
    folder = tmp_path_factory.mktemp("workloads")

    @functools.cache
    def make(name):
        rules, frames = rules_and_frames(name, 300 if name.endswith("10k") else 1500)
        (folder / name).write_text(rule_text(rules))
        plan = plan_of(wire(f"firewall: {{file: {folder / name}}}", NAT, "count: {per: session}"))
        frames *= 2
        return plan, frames, outcome(ModelTarget(plan), frames)

    return make


def cases():
    for name in RULE_SETS:
        for engine, cores in EVERY_WAY:
            is_quick = (name, engine, cores) == ("acl1_1k", *EVERY_WAY[0])
            if engine == "tuned" or name.endswith("1k"):
                yield pytest.param(name, engine, cores, marks=() if is_quick else pytest.mark.long)


@pytest.mark.parametrize(("name", "engine", "cores"), list(cases()))
def test_a_rule_set_gives_the_models_output(switches, workload, name, engine, cores):
    plan, frames, expected = workload(name)
    assert expected[1].dropped["firewall"] > 50 < expected[1].sent[1]
    with dpdk_target(switches(engine, cores), plan) as target:
        assert_same(outcome(target, frames), expected, frames)


def classbench_line(rule):
    ports = "\t".join(f"{span[0]} : {span[-1]}" for span in (rule.src_ports, rule.dst_ports))
    protocol = "0x00/0x00" if rule.protocol is None else f"0x{rule.protocol:02x}/0xFF"
    return f"@{rule.src}\t{rule.dst}\t{ports}\t{protocol}\t0x0000/0x0000\t\n"


@pytest.mark.long
def test_a_classbench_file_means_what_its_expressions_mean(workload, tmp_path):
    written, frames, _ = workload("fw1_1k")
    (tmp_path / "rules").write_text("".join(map(classbench_line, generate("fw1_1k"))))
    native = plan_of(wire(f"firewall: {{file: {tmp_path}/rules}}"))
    hits = [outcome(ModelTarget(plan), frames[:300])[1].cases for plan in (written, native)]
    assert {case: tally for case, tally in hits[0].items() if case[0] == 0} == hits[1]


def test_cores_on_threads_of_their_own_count_what_the_model_counts(switches, workload):
    plan, frames, _ = workload("acl1_1k")
    requests = [frame._replace(time=START) for frame in frames]
    with contextlib.ExitStack() as stack:
        targets = [
            stack.enter_context(dpdk_target(switches(cores=3), plan, record=False)),
            ModelTarget(plan),
        ]
        for target in targets:
            target.repeat(requests, 3, 1000)
            target.finish()
        assert vars(targets[0].statistics()) == vars(targets[1].statistics())
