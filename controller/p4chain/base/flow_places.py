"""The places where a flow's packets can be finished."""

from __future__ import annotations

from enum import StrEnum


class FlowPlace(StrEnum):
    RECEIVING_CORE = "receiving_core"
    KERNEL = "kernel"
    SWITCH = "switch"
    ELEMENTS = "elements"
    OWNER = "owner"  # the core that has its bucket, which runs the functions
    PIPELINE = "pipeline"  # by its class alone, if it has no session

    @property
    def phrase(self) -> str:
        return _PHRASES[self]


# Those that run flow entries, in the order of FlowPlace in dataplane/io/output.hpp.
EXECUTORS = tuple(FlowPlace)[:4]
_PHRASES = {
    FlowPlace.RECEIVING_CORE: "on the receiving core",
    FlowPlace.KERNEL: "in the kernel",
    FlowPlace.SWITCH: "in the P4 switch",
    FlowPlace.ELEMENTS: "on the FPGA's elements",
    FlowPlace.OWNER: "on their owner",
    FlowPlace.PIPELINE: "in the pipeline",
}
