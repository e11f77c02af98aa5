"""Describes a spec to each of the two engines."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from p4chain.base.layout import constant
from p4chain.proto.engine_pb2 import Pipeline, Register, SwxPipeline, TunedPipeline
from p4chain_codegen.spec import Field, Instruction, Spec, Table
from p4chain_codegen.statements import register_slots
from p4chain_codegen.table_layout import direct_bits, swx_layout, tuned_layout
from p4chain_codegen.translate import PREBUILT, library_for
from p4chain_p4runtime.layout import TableLayout

# SWX asks its ports in turn, so each one costs time for every packet.
SWX_INPUT_PORTS = 256
_DISCARD_PORT = constant("SWITCH_PORTS")


class Engine(NamedTuple):
    describe: Callable[[Spec], Pipeline]
    layout: Callable[[Spec, Table], TableLayout]


def _registers(spec: Spec) -> list[Register]:
    return [
        Register(name=name, slots=register_slots(size), first_value=first)
        for name, (size, first) in spec.registers.items()
    ]


def _tuned(spec: Spec) -> Pipeline:
    library = library_for(spec)
    is_chain = "_classes_0" in spec.tables and "_flows_0" not in spec.tables
    tuned = TunedPipeline(
        library=bytes(library),
        # A user's own program may count, drop or mark any packet, and so must see them all.
        spares_sessions=library.parent == PREBUILT and is_chain,
        direct_bits=[direct_bits(spec, table) for table in spec.tables.values()],
    )
    return Pipeline(registers=_registers(spec), tuned=tuned)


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


def _swx_field(field: Field) -> SwxPipeline.Field:
    return SwxPipeline.Field(name=field.name, bits=field.bits, is_varbit=field.is_varbit)


def _swx_table(table: Table) -> SwxPipeline.Table:
    return SwxPipeline.Table(
        name=table.name,
        keys=[operand for operand, _ in table.keys],
        actions=table.actions,
        default_action=table.default_action,
        default_arguments=" ".join(f"{k} {v}" for k, v in table.default_arguments.items()),
        size=table.size,
    )


def _swx(spec: Spec) -> Pipeline:
    swx = SwxPipeline(
        input_ports=SWX_INPUT_PORTS,
        structs=[
            SwxPipeline.Struct(name=name, fields=map(_swx_field, fields))
            for name, fields in spec.structs.items()
        ],
        headers=[SwxPipeline.Header(name=name, type=kind) for name, kind in spec.headers.items()],
        metadata=spec.metadata,
        actions=[
            SwxPipeline.Action(name=own.name, arguments=own.arguments, body=_swx_code(own.body))
            for own in spec.actions.values()
        ],
        tables=map(_swx_table, spec.tables.values()),
        program=_swx_code(spec.program),
    )
    return Pipeline(registers=_registers(spec), swx=swx)


ENGINES = {"tuned": Engine(_tuned, tuned_layout), "swx": Engine(_swx, swx_layout)}
