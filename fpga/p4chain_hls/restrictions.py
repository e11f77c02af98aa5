"""Rejects what no FPGA can do in element code: heap use, recursion and unbounded loops.

The compiler is the judge. Loops are rewritten so that they compile only if their count is a
constant, and the call graph is the one that g++ reports, with every template filled in.
"""

from __future__ import annotations

import re
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from tree_sitter import Node

from p4chain.base.errors import InputError, Location
from p4chain_hls.compiler import (
    SIMULATION,
    amd_headers,
    compile_or_explain,
    flags_for,
    run_compiler,
)
from p4chain_hls.generate import CARDS, SIMULATED, write_sources
from p4chain_hls.graph import Graph
from p4chain_hls.library import INCLUDE, descendants, syntax_tree, text_of

_LOOP_FIX = "write for (unsigned n = 0; n < CONSTANT; ++n), or do one step in each call"
_MARKER = re.compile(rb'# (\d+) "(.*)"([ 1-4]*)')
_HEAP = re.compile(r"_Zn[wa]m.*|(m|c|re|v|aligned_)alloc|posix_memalign|strn?dup|.*basic_string.*")
_PRELUDE = b"""template <bool> struct p4chain_counted;
template <> struct p4chain_counted<true> { static constexpr bool holds = true; };
template <typename T, unsigned long N>
constexpr T (&p4chain_array(T (&items)[N]))[N] { return items; }
"""


class _Call(NamedTuple):
    callee: str
    where: Location


def check_restrictions(graph: Graph) -> None:
    flags = flags_for(CARDS["sume"])
    with tempfile.TemporaryDirectory() as name:
        write_sources(graph, folder := Path(name))
        compile_or_explain([*flags, "-E", SIMULATED, "-o", "plain.ii"], folder, graph)
        source = (folder / "plain.ii").read_bytes()
        own, places = _own_code(source)
        (folder / "counted.ii").write_bytes(_PRELUDE + _with_counted_loops(source, own, places))
        result = run_compiler([*flags, "-S", "-w", "-fcallgraph-info", "counted.ii"], folder)
        if result.returncode:
            compile_or_explain([*flags, "-fsyntax-only", SIMULATED], folder, graph)
            error = re.search(r"^(.+?):(\d+):\d+: error", result.stderr, re.M)
            where = _place(error[1], int(error[2])) if error else Location(str(graph.path))
            raise InputError("this loop's count is not a constant", _LOOP_FIX, where)
        files = {place.file for place in places if place}
        _check_calls((folder / "counted.ci").read_text(errors="replace"), files)


def _place(file: str, line: int) -> Location:
    return Location(str(INCLUDE.parent / file) if file.startswith("include/") else file, line)


def _own_code(source: bytes) -> tuple[bytes, list[Location | None]]:
    """The text with all but the elements' code blanked out, and where each line of that is from."""
    lines, places, file, number, is_own = [], list[Location | None](), "", 0, False
    for line in source.split(b"\n"):
        if marker := _MARKER.fullmatch(line):
            number, earlier, file = int(marker[1]) - 1, file, marker[2].decode(errors="replace")
            # A system header's macro is marked as one too, in the file that uses it.
            is_own = b"3" not in marker[3] or (is_own and file == earlier)
        is_kept = is_own and not line.startswith(b"#")
        lines.append(line if is_kept else b" " * len(line))
        places.append(_place(file, number) if is_kept else None)
        number += 1
    return b"\n".join(lines), places


