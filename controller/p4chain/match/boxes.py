"""Sets of packets as unions of boxes. A box gives each field that it names a set of values."""

from __future__ import annotations

from collections.abc import Container, Iterable, Sequence

from p4chain.base.errors import InputError
from p4chain.match import values
from p4chain.match.fields import FIELD_BITS, Key
from p4chain.match.tree import AllOf, Not, Test, Tree
from p4chain.match.values import Values

Box = dict[str, Values]

MAX_BOXES = 1024
WHOLE_FIELD = {field: values.between(0, (1 << bits) - 1) for field, bits in FIELD_BITS.items()}


def point(key: Key) -> Box:
    return {field: ((value, value),) for field, value in key.items()}


def without(box: Box, fields: Container[str]) -> Box:
    return {field: wanted for field, wanted in box.items() if field not in fields}


def intersection(left: Box, right: Box) -> Box | None:
    result = dict(left)
    for field, wanted in right.items():
        have = result.get(field)
        common = wanted if have is None or have == wanted else values.intersection(have, wanted)
        if not common:
            return None
        result[field] = common
    return result


def includes(outer: Box, inner: Box) -> bool:
    if not outer.keys() <= inner.keys():
        return False
    return all(values.includes(allowed, inner[field]) for field, allowed in outer.items())


def product(left: Sequence[Box], right: Sequence[Box]) -> list[Box]:
    return [both for a in left for b in right if (both := intersection(a, b)) is not None]


def boxes_of(tree: Tree, negated: bool = False) -> list[Box]:
    """Boxes, which may overlap, that together hold the packets that `tree` matches."""
    if isinstance(tree, Not):
        return boxes_of(tree.part, not negated)
    if isinstance(tree, Test):
        wanted = values.complement(tree.values, FIELD_BITS[tree.field]) if negated else tree.values
        if wanted == WHOLE_FIELD[tree.field]:
            return [{}]
        return [{tree.field: wanted}] if wanted else []
    if isinstance(tree, AllOf) == negated:
        return simplified(box for part in tree.parts for box in boxes_of(part, negated))
    result: list[Box] = [{}]
    for part in tree.parts:
        if isinstance(part, Test) and len(result) == 1 and not negated:
            result = result if _narrow(result[0], part.field, part.values) else []
            continue
        factor = boxes_of(part, negated)
        if len(result) * len(factor) > 16 * MAX_BOXES:
            raise _too_complex()
        result = product(result, factor)
        if len(result) > 1:
            result = simplified(result)
    return result


def _narrow(box: Box, field: str, wanted: Values) -> bool:
    """In place. Gives whether anything is left."""
    have = box.get(field)
    common = wanted if have is None or have == wanted else values.intersection(have, wanted)
    if common != WHOLE_FIELD[field]:
        box[field] = common
    return bool(common)


def simplified(boxes: Iterable[Box]) -> list[Box]:
    """Joins boxes that differ in one field and drops those that lie inside another."""
    result = list(boxes)
    for field in sorted({field for box in result for field in box}):
        alike: dict[frozenset[tuple[str, Values]], list[tuple[int, int]]] = {}
        for box in result:
            rest = frozenset(item for item in box.items() if item[0] != field)
            alike.setdefault(rest, []).extend(box.get(field, WHOLE_FIELD[field]))
        result = []
        for rest, intervals in alike.items():
            joined = values.merged(intervals)
            own = {} if joined == WHOLE_FIELD[field] else {field: joined}
            result.append(dict(sorted(rest)) | own)
    if len(result) > MAX_BOXES:
        raise _too_complex()
    kept: list[Box] = []
    for box in result:
        if not any(includes(other, box) for other in kept):
            kept = [other for other in kept if not includes(box, other)] + [box]
    return kept


def _too_complex() -> InputError:
    return InputError(
        f"the expression has more than {MAX_BOXES} separate cases", "split it into several rules"
    )
