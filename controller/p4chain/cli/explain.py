"""`p4chain explain`."""

from __future__ import annotations

from pathlib import Path

from p4chain.base.output import complain
from p4chain.cli.screens import say_journeys
from p4chain.compiler.plan import DEFAULT_BUDGET, compile_plan
from p4chain.config.loader import load_config
from p4chain.config.target import Target
from p4chain.functions.kinds import (
    blocks_sources,
)
from p4chain.model.explanation import explanation


def explain(file: Path, target: Target, port_name: str, packet_text: str) -> None:
    config = load_config(file, target.fields)
    plan = compile_plan(
        config,
        budget=target.budget if target.switch or target.hardware else DEFAULT_BUDGET,
        has_port_layer=target.has_port_layer,
        has_next_hops=target.has_next_hops,
        narrowness=target.narrowness,
    )
    say_journeys([journey.record() for journey in explanation(plan, port_name, packet_text)])
    if any(map(blocks_sources, config.functions)) or any(
        f.checks_health for f in config.translators
    ):
        fix = "leave out the file to ask the running controller"
        complain("note", f"a file does not tell what is blocked or down; {fix}")
