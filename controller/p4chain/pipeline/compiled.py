"""p4c's output for the pipeline: where it is, whether it is current, and renewing it."""

from __future__ import annotations

import hashlib
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from p4chain.base import layout
from p4chain.base.errors import Failure, InputError, Location
from p4chain.base.layout import P4_SOURCE
from p4chain.pipeline import p4info
from p4chain.pipeline.tag import FLOW_RECORD

DPDK_SPEC = "compiled/chain.spec"
DPDK_P4INFO = "compiled/chain_pna.p4info.txtpb"
SWITCH_SPEC = "compiled/switch.spec"
SWITCH_P4INFO = "compiled/switch_pna.p4info.txtpb"
BMV2_JSON = "compiled/chain.json"
BMV2_P4INFO = "compiled/chain_v1model.p4info.txtpb"
ROUTER_SPEC = "compiled/router.spec"
ROUTER_P4INFO = "compiled/router_pna.p4info.txtpb"
FABRIC_SPEC = "compiled/fabric.spec"
FABRIC_DPDK_P4INFO = "compiled/fabric_pna.p4info.txtpb"
FABRIC_BMV2_JSON = "compiled/fabric.json"
FABRIC_FPGA_JSON = "compiled/fabric_fpga.json"
FABRIC_BMV2_P4INFO = "compiled/fabric_v1model.p4info.txtpb"
DIGESTS = "compiled/SHA256SUMS"

_DPDK, _BMV2 = ("p4c-dpdk", "--arch=pna"), ("p4c-bm2-ss",)
_Command = tuple[tuple[str, ...], str, tuple[str, ...]]  # the compiler, the entry file, the outputs
# Older copies of the source lack some profiles.
_COMMANDS: tuple[_Command, ...] = (
    (_DPDK, "chain_pna.p4", (DPDK_SPEC, DPDK_P4INFO)),
    (_DPDK, "switch_pna.p4", (SWITCH_SPEC, SWITCH_P4INFO)),
    (_BMV2, "chain_v1model.p4", (BMV2_JSON, BMV2_P4INFO)),
    (_DPDK, "router_pna.p4", (ROUTER_SPEC, ROUTER_P4INFO)),
    (_DPDK, "fabric_pna.p4", (FABRIC_SPEC, FABRIC_DPDK_P4INFO)),
    # It recirculates with an empty field list.
    ((*_BMV2, "--Wdisable=invalid"), "fabric_v1model.p4", (FABRIC_BMV2_JSON, FABRIC_BMV2_P4INFO)),
    ((*_BMV2, "-DFPGA"), "fabric_v1model.p4", (FABRIC_FPGA_JSON,)),
)
_SIZES = (
    "MAX_ROUTES",
    "MAX_ROLES",
    "MAX_CLASSES",
    "MAX_ENTRIES",
    "PORT_ENTRIES",
    "NEIGHBOUR_ENTRIES",
)
# A copy of the source without flow entries has none of the constants that start like this.
_OF_FLOWS = ("FLOW_", "TRACKING_", "TAG_CLASS_FLOW", "SHORTEST_FLOW_ORDER")
_OUTPUTS = {
    "dpdk": (DPDK_P4INFO, DPDK_SPEC),
    "switch": (SWITCH_P4INFO, SWITCH_SPEC),
    "bmv2": (BMV2_P4INFO, BMV2_JSON),
    "fpga": (BMV2_P4INFO, BMV2_JSON),
}


class Build(NamedTuple):
    p4info: Path
    binary: Path


ROUTER_BUILD = Build(P4_SOURCE / ROUTER_P4INFO, P4_SOURCE / ROUTER_SPEC)
FABRIC_BUILDS = {
    "dpdk": Build(P4_SOURCE / FABRIC_DPDK_P4INFO, P4_SOURCE / FABRIC_SPEC),
    "bmv2": Build(P4_SOURCE / FABRIC_BMV2_P4INFO, P4_SOURCE / FABRIC_BMV2_JSON),
    "fpga": Build(P4_SOURCE / FABRIC_BMV2_P4INFO, P4_SOURCE / FABRIC_FPGA_JSON),
}


def build_in(folder: Path, kind: str) -> Build:
    """The build in a folder laid out like p4src: for "bmv2" or "fpga", for "dpdk" beside its own
    cores, or for the DPDK "switch" on its own."""
    if kind == "switch" and not (folder / "switch_pna.p4").exists():
        kind = "dpdk"
    names = _OUTPUTS[kind]
    build, where = Build(*(folder / name for name in names)), Location(str(folder))
    _check_is_source(folder)
    rebuild = "run make p4" if folder == P4_SOURCE else f"run: p4chain pipeline build {folder}"
    if not all(path.is_file() for path in build):
        raise InputError(f"{' or '.join(names)} is missing", rebuild, where)
    if (folder / DIGESTS).exists() and (folder / DIGESTS).read_text() != digests(folder):
        raise InputError("the pipeline has changed since it was built", rebuild, where)
    _check_contract(folder, build)
    return build


