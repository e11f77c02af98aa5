"""Translates any p4c-dpdk spec into C++ that works on bursts, and builds it.

The program is cut at each large table. A stage is a loop that runs every packet up to the next
cut, where it leaves its key and the variables that are still needed; the table is then searched
for all of them at once. Small tables are searched in line. Before all that, a burst tries the
straight paths.
"""

from __future__ import annotations

import dataclasses
import functools
import hashlib
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from p4chain.base.errors import Failure, InputError
from p4chain.base.layout import SDK
from p4chain_codegen.flow_graph import FlowGraph, emitted_headers
from p4chain_codegen.spec import Spec, Table, parse_spec
from p4chain_codegen.statements import Statement, Statements
from p4chain_codegen.straight import StraightPaths
from p4chain_codegen.table_layout import BURST_TABLE_SIZE, direct_bits, tuned_layout

PACKAGE = Path(__file__).parent
ABI_HEADER = SDK / "program_abi.hpp"
PREBUILT = PACKAGE / "programs"
# Every buffer has this much room after a frame's start, and this much before it.
MAX_PARSED_BYTES = 2000
MAX_ADDED_BYTES = 100

# Once so many more of a burst have turned off the straight paths than not, the rest do not try.
_MOST_IN_VAIN = 2

_MODULES = ("flow_graph", "spec", "statements", "straight", "table_layout", "translate")
_PARAMETERS = "const ProgramContext& context, Packet* packets, uint32_t count"
_FLAGS = ("-std=c++20", "-O2", "-fPIC", "-shared", "-fno-exceptions", "-fno-tree-vectorize")


def check_sizes(spec: Spec) -> None:
    """Neither engine checks a length while it parses, so the buffers must have room for all."""
    steps = spec.steps()
    unsent = spec.headers.keys() - {s.operands[0][2:] for s in steps if s.operation == "emit"}
    for operations, most, free in (
        (("extract", "lookahead"), MAX_PARSED_BYTES, set[str]()),
        (("validate",), MAX_ADDED_BYTES, unsent),
    ):
        headers = {step.operands[0][2:] for step in steps if step.operation in operations} - free
        if (size := sum(spec.size_of(spec.headers[name]) for name in headers)) > most:
            raise InputError(
                f"the program can {operations[0]} {size} bytes of headers; the limit is {most}",
                "change the P4 source",
            )


def _is_large(table: Table) -> bool:
    """p4c gives even a table without a key its default size."""
    return bool(table.keys) and table.size > BURST_TABLE_SIZE


def translate(spec: Spec) -> str:
    return "\n".join(_Translation(spec).lines()) + "\n"


