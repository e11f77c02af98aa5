"""The quick ways of the proof and of the overlap index give what the slow ones give."""

import itertools
import random

import pytest

from p4chain.compiler.block_index import BlockIndex
from p4chain.match import blocks, boxes, ternary, tree, values
from p4chain.match.fields import FIELD_BITS
from p4chain.match.overlaps import OverlapIndex
from p4chain.match.packet_sets import PacketSets

FIELDS = ("protocol", "dst_port", "src")


def some_values(chance, field, top_bits=3):
    """With few different ends, so that sets often touch, nest or are equal."""
    shift = FIELD_BITS[field] - top_bits
    ends = (sorted(chance.choices(range(1 << top_bits), k=2)) for _ in range(chance.randint(1, 2)))
    return values.merged((first << shift, (last + 1 << shift) - 1) for first, last in ends)


def some_tree(chance, depth=2):
    kind = chance.choice([tree.Test, tree.AllOf, tree.AllOf, tree.AnyOf, tree.Not])
    if kind is tree.Test or not depth:
        field = chance.choice(FIELDS)
        return tree.Test(field, some_values(chance, field))
    if kind is tree.Not:
        return tree.Not(some_tree(chance, depth - 1))
    return kind(tuple(some_tree(chance, depth - 1) for _ in range(chance.randint(0, 3))))


@pytest.mark.parametrize("max_blocks", [2, 32])
def test_blocks_give_what_diagrams_give(max_blocks):
    chance, sets = random.Random(max_blocks), PacketSets(max_blocks)
    diagrams, answers = sets.diagrams, set()
    for _ in range(400):
        trees = some_tree(chance), some_tree(chance)
        (a, b), (x, y) = map(sets.of_tree, trees), map(diagrams.of_tree, trees)
        for ours, theirs in ((a, x), (a & b, x & y), (a | b, x | y), (a - b, x & ~y)):
            assert (ours.diagram, bool(ours)) == (theirs, theirs.satisfiable()), trees
        assert (a <= b, a.equals(b)) == (x.imp(y).valid(), x == y), trees
        assert a.equals((a - b) | (a & b))
        answers.add((a <= b, a.equals(b)))
        known = {field: some_values(chance, field) for field in chance.sample(FIELDS, 2)}
        after = tuple(part.diagram for part in sets.after_rewrites(a, known))
        assert after == diagrams.after_rewrites(x, known), (trees, known)
    assert len(answers) == 3


def test_entries_become_the_same_set_either_way_even_if_they_are_wrong():
    chance, sets = random.Random(1), PacketSets()
    as_blocks = set()
    for _ in range(400):
        matches = list(ternary.matches(boxes.boxes_of(some_tree(chance))))
        if matches and chance.random() < 0.7:
            patterns = list(matches.pop(chance.randrange(len(matches))))
            if patterns and chance.random() < 0.7:
                field, value, mask = patterns.pop(chance.randrange(len(patterns)))
                bit = 1 << chance.randrange(FIELD_BITS[field])
                wrong = [
                    [],
                    [(field, value ^ bit, mask | bit)],
                    [(field, value & ~bit, mask ^ bit or mask)],
                ]
                matches.append((*patterns, *chance.choice(wrong)))
        packets = sets.of_matches(matches)
        assert packets.diagram == sets.diagrams.of_matches(matches), matches
        as_blocks.add(packets.blocks is not None)
    assert as_blocks == {True, False}


def test_different_trees_are_spelled_differently():
    chance = random.Random(2)
    trees = {some_tree(chance) for _ in range(1000)}
    assert len(set(map(tree.spelling, trees))) == len(trees)


def test_the_index_finds_exactly_the_sets_whose_bounds_overlap():
    chance = random.Random(3)

    def some_box():
        spans = {f: some_values(chance, f, min(FIELD_BITS[f], 12))[:1] for f in FIELDS}
        return {field: span for field, span in spans.items() if chance.random() < 0.8}

    sets = [[some_box()] * (chance.random() < 0.9) for _ in range(600)]
    index = OverlapIndex(sets)
    for before, _ in itertools.product([None, 0, 1, 64, 333], range(10)):
        box = some_box()
        expected = [n for n, own in enumerate(sets[:before]) if boxes.product(own, [box])]
        assert index.near([box], before) == expected
    assert OverlapIndex([]).near([{}]) == []
    assert OverlapIndex([[{}], []]).near([some_box()]) == [0]


def test_both_indexes_find_every_set_that_overlaps_and_few_others():
    chance = random.Random(4)

    def some_set():
        """Like `host A or B`, among neighbours at the low end of the field."""
        hosts = values.one_of(*chance.sample(range(3000), chance.randint(1, 2)))
        return [{side: hosts} for side in ("src", "dst")][: chance.randint(0, 2)]

    def as_blocks(region):
        return [block for box in region for block in blocks.of_tests(box.items())]

    sets = [some_set() for _ in range(1500)]
    compilers, proofs = OverlapIndex(sets), BlockIndex(map(as_blocks, sets))
    for _ in range(40):
        region = [boxes.point({side: chance.randrange(3000) for side in ("src", "dst")})]
        region += [{"src": values.one_of(0, chance.randrange(3000)), "dst": values.one_of(2999)}]
        expected = [n for n, own in enumerate(sets) if boxes.product(own, region)]
        assert compilers.near(region) == expected
        assert compilers.are_few_near(region, 2) == (len(expected) <= 2)
        found = list(proofs.near(as_blocks(region[:1])))
        assert found == sorted({*found}) and len(found) < len(sets) // 2
        assert {*expected} <= {*proofs.near(as_blocks(region))}
