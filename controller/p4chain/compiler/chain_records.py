"""The chains of a plan as JSON, with where their functions and flows run."""

from __future__ import annotations

from p4chain.compiler.flow_placement import flow_placement
from p4chain.compiler.placement import classes_of, placement, places
from p4chain.compiler.plan import Plan
from p4chain.config.chains import Chain
from p4chain.config.target import Target
from p4chain.functions.base import Json


def chain_records(plan: Plan, target: Target) -> list[Json]:
    return [_chain_record(plan, target, chain) for chain in plan.config.chains]


def _chain_record(plan: Plan, target: Target, chain: Chain) -> Json:
    classes, name_of = classes_of(plan, chain), plan.config.topology.name_of
    functions = [
        {
            "name": function.name,
            "kind": function.kind,
            "line": function.where.line,
            "runs_on": places(function, position, classes, plan),
            "details": list(placement(function, position, classes, plan)),
        }
        for position, function in enumerate(chain.functions, start=1)
    ]
    flows = flow_placement(plan, target, chain)
    hindrances = [
        {
            "function": function and function.name,
            "line": function and function.where.line,
            "all": keeps_all,
            "reason": reason,
        }
        for reason, keeps_all, function in flows.hindrances
    ]
    return {
        "name": chain.name,
        "file": chain.where.file,
        "line": chain.where.line,
        "from": [*map(name_of, chain.exits)],
        "to": [name_of(out) for out in dict.fromkeys(chain.exits.values()) if out is not None],
        "match": chain.match.text,
        "stateful": chain.stateful,
        "functions": functions,
        "flows": {"run_on": flows.places, "kept_on_owner": hindrances},
    }
