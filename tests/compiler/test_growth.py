"""Ten times as many rules, chains, routes or forwards cost about ten times as much."""

import cProfile
import itertools
import json
import pstats
import random
import time
from ipaddress import IPv4Address

import pytest

from p4chain.cli.check import check
from p4chain.compiler.entries import entries_of
from p4chain.compiler.fit import fitted_plan, nominal_wiring
from p4chain.compiler.proof import prove
from p4chain.compiler.verdict_diff import differences
from p4chain.compiler.worker_plan import common_plan
from p4chain.config.loader import load_config
from p4chain.config.target import describe_target
from p4chain.p4rt.encoding import Encoder
from p4chain.service.changes import MAX_EXAMPLES
from tests.support.box import plan_of, wire

NAT = {"nat": {"address": "203.0.113.1", "match": "from lan"}}


def hosts(count, seed=0):
    """Each in a /24 of its own."""
    chosen = random.Random(seed).sample(range(11 << 16, 100 << 16), count)
    return [IPv4Address(number << 8) for number in chosen]


def firewall(form, items, default="allow"):
    return {"firewall": {"rules": [form.format(item) for item in items], "default": default}}


def ports(count):
    return random.Random(0).sample(range(1, 65536), count)


def forwards(count):
    listed = [f"tcp 203.0.113.1:{1000 + n} > 10.0.0.2:{2000 + n}" for n in range(count)]
    return {"nat": {"address": "203.0.113.1", "forward": listed}}


def chain(*functions, **options):
    return {"from": ["lan", "wan"], "functions": list(functions)} | options


def either_way(count, seed):
    rules = zip(itertools.cycle(("allow", "deny")), hosts(count, seed), ports(count))
    return firewall("{0[0]} tcp and net {0[1]}/24 and dst port {0[2]}", rules)


# Each gives the chains of a file of about that many lines.
SHAPES = {
    "hosts": lambda n: [chain(firewall("deny host {}", hosts(n)))],
    "hosts of one IPv6 network": lambda n: [chain(firewall("deny host 2001:db8::{:x}", ports(n)))],
    "networks after a NAT": lambda n: [chain(NAT, firewall("deny net {}/24", hosts(n)))],
    "ports": lambda n: [chain(firewall("deny port {}", ports(n)), NAT)],
    "four firewalls": lambda n: [chain(*(either_way(n // 4, seed) for seed in range(4)))],
    "two lists that multiply": lambda n: [
        chain(
            firewall("allow src host {}", hosts(n // 2), "deny"),
            firewall("deny dst port {}", ports(n // 2)),
        )
    ],
    "forwards before a block list": lambda n: [
        chain(forwards(n // 10), firewall("deny host {}", hosts(n)))
    ],
    "a rule for each forward": lambda n: [
        chain(forwards(n // 10), firewall("allow dst port {}", range(2000, 2000 + n // 10), "deny"))
    ],
    "chains": lambda n: [
        chain(firewall("deny port {}", ports(10)), match=f"net {host}/24")
        for host in hosts(n // 40)
    ],
    "routes": lambda n: [chain(firewall("deny {}", ["not reverse-path"]), NAT)],
}


def work(shape, size, folder, measure):
    """Of a check, and of a change by one rule with its difference."""
    routes = {f"{host}/24": "10.0.0.2" for host in hosts(size * 2 // 5) if shape == "routes"}
    lan = {"address": "10.0.0.1/24", "routes": routes}
    document = {"version": 1, "ports": {"lan": lan, "wan": {"address": "203.0.113.1/24"}}}
    document["chains"] = SHAPES[shape](size)
    (folder / "old.yaml").write_text(json.dumps(document))
    functions = document["chains"][0]["functions"]
    rules = next(own["firewall"]["rules"] for own in functions if "firewall" in own)
    rules.insert(len(rules) // 2, "reject udp dst port 7")
    (folder / "new.yaml").write_text(json.dumps(document))
    target = describe_target()
    old = fitted_plan(load_config(folder / "old.yaml"), target, 0)
    new = fitted_plan(load_config(folder / "new.yaml"), target, 0, old)

    def apply():
        prove(plan := fitted_plan(load_config(folder / "new.yaml"), target, 0, old))
        Encoder(target.build.p4info).encode_all(entries_of(plan, nominal_wiring(target)))
        common_plan(plan)

    def diff():
        assert list(itertools.islice(differences(old, new, lambda: False), MAX_EXAMPLES))

    jobs = {"check": lambda: check(folder / "old.yaml", target, None), "apply": apply, "diff": diff}
    return {name: measure(job) for name, job in jobs.items()}


def calls(job):
    with cProfile.Profile() as profile:
        job()
    return pstats.Stats(profile).total_calls


def cpu_seconds(job):
    start = time.process_time()
    job()
    return time.process_time() - start


@pytest.mark.parametrize("shape", ["hosts of one IPv6 network", "two lists that multiply"])
def test_five_times_the_rules_take_five_times_the_calls(tmp_path, shape):
    small, large = (work(shape, size, tmp_path, calls) for size in (100, 500))
    assert all(large[job] < 7 * small[job] for job in small), (small, large)


@pytest.mark.long
@pytest.mark.parametrize("shape", SHAPES)
def test_ten_times_the_input_takes_about_ten_times_the_cpu(tmp_path, shape):
    small, large = (work(shape, size, tmp_path, cpu_seconds) for size in (1000, 10_000))
    assert all(large[job] < 30 * small[job] for job in small), (small, large)


def test_a_host_added_to_a_long_list_is_told_before_the_list_is_searched():
    listed = hosts(301)
    old = plan_of(wire(json.dumps(firewall("deny host {}", listed[:-1]))))
    new = plan_of(wire(json.dumps(firewall("deny host {}", listed))), previous=old)
    steps = itertools.count()
    first = next(differences(old, new, lambda: next(steps) > 20))
    assert (
        first.after.rule == f"deny host {listed[-1]}"
        and first.before.outcome != first.after.outcome
    )
