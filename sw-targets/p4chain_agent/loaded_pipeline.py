"""A P4Info bound to its spec and running on an engine."""

from __future__ import annotations

import re
from collections.abc import Collection, Sequence

from finsy.proto import p4i, p4r

from p4chain.base.errors import Failure
from p4chain.pipeline.initial_entries import split_device_config
from p4chain.pipeline.p4info import has_initial_entries
from p4chain_agent import heap
from p4chain_agent._native import DataPlane
from p4chain_agent.engines import Engine
from p4chain_codegen.spec import Table, parse_spec
from p4chain_codegen.translate import check_sizes
from p4chain_p4runtime.match_table import BoundAction, MatchTable
from p4chain_p4runtime.pipeline import Pipeline, check_widths
from p4chain_p4runtime.refusal import invalid


def _spec_name(preamble: p4i.Preamble, names: Collection[str], suffix: str = "") -> str:
    """p4c-dpdk drops the outer controls' names, joins the rest by "_", and may add a number."""
    parts = preamble.name.split(".")
    for start in range(len(parts)):
        pattern = rf"_?{re.escape('_'.join(parts[start:]))}(_\d+)?{suffix}"
        if len(found := [name for name in names if re.fullmatch(pattern, name)]) == 1:
            return found[0]
    raise invalid(f"{preamble.name} of the P4Info is not in the spec exactly once; give it a @name")


class LoadedPipeline(Pipeline[MatchTable]):
    def __init__(
        self, config: p4r.ForwardingPipelineConfig, data_plane: DataPlane, engine: Engine
    ) -> None:
        self._p4info = config.p4info
        self._data_plane = data_plane
        self._engine = engine
        try:
            text, entries = split_device_config(config.p4_device_config.decode(errors="replace"))
            self._spec = spec = parse_spec(text)
            check_sizes(spec)
            self._description = engine.describe(spec).SerializeToString()
            named = {_spec_name(info.preamble, spec.tables): info for info in config.p4info.tables}
            self._tables = [
                self._bind(table, named.get(name)) for name, table in spec.tables.items()
            ]
            self._preload(entries)
        except Failure as failure:
            raise invalid(str(failure)) from None
        except (LookupError, ValueError):
            raise invalid("the P4Info and the spec do not belong together") from None
        self._counters = {
            info.preamble.id: self._bind_counter(info) for info in config.p4info.counters
        }
        sizes = {counter: size for counter, (size, _) in self._counters.items()}
        super().__init__(config, self._tables, sizes)

    def _preload(self, entries: Sequence[p4r.TableEntry] | None) -> None:
        tables = {t.info.preamble.id: t for t in self._tables if has_initial_entries(t.info)}
        if tables and entries is None:
            raise invalid(
                f"the P4 lists entries for {next(iter(tables.values())).info.preamble.name}, and "
                "the device config lacks them; run 'p4chain pipeline build', or append to the "
                "spec the text that p4c writes for --p4runtime-entries-files"
            )
        for entry in entries or ():
            tables[entry.table_id].preload(entry)

    def _bind(self, table: Table, info: p4i.Table | None) -> MatchTable:
        if table.keys and info is None:
            raise invalid(
                f"{table.name} is not in the P4Info, so it would stay empty; drop @hidden"
            )
        spec, layout = self._spec, self._engine.layout(self._spec, table)
        known = {action.preamble.id: action for action in self._p4info.actions}
        actions = {}
        for reference in info.action_refs if info else ():
            name = _spec_name(known[reference.id].preamble, table.actions)
            check_widths(known[reference.id].params, [p.bits for p in spec.parameters(name)])
            number = list(spec.actions).index(name)
            actions[reference.id] = BoundAction(known[reference.id], name, number, reference.scope)
        if info:
            check_widths(info.match_fields, [spec.field_of(key).bits for key, _ in table.keys])
        arguments = [table.default_arguments[p.name] for p in spec.parameters(table.default_action)]
        number = list(spec.actions).index(table.default_action)
        default = layout.action(number, table.default_action, arguments)
        return MatchTable(info or p4i.Table(), layout, actions, default)

    def _bind_counter(self, info: p4i.Counter) -> tuple[int, dict[str, int]]:
        suffixes = {
            p4i.CounterSpec.BOTH: {"packet_count": "_packets", "byte_count": "_bytes"},
            p4i.CounterSpec.BYTES: {"byte_count": ""},
        }.get(info.spec.unit, {"packet_count": ""})
        registers = self._spec.registers
        names = {part: _spec_name(info.preamble, registers, end) for part, end in suffixes.items()}
        size = min(info.size, *(registers[name][0] for name in names.values()))
        return size, {part: list(registers).index(name) for part, name in names.items()}

    def commit(self) -> None:
        try:
            self._data_plane.load_pipeline(self._description)
        except RuntimeError as error:
            raise invalid(str(error)) from None
        for table in self._tables:
            self.publish(table)
        self._data_plane.commit_pipeline()

    def publish(self, table: MatchTable) -> None:
        """In one step."""
        sizes = table.layout.key.size, table.layout.data_size
        self._data_plane.set_table(self._tables.index(table), table.image(), *sizes)
        heap.trim_after(len(table.entries) * 2 * table.layout.key.size)

    def flush_flows(self) -> None:
        self._data_plane.flush_flows()

    def read_cells(self, counter: int, indexes: range) -> dict[str, Sequence[int]]:
        return {
            part: self._data_plane.read_register(array, indexes.start, len(indexes))
            for part, array in self._counters[counter][1].items()
        }

    def write_cells(self, counter: int, indexes: range, data: p4r.CounterData) -> None:
        for part, array in self._counters[counter][1].items():
            self._data_plane.write_register(array, indexes.start, len(indexes), getattr(data, part))
