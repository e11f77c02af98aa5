"""Runs g++ on a graph's sources, with AMD's open headers."""

from __future__ import annotations

import fcntl
import hashlib
import importlib.util
import re
import shutil
import subprocess
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path

from p4chain.base.build_cache import cache_folder
from p4chain.base.errors import Failure, InputError, Location
from p4chain_hls.generate import HOST, SIMULATED, TOP, Card, write_sources
from p4chain_hls.graph import Graph
from p4chain_hls.library import FOLDER, INCLUDE

SIMULATION = FOLDER / "simulation"
# An element starts as zeros, which g++ may forget in a constructor that holds only pragmas.
_SHARED = ("-O1", "-fPIC", "-shared", "-fvisibility=hidden", "-fno-gnu-unique", "-fno-lifetime-dse")


def amd_headers() -> Path:
    package = importlib.util.find_spec("hls4ml")
    folder = Path(package.origin or "").parent / "templates/vivado/ap_types" if package else None
    if folder is None or not (folder / "ap_int.h").is_file():
        raise Failure("AMD's open HLS headers are not installed", "pip install 'hls4ml<2'")
    return folder


def flags_for(card: Card) -> list[str]:
    system = ["-isystem", str(amd_headers()), "-isystem", str(SIMULATION)]
    return [*card.flags, "-DP4CHAIN_SIMULATION", "-Iinclude", *system]


def run_compiler(arguments: Sequence[str], folder: Path) -> subprocess.CompletedProcess[str]:
    if not shutil.which("g++"):
        raise Failure("elements need g++, which is not on the PATH", "apt-get install g++")
    command = [
        "env",
        "LC_ALL=C",
        "g++",
        "-fno-diagnostics-show-caret",
        "-fmax-errors=1",
        *arguments,
    ]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True, errors="replace")


def compile_or_explain(arguments: Sequence[str], folder: Path, graph: Graph) -> str:
    result = run_compiler(arguments, folder)
    if result.returncode == 0:
        return result.stdout
    if not (error := re.search(r"^(.+?):(\d+):\d+: (?:fatal )?error: (.*)", result.stderr, re.M)):
        raise Failure(f"g++ failed:\n{result.stderr[-2000:]}")
    where, cause = Location(error[1], int(error[2])), error[3]
    is_size = cause.startswith("static assertion failed: ")
    if is_size or not Path(where.file).is_absolute():
        where = Location(str(graph.path))
        for name, line in re.findall(rf"^({TOP}|{HOST}):(\d+)", result.stderr, re.M):
            source = (folder / name).read_text().splitlines()[int(line) - 1]
            if origin := re.search(r"// line (\d+)$", source):
                where = where._replace(line=int(origin[1]))
    if is_size:
        raise InputError(cause.partition(": ")[2], "change that option", where)
    raise InputError(cause, "correct the element's C++", where)


def _identity(graph: Graph, card: Card, folder: Path, options: Sequence[str]) -> str:
    digest = hashlib.sha256(repr((flags_for(card), _SHARED, options)).encode())
    if any(not element.kind.header.is_relative_to(INCLUDE) for element in graph.elements):
        # A user's header may include anything.
        digest.update(
            compile_or_explain([*flags_for(card), "-E", SIMULATED], folder, graph).encode()
        )
    for path in (*sorted(folder.rglob("*.?pp")), *sorted(SIMULATION.glob("*.hpp"))):
        digest.update(path.read_bytes())
    return digest.hexdigest()[:24]


def library_of(
    graph: Graph,
    card: Card,
    tell: Callable[[str], None] = lambda _: None,
    options: Sequence[str] = (),
) -> Path:
    """The CPU build, in the user's cache. `options` are for g++."""
    with tempfile.TemporaryDirectory() as name:
        write_sources(graph, folder := Path(name))
        library = cache_folder() / f"graph-{_identity(graph, card, folder, options)}.so"
        with library.with_suffix(".lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)  # another process may be building the same
            if not library.exists():
                tell(f"building the elements of {graph.path.name}")
                arguments = [
                    *flags_for(card),
                    *_SHARED,
                    *options,
                    SIMULATED,
                    "-o",
                    f"{library}.new",
                ]
                compile_or_explain(arguments, folder, graph)
                Path(f"{library}.new").replace(library)
    return library
