"""The merge, its proof, and the report of rules that can never match."""

import dataclasses
import random
import statistics
from collections import Counter

import pytest

from p4chain.compiler.merge import RUN_TIME, TOO_MANY
from p4chain.compiler.plan import CORE, DROP, FORWARD
from p4chain.compiler.proof import ProofFailure, prove
from p4chain.compiler.session_block import lay_out
from p4chain.compiler.shadow import dead_rules
from p4chain.match.fields import blank_key
from p4chain.pipeline.hashing import session_hash
from tests.support.box import config_of, plan_of, routed, wire

RULES = "firewall: {stateful: false, rules: [deny tcp dst port 1500, allow tcp dst portrange 1000-2000, log deny udp]}"


def with_classes(plan, edit):
    classes = list(plan.classes)
    edit(classes, {c.cases[-1].text: n for n, c in enumerate(classes) if c.cases})
    return dataclasses.replace(plan, classes=tuple(classes))


def change(text, **fields):
    def edit(classes, position):
        old = classes[position[text]]
        classes[position[text]] = old._replace(**{name: make(old) for name, make in fields.items()})

    return edit


def swap(classes, position):
    first = position["deny tcp dst port 1500"]
    classes[first], classes[first + 1] = classes[first + 1], classes[first]


RANGE = "allow tcp dst portrange 1000-2000"


def without_2000(traffic):
    return tuple(match for match in traffic.matches if ("dst_port", 2000, 0xFFFF) not in match)


def with_2001(traffic):
    return tuple(
        tuple((f, v, 0xFFFE if v == 2000 else m) for f, v, m in match) for match in traffic.matches
    )


@pytest.mark.parametrize(
    ("edit", "witness"),
    [
        (change(RANGE, matches=without_2000), {"protocol": 6, "dst_port": 2000}),
        (change(RANGE, matches=with_2001), {"protocol": 6, "dst_port": 2001}),
        (change("deny tcp dst port 1500", verdict=lambda _: FORWARD), {"dst_port": 1500}),
        (change("log deny udp", verdict=lambda _: DROP), {"protocol": 17}),
        (
            lambda classes, position: classes.pop(position["deny tcp dst port 1500"]),
            {"dst_port": 1500},
        ),
        (swap, {"dst_port": 1500}),
        (lambda classes, _: classes.pop(), {}),
    ],
)
def test_the_proof_finds_a_wrong_table_and_shows_a_packet(edit, witness):
    with pytest.raises(ProofFailure, match="differs from the chains for") as caught:
        prove(with_classes(plan_of(wire(RULES)), edit))
    assert witness.items() <= caught.value.packet.items()


def test_the_proof_finds_any_one_wrong_bit_in_a_list_that_overflows_the_table(tmp_path):
    rule = "allow ip proto 6 and src net 10.{}.0.0/16 and dst portrange 1024-65535\n"
    (tmp_path / "rules").write_text("".join(map(rule.format, range(80))))
    plan = plan_of(wire(f"firewall: {{file: {tmp_path / 'rules'}}}"), budget=300)
    assert plan.classes[40].cases and any(c.leaf.undecided == TOO_MANY for c in plan.classes)
    first, *others = plan.classes[40].matches
    for place, (field, value, mask) in enumerate(first):
        lowest = mask & -mask
        for wrong in ((field, value ^ lowest, mask), (field, value, mask | lowest >> 1)):
            if wrong != first[place]:
                matches = ((*first[:place], wrong, *first[place + 1 :]), *others)
                edit = change(plan.classes[40].cases[-1].text, matches=lambda _, new=matches: new)
                with pytest.raises(ProofFailure):
                    prove(with_classes(plan, edit))


def test_the_proof_finds_a_rewrite_that_was_not_carried_back():
    forward = "nat: {forward: ['tcp 192.0.2.1:25 > 192.0.2.2:%d']}"
    right, wrong = (
        plan_of(wire(forward % port, "firewall: {rules: [allow dst port 25]}")) for port in (25, 26)
    )
    with pytest.raises(ProofFailure, match=r"> 192\.0\.2\.1:25"):
        prove(dataclasses.replace(right, classes=wrong.classes))


def ways(plan):
    return [
        (*(case.text for case in c.cases), c.leaf.undecided or c.verdict)
        for c in plan.classes
        if c.service_path.chain
    ]


def test_impossible_paths_get_no_class():
    first, second = (
        "firewall: {stateful: false, rules: [allow tcp]}",
        "firewall: {stateful: false, rules: [allow udp, allow ip]}",
    )
    assert ways(plan_of(wire(first, second))) == [
        ("allow tcp", "allow ip", FORWARD),
        ("allow tcp", "default deny", DROP),
        ("default deny", DROP),
    ]


