"""Results as rows of the table in docs/performance.md."""

from __future__ import annotations

import statistics
from collections.abc import Sequence
from typing import NamedTuple

from bench.machine import tsc_hertz

TABLE_HEAD = "| `--only` | Work | Measured | Target |\n|---|---|---|---|"


class Figure(NamedTuple):
    work: str
    measured: str
    target: str = ""
    is_met: bool = True

    def row(self, name: str) -> str:
        verdict = "" if self.is_met else ": **missed**"
        return f"| `{name}` | {self.work} | {self.measured} | {self.target}{verdict} |"


def spread(values: Sequence[float], form: str, unit: str = "") -> str:
    """The median, and in brackets the quartiles."""
    text = f"{statistics.median(values):{form}}{unit}"
    if len(values) > 1:
        low, _, high = statistics.quantiles(values, method="inclusive")
        text += f" ({low:{form}} to {high:{form}})"
    return text


def packet_rate(rates: Sequence[float], cores: int = 1) -> str:
    cycles = cores * tsc_hertz() / statistics.median(rates)
    return f"{spread([rate / 1e6 for rate in rates], '.2f', ' Mpps')}, {cycles:,.0f} cycles"


def ratios(values: Sequence[float], others: Sequence[float]) -> list[float]:
    """Turn by turn, which cancels the machine's drift."""
    return [value / other for value, other in zip(values, others, strict=True)]


def share(work: str, shares: Sequence[float], least: float | None = None) -> Figure:
    target = "" if least is None else f"At least {least:.0%}"
    return Figure(work, spread(shares, ".1%"), target, statistics.median(shares) >= (least or 0))


def factor(work: str, factors: Sequence[float], least: float | None = None) -> Figure:
    target = "" if least is None else f"At least {least:g}x"
    is_met = statistics.median(factors) >= (least or 0)
    return Figure(work, spread(factors, ".2f", "x"), target, is_met)
