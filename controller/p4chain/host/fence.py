"""Keeps the kernel from forwarding between a chain's ports, whether or not p4chain runs.

The rules go by name, so they hold for an interface that is yet to be made.
"""

from __future__ import annotations

import contextlib
import json
import os
from collections.abc import Collection, Iterable
from pathlib import Path

from p4chain.base.errors import Failure, Location
from p4chain.host.links import Links, kind_of
from p4chain.host.nftables import Nftables, interface, listed

Pair = tuple[str, str]  # an interface that packets come in by, and one that they must not leave by

_TABLE, _FAMILIES = "p4chain", ("inet", "bridge")
_RECORD = "fence.json"


def pairs_among(names: Collection[str], links: Links) -> set[Pair]:
    """A bridge's other members still reach each other."""
    bridges = {name for name in names if kind_of(links.get(name, {})) == "bridge"}
    pairs = {(one, other) for one in names for other in names if one != other or one not in bridges}
    # The kernel routes what a NIC receives before it joins its bridge or bond, or after it leaves.
    for master in names:
        inside = {master, *(link["ifname"] for link in links.beneath(master))}
        nics = {link["ifname"] for link in links.members(master) if not kind_of(link)}
        pairs |= {(nic, other) for nic in nics for other in names if other not in inside}
    return pairs


def _in_force(nftables: Nftables, family: str) -> set[Pair]:
    parts = nftables.table(family, _TABLE)
    sets = [part["set"] for part in parts if "set" in part and any("rule" in p for p in parts)]
    return {(e["concat"][0], e["concat"][1]) for own in sets for e in own.get("elem", ())}


def in_force() -> set[Pair]:
    with contextlib.closing(Nftables()) as nftables:
        return {pair for family in _FAMILIES for pair in _in_force(nftables, family)}


def _elements(family: str, pairs: Iterable[Pair]) -> str:
    elements = listed(" . ".join(map(interface, pair)) for pair in pairs)
    return f"element {family} {_TABLE} fenced {elements}"


def close(pairs: set[Pair]) -> None:
    """Adds to what is in force."""
    with contextlib.closing(Nftables()) as nftables:
        for family in (own for own in _FAMILIES if not pairs <= _in_force(nftables, own)):
            nftables.run(
                f"""
                table {family} {_TABLE} {{
                    set fenced {{ type ifname . ifname; }}
                    chain forward {{ type filter hook forward priority -500; }}
                }}
                flush chain {family} {_TABLE} forward
                add rule {family} {_TABLE} forward iifname . oifname @fenced counter drop
                add {_elements(family, pairs)}
                """
            )


def release(pairs: set[Pair]) -> None:
    with contextlib.closing(Nftables()) as nftables:
        for family in _FAMILIES:
            present = _in_force(nftables, family)
            if present <= pairs:
                nftables.run(f"add table {family} {_TABLE}; delete table {family} {_TABLE}")
            elif present & pairs:
                nftables.run(f"delete {_elements(family, present & pairs)}")


def recorded(state: Path) -> set[Pair]:
    """What to close at the next boot."""
    path = state / _RECORD
    try:
        return {(str(one), str(other)) for one, other in json.loads(path.read_bytes())}
    except FileNotFoundError:
        return set()
    except (ValueError, TypeError):
        fix = "remove it; the next 'p4chain run' writes it again"
        raise Failure("this is no list of interfaces", fix, Location(str(path))) from None


def record(state: Path, pairs: set[Pair]) -> None:
    if pairs != recorded(state):
        with (draft := state / f"{_RECORD}.new").open("w") as file:
            json.dump(sorted(pairs), file)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(state / _RECORD)
