"""Starts and stops the DPDK data plane's process."""

from __future__ import annotations

import importlib.util
from collections.abc import Sequence
from pathlib import Path

from p4chain.base.errors import Failure
from p4chain.captures.reader import Capture
from p4chain.processes.detached import Detached

LIVE_BUFFERS = 32768


def require_data_plane() -> None:
    if importlib.util.find_spec("p4chain_agent._native") is None:
        raise Failure("the DPDK data plane is not built", "run make")


def held_frames(name: str) -> int:
    """A pcap port that repeats its capture keeps each frame in a packet buffer."""
    options = [option.partition("=") for option in name.split(",")[1:]]
    if ("infinite_rx", "=", "1") not in options:
        return 0
    return sum(1 for key, _, path in options if key == "rx_pcap" for _ in Capture(Path(path)))


class SwitchProcess(Detached):
    """It starts in the background, while the controller compiles."""

    def __init__(
        self,
        engine: str,
        cores: int,
        arguments: Sequence[str] = ("--attached",),
        link: Path | None = None,
    ) -> None:
        require_data_plane()
        self.cores = cores
        super().__init__(
            "p4chain_agent", [f"--engine={engine}", f"--cores={cores}", *arguments], link
        )

    @property
    def address(self) -> str:
        self.await_ready()
        return f"unix:{self.folder}/switch"
