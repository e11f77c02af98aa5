"""Flows for a rule set. The same arguments always give the same ones."""

from __future__ import annotations

import random
from collections import Counter
from collections.abc import Sequence

from bench.frames import TCP, UDP, Flow
from bench.rules import Firewall, Rule

_MOST_FLOWS_OF_A_HOST = 4096
_MOST_DRAWS = 4


def draw_flows(rules: Sequence[Rule], count: int, *, with_denied: bool = False) -> list[Flow]:
    """Each is a random point inside a random rule."""
    chance, firewall = random.Random(1), Firewall(rules)
    usable = [rule.spans for rule in rules if rule.protocol in (None, TCP, UDP)]
    flows: dict[Flow, None] = {}
    while len(flows) < count:
        *spans, protocols = chance.choice(usable)
        protocol = chance.choice([own for own in (TCP, UDP) if own in protocols])
        src, dst, src_port, dst_port = map(chance.choice, spans)
        flow = Flow(src.to_bytes(4), dst.to_bytes(4), src_port, dst_port, protocol)
        if src_port and dst_port and (with_denied or firewall.allows(flow)):
            flows[flow] = None
    return list(flows)


def spread_over_hosts(flows: Sequence[Flow], rules: Sequence[Rule]) -> list[Flow]:
    """A NAT keeps a host on one address, whose ports the busiest hosts would use up.

    So a host's further flows get random sources that the rules allow.
    """
    chance, firewall, opened = random.Random(0), Firewall(rules), Counter[bytes]()
    crowded = []
    for index, flow in enumerate(flows):
        opened[flow.src] += 1
        crowded += [index] * (opened[flow.src] > _MOST_FLOWS_OF_A_HOST)
    spread = list(flows)
    for _ in range(_MOST_DRAWS):
        for index in crowded:
            if firewall.allows(drawn := flows[index]._replace(src=chance.randbytes(4))):
                spread[index] = drawn
        crowded = [index for index in crowded if spread[index] is flows[index]]
    return spread
