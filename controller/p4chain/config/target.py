"""What a chain file is to run on: a target of our own, or a target file's switch."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Annotated

from pydantic import Field

from p4chain.base.document import Node, parse_document
from p4chain.base.endpoints import WORKERS_ADDRESS, GrpcEndpoint
from p4chain.base.errors import InputError, Location, quoted, suggest
from p4chain.base.layout import FIRST_PLANNED_CLASS, MAX_PORTS, P4_SOURCE, constant
from p4chain.base.options import SECOND, Duration, OneOrMore, Options
from p4chain.base.textfile import read_text
from p4chain.config.addressing import TlsOptions, file_beside, read_endpoint, read_tls
from p4chain.config.fabric_topology import Layout, read_layout
from p4chain.config.hardware import HardwareSizes, Narrow, sizes_in
from p4chain.config.loader import check_version
from p4chain.config.narrowness import Narrowness
from p4chain.match.fields import OwnFields
from p4chain.pipeline import compiled as pipeline
from p4chain.pipeline import p4info
from p4chain.pipeline.traffic import ELEMENT_PORT, MAX_SWITCHES, WORKER_EXITS

DPDK, BMV2, FPGA, MODEL = "dpdk", "bmv2", "fpga", "model"
NAMES = (DPDK, BMV2, FPGA, MODEL)
MAX_FILE_BYTES = 1 << 20
_LEAST_TIMEOUT = SECOND // 5
DEFAULT_WRITE_RATE = 2000
LEAST_FLOW_PACKETS = 32
MAX_SWITCH_PORT = constant("SWITCH_PORTS") - 1


class WorkerOptions(Options):
    ports: OneOrMore[Annotated[int, Field(ge=0, le=MAX_SWITCH_PORT)]] = []
    listen: str = WORKERS_ADDRESS
    timeout: Duration = SECOND // 2
    tls: TlsOptions | None = None
    fabric: str = ""
    uplink: Annotated[int, Field(ge=0, le=MAX_SWITCH_PORT)] | None = None


class TargetOptions(Options):
    version: str = ""
    address: OneOrMore[str]
    device_id: int = Field(1, ge=0, lt=1 << 64)
    tls: TlsOptions | None = None
    pipeline: str = ""
    p4info: str = ""
    binary: str = ""
    tables: dict[str, Annotated[int, Field(ge=1, lt=1 << 32)]] = {}
    write_rate: int = Field(DEFAULT_WRITE_RATE, ge=10, le=1_000_000)
    elements: bool = False
    workers: WorkerOptions = WorkerOptions()


@dataclass(frozen=True)
class OwnSwitch:
    """A running switch, and the workers on its ports."""

    endpoint: GrpcEndpoint
    device_id: int
    worker_ports: tuple[int, ...]
    registry: GrpcEndpoint
    where: Location
    others: tuple[GrpcEndpoint, ...] = ()  # more switches, cabled alike
    timeout: float = 10  # seconds of silence after which a worker has failed
    # The fabric that holds the workers, and the switch's port that leads into it.
    fabric: Layout | None = None
    uplink: int | None = None


@dataclass(frozen=True)
class Target:
    name: str  # one of NAMES, or the target file's
    build: pipeline.Build
    engine: str = "tuned"
    switch: OwnSwitch | None = None
    stated_sizes: dict[str, int] = field(default_factory=dict)
    hardware: HardwareSizes | None = None  # of an FPGA
    has_elements: bool = False  # those of chain.graph, behind the FPGA's core
    write_rate: int = DEFAULT_WRITE_RATE  # the updates a second that flow entries may take
    least_flow_packets: int = LEAST_FLOW_PACKETS  # that a flow has had before it gets an entry

    @property
    def has_port_layer(self) -> bool:
        """Whether the switch itself routes, checks MTUs and takes off ports' VLAN tags."""
        return self.switch is None and self.name not in (BMV2, FPGA)

    @property
    def has_next_hops(self) -> bool:
        """Whether its pipeline has the tables for that. A user's own may lack them."""
        return not self.has_port_layer and "next_hops" in self.sizes

    @cached_property
    def flow_slots(self) -> int:
        """How many sessions it can have flow entries for. Several switches would share no state."""
        if not self.has_next_hops or (self.switch and self.switch.others):
            return 0
        counters = p4info.read_p4info(self.build.p4info).counters
        cells = [counter.size for counter in counters if counter.preamble.alias == "flow_counter"]
        if self.hardware and (built := self.hardware.cells("flow_counter")):
            cells.append(built)
        return min(self.sizes.get("flows", 0), min(cells, default=0)) // 2

    @cached_property
    def fields(self) -> OwnFields:
        return p4info.own_fields(self.build.p4info)

    @cached_property
    def actions(self) -> set[str]:
        return {action.preamble.alias for action in p4info.read_p4info(self.build.p4info).actions}

    @cached_property
    def sizes(self) -> dict[str, int]:
        """The most entries of each table that has a key, and that the P4 does not fill itself."""
        tables = p4info.read_p4info(self.build.p4info).tables
        if filled := {t.preamble.alias for t in tables if p4info.has_initial_entries(t)}:
            ours = p4info.read_p4info(P4_SOURCE / pipeline.BMV2_P4INFO).tables
            if taken := filled & {table.preamble.alias for table in ours}:
                cause = f"the P4 lists entries for {min(taken)}, which the controller fills"
                fix = "put them in a table of your own"
                raise InputError(cause, fix, Location(str(self.build.p4info)))
        sizes = {t.preamble.alias: t.size for t in tables if p4info.is_for_controller(t)}
        if self.hardware:
            sizes = {name: self.hardware.entries(name) or size for name, size in sizes.items()}
            for name in (
                name for name in sizes if name != "classes" and self.hardware.narrow(name)
            ):
                cause = f"the controller cannot fill a narrow part of {name}"
                raise InputError(cause, "keep 'narrow' for classes", self.hardware.where)
        return sizes | self.stated_sizes

    @cached_property
    def narrow_keys(self) -> dict[str, int]:
        """What a narrow entry can test of each key of the classifier, if it has such entries."""
        if not (narrow := self._narrow):
            return {}
        tables = p4info.read_p4info(self.build.p4info).tables
        keys = [key for t in tables if t.preamble.alias == "classes" for key in t.match_fields]
        masks = narrow.masks({key.name: key.bitwidth for key in keys})
        # Without all of a high half, the low half would be no prefix of the address.
        is_gapped = any(
            masks[f"{s}_low"] and masks[f"{s}_high"] != 2**64 - 1 for s in ("src", "dst")
        )
        if masks["generation"] != 0xFF or is_gapped:
            cause = "narrow entries need generation, and an address from its top"
            raise InputError(cause, "add to 'fields'", narrow.where)
        return masks

    @property
    def _narrow(self) -> Narrow | None:
        return self.hardware.narrow("classes") if self.hardware else None

    @property
    def wide_size(self) -> int:
        return self.sizes["classes"] - (self._narrow.entries if self._narrow else 0)

    @cached_property
    def narrowness(self) -> Narrowness | None:
        if not (keys := self.narrow_keys):
            return None
        masks = keys | {
            side: keys[f"{side}_high"] << 64 | keys[f"{side}_low"] for side in ("src", "dst")
        }
        masks |= {own.slot: keys[own.name] << own.shift for own in self.fields.values()}
        return Narrowness(self.wide_size - 1, masks)

    @cached_property
    def budget(self) -> int:
        """The most entries that the classifier may take. Each class needs a counter too."""
        counters = p4info.read_p4info(self.build.p4info).counters
        cells = [counter.size for counter in counters if counter.preamble.alias == "class_counter"]
        if "classes" not in self.sizes or not cells:
            cause = "this is not the P4Info of p4chain's pipeline"
            raise InputError(cause, "compile p4src", Location(str(self.build.p4info)))
        classes = cells[0] - FIRST_PLANNED_CLASS
        if self.hardware and (built := self.hardware.cells("class_counter")):
            # During a change, the old classes and the new each have their own.
            classes = (built - FIRST_PLANNED_CLASS) // 2
        # One is left for a change to work with.
        return min(self.sizes["classes"] - 1, classes)


