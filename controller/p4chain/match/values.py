"""Sets of a field's values, as sorted tuples of closed intervals that do not touch."""

from __future__ import annotations

import operator
from collections.abc import Iterable, Iterator
from functools import lru_cache, reduce

Values = tuple[tuple[int, int], ...]


def between(first: int, last: int) -> Values:
    return ((first, last),) if first <= last else ()


def one_of(*numbers: int) -> Values:
    return merged((number, number) for number in numbers)


def merged(intervals: Iterable[tuple[int, int]]) -> Values:
    result: list[tuple[int, int]] = []
    for first, last in sorted(intervals):
        if result and first <= result[-1][1] + 1:
            result[-1] = (result[-1][0], max(last, result[-1][1]))
        else:
            result.append((first, last))
    return tuple(result)


@lru_cache(maxsize=1 << 12)
def intersection(left: Values, right: Values) -> Values:
    result = []
    i = j = 0
    while i < len(left) and j < len(right):
        first, last = max(left[i][0], right[j][0]), min(left[i][1], right[j][1])
        if first <= last:
            result.append((first, last))
        if left[i][1] < right[j][1]:
            i += 1
        else:
            j += 1
    return tuple(result)


def complement(values: Values, bits: int) -> Values:
    starts = [0, *(last + 1 for _, last in values)]
    ends = [*(first - 1 for first, _ in values), (1 << bits) - 1]
    return tuple((first, last) for first, last in zip(starts, ends, strict=True) if first <= last)


def includes(outer: Values, inner: Values) -> bool:
    return outer == inner or intersection(outer, inner) == inner


def holds(values: Values, number: int) -> bool:
    return any(first <= number <= last for first, last in values)


def prefixes(values: Values, bits: int) -> Iterator[tuple[int, int]]:
    """The fewest prefixes, as value and mask, that add up to `values`."""
    every_bit = (1 << bits) - 1
    for start, last in values:
        first = start
        while first <= last:
            aligned = first & -first or 1 << bits
            size = min(aligned, 1 << ((last - first + 1).bit_length() - 1))
            yield first, every_bit & ~(size - 1)
            first += size


def patterns(values: Values, bits: int) -> list[tuple[int, int]]:
    """Values and masks that add up to `values`. A test of a few flag bits takes just one."""
    found = set(prefixes(values, bits))
    if len(values) > 1:
        tested = reduce(operator.or_, (mask for _, mask in found))
        for bit in (1 << position for position in range(bits) if tested >> position & 1):
            for value, mask in [p for p in found if p[0] & bit and (p[0] ^ bit, p[1]) in found]:
                found -= {(value, mask), (value ^ bit, mask)}
                found.add((value ^ bit, mask ^ bit))
    return sorted(found)
