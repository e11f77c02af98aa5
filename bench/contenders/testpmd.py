"""DPDK's testpmd, which forwards frames untouched and so is the ceiling."""

from __future__ import annotations

import itertools
import re

from bench.contenders.base import SPARE_BUFFERS, Contender, Counters
from bench.processes import CPUS
from bench.workload import Work


class Testpmd(Contender):
    name = "testpmd"
    programs = ("dpdk-testpmd",)
    filters = translates = False

    @classmethod
    def can_do(cls, work: Work) -> bool:
        return True

    def start(self) -> None:
        ports, cores = self.ports, self.work.cores
        # It pairs neighbouring ports.
        paired = [
            d for pair in itertools.zip_longest(ports.sources, ports.sinks) for d in pair if d
        ]
        lcores = ",".join(f"{n}@{cpu}" for n, cpu in enumerate([CPUS[0], *CPUS[-cores:]]))
        eal = ports._replace(sources=paired, sinks=()).eal_arguments()
        # Its buffers then lie as close together as p4chain's, which makes it a third faster.
        dense = ["--mp-alloc=anon", "--no-iova-contig"] * ("--no-huge" in eal)
        self._program = self.launch(
            *("stdbuf", "-o0", "dpdk-testpmd", f"--lcores={lcores}"),
            *eal,
            *("--", "--interactive", "--auto-start", "--no-flush-rx", f"--nb-cores={cores}"),
            f"--total-num-mbufs={ports.held_frames + SPARE_BUFFERS}",
            *("--no-mlockall", *dense),
            "--burst=32",  # faster than 16, 64 and 128
        )
        self._program.wait_for_text("testpmd> ")

    def counters(self) -> Counters:
        seen = len(self._program.output)
        self._program.tell("show port stats all")

        def report() -> list[tuple[str, str]] | None:
            text = self._program.output[seen:]
            ports = re.findall(r"RX-packets: +(\d+) .*?TX-packets: +(\d+) ", text, re.S)
            return ports if len(ports) == len(self.ports.devices) else None

        ports = self._program.wait_for(report, pause=0.001)
        return Counters(sum(int(port[0]) for port in ports), sum(int(port[1]) for port in ports))

    def sessions(self) -> int:
        return 0
