"""`p4chain fpga report`."""

from __future__ import annotations

import tempfile
from collections.abc import Collection, Iterator
from dataclasses import replace
from pathlib import Path

from p4chain.base.errors import Failure
from p4chain.base.output import complain, say, say_table
from p4chain.config.hardware import HardwareSizes
from p4chain.config.target import Target
from p4chain_fpga.backend.design import Design, Shape
from p4chain_fpga.backend.program import Program
from p4chain_fpga.boards import CORE, OPENNIC, SUME, Board
from p4chain_fpga.export import export
from p4chain_fpga.report.bench import Bench, Way, deepest_frame, udp_frame
from p4chain_fpga.report.synthesis import XC7VX690T, route, synthesize
from p4chain_fpga.simulation.switch import model_for

SIZES = (60, 64, 65, 128, 256, 512, 1024, 1514, 9000)
MOST_CYCLES = 100
SMALL_BOARD = replace(CORE, shape=Shape(16, 32))
# The check sequence, the preamble and the gap.
_WIRE_BYTES = 24


def report(target: Target, parts: Collection[str]) -> None:
    """Fails at the end if a figure misses its target."""
    missed: list[str] = []
    for board in (SUME, OPENNIC) if "rates" in parts else ():
        model = model_for(target, lambda text: complain("note", text), board)
        with Bench(target, board, model) as bench:
            missed += [*_rates(bench, board), *_latencies(bench)]
    program = Program.read(target.build.binary)
    with tempfile.TemporaryDirectory() as folder:
        if "size" in parts and target.hardware:
            design = Design(program, target.hardware, SUME.shape)
            missed += _size(export(design, SUME, Path(folder, "sume")))
        if "route" in parts:
            sizes = HardwareSizes(Path(__file__).with_name("small.yaml"))
            _route(
                export(Design(program, sizes, SMALL_BOARD.shape), SMALL_BOARD, Path(folder, "ecp5"))
            )
    if missed:
        raise Failure(f"a target was missed: {'; '.join(missed)}")


def _rates(bench: Bench, board: Board) -> Iterator[str]:
    say(f"{board.name}, simulated: packets per clock, and Mpps forwarded at {board.megahertz} MHz")
    rows: list[tuple[object, ...]] = [("bytes", *Way, "Mpps", "Gb/s on the wire")]
    for size in SIZES:
        rates = [bench.rate(way, size, 1 + 100_000 // size) for way in Way]
        millions = rates[0].packets_per_clock * board.megahertz
        figures = (f"{rate.packets_per_clock:.4f}" for rate in rates)
        gigabits = millions * (size + _WIRE_BYTES) * 8 / 1000
        rows.append((size, *figures, f"{millions:.1f}", f"{gigabits:.1f}"))
        if any(rate.beats_per_clock < 1 for rate in rates):
            yield f"{board.name} idles at {size} bytes"
    say_table(rows)


def _latencies(bench: Bench) -> Iterator[str]:
    usual, deepest = (
        max(bench.latency(way, frame) for way in Way) for frame in (udp_frame(64), deepest_frame())
    )
    say(f"  latency {usual} cycles; {deepest} with {len(deepest_frame()):,} bytes of headers\n")
    if deepest >= MOST_CYCLES:
        yield f"a latency of {deepest} cycles"


def _size(sources: list[Path]) -> Iterator[str]:
    say("sume, synthesized by Yosys for the xc7vx690t; this takes about ten minutes")
    found = synthesize(sources, SUME.top)
    shares = {name: used / XC7VX690T[name] for name, used in found.resources.items()}
    say_table(
        (name, round(used), "of", XC7VX690T[name], f"{shares[name]:.1%}")
        for name, used in found.resources.items()
    )
    say(f"  logic depth {found.lut_levels} LUTs, from {found.path}\n")
    yield from (f"{share:.0%} of the {name}" for name, share in shares.items() if share > 0.5)


def _route(sources: list[Path]) -> None:
    say("The core with 16-byte beats and tiny tables, routed by nextpnr on an ECP5")
    routed = route(sources, SMALL_BOARD.top)
    say(f"  {routed.megahertz:.0f} MHz; the longest path is from {routed.path}")
    say(f"  {routed.luts:,} LUTs and {routed.flip_flops:,} flip-flops")
