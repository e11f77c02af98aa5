"""Describes a spec to each of the two engines."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import asdict
from typing import Any, NamedTuple

from p4chain_dpdk.spec import Spec, Table
from p4chain_dpdk.statements import register_slots
from p4chain_dpdk.table_layout import TableLayout, direct_bits, swx_layout, tuned_layout
from p4chain_dpdk.translate import library_for

# SWX asks its ports in turn, so each one costs time for every packet.
SWX_INPUT_PORTS = 256
_SWX_DROP_PORT = 511


class Engine(NamedTuple):
    describe: Callable[[Spec], dict[str, Any]]
    layout: Callable[[Spec, Table], TableLayout]


def _registers(spec: Spec) -> list[dict[str, Any]]:
    return [
        {"name": name, "slots": register_slots(size), "first_value": first}
        for name, (size, first) in spec.registers.items()
    ]


def _tuned(spec: Spec) -> dict[str, Any]:
    return {
        "library": str(library_for(spec)),
        "direct_bits": [direct_bits(spec, table) for table in spec.tables.values()],
        "registers": _registers(spec),
    }


def _swx(spec: Spec) -> dict[str, Any]:
    program = []
    for number, step in enumerate(spec.program):
        if step.operation == "tx":
            # SWX uses the port as an index, unchecked, and a client can write any port.
            label = f"{step.label} : " if step.label else ""
            port, safe = step.operands[0], f"SAFE_PORT_{number}"
            program += [
                f"{label}jmplt {safe} {port} {_SWX_DROP_PORT}",
                "drop",
                f"{safe} : tx {port}",
            ]
        else:
            program.append(str(step))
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
                "body": list(map(str, action.body)),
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
        "program": program,
    }


ENGINES = {"tuned": Engine(_tuned, tuned_layout), "swx": Engine(_swx, swx_layout)}
