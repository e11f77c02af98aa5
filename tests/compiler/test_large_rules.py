"""A firewall of 100,000 rules is proved and loaded, and each packet then meets the right rule."""

import contextlib
import dataclasses
import random
from collections import Counter

import numpy as np
import pytest

from bench import frames
from bench.large_rules import enlarged
from bench.rule_sets import generate
from bench.rules import rule_text
from p4chain.compiler.proof import ProofFailure, prove
from p4chain.pipeline.traffic import Frame, Kind
from tests.support.box import START, wire
from tests.support.changes import ChangingBox

RULES, PACKETS = 100_000, 4000


@pytest.fixture
def make_box(switches):
    with contextlib.ExitStack() as stack:
        yield lambda text: stack.enter_context(ChangingBox(text, switches(cores=2)))


def points_at(spans, chance):
    """Inside rules, on their edges, and just beyond."""
    usable = [rule for rule in spans if any(rule[4][0] <= p <= rule[4][1] for p in (6, 17))]
    for *ends, (low, high) in chance.sample(usable, PACKETS):
        point = [chance.choice([a, b, chance.randint(a, b)]) for a, b in ends]
        field = chance.randrange(4)
        point[field] += chance.choice([-1, 0, 0, 1])
        point[field] %= 1 << (32 if field < 2 else 16)
        yield (*point, chance.choice([p for p in (6, 17) if low <= p <= high]))


@pytest.mark.long
@pytest.mark.parametrize(("name", "overflows"), [("fw1_10k", True), ("acl1_10k", False)])
def test_packets_meet_the_right_one_of_100_000_rules(make_box, tmp_path, name, overflows):
    rules = enlarged(generate(name), RULES)
    (tmp_path / "rules").write_text(rule_text(rules))
    box = make_box(wire(f"firewall: {{file: {tmp_path / 'rules'}, stateful: false}}"))
    plan = box.reconciler.plan

    spans = [[(span[0], span[-1]) for span in rule.spans] for rule in rules]
    points = list(points_at(spans, random.Random(1)))
    firsts, lasts = np.ascontiguousarray(np.array(spans, np.uint32).T)
    met = []
    for point in np.array(points, np.uint32)[:, :, None]:
        fits = ((firsts <= point) & (point <= lasts)).all(axis=0)
        met.append(int(fits.argmax()) if fits.any() else RULES)
    assert len(set(met)) > PACKETS // 2

    flows = [frames.Flow(src.to_bytes(4), dst.to_bytes(4), *rest) for src, dst, *rest in points]
    events = box.process([Frame(START, 0, frames.build(flow, bytes(18))) for flow in flows])
    fates = {e.cause: "sent" if e.kind == Kind.SENT else e.case for e in events}
    assert fates == {n: "sent" if r < RULES and rules[r].allows else r for n, r in enumerate(met)}
    statistics = box.statistics
    assert {case: t.packets for (_, case), t in statistics.cases.items()} == Counter(met)
    assert (0 < statistics.to_cores < PACKETS // 2) if overflows else statistics.to_cores == 0

    # The proof is the whole one at this size too.
    classes = list(plan.classes)
    (*same, (field, value, mask)), *others = classes[50_000].matches
    wrong = (*same, (field, value ^ mask & -mask, mask))
    classes[50_000] = classes[50_000]._replace(matches=(wrong, *others))
    with pytest.raises(ProofFailure):
        prove(dataclasses.replace(plan, classes=tuple(classes)))