def describe_target(name: str = DPDK, folder: Path | None = None, engine: str = "tuned") -> Target:
    """`name` is one of NAMES or the path of a target file; `folder` holds the user's pipeline."""
    if name.lower() in NAMES:
        name, folder = name.lower(), folder or P4_SOURCE
        build = pipeline.build_in(folder, BMV2 if name in (BMV2, FPGA) else DPDK)
        hardware = sizes_in(folder) if name == FPGA else None
        return Target(name, build, engine, hardware=hardware, has_elements=name == FPGA)
    if not Path(name).exists() and name.isalnum():
        fix = suggest(name, NAMES, f"use {', '.join(NAMES)} or the path of a target file")
        raise InputError(f"there is no target {quoted(name)}", fix)
    return _read_target_file(Path(name), folder)


def _read_target_file(path: Path, folder: Path | None) -> Target:
    root = parse_document(read_text(path, MAX_FILE_BYTES), str(path))
    if root.kind != "map":
        raise InputError("this is not a target file", "give it 'address: HOST:PORT'", root.where)
    options = TargetOptions.read(root)
    if options.version:
        check_version(root.at("version"))
    workers = root.at("workers")
    fabric = _fabric(options, workers, path.parent)
    ports = tuple(fabric.workers if fabric else options.workers.ports)
    if len(set(ports)) != len(ports) or len(ports) > MAX_PORTS:
        cause = f"list up to {MAX_PORTS} workers' ports, each once"
        raise InputError(cause, "remove some", workers.at("ports").where)
    if not 0 < len(set(options.address)) == len(options.address) <= MAX_SWITCHES:
        cause = f"list 1 to {MAX_SWITCHES} switches, each once"
        raise InputError(cause, "write 'address: HOST:PORT'", root.at("address").where)
    if options.workers.timeout < _LEAST_TIMEOUT:
        where = workers.at("timeout").where
        raise InputError("a worker cannot be judged so quickly", "write 200ms or more", where)
    tls = read_tls(options.tls, root, path.parent)
    first, *others = (read_endpoint(a, tls, root.at("address")) for a in options.address)
    workers_tls = read_tls(options.workers.tls, workers, path.parent)
    switch = OwnSwitch(
        first,
        options.device_id,
        ports,
        read_endpoint(options.workers.listen, workers_tls, workers.at("listen")),
        workers.where,
        tuple(others),
        options.workers.timeout / SECOND,
        fabric,
        options.workers.uplink,
    )
    try:
        switch.registry.check_may_serve("add 'tls' with ca, certificate and key to 'workers'")
    except InputError as error:
        raise error.at(workers.at("listen").where) from None
    build = _build(options, root, path.parent, folder)
    known = [table.preamble.alias for table in p4info.read_p4info(build.p4info).tables]
    sizes = {name.lower(): size for name, size in options.tables.items()}
    for name in (name for name in sizes if name not in known):
        where = root.at("tables", name).where
        raise InputError(f"the pipeline has no table {quoted(name)}", suggest(name, known), where)
    hardware = sizes_in(folder or P4_SOURCE) if options.pipeline.lower() == FPGA else None
    exits = {port % WORKER_EXITS for port in ports if port != ELEMENT_PORT}
    if options.elements and (not hardware or len(exits) < len(ports)):
        cause = "elements need 'pipeline: fpga', and workers on the board's host ports"
        raise InputError(cause, "change those, or remove this", root.at("elements").where)
    return Target(
        str(path),
        build,
        switch=switch,
        stated_sizes=sizes,
        hardware=hardware,
        has_elements=options.elements,
        write_rate=options.write_rate,
    )


