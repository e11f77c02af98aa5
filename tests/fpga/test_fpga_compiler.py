"""The back end's logic, its subset, and the sizes file."""

import json
import operator
import random
import re
import shutil
import subprocess

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from p4chain.base.errors import InputError
from p4chain.config.hardware import HardwareSizes
from p4chain_fpga.backend.cofactors import Cofactor
from p4chain_fpga.backend.design import Design
from p4chain_fpga.backend.graph import Graph, constant
from p4chain_fpga.backend.program import Program
from p4chain_fpga.boards import CORE
from p4chain_fpga.driver.entries import Match
from p4chain_fpga.driver.exact import ExactTable
from tests import compile_p4
from tests.support.fpga import build_of, design_of
from tests.support.shared import p4chain, program

WIDTH = 6
MASK = 2**WIDTH - 1
MEANINGS = {"and": operator.and_, "or": operator.or_, "xor": operator.xor, "not": operator.invert}
MEANINGS |= {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "eq": operator.eq,
    "lt": operator.lt,
}
# How to build each operation, and what it means.
OPERATIONS = [
    (lambda g, a, b: g.and_(a, b), lambda a, b: a & b),
    (lambda g, a, b: g.or_(a, g.invert(b)), lambda a, b: a | ~b),
    (lambda g, a, b: g.xor(a, b), lambda a, b: a ^ b),
    (lambda g, a, b: g.add(a, b, WIDTH), lambda a, b: a + b),
    (lambda g, a, b: g.subtract(a, b, WIDTH), lambda a, b: a - b),
    (lambda g, a, b: g.multiply(a, b, WIDTH), lambda a, b: a * b),
    (lambda g, a, b: (g.equal(a, b), *a[1:]), lambda a, b: a & ~1 | (a == b)),
    (lambda g, a, b: (g.less(a, b), *b[1:]), lambda a, b: b & ~1 | (a < b)),
    (lambda g, a, b: g.mux(a[2], a, b), lambda a, b: a if a & 4 else b),
    (lambda g, a, b: g.shift_up(a, b[:3], WIDTH), lambda a, b: a << (b & 7)),
    (lambda g, a, b: g.shift_down(a, b[:2], WIDTH, unit=2), lambda a, b: a >> 2 * (b & 3)),
]
trees = st.recursive(
    st.sampled_from("xy") | st.integers(0, MASK),
    lambda inner: st.tuples(st.sampled_from(OPERATIONS), inner, inner),
    max_leaves=8,
)


def simulated(graph, bits, inputs):
    known = {0: 0, 1: 1}

    def number(bits):
        return sum(known[bit] << place for place, bit in enumerate(bits))

    for node in graph.nodes:
        args = list(map(number, node.args))
        if node.op == "input":
            value = inputs[node.subject]
        else:
            value = args[not known[node.subject]] if node.op == "mux" else MEANINGS[node.op](*args)
        known.update({bit: value >> place & 1 for place, bit in enumerate(node.bits)})
    return number(bits)


@settings(max_examples=1000)
@given(trees, st.integers(0, MASK), st.integers(0, MASK))
def test_folding_keeps_the_meaning(tree, x, y):
    graph, values = Graph(), {"x": x, "y": y}
    inputs = {name: graph.input(name, WIDTH) for name in values}

    def built(tree):
        if not isinstance(tree, tuple):
            return inputs.get(tree) or constant(tree, WIDTH), values.get(tree, tree)
        (build, mean), (left, a), (right, b) = tree[0], built(tree[1]), built(tree[2])
        return build(graph, left, right), mean(a, b) & MASK

    bits, value = built(tree)
    assert simulated(graph, bits, values) == value
    given_x = Cofactor(graph, dict(zip(inputs["x"], constant(x, WIDTH), strict=True)))
    assert simulated(graph, given_x.of(bits), values) == value


def test_p4cs_output_for_the_small_programs_is_current():
    assert compile_p4.DIGESTS.read_text() == compile_p4.digests(), "run make p4"


def assert_refused_at_its_comment(path, *, has_line=True):
    result = p4chain("fpga", "build", f"--program={path}", f"--out={path.parent}/out")
    place = r"refused.p4:(\d+)" if has_line else f"({re.escape(str(path))})"
    found = re.match(f"error: {place}: the FPGA back end does not support (.*)", result.stderr)
    assert result.returncode == 2 and found, result.stderr
    lines = (compile_p4.FOLDER / "refused.p4").read_text().splitlines()
    lines = [lines[int(found[1]) - 1]] if has_line else lines
    assert found[2].removeprefix("the ") in [line.partition("// ")[2] for line in lines]


def test_a_second_index_into_a_register_is_refused_by_name_and_line(tmp_path):
    assert_refused_at_its_comment(tmp_path / shutil.copy(build_of("refused").binary, tmp_path))


