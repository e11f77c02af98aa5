"""The proof that replies reach their sessions holds for right plans, and fails for wrong ones."""

from dataclasses import replace

import pytest

from p4chain.base.errors import Failure
from p4chain.compiler import steering
from p4chain.compiler.plan import compile_plan
from p4chain.compiler.steering import INSIDE, POOL, SERVICE
from p4chain.compiler.steering_proof import prove_steering
from tests.support import random_chains
from tests.support.box import ROUTED, chain_file, config_of, wire
from tests.support.scenarios import seeds

BOTH = "nat: {address: 203.0.113.1, forward: ['tcp 203.0.113.1:25 > 10.0.0.6:25']}"


@pytest.mark.parametrize("seed", seeds(15, 600))
def test_it_holds_for_random_chains(seed):
    prove_steering(compile_plan(config_of(random_chains.chain_file(seed)), budget=60))


def test_it_fails_if_a_nat_with_a_forward_is_taken_to_translate_every_source():
    config = config_of(chain_file(ROUTED, "from: wan", [BOTH], ""))
    prove_steering(compile_plan(config))
    config.functions[0].translated_families = config.functions[0].portless_families
    with pytest.raises(Failure, match="replies from lan to wan could be dropped in the pipeline"):
        prove_steering(compile_plan(config))


@pytest.mark.parametrize(
    ("side", "role", "field"),
    [
        ("dst", POOL, "dst"),
        ("dst", INSIDE, "port"),
        ("src", SERVICE, "protocol"),
        ("src", SERVICE, "src_port"),
    ],
)
def test_it_fails_if_an_end_loses_its_role(side, role, field):
    plan = compile_plan(config_of(wire(BOTH)))
    prove_steering(plan)
    rules = plan.steering.roles[side]
    lost = [r for r in rules if r.role == role and field in r.expression.fields][-1]
    roles = plan.steering.roles | {side: [rule for rule in rules if rule is not lost]}
    with pytest.raises(Failure, match="another bucket"):
        prove_steering(replace(plan, steering=replace(plan.steering, roles=roles)))


def test_it_fails_if_both_directions_forget_protocols_without_ports():
    config = config_of(wire(BOTH))
    families, config.functions[0].portless_families = config.functions[0].portless_families, ()
    forgetful = steering.plan_steering(config, 0)
    config.functions[0].portless_families = families
    with pytest.raises(Failure, match="another bucket"):
        prove_steering(replace(compile_plan(config), steering=forgetful))
