"""Prints what `doctor` and `selftest` know of a device, from the keys of their JSON."""

from __future__ import annotations

import re
from collections.abc import Mapping

from p4chain.base.output import say_table

_ABBREVIATIONS = re.compile(r"\b(mtu|rss|xdp|pci|id|numa|iommu|iova|mb|vlan)\b")


def say_facts(facts: Mapping[str, object]) -> None:
    say_table(
        (_label(key), f"{own:,} Mbit/s" if key == "speed" and own else _text(own))
        for key, own in facts.items()
    )


def _label(key: str) -> str:
    return _ABBREVIATIONS.sub(lambda word: word[0].upper(), key.replace("_", " "))


def _text(value: object) -> str:
    match value:
        case None:
            return "unknown"
        case bool():
            return "yes" if value else "no"
        case list():
            return " ".join(map(str, value)) or "none"
        case dict():
            return ", ".join(f"{_label(key)} {_text(own)}" for key, own in value.items())
    return str(value)
