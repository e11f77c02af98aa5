"""`p4chain fabric plan`."""

from __future__ import annotations

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from p4chain.base.collector import without_collections
from p4chain.base.errors import InputError, Location
from p4chain.base.output import counted, say, say_table
from p4chain.fabric import planner
from p4chain.fabric.drawing import drawing
from p4chain.fabric.shapes import SHAPES

_ROWS = {
    "fits": ("Fits the ports", ""),
    "complete": ("Complete", ""),
    "ports_needed": ("Ports needed", ","),
    "edge_nodes": ("Nodes with hosts", ","),
    "links": ("Links", ","),
    "mean_distance": ("Mean distance between those", ".2f"),
    "diameter": ("Longest distance", ","),
    "failures_to_cut_off_a_node": ("Link failures to cut a node off", ","),
    "hellos_per_second": ("Hellos a second", ",.0f"),
    "link_state_records": ("Link-state records", ","),
    "link_state_frames_per_failure": ("Frames that IS-IS would flood for a failure", ","),
    "updates_per_failure": ("Entries that p4chain writes for one", ","),
    "convergence_seconds": ("Seconds to converge", ".2f"),
}


def _cell(value: Any, form: str) -> str:
    text = (
        ("yes" if value else "no")
        if isinstance(value, bool)
        else "-"
        if value is None
        else f"{value:{form}}"
    )
    return text.rjust(10)


def _spoken(name: str) -> str:
    return name.replace("_", " ")


@without_collections()
def plan(nodes: int, ports: int, out: Path | None, *, as_json: bool) -> None:
    shapes = {name: make(nodes) for name, make in SHAPES.items()}
    figures = {name: planner.figures(shape, ports) for name, shape in shapes.items()}
    fitting = [name for name in shapes if figures[name]["fits"]]
    files = {}
    for name in fitting if out else ():
        links = counted(figures[name]["links"], "link")
        title = f"{_spoken(name).capitalize()}: {nodes} nodes, {links}"
        files[f"{name}.svg"] = drawing(shapes[name], title)
        files[f"{name}.csv"] = planner.cabling_list(shapes[name])
        files[f"{name}.yaml"] = planner.topology_file(shapes[name])
    if out and files:
        _write(out, files)
    if as_json:
        say(json.dumps(figures))
        return
    say(f"{nodes:,} nodes with {counted(ports, 'port')} each\n")
    rows = [
        [label, *(_cell(own[key], form) for own in figures.values())]
        for key, (label, form) in _ROWS.items()
    ]
    say_table([["", *(_spoken(name).rjust(10) for name in shapes)], *rows])
    if not fitting:
        least = min(own["ports_needed"] for own in figures.values())
        say(f"\nNone fits: it takes {least} ports.")
    elif out:
        say(f"\nWrote {', '.join(files)} to {out}. Try: p4chain lab {out / fitting[-1]}.yaml")
    else:
        say("\n--out DIR writes a drawing, a cabling list and a topology file for each that fits.")


def _write(out: Path, files: Mapping[str, str]) -> None:
    try:
        for path in (out / name for name in files):
            if path.exists() and path.read_bytes() != files[path.name].encode():
                cause = "this is from another plan, or has been edited"
                raise InputError(cause, "remove it, or choose another --out", Location(str(path)))
        out.mkdir(parents=True, exist_ok=True)
        for name, text in files.items():
            (out / name).write_text(text)
    except OSError as error:
        cause = f"cannot write there: {error.strerror or error}"
        raise InputError(cause, "choose another --out", Location(str(out))) from None