def _check_is_source(folder: Path) -> None:
    if not all((folder / name).is_file() for name in ("chain.p4", "constants.p4", "headers.p4")):
        fix = f"start one with: p4chain pipeline new {folder}"
        raise InputError("this folder holds no pipeline", fix, Location(str(folder)))


def _check_contract(folder: Path, build: Build) -> None:
    """The workers were compiled for our ids and our tag."""
    headers, constants = folder / "headers.p4", layout.read_constants(folder)
    flow_header = layout.read_record(headers, "flow_h")
    for name, value in layout.CONSTANTS.items():
        is_free = name in _SIZES or (name.startswith(_OF_FLOWS) and not flow_header)
        if constants.get(name) != value and not is_free:
            where = Location(str(folder / "constants.p4"))
            raise InputError(f"the workers rely on {name}", f"leave it at {value[1]:#x}", where)
    if list(layout.read_record(headers, "tag_h").items()) != list(layout.TAG_RECORD.items()):
        raise InputError("the workers rely on tag_h", "add to fields_h", Location(str(headers)))
    if flow_header and list(flow_header.items()) != list(FLOW_RECORD.items()):
        raise InputError("the workers rely on flow_h", "leave it as it is", Location(str(headers)))
    declared = list(layout.read_record(headers, "fields_h").items())
    keys = [(field.name, field.bits) for field in p4info.own_fields(build.p4info).values()]
    if declared[: len(keys)] != keys or sum(bits for _, bits in declared) != layout.OWN_BITS:
        wanted = "".join(f"bit<{bits}> {name}; " for name, bits in keys)
        raise InputError(
            f"fields_h needs each {p4info.ANNOTATION} key, in order, and {layout.OWN_BITS} bits",
            f"start it with {{ {wanted}}}, and let spare take the rest",
            Location(str(headers)),
        )


def copy_source(folder: Path) -> None:
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise InputError("this exists already", "choose a new folder", Location(str(folder)))
    shutil.copytree(P4_SOURCE, folder, dirs_exist_ok=True, copy_function=shutil.copyfile)


def digests(folder: Path) -> str:
    """Covers the output too, so that an edit by hand shows."""
    paths = (*folder.glob("*.p4"), *folder.glob("fabric/*.p4"))
    sources = sorted(str(path.relative_to(folder)) for path in paths)
    return "".join(
        f"{hashlib.sha256((folder / name).read_bytes()).hexdigest()}  {name}\n"
        for name in (*sources, *(name for _, _, outputs in _COMMANDS for name in outputs))
        if (folder / name).exists()
    )


def missing_compilers() -> list[str]:
    return sorted(name for name, *_ in (_DPDK, _BMV2) if not shutil.which(name))


def _run_p4c(folder: Path, commands: Sequence[_Command]) -> None:
    from p4chain.pipeline.initial_entries import append_entries  # protobuf is slow to load

    # Some constants are there for the controller and the workers alone. The "mismatch" is
    # that p4c-dpdk copies a table's keys side by side.
    quiet = ("--Wdisable=unused", "--Wdisable=mismatch")
    with tempfile.TemporaryDirectory() as scratch:
        running, specs = [], []
        for compiler, entry, outputs in commands:
            # p4c cannot tell that a packet with a next hop still has its Ethernet header.
            rewrites = entry in ("switch_pna.p4", "chain_v1model.p4")
            options = (*quiet, "--Wdisable=invalid-header") if rewrites else quiet
            # p4c-dpdk leaves files where it runs, and BMv2's JSON quotes the source's path.
            base, place = (folder.resolve(), scratch) if compiler == _DPDK else (Path(), folder)
            binary, *info = (base / name for name in outputs)
            line = [base / entry, "-o", binary, *(f"--p4runtime-files={name}" for name in info)]
            if compiler == _DPDK:
                specs.append((binary, info[0], entries := Path(scratch, f"{entry}.txtpb")))
                line.append(f"--p4runtime-entries-files={entries}")
            running.append(subprocess.Popen([*compiler, *map(str, line), *options], cwd=place))
        statuses = [process.wait() for process in running]
        if any(statuses):
            raise InputError("p4c failed", "see its messages above", Location(str(folder)))
        for files in specs:
            append_entries(*files)


def compile_p4(folder: Path) -> None:
    _check_is_source(folder)
    if missing := missing_compilers():
        raise Failure(f"{' and '.join(missing)} not found", "install p4c and put it on the PATH")
    (folder / DIGESTS).parent.mkdir(exist_ok=True)
    _run_p4c(folder, [c for c in _COMMANDS if (folder / c[1]).exists() or c[1].startswith("chain")])
    (folder / DIGESTS).write_text(digests(folder))
    build_in(folder, "dpdk")


if __name__ == "__main__":
    try:
        compile_p4(P4_SOURCE)
    except Failure as failure:
        sys.exit(str(failure))
