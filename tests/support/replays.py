"""Holds a replay through a switch and workers to the model, and to DPDK."""

import json

from tests.support.box import assert_same, outcome
from tests.support.shared import p4chain


def assert_same_outcome(target, frames, expected):
    events, statistics = outcome(target, frames)
    counted = target.counted()
    # Which packets need a core differs by target.
    for figures in (statistics, counted):
        figures.to_cores = expected[1].to_cores
    assert_same((events, statistics), expected, frames)
    assert vars(counted) == vars(expected[1])


def replayed(folder, chain, capture, target, ports="lan:wan"):
    options = f"--in={ports}={capture}", f"--target={target}", f"--out={folder / target}", "--json"
    result = p4chain("replay", chain, *options, timeout=600)
    assert result.returncode == 0, result.stderr
    figures = json.loads(result.stdout) | {"seconds": None, "to_cores": None}
    return figures, {path.name: path.read_bytes() for path in (folder / target).iterdir()}


def assert_same_files(folder, chain, capture, target):
    ours, on_dpdk = (replayed(folder, chain, capture, name) for name in (target, "dpdk"))
    assert ours == on_dpdk, capture
