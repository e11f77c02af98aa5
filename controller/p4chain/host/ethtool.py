"""What a Linux interface's driver tells of it. What it does not tell is left out."""

from __future__ import annotations

import re

from p4chain.host import kernel


def _ask(option: str, name: str, *more: str) -> str:
    return kernel.run_tool("ethtool", *option.split(), name, *more, may_fail=True)


def _fields(text: str) -> dict[str, str]:
    return dict(re.findall(r"(?m)^\s*([\w -]+):[ \t]+(\S.*?)\s*$", text))


def about(name: str) -> dict[str, str]:
    """Such as its `driver`, `firmware-version` and `bus-info`."""
    return {key: own for key, own in _fields(_ask("--driver", name)).items() if own != "N/A"}


def speed(name: str) -> int | None:
    """In Mbit/s."""
    found = re.search(r"Speed: (\d+)Mb/s", _ask("", name))
    return int(found[1]) if found else None


def _present_and_most(option: str, name: str) -> dict[str, tuple[int, int]]:
    most, _, present = map(_fields, _ask(option, name).partition("Current hardware settings"))
    return {
        key.lower(): (int(present[key]), int(most[key]))
        for key in ("Combined", "RX", "TX")
        if present.get(key, "").isdigit() and most.get(key, "").lstrip("0").isdigit()
    }


def channels(name: str) -> dict[str, tuple[int, int]]:
    """How many it has and may have, by `combined`, `rx` and `tx`."""
    return _present_and_most("--show-channels", name)


def rings(name: str) -> dict[str, tuple[int, int]]:
    """Their sizes and the largest, by `rx` and `tx`."""
    return _present_and_most("--show-ring", name)


def features(name: str) -> dict[str, bool]:
    """Whether each is on. Those that can never be are left out."""
    listed = _fields(_ask("--show-features", name))
    return {key: own.startswith("on") for key, own in listed.items() if own != "off [fixed]"}


def rss_table(name: str) -> list[int]:
    """The queue of each entry."""
    rows = re.findall(r"(?m)^ *\d+:((?: +\d+)+) *$", _ask("--show-rxfh", name))
    return [int(queue) for row in rows for queue in row.split()]


def hashes_ports(name: str) -> dict[str, bool]:
    """By `tcp4`, `udp4`, `tcp6` and `udp6`: whether RSS reads their ports."""
    kinds = ("tcp4", "udp4", "tcp6", "udp6")
    answers = {kind: _ask("--show-ntuple", name, "rx-flow-hash", kind) for kind in kinds}
    return {kind: "L4 bytes" in text for kind, text in answers.items() if "IP SA" in text}
