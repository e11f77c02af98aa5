"""What the command line chooses for all benchmarks."""

from __future__ import annotations

import shutil
import sys
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import ClassVar, NamedTuple, Protocol

from bench.workload import Work, Workload


class Named(Protocol):
    name: ClassVar[str]
    programs: ClassVar[Sequence[str]]


class Settings(NamedTuple):
    shared: Path
    work: Work
    rounds: int
    rivals: Collection[str] | None = None  # all, unless given

    def workload(self, work: Work) -> Workload:
        return Workload(work, self.shared)

    def takes(self, contender: type[Named]) -> bool:
        """Says so if a contender is not installed."""
        if self.rivals is not None and contender.name not in ("p4chain", *self.rivals):
            return False
        if missing := [program for program in contender.programs if not shutil.which(program)]:
            print(f"skipping {contender.name}: {missing[0]} is not on the PATH", file=sys.stderr)
        return not missing
