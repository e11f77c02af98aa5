"""The P4Runtime server's back end for a core. Its device config is the BMv2 JSON."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from finsy.proto import p4i, p4r
from grpc import StatusCode

from p4chain.base.errors import Failure
from p4chain.config.hardware import HardwareSizes
from p4chain_fpga.backend.design import Design, Shape
from p4chain_fpga.backend.program import Program
from p4chain_fpga.backend.stores import COUNT_BITS, Table, packed
from p4chain_fpga.driver.device import Device
from p4chain_fpga.driver.entries import Match
from p4chain_fpga.driver.exact import ExactTable
from p4chain_fpga.driver.ternary import TernaryTable
from p4chain_p4runtime.layout import Record, TableLayout
from p4chain_p4runtime.match_table import BoundAction, MatchTable
from p4chain_p4runtime.pipeline import Pipeline, check_widths
from p4chain_p4runtime.refusal import Refusal, invalid

_PARTS = ("packet_count", "byte_count")


def _record(widths: Iterable[int]) -> Record:
    return Record.of([-(-bits // 8) for bits in widths])


class _HardwareTable(MatchTable):
    def __init__(self, info: p4i.Table, known: dict[int, p4i.Action], table: Table) -> None:
        self.table = table
        names = [action.name for action in table.actions]
        check_widths(info.match_fields, [key.bits for key in table.keys])
        actions = {}
        for reference in info.action_refs:
            action = known[reference.id]
            number = names.index(action.preamble.name)
            check_widths(action.params, table.actions[number].parameter_bits)
            actions[reference.id] = BoundAction(action, names[number], number, reference.scope)
        layout = TableLayout(
            _record(key.bits for key in table.keys),
            {action.name: _record(action.parameter_bits) for action in table.actions},
        )
        number, arguments = table.first_default
        super().__init__(info, layout, actions, layout.action(number, names[number], arguments))
        self.size = table.size
        self._decoded: dict[bytes, tuple[int, int, int]] = {}

    def decoded(self, record: bytes) -> tuple[int, int, int]:
        """The key, the mask and the action's data, as the hardware has them."""
        if record not in self._decoded:
            if len(self._decoded) > 4 * self.size:
                self._decoded.clear()
            key, widths = self.layout.key, [key.bits for key in self.table.keys]
            number = int.from_bytes(record[2 * key.size :][:4], "little")
            data = self.layout.data[self.table.actions[number].name]
            self._decoded[record] = (
                packed(key.unpack(record), widths),
                packed(key.unpack(record[key.size :]), widths),
                self.table.action_data(number, data.unpack(record[2 * key.size + 4 :])),
            )
        return self._decoded[record]

    def check_room(self, record: bytes) -> None:
        super().check_room(record)
        if len(self.table.banks) < 2:
            return
        narrow, wide = self.table.banks
        if self.decoded(record)[1] & ~narrow.mask:
            masks = (self.decoded(stored.record)[1] for stored in self.entries.values())
            if sum(bool(mask & ~narrow.mask) for mask in masks) >= wide.depth:
                cause = (
                    f"the table holds {wide.depth} entries that test more than its narrow fields"
                )
                raise Refusal(StatusCode.RESOURCE_EXHAUSTED, cause)


class FpgaPipeline(Pipeline[_HardwareTable]):
    def __init__(
        self,
        config: p4r.ForwardingPipelineConfig,
        device: Device,
        sizes: HardwareSizes,
        shape: Shape,
    ) -> None:
        self._device = device
        try:
            program = Program(config.p4_device_config, "the device config")
            self._design = design = Design(program, sizes, shape)
        except Failure as failure:
            raise invalid(str(failure)) from None
        if design.digest != device.digest:
            raise invalid(
                "the FPGA was built from another program, other sizes, or another p4chain; "
                "build and load it again"
            )
        info = config.p4info
        known = {action.preamble.id: action for action in info.actions}
        try:
            tables = [
                _HardwareTable(table, known, design.tables[table.preamble.name])
                for table in info.tables
                if table.preamble.name in design.tables
            ]
            counters = {c.preamble.id: design.counters[c.preamble.name] for c in info.counters}
        except (LookupError, ValueError):
            raise invalid("the P4Info and the JSON do not belong together") from None
        self._counter_names = {c.preamble.id: c.preamble.name for c in info.counters}
        self._writers = {
            name: (TernaryTable if table.banks else ExactTable)(device, table)
            for name, table in design.tables.items()
        }
        self._defaults: dict[str, int] = {}
        super().__init__(config, tables, counters)

    @property
    def is_running(self) -> bool:
        return self._device.is_enabled

    def commit(self) -> None:
        self._device.wipe(self._design)
        for table in self._design.tables.values():
            self._set_default(table, table.action_data(*table.first_default))
        self._device.enable()

    def _set_default(self, table: Table, data: int) -> None:
        if table.default and self._defaults.get(table.name) != data:
            self._device.write(table.default, 0, data)
            self._defaults[table.name] = data

    def publish(self, table: _HardwareTable) -> None:
        wanted = {}
        for key, stored in table.entries.items():
            *pattern, data = table.decoded(stored.record)
            if key is None:
                self._set_default(table.table, data)
            else:
                wanted[Match(stored.rank, *pattern)] = data
        self._writers[table.table.name].set(wanted)

    def read_cells(self, counter: int, indexes: range) -> dict[str, Sequence[int]]:
        totals = [[0] * len(indexes) for _ in _PARTS]
        for cells in self._design.cells_of(self._counter_names[counter]):
            for position, index in enumerate(indexes):
                if 0 <= index - cells.first < cells.depth:
                    counts = self._device.count(cells, index - cells.first)
                    for total, count in zip(totals, counts, strict=True):
                        total[position] = (total[position] + count) % 2**63
        return dict(zip(_PARTS, totals, strict=True))

    def write_cells(self, counter: int, indexes: range, data: p4r.CounterData) -> None:
        for index in indexes:
            value = data.packet_count | data.byte_count << COUNT_BITS
            for cells in self._design.cells_of(self._counter_names[counter]):
                if 0 <= index - cells.first < cells.depth:
                    self._device.write(cells, index - cells.first, value)
                    value = 0