def _with_counted_loops(source: bytes, own: bytes, places: list[Location | None]) -> bytes:
    insertions: list[tuple[int, str]] = []
    for token in descendants(syntax_tree(own)):
        word = text_of(token) if token.child_count == 0 else ""
        if word in ("for", "while", "do", "goto", "new"):
            where = places[token.start_point.row]
            if word == "new":
                raise InputError("new uses the heap", "use an array of a fixed size", where)
            if not (
                added := list(_checks_of(token.parent)) if word == "for" and token.parent else []
            ):
                raise InputError(f"this '{word}' has no constant bound", _LOOP_FIX, where)
            insertions += added
    pieces, at = [], 0
    for place, text in sorted(insertions, key=lambda insertion: insertion[0]):
        pieces += [source[at:place], text.encode()]
        at = place
    return b"".join([*pieces, source[at:]])


def _checks_of(loop: Node) -> Iterator[tuple[int, str]]:
    """What to insert where. Nothing if it is not even of the form of a counted loop."""
    if loop.type == "for_range_loop" and (items := loop.child_by_field_name("right")):
        yield from ((items.start_byte, "p4chain_array("), (items.end_byte, ")"))
        return
    *head, body = (
        loop.child_by_field_name(n) for n in ("initializer", "condition", "update", "body")
    )
    start, test, step = (" ".join(text_of(part).split()) for part in head)
    if not (body and (counter := re.fullmatch(r"[\w :]+ (\w+) ?= ?([^,]+);", start))):
        return
    name, first = counter.groups()
    bound = re.fullmatch(rf"{name} ?<=? ?(.+)", test)
    stride = re.fullmatch(rf"\+\+{name}|{name}\+\+|{name} ?\+= ?(.+)", step)
    if (
        bound
        and stride
        and head[1]
        and head[1].child_count == 3
        and "<" in head[1].children[1].type
    ):
        by, beyond = stride[1] or "1", f"static_cast<long long>({bound[1]}) + ({stride[1] or 1})"
        fits = f"static_cast<decltype({name})>({beyond}) == {beyond}"
        holds = f"p4chain_counted<({fits} && ({by}) > 0 && (({first}), true))>::holds"
        yield head[1].end_byte, f" && {holds}"
        # The body gets a copy that it cannot change.
        yield (
            body.start_byte,
            f"{{ const auto p4chain_copy = {name}; {{ const auto {name} = p4chain_copy; ",
        )
        yield body.end_byte, "}}"


def _check_calls(report: str, own_files: set[str]) -> None:
    # A call names an alias of a constructor or destructor, and the report has only the original.
    report = re.sub(r"_Z\w+", lambda name: re.sub(r"(?<=[CD])1(?=[EI])", "2", name[0]), report)
    calls: defaultdict[str, list[_Call]] = defaultdict(list)
    edge = r'edge: { sourcename: "(.*?)" targetname: "(.*?)"(?: label: "(.*):(\d+):\d+")? }'
    homes = {
        name: _place(file, int(line))
        for name, file, line in re.findall(
            r'node: { title: "(.*?)" label: ".*\\n(.*):(\d+):\d+', report
        )
    }
    for caller, callee, file, line in re.findall(edge, report):
        # What AMD's types and the simulator do inside is not what Vitis does.
        home = homes.get(caller, Location(""))
        if not any(
            Path(home.file).is_relative_to(folder) for folder in (amd_headers(), SIMULATION)
        ):
            calls[caller].append(_Call(callee, _place(file, int(line)) if file else home))
    finished: set[str] = set()

    def walk(function: str, path: tuple[str, ...], where: Location) -> None:
        if function in path:
            raise InputError("this call is recursive", "use a loop with a constant bound", where)
        if function == "__indirect_call":
            cause = "a call through a pointer or a virtual function cannot be followed"
            raise InputError(cause, "call it directly, or use a template", where)
        if _HEAP.fullmatch(function.rpartition(":")[2]):
            raise InputError("this uses the heap", "use an array of a fixed size", where)
        if function not in finished:
            for callee, site in calls[function]:
                walk(callee, (*path, function), site if site.file in own_files else where)
            finished.add(function)

    for function in [name for name in homes if re.search(r":_ZL\d+task\d+_", name)]:
        walk(function, (), homes[function])
