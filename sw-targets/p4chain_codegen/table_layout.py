"""How each engine wants a table's keys and action data laid out."""

from __future__ import annotations

from p4chain_codegen.spec import Spec, Table
from p4chain_p4runtime.layout import Place, Record, TableLayout

# Tables that may grow past this are searched for a whole burst at once, behind a cache.
BURST_TABLE_SIZE = 4096
# An exact key of up to this many bits is an index.
DIRECT_KEY_BITS = 16


def tuned_layout(spec: Spec, table: Table) -> TableLayout:
    """Keys fill 64-bit words, no field crossing from one to the next. A parameter takes a word."""
    places, offset = [], 0
    for operand, _ in table.keys:
        size = spec.field_of(operand).bits // 8
        if offset % 8 + size > 8:
            offset += -offset % 8
        places.append(Place(offset, size))
        offset += size
    words = max(len(spec.parameters(action)) for action in table.actions)
    data = {
        action: Record([Place(8 * n, 8) for n in range(len(spec.parameters(action)))], 8 * words)
        for action in table.actions
    }
    return TableLayout(Record(places, max(8, offset + -offset % 8)), data)


def direct_bits(spec: Spec, table: Table) -> int:
    """The width of the key if it can index an array, and else 0."""
    bits = sum(spec.field_of(operand).bits for operand, _ in table.keys)
    is_exact = all(kind == "exact" for _, kind in table.keys)
    return bits if is_exact and bits <= DIRECT_KEY_BITS else 0


def swx_layout(spec: Spec, table: Table) -> TableLayout:
    """A key is the stretch of metadata, or of a header, from its first field to its last."""
    fields = [(spec.field_of(operand), operand.startswith("h.")) for operand, _ in table.keys]
    start = min((field.offset for field, _ in fields), default=0)
    places = [
        Place(field.offset - start, field.bits // 8, in_header) for field, in_header in fields
    ]
    size = max(sum(field.bits for field in spec.parameters(a)) // 8 for a in table.actions)
    data = {
        action: Record(
            [Place(field.offset, field.bits // 8) for field in spec.parameters(action)], size
        )
        for action in table.actions
    }
    return TableLayout(Record(places, max((p.offset + p.size for p in places), default=0)), data)
