"""`p4chain replay`."""

from __future__ import annotations

import contextlib
import functools
import json
import sys
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from rich.console import Console
from rich.progress import Progress

from p4chain.base.errors import InputError, quoted, suggest
from p4chain.base.output import complain, say, show_warnings
from p4chain.captures.reader import Capture
from p4chain.cli.summary import say_summary
from p4chain.compiler.fit import proved_plan
from p4chain.compiler.plan import compile_plan
from p4chain.config.chains import Config
from p4chain.config.loader import load_config
from p4chain.config.target import BMV2, MODEL, Target
from p4chain.functions.commands import function_commands
from p4chain.functions.replay import replay_parts
from p4chain.processes.switch_process import SwitchProcess
from p4chain.replay.player import Input, Player
from p4chain.replay.results import results_in
from p4chain.replay.targets import ModelTarget, ReplayTarget
from p4chain.workers.reports import statistics_record
from p4chain_bmv2.process import Bmv2Process


def parse_input(text: str, config: Config) -> Input:
    spelled, equals, path = text.partition("=")
    names, ports = spelled.lower().split(":"), config.topology.ids
    if not equals or not path or len(names) > 2:
        raise InputError(
            f"--in {quoted(text)} is not PORT=CAPTURE", "write --in lan=FILE or --in lan:wan=FILE"
        )
    for name in names:
        if name not in ports:
            raise InputError(f"--in: there is no port {quoted(name)}", suggest(name, ports))
    return Input(Capture(Path(path).expanduser()), *(ports[name] for name in names))


@contextlib.contextmanager
def _progress_bar(inputs: Sequence[Input]) -> Iterator[Callable[[], None]]:
    with Progress(
        console=Console(stderr=True), transient=True, disable=not sys.stderr.isatty()
    ) as bar:
        task = bar.add_task("Replaying", total=sum(source.capture.size for source in inputs))
        yield lambda: bar.update(
            task, completed=sum(source.capture.bytes_read for source in inputs)
        )


def replay(
    file: Path,
    sources: Sequence[str],
    out: Path | None,
    chosen: Target,
    cores: int,
    rounds: int,
    *,
    as_json: bool,
) -> None:
    if chosen.switch is not None:
        cause = "a replay cannot put frames into the switch of a target file"
        raise InputError(cause, "replay with --target dpdk, bmv2 or fpga")
    config = load_config(file, chosen.fields)
    inputs = [parse_input(source, config) for source in sources]
    show_warnings(config.warnings)
    parts = replay_parts(config.functions)
    with contextlib.ExitStack() as stack:
        results = None
        if out is not None:
            paths = [source.capture.path for source in inputs]
            nanoseconds = any(source.capture.has_nanoseconds for source in inputs)
            results = stack.enter_context(
                results_in(out, config, parts, paths, nanoseconds=nanoseconds)
            )
        needs_events = out is not None or any(
            source.answering_port is not None for source in inputs
        )
        target = _start_target(stack, config, chosen, cores, record=needs_events)
        show_progress = stack.enter_context(_progress_bar(inputs))

        def after_batch(*, is_last: bool = False) -> None:
            show_progress()
            if results:
                results.write_parts(target.consult, is_last=is_last)

        Player(target, results.record if results else None, after_batch).play(inputs, rounds)
        after_batch(is_last=True)
        record = statistics_record(config, statistics := target.statistics())
        for part in parts:
            record |= part.record(statistics, target.consult)
        record["seconds"] = round(target.seconds, 9)
    if as_json:
        say(json.dumps(record))
        return
    say_summary(record)
    for commands in function_commands():
        commands.say_replay(record)
    rate = (
        f", {record['in'] / target.seconds / 1e6:.2f} Mpps" if rounds > 1 and target.seconds else ""
    )
    say(
        f"\n{target.seconds:.4f} s in the data plane{rate}."
        + (f" The output is in {out}." if out else "")
    )


def _start_target(
    stack: contextlib.ExitStack, config: Config, target: Target, cores: int, *, record: bool
) -> ReplayTarget:
    if target.name == MODEL:
        if config.tests_own_fields:
            cause = "only the P4 knows how to find your own fields in a packet"
            raise InputError(cause, "replay with --target dpdk, bmv2 or fpga")
        for function in (function for function in config.functions if function.beyond_model):
            cause = (
                f"the model knows packets, and not {function.beyond_model.format(function.name)}"
            )
            raise InputError(cause, "replay with --target dpdk, bmv2 or fpga", function.where)
        return ModelTarget(compile_plan(config))
    bmv2 = stack.enter_context(Bmv2Process()) if target.name == BMV2 else None
    process = stack.enter_context(contextlib.closing(SwitchProcess(target.engine, cores)))
    # Loading gRPC takes as long as the data plane takes to start, so the two overlap.
    from p4chain.replay.deployed import DeploymentTarget

    plan = proved_plan(config, target)
    if bmv2 is not None:
        return stack.enter_context(DeploymentTarget.behind(bmv2, process, plan, target))
    if target.hardware is None:
        return stack.enter_context(DeploymentTarget.on_dpdk(process, plan, target, record=record))
    from p4chain_fpga.simulation.switch import SimulatedSwitch, model_for
    from p4chain_hls.chain import start_elements

    note = functools.partial(complain, "note")
    switch = stack.enter_context(SimulatedSwitch(model_for(target, note), target.hardware))
    elements = stack.enter_context(start_elements(note)) if plan.uses_elements else None
    return stack.enter_context(DeploymentTarget.behind(switch, process, plan, target, elements))
