"""One graph with a lane for each element of the library, so that g++ runs once for all tests."""

import contextlib
import functools
import re
import tempfile
from dataclasses import replace
from pathlib import Path

from p4chain_hls import drivers
from p4chain_hls.compiler import library_of
from p4chain_hls.generate import CARDS
from p4chain_hls.graph import read_graph
from p4chain_hls.simulator import Simulator
from tests.support.box import START
from tests.support.shared import ROOT

ENTRIES = 1024

# By lane: the elements that see only the headers, and the one that takes the frame too. The one with
# a * has the lane's name, and takes its settings there.
_PARSED = {
    "parse": ("", "Rewriter(*)"),
    "sums": ("", "ChecksumUpdate(*)"),
    "sessions": (f"SessionTable(entries {ENTRIES}, *) -> ShowSession", "Rewriter"),
    "lpm": (f"Lpm(routes {ENTRIES}, *)", "Rewriter"),
    "tcam": (f"Tcam(entries {ENTRIES}, *)", "Rewriter"),
    "nat": (f"Nat(entries {ENTRIES}, *)", "Rewriter"),
    "maglev": (f"sticky :: SessionTable(entries {ENTRIES}, timeout 1m) -> Maglev(*)", "Rewriter"),
    "matcher": (f"streams :: SessionTable(entries {ENTRIES}, timeout 1m)", "Matcher(*)"),
    "seal": ("", "EspOut(*)"),
    "open": ("", "EspIn(*)"),
    "wrap": ("", "OverlayOut(*)"),
    "unwrap": ("", "OverlayIn(*)"),
    "bucket": ("TokenBucket(buckets 4, *)", "Rewriter"),
    "distinct": ("HyperLogLog(*)", "Rewriter"),
    "heavy": ("CountMin(width 1024, *)", "Rewriter"),
}
_OTHERS = """
matcher[finds] -> To(finds)
From(ctr) -> ctr :: AesCtr(*ctr) -> To(ctr)
From(gcm) -> gcm :: AesGcm(*gcm) -> To(gcm); gcm[tags] -> To(tags)
From(sha) -> sha :: Sha(*sha) -> To(sha)
From(queue) -> ranker :: Parser -> queue :: PriorityQueue(packets 16) -> 1 -> pacer :: Pacer(*pacer) -> To(queue)
ranker[headers] -> MarkByStamp -> [headers]queue
From(steer) -> count :: Counter -> steer :: Demux; steer -> To(steer); steer -> copy :: Tee
copy -> merge :: Mux -> To(merge); copy -> Mark(value 7) -> To(copy); From(merge) -> merge
generator :: Generator(*generator) -> split :: Tee -> To(generator); split -> Discard
split -> both :: Mux -> capture :: Capture(packets 64); From(capture) -> both
"""


def _lane(name, between, last):
    def named(text):
        return re.sub(r"(\w+\([^()]*\*)", rf"{name} :: \1{name}", text)

    end = name if "*" in last else f"{name}_end"
    declared = named(last) if "*" in last else f"{end} :: {last}"
    headers = " -> ".join(filter(None, [f"{name}_parser[headers]", named(between)]))
    return f"From({name}) -> {name}_parser :: Parser -> {declared} -> To({name})\n{headers} -> [headers]{end}"


def graph_in(folder, **settings):
    lanes = "\n".join(_lane(name, *parts) for name, parts in _PARSED.items())
    text = f'use "{ROOT}/tests/elements/show_session.hpp"\n{lanes}{_OTHERS}'
    (folder / "bench.graph").write_text(re.sub(r"\*(\w+)", lambda m: settings.get(m[1], ""), text))
    return read_graph(folder / "bench.graph")


@functools.cache
def library(*options):
    with tempfile.TemporaryDirectory() as folder:
        return library_of(graph_in(Path(folder)), CARDS["sume"], options=options)


class Bench(contextlib.ExitStack):
    """Time stands still unless a test moves it, or gives a `period`."""

    def __init__(self, folder, *, stall=0, period=0, options=(), **settings):
        super().__init__()
        self.folder, self.graph = folder, graph_in(folder)
        self.simulator = self.enter_context(Simulator(self.graph, library(*options), period, START))
        self.simulator.most_cycles = 10**8
        self.set(sticky="", streams="", **settings)
        self.simulator.pace(stall, stall)

    def set(self, **settings):
        graph = graph_in(self.folder, **settings)
        chosen = [e for e in graph.elements if e.outside or e.name in settings]
        setups = list(drivers.setups_of(replace(graph, elements=chosen)))
        drivers.load(self.simulator, setups)
        return setups[-1].driver

    def wait(self, seconds):
        self.simulator.set_time(self.simulator.now + round(seconds * 10**9))

    def run(self, port, frames, marks=0):
        """All that leaves, by any port."""
        marks = [marks] * len(frames) if isinstance(marks, int) else marks
        for frame, mark in zip(frames, marks, strict=True):
            self.simulator.send(port, bytes(frame), mark=mark)
        self.simulator.run()
        return self.simulator.take()

    def frames(self, port, frames, marks=0):
        return [left.data for left in self.run(port, frames, marks) if left.port == port]

    def marks(self, port, frames, marks=0):
        return [left.mark for left in self.run(port, frames, marks) if left.port == port]

    def figures(self, name):
        return self.simulator.figures(self.graph.named(name))
