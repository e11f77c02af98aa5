"""Runs Vivado on a board's own design with our core in it."""

from __future__ import annotations

import os
import shutil
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path

from p4chain.base.errors import Failure, InputError, Location, quoted, suggest
from p4chain.base.output import say
from p4chain.cli import hls_project
from p4chain.cli.fpga_project import Project
from p4chain_fpga import boards
from p4chain_fpga.boards import patches, shells
from p4chain_fpga.export import ELEMENTS_FOLDER, ELEMENTS_MODULE
from p4chain_hls import chain

_SUME_CORE = "lib/hw/std/cores/nic_output_port_lookup_v1_0_0"
_SUME_PROJECT = "projects/reference_nic"
# Each board's repository, and a file that shows that a folder is one.
_SHELLS = {
    "sume": ("NetFPGA/NetFPGA-SUME-live", f"{_SUME_CORE}/Makefile"),
    "opennic": ("Xilinx/open-nic-shell", "script/build.tcl"),
}
_HLS_CARDS = {"sume": "sume", "opennic": "alveo"}
_HLS_SUFFIXES = (".v", ".vh", ".dat")  # the last are the memories' first contents
_NO_VIVADO = "vivado is not on the PATH", "install AMD's Vivado, and source its settings64.sh"


def _run(command: Sequence[object], folder: Path, variables: Mapping[str, object] = {}) -> None:
    words = list(map(str, command))
    environment = {k: v for k, v in os.environ.items() if k not in ("MAKEFLAGS", "MFLAGS")}
    environment |= {name: str(value) for name, value in variables.items()}
    if subprocess.run(words, cwd=folder, env=environment).returncode:
        raise Failure(f"'{' '.join(words)}' failed in {folder}", "see its messages above")


def _refuse(lacking: Sequence[tuple[str, str]]) -> None:
    """Names all that is missing at once, each with its fix."""
    if lacking:
        causes, fixes = zip(*lacking, strict=True)
        raise Failure("; ".join(causes), "; ".join(fixes))


def make_bitstream(project: Project, out: Path, shell: str, card: str, *, elements: bool) -> None:
    """It works on a copy of the board's design, and leaves the user's checkout alone."""
    if (name := project.board.name) not in _SHELLS:
        raise InputError("the core alone is no board", "use --board sume or opennic")
    repository, landmark = _SHELLS[name]
    lacking = [] if shutil.which("vivado") else [_NO_VIVADO]
    elements &= project.is_chain
    if elements and not hls_project.find_vitis():
        cause, fix = hls_project.NO_VITIS
        lacking.append((cause, f"{fix}, or give --no-elements (ELEMENTS=no)"))
    if not (shell and Path(shell, landmark).is_file()):
        cause = (
            f"{quoted(shell)} holds no {landmark}" if shell else "the board's design is not named"
        )
        lacking.append(
            (cause, f"clone github.com/{repository}, and give it as --shell (BOARD_DESIGN=)")
        )
    elif name == "opennic":
        cards = [path.stem for path in Path(shell, "script/board_settings").glob("*.tcl")]
        if card not in cards:
            raise InputError(f"OpenNIC has no card {quoted(card)}", suggest(card, cards))
        if reason := shells.OPENNIC_UNFIT_CARDS.get(card):
            raise InputError(f"p4chain does not fit the {card}: {reason}", "use another card")
    project.build(core := out.resolve() / "p4chain")
    _refuse(lacking)
    copy = out.resolve() / "design"
    if copy.is_relative_to(Path(shell).resolve()):
        raise InputError(
            "--out lies within the board's design", "choose another", Location(str(out))
        )
    if not copy.exists():
        shutil.copytree(shell, copy, symlinks=True, ignore=shutil.ignore_patterns(".git"))
    (out / "p4chain.bit").unlink(missing_ok=True)
    shutil.rmtree(core / ELEMENTS_FOLDER, ignore_errors=True)
    if elements:
        _add_elements(core, out.resolve() / "hls", _HLS_CARDS[name])
    made = _sume(core, copy) if name == "sume" else _opennic(core, copy, card)
    if not made.is_file():
        raise Failure(f"Vivado did not write {made}", "see its messages above")
    _check_timing(copy / _SUME_PROJECT if name == "sume" else made.parent, made)
    say(f"The bitstream is {shutil.copyfile(made, out / 'p4chain.bit')}. Check its timing report.")


