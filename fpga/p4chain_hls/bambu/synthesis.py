"""Runs Bambu on a module."""

from __future__ import annotations

import hashlib
import shutil
import subprocess
from collections.abc import Callable
from pathlib import Path

from p4chain.base.errors import Failure
from p4chain_hls.bambu.module import CALL, Module
from p4chain_hls.compiler import amd_headers, run_compiler
from p4chain_hls.generate import Card, write_headers

_PORT = Path(__file__).with_name("port.hpp")
_OPTIONS = (
    "--compiler=I386_CLANG16",
    "--std=c++14",
    "-m64",  # for the records to be laid out as they are in the CPU build
    "-O2",
    # Short arrays become registers only once their loops are unrolled.
    "--extra-gcc-options=-mllvm -inline-threshold=100000 -mllvm -unroll-threshold=1500",
    "-DP4CHAIN_BAMBU",
    "-Iinclude",
    "--generate-interface=INFER",
    "--fsm-encoding=binary",  # Verilator takes many minutes over hundreds of one-hot states
)


def find_bambu() -> str:
    if not (path := shutil.which("bambu")):
        raise Failure("bambu is not on the PATH", "install Bambu 2024.10, with clang 16")
    return path


def synthesize(module: Module, card: Card, folder: Path, tell: Callable[[str], None]) -> list[Path]:
    """Gives the Verilog files. Bambu runs again only if what it reads has changed."""
    source, wrapper = folder / f"{CALL}.cpp", folder / f"{module.name}.v"
    made, stamp, log = folder / f"{module.name}_{CALL}.v", folder / "digest", folder / "bambu.log"
    write_headers(folder / "include")
    shutil.copyfile(_PORT, folder / "include" / _PORT.name)
    source.write_text("\n".join(module.cxx()) + "\n")
    wrapper.write_text("\n".join(module.verilog()) + "\n")
    command = [find_bambu(), source.name, f"--top-fname={made.stem}", *_OPTIONS]
    command += [f"--device-name={card.bambu_part}", f"--clock-period={card.nanoseconds}"]
    digest = _digest(command, source)
    if not (made.exists() and stamp.exists() and stamp.read_text() == digest):
        tell(f"Bambu is compiling {module.element.name}")
        stamp.unlink(missing_ok=True)
        with log.open("w") as file:
            result = subprocess.run(command, cwd=folder, stdout=file, stderr=subprocess.STDOUT)
        if result.returncode:
            raise Failure(f"Bambu cannot compile {module.element.name}", f"see {log}")
        stamp.write_text(digest)
    return [wrapper, made]


def _digest(command: list[str], source: Path) -> str:
    # A user's header may include anything.
    expand = ["-E", "-P", "-DP4CHAIN_BAMBU", "-Iinclude", "-isystem", str(amd_headers())]
    text = run_compiler([*expand, source.name], source.parent).stdout
    installed = Path(command[0]).stat().st_mtime_ns
    return hashlib.sha256(repr((command, installed, text)).encode()).hexdigest()
