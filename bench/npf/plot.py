"""Draws all contenders in one plot, which NPF 2.1 fails to do. Runs in NPF's environment."""

from __future__ import annotations

import csv
import statistics
import sys
from collections import defaultdict
from pathlib import Path

from matplotlib import pyplot

_AXES = {"FLOWS": "Sessions", "SIZE": "Frame bytes"}
_RATE = "y_MPPS-"


def plot(table: Path) -> None:
    rows = list(csv.DictReader(table.read_text().splitlines()))
    (swept,) = _AXES.keys() & rows[0].keys()
    figure, axes = pyplot.subplots(figsize=(7, 4), layout="constrained")
    for column in (name for name in rows[0] if name.startswith(_RATE)):
        rates = defaultdict[int, list[float]](list)
        for row in (row for row in rows if row[column]):
            rates[int(row[swept])].append(float(row[column]))
        places, runs = zip(*sorted(rates.items()), strict=True)
        medians = list(map(statistics.median, runs))
        axes.plot(places, medians, marker="o", label=column.removeprefix(_RATE))
        axes.fill_between(places, list(map(min, runs)), list(map(max, runs)), alpha=0.2)
    axes.set(xlabel=_AXES[swept], ylabel="Million packets a second", xscale="log", yscale="log")
    ticks = sorted({int(row[swept]) for row in rows})
    axes.set_xticks(ticks, [f"{tick:,}" for tick in ticks])
    axes.yaxis.set_major_formatter("{x:g}")
    axes.grid(which="both", axis="y", alpha=0.3)
    figure.legend(loc="outside right upper")
    figure.savefig(table.with_name(f"{table.stem}-all.png"), dpi=90)


if __name__ == "__main__":
    for name in sys.argv[1:]:
        plot(Path(name))
