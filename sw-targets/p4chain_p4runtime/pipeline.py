"""A loaded pipeline: P4Runtime's writes and reads, over a back end's tables and counters."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Generic, TypeVar

from finsy.proto import p4i, p4r
from grpc import StatusCode

from p4chain.base.collector import without_collections
from p4chain_p4runtime.match_table import MatchTable
from p4chain_p4runtime.refusal import Refusal, invalid

T = TypeVar("T", bound=MatchTable)
_UPDATES = (p4r.Update.INSERT, p4r.Update.MODIFY, p4r.Update.DELETE)


def check_widths(fields: Iterable[p4i.MatchField | p4i.Action.Param], bits: Sequence[int]) -> None:
    if any(field.bitwidth > room for field, room in zip(fields, bits, strict=True)):
        raise ValueError(bits)


class Pipeline(ABC, Generic[T]):
    """Making one only checks. Nothing changes until `commit`."""

    def __init__(
        self, config: p4r.ForwardingPipelineConfig, tables: Sequence[T], counters: Mapping[int, int]
    ) -> None:
        """`counters` has the size of each, by its id."""
        self.config = config
        self._by_id = {table.info.preamble.id: table for table in tables if table.info.preamble.id}
        self._counter_sizes = counters

    @property
    def is_running(self) -> bool:
        """False if the device has lost it."""
        return True

    @abstractmethod
    def commit(self) -> None: ...

    @abstractmethod
    def publish(self, table: T) -> None:
        """Gives the device the table's entries. Raises RuntimeError if they do not fit."""

    def flush_flows(self) -> None:
        """If the device lets known flows skip its tables, their next packets pass them again."""

    @abstractmethod
    def read_cells(self, counter: int, indexes: range) -> dict[str, Sequence[int]]:
        """By the fields of CounterData."""

    @abstractmethod
    def write_cells(self, counter: int, indexes: range, data: p4r.CounterData) -> None: ...

    @without_collections()
    def write(self, updates: Sequence[p4r.Update]) -> list[Refusal | None]:
        """Each table is published once, with all its updates of the batch."""
        results: list[Refusal | None] = []
        before = {}
        for update in updates:
            try:
                kind, entity = update.type, update.entity
                if kind not in _UPDATES:
                    raise invalid("the update has no type")
                if entity.HasField("counter_entry"):
                    self._write_counter(update)
                else:
                    entry = entity.table_entry
                    table = self._by_id.get(entry.table_id) or self._table_of(entity)
                    if table not in before:
                        before[table] = dict(table.entries)
                    table.write(kind, entry)
                results.append(None)
            except Refusal as refusal:
                results.append(refusal)
        for table, entries in before.items():
            try:
                self.publish(table)
            except (RuntimeError, MemoryError) as error:
                table.entries = entries
                self.publish(table)
                full = Refusal(StatusCode.RESOURCE_EXHAUSTED, str(error))
                for position, update in enumerate(updates):
                    if update.entity.table_entry.table_id == table.info.preamble.id:
                        results[position] = results[position] or full
        return results

    def read(self, wanted: p4r.Entity) -> Iterator[p4r.Entity]:
        if wanted.HasField("counter_entry"):
            for counter in self._read_counters(wanted.counter_entry):
                yield p4r.Entity(counter_entry=counter)
            return
        wants_all = wanted.HasField("table_entry") and not wanted.table_entry.table_id
        for table in self._by_id.values() if wants_all else [self._table_of(wanted)]:
            for entry in table.read(wanted.table_entry):
                yield p4r.Entity(table_entry=entry)

    def _table_of(self, entity: p4r.Entity) -> T:
        if not entity.HasField("table_entry"):
            kind = entity.WhichOneof("entity") or "empty entity"
            raise Refusal(StatusCode.UNIMPLEMENTED, f"this switch has no {kind}")
        if entity.table_entry.table_id not in self._by_id:
            raise Refusal(StatusCode.NOT_FOUND, f"there is no table {entity.table_entry.table_id}")
        return self._by_id[entity.table_entry.table_id]

    def _indexes(self, counter: int, entry: p4r.CounterEntry) -> range:
        if (size := self._counter_sizes.get(counter)) is None:
            raise Refusal(StatusCode.NOT_FOUND, f"there is no counter {counter}")
        if not entry.HasField("index"):
            return range(size)
        if not 0 <= entry.index.index < size:
            code = StatusCode.INVALID_ARGUMENT if entry.index.index < 0 else StatusCode.OUT_OF_RANGE
            raise Refusal(code, f"the counter has {size} cells")
        return range(entry.index.index, entry.index.index + 1)

    def _write_counter(self, update: p4r.Update) -> None:
        entry = update.entity.counter_entry
        if (
            update.type != p4r.Update.MODIFY
            or min(entry.data.packet_count, entry.data.byte_count) < 0
        ):
            raise invalid("a counter can only be modified, and not to below 0")
        self.write_cells(entry.counter_id, self._indexes(entry.counter_id, entry), entry.data)

    def _read_counters(self, wanted: p4r.CounterEntry) -> Iterator[p4r.CounterEntry]:
        for counter in [wanted.counter_id] if wanted.counter_id else self._counter_sizes:
            indexes = self._indexes(counter, wanted)
            values = self.read_cells(counter, indexes)
            for position, index in enumerate(indexes):
                data = p4r.CounterData(**{part: values[part][position] for part in values})
                yield p4r.CounterEntry(counter_id=counter, index=p4r.Index(index=index), data=data)
