"""How long a large firewall takes from its file to the switch."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Iterator
from pathlib import Path

from p4chain.compiler.plan import compile_plan
from p4chain.compiler.proof import prove
from p4chain.config.loader import load_config
from p4chain.runtime.deployment import Deployment
from p4chain.runtime.switch_process import SwitchProcess


def load_seconds(chain_file: Path) -> tuple[dict[str, float], int]:
    """The time of each step, one after another, and the number of entries."""
    seconds: dict[str, float] = {}

    @contextlib.contextmanager
    def step(name: str) -> Iterator[None]:
        start = time.perf_counter()
        yield
        seconds[name] = time.perf_counter() - start

    with step("compile"):
        plan = compile_plan(load_config(chain_file))
    with step("prove"):
        prove(plan)
    with contextlib.ExitStack() as stack, step("start and load"):
        process = stack.enter_context(contextlib.closing(SwitchProcess("tuned", 1)))
        stack.enter_context(contextlib.closing(Deployment(process, plan))).install()
    return seconds, plan.entry_count
