"""What the command line chooses for all benchmarks."""

from __future__ import annotations

import os
import shutil
import sys
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import ClassVar, NamedTuple, Protocol

from bench.workload import Work, Workload


class Named(Protocol):
    name: ClassVar[str]
    programs: ClassVar[Sequence[str]]
    needs_root: ClassVar[bool]


class Settings(NamedTuple):
    classbench: Path | None
    work: Work
    rounds: int
    rivals: Collection[str] | None = None  # all, unless given

    def workload(self, work: Work) -> Workload:
        return Workload(work, self.classbench)

    def takes(self, contender: type[Named]) -> bool:
        is_wanted = self.rivals is None or contender.name in self.rivals
        is_wanted |= contender.name.startswith("p4chain")
        return is_wanted and can_run(contender)


def can_run(contender: type[Named]) -> bool:
    """Says why not."""
    lacking = [program for program in contender.programs if not shutil.which(program)]
    lacking += ["root"] * (contender.needs_root and os.geteuid() != 0)
    if lacking:
        print(f"skipping {contender.name}, which needs {' and '.join(lacking)}", file=sys.stderr)
    return not lacking
