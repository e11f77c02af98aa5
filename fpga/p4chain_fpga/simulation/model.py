"""Builds a design into a shared library with Verilator, once."""

from __future__ import annotations

import fcntl
import hashlib
import os
import shutil
import subprocess
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path

import p4chain_fpga
from p4chain.base.build_cache import cache_folder
from p4chain.base.errors import Failure
from p4chain_fpga.backend.design import Design
from p4chain_fpga.boards import Board
from p4chain_fpga.export import export
from p4chain_fpga.simulation.pinouts import Pinout, pinout_of

PACKAGE = Path(p4chain_fpga.__file__).parent
HARNESS = Path(__file__).with_name("harness.cpp")
# Generated logic leaves bits unread, which synthesis removes, and has many modules in one file.
LINT = ("-Wall", "-Wno-UNUSED", "-Wno-DECLFILENAME", "--timescale", "1ns/1ps")
_GLUE = """#include <cstring>
#include "Vtop.h"
extern "C" {{
void* model_new() {{ return new Vtop(new VerilatedContext); }}
void model_free(Vtop* top) {{ auto* context = top->contextp(); delete top; delete context; }}
void model_eval(Vtop* top) {{ top->eval(); }}
void* model_signal(Vtop* top, const char* name) {{
{signals}
  return nullptr;
}}
}}
"""


def find_verilator() -> str:
    for name, package in (("verilator", "verilator"), ("make", "make"), ("g++", "g++")):
        if not shutil.which(name):
            cause = f"the simulated FPGA needs {name}, which is not on the PATH"
            raise Failure(cause, f"apt-get install {package}, or use --target dpdk")
    return "verilator"


def _identity(design: Design, board: Board) -> str:
    digest = hashlib.sha256(repr((design.digest, board.name)).encode())
    sources = [PACKAGE / part for part in ("backend", "boards", "rtl")]
    files = [path for folder in sources for path in sorted(folder.rglob("*"))]
    for path in (*files, HARNESS, Path(__file__), Path(__file__).with_name("pinouts.py")):
        if path.is_file() and path.suffix != ".pyc":
            digest.update(path.read_bytes())
    return digest.hexdigest()[:24]


def model_of(
    design: Design,
    board: Board,
    tell: Callable[[str], None] = lambda _: None,
    options: Sequence[str] = (),
) -> Path:
    """In the user's cache, beside a .lint file of any warnings. `options` are for Verilator."""
    library = cache_folder() / f"fpga-{_identity(design, board)}{''.join(options)}.so"
    if library.exists():
        return library
    find_verilator()
    with library.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)  # another process may be building the same
        if not library.exists():
            tell("building the simulated FPGA, which takes a minute or two the first time")
            with tempfile.TemporaryDirectory() as folder:
                warnings = _build(design, board, Path(folder), options)
                library.with_suffix(".lint").write_text(warnings)
                shutil.move(Path(folder, "obj_dir/model.so"), f"{library}.new")
                Path(f"{library}.new").replace(library)
    return library


def _glue(pinout: Pinout) -> str:
    pins = (*pinout.control, *(pin for stream in pinout.streams for pin in stream.pins))
    names = sorted({pin.signal for pin in pins})
    lines = (f'  if (!strcmp(name, "{name}")) return &top->{name};' for name in names)
    return _GLUE.format(signals="\n".join(lines))


def _build(design: Design, board: Board, folder: Path, options: Sequence[str]) -> str:
    """Gives what Verilator's lint found."""
    sources, pinout = export(design, board, folder), pinout_of(board)
    (folder / "glue.cpp").write_text(_glue(pinout))
    shutil.copyfile(HARNESS, folder / HARNESS.name)  # make cannot cope with a space in a path
    command = ["verilator", "--cc", "--exe", "--build", "-j", str(len(os.sched_getaffinity(0)))]
    command += [
        *LINT,
        "-Wno-fatal",
        "--top-module",
        board.top,
        "--prefix",
        "Vtop",
        "-o",
        "model.so",
    ]
    command += ["--x-assign", "fast", "--x-initial", "fast", "--expand-limit", "8"]
    command += ["--output-split", "60000", "--output-split-cfuncs", "500", "--unroll-count", "9999"]
    command += ["-CFLAGS", "-fPIC -std=c++20", "-LDFLAGS", "-shared"]
    command += ["-MAKEFLAGS", "OPT_FAST=-O1 OPT_GLOBAL=-O1", *options]
    command += [f"-G{parameter}" for parameter in pinout.parameters]
    command += [*(source.name for source in sources), "glue.cpp", HARNESS.name]
    environment = {k: v for k, v in os.environ.items() if k not in ("MAKEFLAGS", "MFLAGS")}
    result = subprocess.run(command, cwd=folder, capture_output=True, text=True, env=environment)
    if result.returncode:
        raise Failure(f"Verilator cannot build the design:\n{result.stderr[:3000]}")
    return result.stderr if "%Warning" in result.stderr else ""