class _Translation:
    def __init__(self, spec: Spec) -> None:
        emitted_headers(spec)
        self._spec = spec
        self._graph = graph = FlowGraph(spec.program)
        self._statements = Statements(spec, graph)
        self._keys: dict[int, Statement] = {}
        self._may_write: dict[int, set[str]] = {}
        self._bodies = [self._body(number) for number in range(len(spec.program))]
        reads = [b.reads | self._keys.get(n, b).reads for n, b in enumerate(self._bodies)]
        self._live = graph.live_after(reads, [body.writes for body in self._bodies])
        self._changes = [
            b.writes | self._may_write.get(n, set()) for n, b in enumerate(self._bodies)
        ]
        self._variables = sorted(self._statements.variables | {"hit", "action"})
        self._constants = graph.constants_before(
            dict.fromkeys(self._variables, "0"), self._changes, [b.constants for b in self._bodies]
        )
        self._cuts = [
            n
            for n in graph.order
            if n in self._keys and n in self._constants and _is_large(self._table(n))
        ]
        in_line = (number for number in self._keys if not _is_large(self._table(number)))
        lookups = {number: functools.partial(self._find, number) for number in in_line}
        self._straight = StraightPaths(spec, graph, self._live, lookups)

    def _table(self, number: int) -> Table:
        step = self._spec.program[number]
        if step.operands[0] not in self._spec.tables:
            raise step.refusal("there is no such table")
        return self._spec.tables[step.operands[0]]

    def _body(self, number: int) -> Statement:
        step = self._spec.program[number]
        if step.operation != "table":
            target = self._graph.target(step) if step.operation.startswith("jmp") else number
            return self._statements.translate(step, f"step{target}")
        table = self._table(number)
        try:
            self._keys[number] = self._statements.key(table)
        except ValueError:
            raise step.refusal("a key field is wider than 64 bits") from None
        # The first word of an entry is its action, doubled, plus 1 for a hit.
        body = Statement("hit = entry[0] & 1U; action = entry[0] >> 1U; switch (action) {\n")
        body.writes = {"hit", "action"}
        for action in table.actions:
            body.text += f"case {list(self._spec.actions).index(action)}:\n"
            graph = FlowGraph(self._spec.actions[action].body)
            for position, inner in enumerate(graph.code):
                is_jump = inner.operation.startswith("jmp")
                label = (
                    f"step{number}_{action}_{graph.target(inner)}" if is_jump else f"done{number}"
                )
                statement = self._statements.translate(inner, label, action)
                body.text += f"step{number}_{action}_{position}: {statement.text}\n"
                body.reads |= statement.reads
                self._may_write.setdefault(number, set()).update(statement.writes)
        body.text += f"default: __builtin_unreachable();\n}} done{number}:;"
        return body

    def _saved(self, cut: int) -> list[str]:
        needed = (self._live[cut] - self._bodies[cut].writes) | self._bodies[cut].reads
        return sorted(needed - self._constants[cut].keys())

    def _shape(self, number: int) -> tuple[int, int]:
        """The table's number and the words in its key."""
        table = self._table(number)
        return list(self._spec.tables).index(table.name), tuned_layout(
            self._spec, table
        ).key.size // 8

    def lines(self) -> Iterator[str]:
        yield f'#include "{ABI_HEADER.name}"'
        yield "using namespace p4chain;"
        yield '[[gnu::flatten, gnu::target_clones("arch=x86-64-v3", "default")]]'
        yield f"static void run({_PARAMETERS}) {{"
        yield from self._stages()
        yield "}"
        yield f'extern "C" void p4chain_run({_PARAMETERS}) {{ run(context, packets, count); }}'

    def _stages(self) -> Iterator[str]:
        for cut in self._cuts:
            fields = "".join(f"uint64_t {name}; " for name in self._saved(cut))
            yield f"struct {{ Packet* packet; {fields}}} saved{cut}[MAX_BURST];"
            yield f"uint64_t keys{cut}[MAX_BURST * {self._shape(cut)[1]}]; size_t waiting{cut} = 0;"
        if self._straight:
            yield from self._straight_stage()
        yield from self._stage(None)
        for cut in self._cuts:
            table = f"context.tables[{self._shape(cut)[0]}]"
            yield f"const uint64_t* found{cut}[MAX_BURST];"
            yield f"{table}.search({table}, keys{cut}, waiting{cut}, found{cut});"
            yield from self._stage(cut)

    def _straight_stage(self) -> Iterator[str]:
        yield "Packet* others[MAX_BURST]; uint32_t turned = 0;"
        yield "[&] { const Packet* const end = packets + count;"
        yield "for (Packet* next = packets; next < end; ++next) {"
        yield "Packet& packet = *next; uint8_t* const data = packet.data;"
        yield from self._straight.lines()
        yield "turn_off: __attribute__((cold)); others[turned++] = &packet;"
        yield f"if (2 * turned > next - packets + {_MOST_IN_VAIN})"
        yield "while (next + 1 < end) others[turned++] = ++next;"
        yield "} }(); if (turned == 0) return;"

    def _stage(self, cut: int | None) -> Iterator[str]:
        """The loop from the start of the program, or from a cut."""
        first = ("turned", "*others[i]") if self._straight else ("count", "packets[i]")
        count, packet = first if cut is None else (f"waiting{cut}", f"*saved{cut}[i].packet")
        start = 0 if cut is None else cut + 1
        steps = self._graph.reachable(start, lambda n: n in self._cuts)
        changed = set().union(*(self._changes[n] for n in (*steps, cut or 0)))
        saved = [] if cut is None else self._saved(cut)
        # A lambda, because each stage needs the labels to itself.
        yield f"[&] {{ for (uint32_t i = 0; i < {count}; ++i) {{"
        yield f"Packet& packet = {packet}; uint8_t* const data = packet.data;"
        yield "const uint64_t* entry;"
        for name in self._variables:
            if name in saved:
                # A reference is loaded where it is used; a copy would be loaded now and spilled.
                yield f"uint64_t{'' if name in changed else '&'} {name} = saved{cut}[i].{name};"
            else:
                yield f"uint64_t {name} = {self._constants[cut or 0].get(name, 0)}U;"
        if cut is not None:
            yield f"entry = found{cut}[i]; {self._bodies[cut].text}"
        yield f"goto step{start};"
        for number in steps:
            text = self._lookup(number) if number in self._keys else self._bodies[number].text
            yield f"step{number}: {text};  // {self._spec.program[number].operation}"
        yield "} }();"

    def _lookup(self, number: int) -> str:
        if number not in self._cuts:
            return f"{self._find(number, self._statements)} {self._bodies[number].text}"
        words, saved = self._shape(number)[1], ", ".join(["&packet", *self._saved(number)])
        key = " ".join(
            f"keys{number}[waiting{number} * {words} + {n}] = {part};"
            for n, part in enumerate(self._keys[number].text.splitlines())
        )
        return f"{{ {key} saved{number}[waiting{number}++] = {{{saved}}}; continue; }}"

    def _find(self, number: int, statements: Statements) -> str:
        table, words = self._shape(number)
        parts = statements.key(self._table(number)).text.splitlines()
        key = f"const uint64_t key[] = {{{', '.join(parts)}}};"
        is_direct = direct_bits(self._spec, self._table(number))
        parameters = max(len(self._spec.parameters(name)) for name in self._table(number).actions)
        find = f"find_directly<{1 + parameters}>" if is_direct else f"find<{words}>"
        return f"{{ {key} entry = {find}(context.tables[{table}], key); }}"