@pytest.mark.long
@pytest.mark.parametrize("kind", range(1, 11))
def test_the_rest_of_v1model_is_refused_by_name_and_line(tmp_path, kind):
    command = [
        program("p4c-bm2-ss"),
        f"-DKIND={kind}",
        "refused.p4",
        "-o",
        tmp_path / "refused.json",
    ]
    subprocess.run(command, cwd=compile_p4.FOLDER, check=True)
    # p4c records no line for a header stack or a parser state.
    assert_refused_at_its_comment(tmp_path / "refused.json", has_line=kind > 2)


@pytest.mark.long
def test_damaged_json_gets_an_error_and_no_traceback():
    text, chance = build_of("tunnel").binary.read_text(), random.Random(0)
    keys, refused = list(re.finditer(r'"\w+" :', text)), 0
    for key in chance.sample(keys, 150):
        try:
            Design(
                Program(text[: key.start()] + '"x" :' + text[key.end() :], "x"),
                HardwareSizes(),
                CORE.shape,
            )
        except InputError:
            refused += 1
    assert refused > 30
    for text in ("", "[]", "[" * 100_000, '{"pipelines": 3}'):
        with pytest.raises(InputError, match="not p4c's JSON"):
            Program(text, "x")


def test_comments_and_paths_leave_the_digest_alone_and_sizes_do_not(tmp_path):
    text = build_of("router").binary.read_text()

    def digest(text, sizes=""):
        (tmp_path / "sizes.yaml").write_text(f"version: 1\n{sizes}")
        return Design(Program(text, "x"), HardwareSizes(tmp_path / "sizes.yaml"), CORE.shape).digest

    moved = json.dumps(json.loads(re.sub(r'"line" : \d+', '"line" : 1', text)) | {"program": "x"})
    assert digest(text) == digest(moved) != digest(text, "tables: {routes: 41}")


@pytest.mark.parametrize(
    ("sizes", "line", "message"),
    [
        ("tables:\n  rutes: 4", 2, "did you mean"),
        ("tables: {routes: 0}", 1, "not a valid value"),
        ("tables: {routes: 9000}", 0, "the limit is 8,192"),
        ("counters:\n  lost: 4", 2, "no counter 'lost'"),
        (
            "tables:\n  routes:\n    entries: 9\n    narrow: {entries: 9, fields: dst}",
            4,
            "count among the 9",
        ),
        (
            "tables:\n  routes: {entries: 9, narrow: {entries: 4, fields: dst/33}}",
            2,
            "dst has 32 bits",
        ),
        ("tables:\n  routes: {entries: 9, narrow: {entries: 4, fields: src}}", 2, "no key 'src'"),
        (
            "tables:\n  services: {entries: 9, narrow: {entries: 4, fields: x}}",
            2,
            "only exact keys",
        ),
        ("version: 2", 1, "reads version 1"),
        ("- 3", 1, "not a sizes file"),
    ],
)
def test_a_fault_in_the_sizes_file_is_placed(tmp_path, sizes, line, message):
    (tmp_path / "sizes.yaml").write_text(sizes)
    with pytest.raises(InputError) as caught:
        Design(
            Program.read(build_of("router").binary),
            HardwareSizes(tmp_path / "sizes.yaml"),
            CORE.shape,
        )
    assert message in str(caught.value) and caught.value.where.line == line


def test_a_sizes_file_need_not_name_what_routing_and_flow_entries_take(tmp_path):
    path = tmp_path / "sizes.yaml"
    path.write_text("tables: {classes: 8, routes: 6, ports: 4, src_roles: 2, dst_roles: 2}\n")
    path.write_text(path.read_text() + "counters: {class_counter: 64}")
    design = Design(Program.read(build_of("chain").binary), HardwareSizes(path), CORE.shape)
    assert (design.tables["next_hops"].size, design.counters["vlan_counter"]) == (6, 64)
    assert max(store.depth for store in design.stores) <= 4096


class Memories:
    """Stands in for the device, and checks after every command that no key has gone missing."""

    def __init__(self, ways):
        self.ways, self.rows, self.wanted, self.writes = ways, {}, set(), 0

    def write(self, way, slot, _, key):
        self.rows[way, slot] = key
        self.writes += 1
        assert all(any(self.rows.get((w, w.slot(k))) == k for w in self.ways) for k in self.wanted)


@pytest.mark.parametrize("step", [1, 256, 0x01010101])
def test_a_cuckoo_table_fills_far_beyond_its_size_and_hides_no_key_meanwhile(step):
    table = design_of("router").tables["Inward.neighbours"]
    memories, entries = Memories(table.ways), {}
    writer = ExactTable(memories, table)
    for key in (n * step % 2**32 for n in range(table.size * 3 // 2)):
        entries[Match(0, key, -1)] = 1
        writer.set(entries)
        memories.wanted.add(key)
    assert len(memories.rows) == len(entries) <= memories.writes
