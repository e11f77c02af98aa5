"""Describes a spec to each of the two engines."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import asdict
from typing import Any, NamedTuple

from p4chain.base.layout import constant
from p4chain_codegen.spec import Instruction, Spec, Table
from p4chain_codegen.statements import register_slots
from p4chain_codegen.table_layout import direct_bits, swx_layout, tuned_layout
from p4chain_codegen.translate import PREBUILT, library_for
from p4chain_p4runtime.layout import TableLayout

# SWX asks its ports in turn, so each one costs time for every packet.
SWX_INPUT_PORTS = 256
_DISCARD_PORT = constant("SWITCH_PORTS")


class Engine(NamedTuple):
    describe: Callable[[Spec], dict[str, Any]]
    layout: Callable[[Spec, Table], TableLayout]


def _registers(spec: Spec) -> list[dict[str, Any]]:
    return [
        {"name": name, "slots": register_slots(size), "first_value": first}
        for name, (size, first) in spec.registers.items()
    ]


def _tuned(spec: Spec) -> dict[str, Any]:
    library = library_for(spec)
    return {
        "library": str(library),
        # A user's own program may count, drop or mark any packet, and so must see them all.
        "spares_sessions": library.parent == PREBUILT and "_classes_0" in spec.tables,
        "direct_bits": [direct_bits(spec, table) for table in spec.tables.values()],
        "registers": _registers(spec),
    }


def _swx_code(code: list[Instruction]) -> list[str]:
    lines = []
    for number, step in enumerate(code):
        label = f"{step.label} : " if step.label else ""
        # SWX's own `drop` frees the packet, which is the switch's job.
        discard = f"tx {_DISCARD_PORT}"
        if step.operation == "tx":
            # SWX uses the port as an index, unchecked, and a client can write any port.
            port, safe = step.operands[0], f"SAFE_PORT_{number}"
            lines += [f"{label}jmplt {safe} {port} {_DISCARD_PORT}", discard, f"{safe} : tx {port}"]
        else:
            lines.append(label + discard if step.operation == "drop" else str(step))
    return lines


def _swx(spec: Spec) -> dict[str, Any]:
    return {
        "input_ports": SWX_INPUT_PORTS,
        "structs": [
            {"name": name, "fields": [asdict(field) for field in fields]}
            for name, fields in spec.structs.items()
        ],
        "headers": list(spec.headers.items()),
        "metadata": spec.metadata,
        "registers": _registers(spec),
        "actions": [
            {
                "name": action.name,
                "arguments": action.arguments,
                "body": _swx_code(action.body),
            }
            for action in spec.actions.values()
        ],
        "tables": [
            {
                "name": table.name,
                "keys": [operand for operand, _ in table.keys],
                "actions": table.actions,
                "default_action": table.default_action,
                "default_arguments": " ".join(
                    f"{k} {v}" for k, v in table.default_arguments.items()
                ),
                "size": table.size,
            }
            for table in spec.tables.values()
        ],
        "program": _swx_code(spec.program),
    }


ENGINES = {"tuned": Engine(_tuned, tuned_layout), "swx": Engine(_swx, swx_layout)}