def _add_elements(core: Path, folder: Path, card: str) -> None:
    """As Verilog, so that Vivado need not be of the release that an IP block would ask for."""
    verilog = hls_project.Project(chain.GRAPH).synthesize(folder, card)
    if not (files := [path for path in verilog.glob("*") if path.suffix in _HLS_SUFFIXES]):
        raise Failure(f"Vitis wrote no Verilog to {verilog}", "see its messages above")
    (core / ELEMENTS_FOLDER).mkdir()
    for path in files:
        shutil.copyfile(path, core / ELEMENTS_FOLDER / path.name)
    module = core / ELEMENTS_MODULE
    module.write_text(f"`define P4CHAIN_GRAPH\n{module.read_text()}")


def _check_timing(folder: Path, made: Path) -> None:
    """Vivado writes a bitstream even if the design is too slow for its clocks."""
    reports = folder.rglob("*_timing_summary_*.rpt")
    last = max(reports, key=lambda path: path.stat().st_mtime_ns, default=None)
    if last and b"Timing constraints are not met" in last.read_bytes():
        fix = f"see {last}, and try smaller tables; {made} may corrupt frames"
        raise Failure("the design does not meet its timing", fix)


def _installation_of(program: str) -> Path:
    return Path(shutil.which(program) or program).resolve().parents[1]


def _sume(core: Path, design: Path) -> Path:
    patches.apply(shells.SUME_PATCHES, design)
    for stale in ("hdl", ELEMENTS_FOLDER):
        shutil.rmtree(design / _SUME_CORE / stale, ignore_errors=True)
    shutil.copytree(core, design / _SUME_CORE, dirs_exist_ok=True)
    (made := design / _SUME_PROJECT / "bitfiles/reference_nic.bit").unlink(missing_ok=True)
    # What the board's tools/settings.sh sets.
    variables = {
        "SUME_FOLDER": design,
        "NF_PROJECT_NAME": "reference_nic",
        "NF_DESIGN_DIR": design / _SUME_PROJECT,
        "PROJECTS": design / "projects",
        "IP_FOLDER": design / "lib/hw/std/cores",
        "CONSTRAINTS": design / "lib/hw/std/constraints",
        "XILINX_IP_FOLDER": design / "lib/hw/xilinx/cores",
        "vivado": "vivado",
        "xsdk": "xsdk",
    }
    for name, program in (("XILINX_PATH", "vivado"), ("VITIS_PATH", "xsct")):
        if name not in os.environ and shutil.which(program):
            variables[name] = _installation_of(program)
    _run(["make", "sume"], design, variables)
    _run(["make"], design / _SUME_PROJECT, variables)
    return made


def _opennic(core: Path, design: Path, card: str) -> Path:
    options = {"board": card, "tag": "p4chain", "user_plugin": core, "rebuild": 1, "overwrite": 1}
    options |= {
        "num_cmac_port": 1 if card == "au50" else 2,
        "num_phys_func": 4,
        "max_pkt_len": shells.OPENNIC_MAX_FRAME,
        "impl": 1,
    }
    runs = design / f"build/{card}_p4chain/open_nic_shell/open_nic_shell.runs"
    (made := runs / "impl_1/open_nic_shell.bit").unlink(missing_ok=True)
    arguments = [word for name, value in options.items() for word in (f"-{name}", value)]
    _run(
        ["vivado", "-mode", "batch", "-source", "build.tcl", "-tclargs", *arguments],
        design / "script",
    )
    return made


def load(bitstream: Path) -> None:
    lacking = [] if shutil.which("vivado") else [_NO_VIVADO]
    if not bitstream.is_file():
        lacking.append((f"there is no bitstream {bitstream}", "run make bitstream"))
    _refuse(lacking)
    script = ["-source", boards.FOLDER / "load.tcl", "-tclargs", bitstream.resolve()]
    _run(["vivado", "-mode", "batch", "-nolog", "-nojournal", *script], bitstream.parent)
    say("Loaded. Restart the host without cutting the power, so that it finds the new PCIe device.")