def _fabric(options: TargetOptions, node: Node, folder: Path) -> Layout | None:
    workers = options.workers
    if not workers.fabric and workers.uplink is None:
        return None
    if not workers.fabric or workers.uplink is None or workers.ports:
        cause = "'fabric' and 'uplink' go together, in place of 'ports'"
        raise InputError(cause, "write {fabric: FILE, uplink: PORT}", node.where)
    if len(options.address) > 1 or options.elements:
        cause = "workers in a fabric serve one switch, without elements"
        raise InputError(cause, "leave out the rest", node.at("fabric").where)
    layout = read_layout(file_beside(workers.fabric, node.at("fabric"), folder))
    layout.check_has_chain()
    return layout


def _build(options: TargetOptions, root: Node, folder: Path, own: Path | None) -> pipeline.Build:
    kind = options.pipeline.lower() or BMV2
    if kind not in (BMV2, DPDK, FPGA):
        cause = f"p4chain has no build for {quoted(kind)}"
        fix = "write bmv2, dpdk or fpga, or give 'p4info' and 'binary'"
        raise InputError(cause, fix, root.at("pipeline").where)
    if not options.p4info and not options.binary:
        return pipeline.build_in(own or P4_SOURCE, "switch" if kind == DPDK else kind)
    if not (options.p4info and options.binary) or options.pipeline or own:
        raise InputError(
            "'p4info' and 'binary' go together, in place of 'pipeline' and --pipeline",
            "give both or neither",
            root.at("p4info" if options.p4info else "binary").where,
        )
    return pipeline.Build(
        file_beside(options.p4info, root.at("p4info"), folder),
        file_beside(options.binary, root.at("binary"), folder),
    )
