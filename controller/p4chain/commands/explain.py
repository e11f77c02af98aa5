"""`p4chain explain`."""

from __future__ import annotations

from pathlib import Path

from p4chain.commands.output import say, say_table
from p4chain.compiler.plan import DEFAULT_BUDGET, compile_plan
from p4chain.config.loader import load_config
from p4chain.config.target import Target
from p4chain.explanation import explanation


def explain(file: Path, target: Target, port_name: str, packet_text: str) -> None:
    config = load_config(file, target.fields)
    plan = compile_plan(
        config,
        budget=target.budget if target.switch or target.hardware else DEFAULT_BUDGET,
        has_port_layer=target.has_port_layer,
        narrowness=target.narrowness,
    )
    for number, journey in enumerate(explanation(plan, port_name, packet_text)):
        say("\n" * bool(number) + journey.title)
        say_table(journey.rows)
        for outcome in journey.outcomes:
            say(f"  {outcome}")
