"""The rules and flows that the benchmarks generate."""

from collections import Counter
from ipaddress import IPv4Address

import pytest

from bench import frames
from bench.flows import draw_flows, spread_over_hosts
from bench.large_rules import enlarged
from bench.rule_sets import generate
from bench.rules import ALL_PORTS, Firewall, read_classbench, rule_text, rules_as_ipv6
from bench.workload import Work, Workload

CLASSBENCH = """\
@10.1.0.0/16\t0.0.0.0/0\t0 : 65535\t80 : 81\t0x06/0xFF\t0x0000/0x0000
@10.0.0.0/8\t198.51.100.7/32\t1 : 1\t0 : 65535\t0x00/0x00\t0x0000/0x0000
@0.0.0.0/0\t0.0.0.0/0\t0 : 65535\t53 : 53\t0x11/0xFF\t0x0000/0x0000
@0.0.0.0/0\t0.0.0.0/0\t0 : 65535\t0 : 65535\t0x11/0xFF\t0x0000/0x0000
"""


def flow(source, port, destination_port, protocol=frames.TCP):
    ends = (IPv4Address(text).packed for text in (source, "198.51.100.7"))
    return frames.Flow(*ends, port, destination_port, protocol)


def test_a_classbench_file_takes_the_place_of_a_generated_set(tmp_path):
    (tmp_path / "acl1_1k").write_text(CLASSBENCH)
    assert Workload(Work(), tmp_path).rule_text.splitlines() == [
        "allow ip proto 6 and src net 10.1.0.0/16 and dst portrange 80-81",
        "allow ip and src net 10.0.0.0/8 and dst net 198.51.100.7/32 and src port 1",
        "allow ip proto 17 and dst port 53",
        "deny ip proto 17",
    ]
    for folder, complaint in ((tmp_path, "not a ClassBench file"), (None, "choose from acl1_1k")):
        with pytest.raises(SystemExit, match=complaint):
            _ = Workload(Work(rules="other"), folder).rules


def test_the_first_matching_rule_decides_and_none_denies():
    first, *others = read_classbench(CLASSBENCH)
    firewall = Firewall(rules := [first._replace(allows=False), *others])
    verdicts = {
        flow("10.0.255.255", 1, 80): True,
        flow("10.1.0.0", 1, 81): False,
        flow("10.1.0.0", 1, 82): True,
        flow("10.1.0.0", 1, 80, frames.UDP): True,
        flow("10.1.0.0", 2, 80, frames.UDP): False,
        flow("10.0.0.1", 2, 80): False,
    }
    assert {own: firewall.allows(own) for own in verdicts} == verdicts
    text = rules_as_ipv6(rule_text(rules))
    assert text.startswith("deny ip6 proto 6 and src net 2001:db8:a01::/48 and")


@pytest.mark.parametrize(
    ("name", "host_pairs", "open_ends", "any_protocol"),
    [("acl1_1k", 0.55, 0, 0.08), ("fw1_1k", 0.06, 0.55, 0.02), ("ipc1_1k", 0.18, 0.1, 0.34)],
)
def test_a_generated_set_has_its_shape(name, host_pairs, open_ends, any_protocol):
    rules = generate(name)
    assert rules == generate(name) != generate(name, seed=2)
    assert len({rule.spans for rule in rules}) == 1000
    shortest = [min(rule.src.prefixlen, rule.dst.prefixlen) for rule in rules]
    counts = [sum(n > 30 for n in shortest), shortest.count(0), sum(not r.protocol for r in rules)]
    shares = [host_pairs, open_ends, any_protocol]
    assert [count / 1000 for count in counts] == pytest.approx(shares, abs=0.05)
    assert any(1 < len(rule.dst_ports) < len(ALL_PORTS) for rule in rules)
    networks = {rule.dst for rule in rules}
    nested = [n for n in networks if n.prefixlen > 24 and n.supernet(new_prefix=24) in networks]
    assert len(nested) > 10


def test_flows_are_distinct_and_denied_only_on_request():
    allows = Firewall(rules := generate("fw1_1k")).allows
    allowed, mixed = draw_flows(rules, 2000), draw_flows(rules, 2000, with_denied=True)
    assert len(set(allowed)) == 2000 and all(map(allows, allowed))
    assert 1300 < sum(map(allows, mixed)) < 1700


def test_a_busy_hosts_further_flows_come_from_others():
    rules = read_classbench(CLASSBENCH)
    flows = [flow("10.0.0.1", port, 53, frames.UDP) for port in range(1, 5000)]
    spread = spread_over_hosts(flows, rules)
    assert Counter(own.src for own in spread).most_common(1) == [(flows[0].src, 4096)]
    assert [own[1:] for own in spread] == [own[1:] for own in flows]


def test_an_enlarged_set_keeps_its_shape():
    rules = enlarged(few := read_classbench(CLASSBENCH)[:3], 7)
    assert rules == enlarged(few, 7)
    assert [rule.src.prefixlen for rule in rules] == [16, 16, 16, 8, 8, 8, 0]
    assert all(rules[n].src.subnet_of(rules[n + 3].src) for n in range(3))
    with pytest.raises(ValueError, match="different rules"):
        enlarged(few[2:], 2)
