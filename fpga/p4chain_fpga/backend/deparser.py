"""The deparser as one edit: new bytes in place of the packet's first ones.

Headers that nothing changes, and after which nothing changes, stay in the packet where they are.
So do a header and all after it if the program changes them only in packets that lack that header,
as when it leaves alone a packet with IP options.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from p4chain_fpga.backend.cofactors import Cofactor
from p4chain_fpga.backend.flow import VALID, State
from p4chain_fpga.backend.graph import Bits, Graph, bytes_reversed, constant, resized
from p4chain_fpga.backend.parser import LENGTH_BITS, VARBIT, VARBIT_BYTES, Parser, Span
from p4chain_fpga.backend.program import Header, Program

MAX_REBUILT_BYTES = 256


class Edit(NamedTuple):
    prefix: Bits  # in the order of the bus
    prefix_bytes: Bits
    cut_bytes: Bits


def _may_stay(tail: Sequence[str], spans: Sequence[Span]) -> bool:
    """Whether on every way through the parser these come last, and in this order."""
    return all(
        span.header in tail and tail.index(earlier) < tail.index(span.header)
        for span in spans
        for earlier in span.earlier
        if earlier in tail
    )


def _shields(tail: Sequence[str], graph: Graph, parser: Parser, ends: tuple[State, State]) -> bool:
    """Whether all of these are sure to leave as they came, in a packet that has the first."""
    (parsed, final), first, spans = ends, tail[0], parser.spans
    beside = {span.header for span in spans if first in span.earlier or span.header == first}
    if first not in beside or not parser.written.isdisjoint(tail) or not _may_stay(tail, spans):
        return False
    beside = beside.union(*(span.earlier for span in spans if span.header == first))
    absent = {parsed.values[name, VALID][0]: 0 for name in tail if name not in beside}
    given = Cofactor(graph, absent | {parsed.values[first, VALID][0]: 1})
    return all(
        given.of(value) == given.of(parsed.values.get((name, field), ()))
        for (name, field), value in final.values.items()
        if name in tail and (field == VALID or name in beside)
    )


def deparse(program: Program, graph: Graph, parser: Parser, parsed: State, final: State) -> Edit:
    (deparser,) = program.json["deparsers"]
    for primitive in deparser.get("primitives", ()):
        raise program.refusal(f"{primitive['op']} in the deparser", primitive, deparser)
    order: list[str] = deparser["order"]
    spans = parser.spans
    changed = {
        name for (name, f), value in final.values.items() if parsed.values.get((name, f)) != value
    }
    changed |= {name for name in order if order.count(name) > 1} | parser.written
    staying = next(
        order[start:]
        for start in range(len(order) + 1)
        if changed.isdisjoint(order[start:]) and _may_stay(order[start:], spans)
    )
    # For each of the others, whether it is to be rebuilt in this packet.
    is_rebuilt: dict[str, int] = {}
    is_shielded, rebuilt = 0, list[Header]()
    may_shield = len(set(order)) == len(order)
    for position, name in enumerate(order[: len(order) - len(staying)]):
        (is_valid,) = final.values[name, VALID]
        tail = order[position:]
        if may_shield and name not in changed and _shields(tail, graph, parser, (parsed, final)):
            is_shielded = graph.any(is_shielded, is_valid)
            staying = [*staying, name]
        else:
            is_rebuilt[name] = graph.not_(is_shielded)
            rebuilt += [program.headers[name]] * (is_valid != 0)
    if (most := sum(h.fixed_bytes + h.most_varbit_bytes for h in rebuilt)) > MAX_REBUILT_BYTES:
        what = f"{most} bytes of headers up to {rebuilt[-1].name}, the last that changes"
        raise program.refusal(f"{what}; the limit is {MAX_REBUILT_BYTES}", deparser)
    cut = constant(0, LENGTH_BITS)
    for span in (span for span in spans if span.header not in staying):
        cut = graph.mux(graph.all(span.is_taken, is_rebuilt.get(span.header, 1)), span.end, cut)
    prefix, sizes = Bits(), []
    for header in reversed(rebuilt):
        longer, size = _before(graph, header, final, prefix)
        is_valid = graph.all(*final.values[header.name, VALID], is_rebuilt[header.name])
        prefix = graph.mux(is_valid, longer, resized(prefix, len(longer)))
        sizes.append(graph.mux(is_valid, size, constant(0, len(size))))
    while len(sizes) > 1:
        sizes = [*sizes[2:], graph.add(sizes[0], sizes[1], most.bit_length())]
    return Edit(prefix, resized(sizes[0] if sizes else (), most.bit_length()), cut)


def _before(graph: Graph, header: Header, state: State, rest: Bits) -> tuple[Bits, Bits]:
    """The header and then `rest`; and the header's size."""

    def value(field: str, bits: int) -> Bits:
        return state.values.get((header.name, field), constant(0, bits))

    size = constant(header.fixed_bytes, LENGTH_BITS)
    if spare := header.most_varbit_bytes:
        count, width = value(VARBIT_BYTES, spare.bit_length()), len(rest) + 8 * spare
        rest = graph.shift_up(rest, count, width, unit=8)
        rest = graph.or_(rest, resized(value(VARBIT, 8 * spare), width))
        size = graph.add(size, count, LENGTH_BITS)
    fixed = tuple(bit for f in reversed(header.fields) for bit in value(f.name, f.bits))
    return bytes_reversed(fixed) + rest, size
