"""`p4chain fabric run` and `p4chain fabric status`."""

from __future__ import annotations

import contextlib
import json
import time

from p4chain.base.children import Stopping
from p4chain.base.output import complain, counted, say, say_table, start_logging
from p4chain.config.fabric_topology import Layout
from p4chain.fabric.controller import FabricController
from p4chain.fabric.survey import survey

_MOST_STATIONS_SHOWN = 100


def _tell(kind: str, text: str) -> None:
    if kind == "warning":
        complain(kind, text)
    else:
        say(text)


def run(layout: Layout) -> None:
    start_logging()
    stopping = Stopping()
    with contextlib.closing(FabricController(layout, _tell, time.time_ns())) as controller:
        while not controller.is_settled:
            if stopping.wait(0.05):
                return
        say(f"Running on {controller.extent}; {controller.written:,} updates written")
        for trouble in controller.troubles():
            complain("warning", trouble)
        stopping.wait_for_signal()


def status(layout: Layout, *, as_json: bool) -> int:
    found = survey(layout)
    nodes, links, stations = found["nodes"], found["links"], found["stations"]
    is_whole = all(node["nickname"] for node in nodes) and all(link["up"] for link in links)
    if as_json:
        say(json.dumps(found))
        return int(not is_whole)
    rows: list[list[object]] = [["node", "nickname", "routes", "dropped"]]
    for node in nodes:
        dropped = ", ".join(f"{reason} {count:,}" for reason, count in node["dropped"].items())
        rows.append(
            [node["name"], node["nickname"] or "-", node["routes"], node["trouble"] or dropped]
        )
    say_table(rows)
    say(f"\n{counted(sum(link['up'] for link in links), 'link')} up")
    for link in links:
        if not link["up"] or (layout.cables and not link["planned"]):
            say(f"  {' '.join(link['ends'])} {'is not in the file' if link['up'] else 'is down'}")
    say(f"\n{counted(len(stations), 'address', 'addresses')} learned")
    say_table((s["mac"], f"VLAN {s['vlan']}", s["at"]) for s in stations[:_MOST_STATIONS_SHOWN])
    if len(stations) > _MOST_STATIONS_SHOWN:
        say("  --json lists them all")
    return int(not is_whole)
