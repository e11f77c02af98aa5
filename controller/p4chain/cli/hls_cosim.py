"""`p4chain hls cosim`: a graph's run on the CPU, played again to the Verilog of each element."""

from __future__ import annotations

import json
import tempfile
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from p4chain.base.errors import InputError, Location, quoted, suggest
from p4chain.base.output import complain, say, say_table
from p4chain.cli.hls_project import Project
from p4chain_hls.bambu.module import module_of
from p4chain_hls.bambu.synthesis import find_bambu, synthesize
from p4chain_hls.bambu.testbench import Trace, check_verilator, play
from p4chain_hls.generate import CARDS
from p4chain_hls.graph import Element


def _chosen(project: Project, only: Sequence[str]) -> list[Element]:
    known = {e.name.lower(): e for e in project.own_elements() if not e.on_host}
    if not known:
        where = Location(str(project.graph.path))
        raise InputError("the graph has no element on the FPGA", "add one", where)
    for name in (name for name in only if name.lower() not in known):
        cause = f"--only: there is no element {quoted(name)} on the FPGA"
        raise InputError(cause, suggest(name, known))
    return [known[name] for name in dict.fromkeys(map(str.lower, only or known))]


def _summary(calls: Counter[int]) -> dict[str, float]:
    if not calls:
        return {"calls": 0}
    mean = sum(cycles * count for cycles, count in calls.items()) / calls.total()
    return {"calls": calls.total(), "least": min(calls), "mean": round(mean, 1), "most": max(calls)}


def cosimulate(
    file: Path,
    out: Path,
    sources: Sequence[str],
    only: Sequence[str],
    board: str,
    stall: int,
    cycles: int,
) -> dict[str, Any]:
    project = Project(file)
    elements = _chosen(project, only)
    find_bambu()
    check_verilator()
    results = {}
    with tempfile.TemporaryDirectory() as scratch:  # the trace holds any keys
        run = project.run(sources, None, board, stall, cycles, path := Path(scratch, "trace"))
        trace = Trace(path)
        for module in [module_of(project.graph, element, trace.masks) for element in elements]:
            try:
                verilog = synthesize(
                    module, CARDS[board], out / module.name, lambda text: complain("note", text)
                )
            except OSError as error:
                cause = f"cannot write there: {error.strerror or error}"
                raise InputError(cause, "choose another --out", Location(str(out))) from None
            sorts = {sort: _summary(calls) for sort, calls in play(module, verilog, trace).items()}
            results[module.element.name] = {"verilog": list(map(str, verilog)), **sorts}
    return {"run": run, "elements": results}


def _spread(summary: dict[str, float]) -> str:
    if not summary["calls"]:
        return "-"
    least, mean, most = (f"{summary[key]:,.0f}" for key in ("least", "mean", "most"))
    return least if least == most else f"{least} to {most}, mean {mean}"


def say_cosimulation(record: dict[str, Any], *, as_json: bool) -> None:
    results = record["elements"]
    for name in (name for name, result in results.items() if not result["items"]["calls"]):
        complain("warning", f"no item reached {name}, so little of it was checked: add --in")
    if as_json:
        say(json.dumps(record))
        return
    rows = [
        (name, result["items"]["calls"], _spread(result["items"]), _spread(result["idle"]))
        for name, result in results.items()
    ]
    say_table([("element", "calls with items", "cycles for each", "cycles without"), *rows])
    say("\nThe Verilog did what the C++ did in every call. Calls do not overlap.")