def _library_name(spec: Spec) -> str:
    """From all that the library is made of, since to translate takes a while."""
    sources = (path.read_text() for path in (ABI_HEADER, *(PACKAGE / f"{n}.py" for n in _MODULES)))
    tables = [(t.name, t.keys, t.actions, _is_large(t)) for t in spec.tables.values()]
    program = repr((dataclasses.replace(spec, tables={}), tables))
    return hashlib.sha256("\0".join((program, *sources)).encode()).hexdigest()[:24] + ".so"


def _compile(source: str, library: Path) -> None:
    library.parent.mkdir(parents=True, exist_ok=True)
    compiler = os.environ.get("CXX", "c++")
    with tempfile.TemporaryDirectory(dir=library.parent) as folder:
        output = Path(folder) / library.name
        command = [compiler, *_FLAGS, f"-I{SDK}", "-x", "c++", "-", "-o", str(output)]
        try:
            subprocess.run(command, input=source, text=True, check=True, capture_output=True)
        except FileNotFoundError:
            raise Failure(f"{compiler} not found", "install g++, or use the swx engine") from None
        except subprocess.CalledProcessError as error:
            raise Failure(
                f"the translated pipeline does not compile:\n{error.stderr[:2000]}"
            ) from None
        output.replace(library)


def library_for(spec: Spec) -> Path:
    """The spec as a shared library: the package's own, or one in the user's cache."""
    name = _library_name(spec)
    if (PREBUILT / name).exists():
        return PREBUILT / name
    library = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "p4chain" / name
    if not library.exists():
        _compile(translate(spec), library)
    return library


def _prebuild(folder: Path, *paths: Path) -> None:
    for stale in folder.glob("*.so"):
        stale.unlink()
    for path in paths:
        check_sizes(spec := parse_spec(path.read_text(), str(path)))
        _compile(translate(spec), folder / _library_name(spec))


if __name__ == "__main__":
    try:
        _prebuild(*map(Path, sys.argv[1:]))
    except Failure as failure:
        sys.exit(str(failure))
