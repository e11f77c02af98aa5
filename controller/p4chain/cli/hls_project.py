"""What `p4chain hls` does with a graph."""

from __future__ import annotations

import contextlib
import heapq
import itertools
import json
import shutil
import subprocess
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from p4chain.base.errors import Failure, InputError, Location, quoted, suggest
from p4chain.base.output import complain, counted, say, say_table
from p4chain.captures.reader import Capture
from p4chain.captures.writers import PcapWriter
from p4chain.replay.results import staged_files
from p4chain_hls import drivers
from p4chain_hls.compiler import library_of
from p4chain_hls.drivers import traffic
from p4chain_hls.generate import CARDS, top_name, write_sources
from p4chain_hls.graph import CONTROL, Element, read_graph
from p4chain_hls.library import CLOCK, INCLUDE, edge_kinds, standard_kinds
from p4chain_hls.restrictions import check_restrictions
from p4chain_hls.simulator import MAX_FRAME, Simulator

_BATCH = 256
_VITIS = (("vitis_hls", "-f"), ("vitis-run", "--mode", "hls", "--tcl"))
NO_VITIS = (
    "neither vitis_hls nor vitis-run is on the PATH",
    "install AMD's Vitis, and source its settings64.sh",
)


def find_vitis() -> Sequence[str] | None:
    return next((words for words in _VITIS if shutil.which(words[0])), None)


def list_elements() -> None:
    for name, kind in sorted(standard_kinds().items()):
        settings = drivers.DRIVERS.get(name, drivers.base.Driver).model_fields
        options = [f"{key} {given.default}" for key, given in kind.parameters.items()]
        say(f"{name}({', '.join([*options, *settings])})\n  {kind.summary}")
        ports = (p for p in kind.ports if p.side != CLOCK)
        rows = [
            (p.side.lower(), "0, 1, ..." if p.is_many else f"{p.name}: {p.type}") for p in ports
        ]
        say_table(rows + [("figures", ", ".join(kind.figures))] * bool(kind.figures), indent=4)