def test_only_a_rule_that_tells_backends_apart_is_left_to_the_cores():
    balance = "balance: {service: 'tcp 203.0.113.10:80', backends: [192.168.1.10, 192.168.1.11]}"
    for rule, outcome in (
        ("allow to dmz and dst net 192.168.1.0/24", CORE),
        ("allow dst host 192.168.1.10", RUN_TIME),
    ):
        plan = plan_of(routed(balance, f"firewall: {{rules: [{rule}]}}"))
        assert next(way for way in ways(plan) if way[0].startswith("balance"))[-1] == outcome


def test_two_long_lists_stay_within_the_budget(tmp_path):
    for side in ("src", "dst"):
        (tmp_path / side).write_text(
            "".join(f"allow ip {side} host 10.0.{n}.1\n" for n in range(200))
        )
    plan = plan_of(
        wire(*(f"firewall: {{file: {tmp_path / side}}}" for side in ("src", "dst"))), budget=3000
    )
    assert 2500 < plan.entry_count <= 3000
    assert {way[-1] for way in ways(plan)} == {CORE, DROP, TOO_MANY}


def crossed(first, second):
    return plan_of(wire(*(f"firewall: {{rules: {rules}}}" for rules in (first, second))))


def test_lists_too_long_to_cross_are_still_merged_where_few_rules_meet():
    wide = [f"allow ip src host 10.0.{n}.1" for n in range(250)]
    narrow = [f"allow ip dst host 10.1.{n}.1" for n in range(250)]
    ends = {way[0]: way[-1] for way in ways(crossed([*wide, *narrow[:5], "allow ip"], narrow))}
    assert {ends[rule] for rule in wide} == {TOO_MANY}
    assert {ends[rule] for rule in narrow[:5]} == {CORE} and ends["allow ip"] == DROP


def test_the_proof_misses_no_class_that_is_left_out_of_a_second_list():
    plan = crossed(
        [f"allow ip net 10.{n}.0.0/16" for n in range(6)],
        [f"allow ip dst net 10.{n}.{n}.0/24" for n in range(6)],
    )
    for place, traffic in enumerate(plan.classes):
        # An earlier rule of the first list takes all that goes to its network.
        if len(traffic.cases) == 2 and traffic.leaf.path[1] <= traffic.leaf.path[2]:
            with pytest.raises(ProofFailure):
                prove(with_classes(plan, lambda classes, _, place=place: classes.pop(place)))


def test_the_session_block_holds_only_what_is_needed():
    def size(*functions):
        return lay_out(config_of(wire(*functions)).functions).size

    assert size("firewall", "count: {per: source}") == 0
    assert size("firewall", "nat: {address: 192.0.2.1}", "count: {per: session}") == 20


@pytest.mark.parametrize(
    ("rules", "expected"),
    [
        (["allow tcp", "deny tcp port 22", "deny port 22"], {1: [0]}),
        (
            [
                "allow src net 10.0.0.0/9",
                "deny udp",
                "allow src net 10.128.0.0/9",
                "deny ip src net 10.0.0.0/8",
            ],
            {3: [0, 2]},
        ),
        (["allow dst portrange 0-79", "allow dst portrange 81-65535", "deny tcp"], {}),
        (["allow ip", "allow ip6", "deny udp"], {2: [0, 1]}),
        (
            ["allow tcp and udp", "allow from wan", "allow to lan", "allow to wan"],
            {0: [], 1: [], 2: []},
        ),
    ],
)
def test_rules_that_can_never_match_are_found(rules, expected):
    plan = plan_of(wire(f"firewall: {{rules: {rules}}}"))
    found = {
        rules.index(dead.case.text): [rules.index(c.text) for c in dead.hidden_by]
        for dead in dead_rules(plan)
    }
    assert {
        rule: [n for n in hiders if "udp" not in rules[n]] for rule, hiders in found.items()
    } == expected


@pytest.mark.parametrize(
    ("field", "shift"),
    [("src", 96), ("src", 120), ("src", 64), ("dst", 0), ("dst", 56), ("src_port", 0)],
)
def test_the_hash_is_symmetric_and_spreads_neighbouring_flows(field, shift):
    steering, chance = plan_of(wire("firewall")).steering, random.Random(1)
    base = blank_key() | {
        "family": 2,
        "src_port": 40000,
        "dst_port": 80,
        "dst": chance.getrandbits(128),
    }
    count = 256 if shift == 120 else 16384
    keys = [base | {field: base[field] ^ n << shift} for n in range(count)]
    for cells in (
        Counter(map(steering.bucket, keys)),
        Counter(session_hash(key, 0) % 256 for key in keys),
    ):
        # For a random spread, the variance equals the mean.
        assert statistics.pvariance([cells[n] for n in range(256)]) < 1.4 * count / 256
    mirrored = base | {"src": base["dst"], "dst": base["src"], "src_port": 80, "dst_port": 40000}
    assert (session_hash(mirrored, 5), steering.bucket(mirrored)) == (
        session_hash(base, 5),
        steering.bucket(base),
    )
