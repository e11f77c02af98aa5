"""Programs on the simulated FPGA, and their entries by the names in the P4."""

import contextlib
import functools

from finsy.proto import p4i, p4r
from google.protobuf import text_format

from harness.client import INSERT, MODIFY, OK, Client
from p4chain.base.layout import P4_SOURCE
from p4chain.config.hardware import HardwareSizes, sizes_in
from p4chain.pipeline.compiled import FABRIC_BUILDS, Build, build_in
from p4chain_fpga.backend.design import Design
from p4chain_fpga.backend.program import Program
from p4chain_fpga.boards import CORE
from p4chain_fpga.simulation.model import model_of
from p4chain_fpga.simulation.switch import SimulatedSwitch
from tests.compile_p4 import FOLDER
from tests.support.shared import program


def build_of(name):
    if name == "chain":
        return build_in(P4_SOURCE, "bmv2")
    if name == "fabric":
        return FABRIC_BUILDS["fpga"]
    return Build(FOLDER / f"compiled/{name}.p4info.txtpb", FOLDER / f"compiled/{name}.json")


def sizes_of(name):
    return sizes_in(P4_SOURCE) if name == "chain" else HardwareSizes()


def design_of(name, board=CORE):
    return Design(Program.read(build_of(name).binary), sizes_of(name), board.shape)


@functools.cache
def model(name, board=CORE, *options):
    program("verilator")
    library = model_of(design_of(name, board), board, options=options)
    assert library.with_suffix(".lint").read_text() == ""
    return library


def _bytes(value):
    return value.to_bytes(max(1, (value.bit_length() + 7) // 8))


class Tables(Client):
    def __init__(self, endpoint, name):
        super().__init__(endpoint)
        build = build_of(name)
        self.info = text_format.Parse(
            build.p4info.read_text(), p4i.P4Info(), allow_unknown_field=True
        )
        self.config = p4r.ForwardingPipelineConfig(
            p4info=self.info, p4_device_config=build.binary.read_bytes()
        )
        assert self.arbitration_status() == OK
        self.load(self.config)

    def named(self, kind, alias):
        return next(part for part in getattr(self.info, kind) if part.preamble.alias == alias)

    def update(self, table, match, action, *arguments, priority=0, kind=INSERT):
        """A match has values, or values with a mask or a prefix length. None means the default."""
        table, action = self.named("tables", table), self.named("actions", action)
        update = p4r.Update(type=MODIFY if match is None else kind)
        entry = update.entity.table_entry
        entry.table_id, entry.priority, entry.is_default_action = (
            table.preamble.id,
            priority,
            match is None,
        )
        for field in (field for field in table.match_fields if field.name in (match or ())):
            way = field.MatchType.Name(field.match_type).lower()
            part, given = getattr(entry.match.add(field_id=field.id), way), match[field.name]
            value, extent = given if isinstance(given, tuple) else (given, 2**field.bitwidth - 1)
            part.value = _bytes(value)
            if way == "lpm":
                part.prefix_len = extent
            elif way == "ternary":
                part.mask = _bytes(extent)
        entry.action.action.action_id = action.preamble.id
        for parameter, value in zip(action.params, arguments, strict=True):
            entry.action.action.params.add(param_id=parameter.id, value=_bytes(value))
        return update

    def add(self, *entry, **options):
        assert self.write(self.update(*entry, **options)) == [OK]

    def counts(self, name):
        counter = self.named("counters", name)
        has_bytes = counter.spec.unit != counter.spec.PACKETS
        cells = self.read(counter_entry={"counter_id": counter.preamble.id})
        return [(cell.data.packet_count, cell.data.byte_count * has_bytes) for cell in cells]


@contextlib.contextmanager
def running(name, board=CORE, *options):
    """Gives the simulator, and a client of it with the program loaded."""
    with (
        SimulatedSwitch(model(name, board, *options), sizes_of(name), board) as switch,
        Tables(switch.endpoint, name) as tables,
    ):
        yield switch.simulator, tables
