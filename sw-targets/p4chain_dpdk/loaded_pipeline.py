"""A P4Info bound to its spec and running on an engine."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Iterator, Sequence

from finsy.proto import p4i, p4r
from grpc import StatusCode

from p4chain.errors import Failure
from p4chain_dpdk._native import DataPlane
from p4chain_dpdk.engines import Engine
from p4chain_dpdk.match_table import BoundAction, MatchTable
from p4chain_dpdk.refusal import Refusal, invalid
from p4chain_dpdk.spec import Table, parse_spec
from p4chain_dpdk.translate import check_sizes

_UPDATES = (p4r.Update.INSERT, p4r.Update.MODIFY, p4r.Update.DELETE)


def _spec_name(preamble: p4i.Preamble, names: Iterable[str], suffix: str = "") -> str:
    """p4c-dpdk drops the control's name, and may add an underscore and a number."""
    pattern = rf"_?{re.escape(preamble.name.rpartition('.')[2])}(_\d+)?{suffix}"
    found = [name for name in names if re.fullmatch(pattern, name)]
    if len(found) != 1:
        raise invalid(f"{preamble.name} of the P4Info is not in the spec exactly once")
    return found[0]


class LoadedPipeline:
    def __init__(self, config: p4r.ForwardingPipelineConfig, engine: Engine) -> None:
        """Only checks. Nothing changes until `commit`."""
        self.config = config
        self._engine = engine
        try:
            self._spec = spec = parse_spec(config.p4_device_config.decode(errors="replace"))
            check_sizes(spec)
            self._description = json.dumps(engine.describe(spec))
            named = {_spec_name(info.preamble, spec.tables): info for info in config.p4info.tables}
            self._tables = [
                self._bind(table, named.get(name)) for name, table in spec.tables.items()
            ]
        except Failure as failure:
            raise invalid(str(failure)) from None
        except (LookupError, ValueError):
            raise invalid("the P4Info and the spec do not belong together") from None
        self._by_id = {t.info.preamble.id: t for t in self._tables if t.info.preamble.id}
        self._counters = {
            info.preamble.id: self._bind_counter(info) for info in config.p4info.counters
        }

    def _bind(self, table: Table, info: p4i.Table | None) -> MatchTable:
        spec, layout = self._spec, self._engine.layout(self._spec, table)
        known = {action.preamble.id: action for action in self.config.p4info.actions}
        actions = {}
        for reference in info.action_refs if info else ():
            name = _spec_name(known[reference.id].preamble, table.actions)
            _check_widths(known[reference.id].params, [p.bits for p in spec.parameters(name)])
            number = list(spec.actions).index(name)
            actions[reference.id] = BoundAction(known[reference.id], name, number, reference.scope)
        if info:
            _check_widths(info.match_fields, [spec.field_of(key).bits for key, _ in table.keys])
        arguments = [table.default_arguments[p.name] for p in spec.parameters(table.default_action)]
        default = list(spec.actions).index(table.default_action).to_bytes(4, "little")
        default += layout.data[table.default_action].pack(arguments)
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

    def commit(self, data_plane: DataPlane) -> None:
        try:
            data_plane.load_pipeline(self._description)
        except RuntimeError as error:
            raise invalid(str(error)) from None
        for table in self._tables:
            self._publish(data_plane, table)
        data_plane.commit_pipeline()

    def _publish(self, data_plane: DataPlane, table: MatchTable) -> None:
        sizes = table.layout.key.size, table.layout.data_size
        data_plane.set_table(self._tables.index(table), table.image(), *sizes)

    def write(self, data_plane: DataPlane, updates: Sequence[p4r.Update]) -> list[Refusal | None]:
        """Each table takes all its updates of the batch in one step."""
        results: list[Refusal | None] = []
        before = {}
        for update in updates:
            try:
                if update.type not in _UPDATES:
                    raise invalid("the update has no type")
                if update.entity.HasField("counter_entry"):
                    self._write_counter(data_plane, update)
                else:
                    table = self._table_of(update.entity)
                    if table not in before:
                        before[table] = dict(table.entries)
                    table.write(update.type, update.entity.table_entry)
                results.append(None)
            except Refusal as refusal:
                results.append(refusal)
        for table, entries in before.items():
            try:
                self._publish(data_plane, table)
            except (RuntimeError, MemoryError) as error:
                table.entries = entries
                full = Refusal(StatusCode.RESOURCE_EXHAUSTED, str(error))
                for position, update in enumerate(updates):
                    if update.entity.table_entry.table_id == table.info.preamble.id:
                        results[position] = results[position] or full
        return results

    def read(self, data_plane: DataPlane, wanted: p4r.Entity) -> Iterator[p4r.Entity]:
        if wanted.HasField("counter_entry"):
            for counter in self._read_counters(data_plane, wanted.counter_entry):
                yield p4r.Entity(counter_entry=counter)
            return
        wants_all = wanted.HasField("table_entry") and not wanted.table_entry.table_id
        for table in self._by_id.values() if wants_all else [self._table_of(wanted)]:
            for entry in table.read(wanted.table_entry):
                yield p4r.Entity(table_entry=entry)

    def _table_of(self, entity: p4r.Entity) -> MatchTable:
        if not entity.HasField("table_entry"):
            kind = entity.WhichOneof("entity") or "empty entity"
            raise Refusal(StatusCode.UNIMPLEMENTED, f"this switch has no {kind}")
        if entity.table_entry.table_id not in self._by_id:
            raise Refusal(StatusCode.NOT_FOUND, f"there is no table {entity.table_entry.table_id}")
        return self._by_id[entity.table_entry.table_id]

    def _cells(self, counter_id: int, entry: p4r.CounterEntry) -> tuple[range, dict[str, int]]:
        if counter_id not in self._counters:
            raise Refusal(StatusCode.NOT_FOUND, f"there is no counter {counter_id}")
        size, arrays = self._counters[counter_id]
        if not entry.HasField("index"):
            return range(size), arrays
        if not 0 <= entry.index.index < size:
            code = StatusCode.INVALID_ARGUMENT if entry.index.index < 0 else StatusCode.OUT_OF_RANGE
            raise Refusal(code, f"the counter has {size} cells")
        return range(entry.index.index, entry.index.index + 1), arrays

    def _write_counter(self, data_plane: DataPlane, update: p4r.Update) -> None:
        entry = update.entity.counter_entry
        if (
            update.type != p4r.Update.MODIFY
            or min(entry.data.packet_count, entry.data.byte_count) < 0
        ):
            raise invalid("a counter can only be modified, and not to below 0")
        cells, arrays = self._cells(entry.counter_id, entry)
        for part, array in arrays.items():
            data_plane.write_register(array, cells.start, len(cells), getattr(entry.data, part))

    def _read_counters(
        self, data_plane: DataPlane, wanted: p4r.CounterEntry
    ) -> Iterator[p4r.CounterEntry]:
        for counter_id in [wanted.counter_id] if wanted.counter_id else self._counters:
            cells, arrays = self._cells(counter_id, wanted)
            values = {
                part: data_plane.read_register(n, cells.start, len(cells))
                for part, n in arrays.items()
            }
            for position, index in enumerate(cells):
                data = p4r.CounterData(**{part: values[part][position] for part in values})
                yield p4r.CounterEntry(
                    counter_id=counter_id, index=p4r.Index(index=index), data=data
                )


def _check_widths(fields: Iterable[p4i.MatchField | p4i.Action.Param], bits: list[int]) -> None:
    if any(field.bitwidth > room for field, room in zip(fields, bits, strict=True)):
        raise ValueError(bits)
