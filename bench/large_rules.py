"""Firewalls larger than any of the rule sets, derived from one.

The set is repeated for as many sites as it takes. A site has the set's actions, ports and
protocols, and its addresses XORed with a random key, which keeps the prefixes' lengths and which
lie inside which. The sites' rules take turns, so that the general ones still come last. Sites
overlap where prefixes are short or wild.
"""

from __future__ import annotations

import itertools
import random
from collections.abc import Sequence
from ipaddress import IPv4Network

from bench.rules import Rule

_MOST_SITES = 1000


def enlarged(rules: Sequence[Rule], count: int, seed: int = 1) -> list[Rule]:
    """`count` different rules. The first site is the set itself."""
    chance = random.Random(seed)
    places = {rule: place for place, rule in enumerate(rules)}
    for _ in range(_MOST_SITES):
        if len(places) >= count:
            return sorted(itertools.islice(places, count), key=places.__getitem__)
        src_key, dst_key = chance.getrandbits(32), chance.getrandbits(32)
        for place, rule in enumerate(rules):
            moved = rule._replace(src=_moved(rule.src, src_key), dst=_moved(rule.dst, dst_key))
            places.setdefault(moved, place)
    raise ValueError(f"{_MOST_SITES} sites of this set do not give {count:,} different rules")


def _moved(network: IPv4Network, key: int) -> IPv4Network:
    return IPv4Network((int(network.network_address) ^ key, network.prefixlen), strict=False)