class Project:
    def __init__(self, file: Path) -> None:
        self.graph = read_graph(file)
        self.setups = list(drivers.setups_of(self.graph))

    def _library(self, board: str) -> Path:
        return library_of(self.graph, CARDS[board], lambda text: complain("note", text))

    def own_elements(self) -> list[Element]:
        """Those that the file names, in its order."""
        own = (element for element in self.graph.elements if element.kind.name not in edge_kinds())
        return sorted(own, key=lambda element: element.where.line)

    def check(self) -> None:
        check_restrictions(self.graph)
        own = self.own_elements()
        say_table(
            (f"line {e.where.line}", e.name, e.kind.name, "host" if e.on_host else "FPGA")
            for e in own
        )
        for channel in (c for c in self.graph.channels if c.crosses and c.type != "Signal"):
            say(f"  {channel} crosses between the FPGA and the host")
        say(f"\n{counted(len(own), 'element')}, with no heap use, recursion or unbounded loop.")

    def build(self, out: Path, board: str) -> None:
        check_restrictions(self.graph)
        library = self._library(board)
        try:
            write_sources(self.graph, out)
            shutil.copyfile(library, out / "graph.so")
            signals = (signal.packed(s.element) for s in self.setups for signal in s.signals)
            (settings := out / "settings.bin").touch(0o600)  # it may hold keys
            settings.write_bytes(b"".join(signals))
        except OSError as error:
            cause = f"cannot write there: {error.strerror or error}"
            raise InputError(cause, "choose another --out", Location(str(out))) from None
        projects = " and ".join(f"{name}.tcl" for name in CARDS)
        say(f"{out} has {top_name(self.graph)} in top.cpp, {projects} for Vitis, and graph.so.")

    def synthesize(self, out: Path, board: str) -> Path:
        """Gives the folder of the Verilog."""
        self.build(out, board)
        if not (command := find_vitis()):
            raise Failure(*NO_VITIS)
        if subprocess.run([*command, f"{board}.tcl"], cwd=out).returncode:
            raise Failure(f"{command[0]} failed in {out}", "see its messages above")
        say(f"The reports and the IP are in {out / board / 'solution'}.")
        return out / board / "solution/syn/verilog"

    def _ports(self, edge: str) -> list[str]:
        return [port for port in self.graph.outside(edge) if port != CONTROL]

    def _input(self, text: str) -> tuple[str, Capture]:
        port, _, path = text.partition("=")
        if not path:
            raise InputError(f"--in {quoted(text)} is not PORT=CAPTURE", "write --in lan=FILE")
        if port.lower() not in (known := self._ports("From")):
            fix = suggest(port, known) if known else "this graph takes no captures"
            raise InputError(f"--in: there is no From({quoted(port)})", fix)
        return port.lower(), Capture(Path(path).expanduser())

    def run(
        self,
        sources: Sequence[str],
        out: Path | None,
        board: str,
        stall: int,
        cycles: int,
        trace: Path | None = None,
    ) -> dict[str, Any]:
        inputs = [self._input(source) for source in sources]
        if any(not e.kind.header.is_relative_to(INCLUDE) for e in self.graph.elements):
            check_restrictions(self.graph)
        frames = heapq.merge(*(_arrivals(*source) for source in inputs), key=lambda f: f[0])
        batch = list(itertools.islice(frames, _BATCH))
        start, period = batch[0][0] if batch else 0, CARDS[board].nanoseconds
        kept = {
            _file_of(s.element): s for s in self.setups if isinstance(s.driver, traffic.Capture)
        }
        with contextlib.ExitStack() as stack:
            writers = _writers(stack, out, [*self._ports("To"), *kept], [c.path for _, c in inputs])
            simulator = stack.enter_context(
                Simulator(self.graph, self._library(board), period, start)
            )
            if trace:
                stack.enter_context(simulator.tracing(trace))
            drivers.load(simulator, self.setups)
            before, simulator.most_cycles = simulator.cycles, simulator.cycles + cycles
            simulator.pace(0, stall)
            entered, left, skipped = Counter[str](), Counter[str](), 0
            while True:
                for time, port, data in batch:
                    if 0 < len(data) <= MAX_FRAME:
                        simulator.send(port, data, time)
                        entered[port] += 1
                    else:
                        skipped += 1
                simulator.run(*[batch[-1][0]] if batch else [])
                for frame in simulator.take():
                    left[frame.port] += 1
                    if writers:
                        writers[frame.port].write(frame.time, frame.data)
                if not batch:
                    break
                batch = list(itertools.islice(frames, _BATCH))
            record: dict[str, Any] = {
                "in": dict(entered),
                "out": {port: left[port] for port in self._ports("To")},
                "skipped": skipped,
                "cycles": simulator.cycles - before,
            }
            simulator.most_cycles += cycles
            simulator.pace(0, 0)
            record |= self._readings(simulator)
            for name, (element, driver, _) in kept.items() if writers else ():
                assert isinstance(driver, traffic.Capture)
                for time, data, length in driver.frames(element, simulator):
                    writers[name].write(time, data, length)
        return record

    def _readings(self, simulator: Simulator) -> dict[str, Any]:
        own = {str(c) for c in self.graph.channels if c.type != "Signal" and c.where.line}
        channels = {use.name: use._asdict() for use in simulator.channels() if use.name in own}
        readings = {e.name: driver.readings(e, simulator) for e, driver, _ in self.setups}
        return {
            "elements": {name: figures for name, figures in readings.items() if figures},
            "channels": {
                name: {key: use[key] for key in ("depth", "most", "moved", "stalls")}
                for name, use in channels.items()
            },
        }


def _arrivals(port: str, capture: Capture) -> Iterator[tuple[int, str, bytes]]:
    return ((time, port, data) for time, data in capture)


def _file_of(element: Element) -> str:
    return f"{element.name}.kept"


def _writers(
    stack: contextlib.ExitStack, out: Path | None, names: list[str], inputs: list[Path]
) -> dict[str, PcapWriter]:
    if out is None:
        return {}
    folder = stack.enter_context(staged_files(out, [f"{name}.pcap" for name in names], inputs))
    files = {name: stack.enter_context((folder / f"{name}.pcap").open("wb")) for name in names}
    return {name: PcapWriter(file, nanoseconds=True) for name, file in files.items()}


def say_run(record: dict[str, Any], *, as_json: bool) -> None:
    if as_json:
        say(json.dumps(record))
        return
    rows = [(f"From({port})", "packets", count) for port, count in record["in"].items()]
    rows += [
        (name, *item) for name, figures in record["elements"].items() for item in figures.items()
    ]
    say_table(rows + [(f"To({port})", "packets", count) for port, count in record["out"].items()])
    if record["skipped"]:
        complain(
            "warning", f"skipped {record['skipped']:,} frames of 0 or over {MAX_FRAME:,} bytes"
        )
    if full := [(name, use) for name, use in record["channels"].items() if use["stalls"]]:
        say("\nChannels that held up their writers")
        say_table(
            (name, use["stalls"], "cycles, at a depth of", use["depth"]) for name, use in full
        )
    say(f"\n{record['cycles']:,} cycles simulated, with one call of each element in a cycle.")
