"""The deparser as one edit: new bytes in place of the packet's first ones.

Headers that nothing changes, and after which nothing changes, stay in the packet where they are.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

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
    rebuilt = [program.headers[name] for name in order[: len(order) - len(staying)]]
    rebuilt = [header for header in rebuilt if final.values[header.name, VALID] != (0,)]
    if (most := sum(h.fixed_bytes + h.most_varbit_bytes for h in rebuilt)) > MAX_REBUILT_BYTES:
        what = f"{most} bytes of headers up to {rebuilt[-1].name}, the last that changes"
        raise program.refusal(f"{what}; the limit is {MAX_REBUILT_BYTES}", deparser)
    cut = constant(0, LENGTH_BITS)
    for span in (span for span in spans if span.header not in staying):
        cut = graph.mux(span.is_taken, span.end, cut)
    prefix, sizes = Bits(), []
    for header in reversed(rebuilt):
        longer, size = _before(graph, header, final, prefix)
        (is_valid,) = final.values[header.name, VALID]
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
