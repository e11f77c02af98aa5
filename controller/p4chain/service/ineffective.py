"""Finds the settings that cannot have their effect where the controller runs."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator

from p4chain.base.document import Node, parse_document
from p4chain.base.errors import Location, Notice
from p4chain.compiler.offload import prefilter_text, prefiltered
from p4chain.compiler.plan import Plan
from p4chain.config.chains import Config
from p4chain.config.source import Source
from p4chain.deploy.reconciler import Reconciler
from p4chain.functions.kinds import (
    PacketFunction,
    of_kind,
)
from p4chain.functions.streaming import Proxy, StreamFilter, StreamFunction

Find = Callable[..., Node]  # takes the way to a key


def ineffective_settings(source: Source, plan: Plan, reconciler: Reconciler) -> tuple[Notice, ...]:
    document = functools.cache(lambda: parse_document(source.text, source.name))

    def find(*steps: str | int) -> Node:
        return document().at(*steps)

    config, switch = plan.config, reconciler.deployment.target.switch
    workers = len(switch.worker_ports) if switch else 1
    found = (
        *_of_ports(config, reconciler, find),
        *_of_cores(config, reconciler, find),
        *_of_replicas(config, workers, find),
        *_of_sections(config, find),
        *_of_places(plan),
        *(_of_shares(config, workers) if workers > 1 else ()),
    )
    return tuple(dict.fromkeys(found))


def _idle(where: Location, setting: str, why: str) -> Notice:
    return Notice(where, f"'{setting}' has no effect, since {why}")


def _of_ports(config: Config, reconciler: Reconciler, find: Find) -> Iterator[Notice]:
    target = reconciler.deployment.target
    drivers = {port["name"]: port["driver"] for port in reconciler.ports.ports}
    hooked = {port["name"] for port in reconciler.ports.ports if port["hook"]}
    for port in config.topology.ports:
        given, device = port.options.model_fields_set, port.options.device
        settings = sorted(given & {"driver", "guard"})
        if target.switch is not None:
            # The lab gives the ports devices of its own.
            is_written = device and find("ports", port.name, "device").text == device
            settings, why = ["device"] * bool(is_written) + settings, "the switch has the ports"
        elif not settings:
            continue
        elif not target.has_port_layer:
            why = f"the target {target.name} reads the interfaces itself"
        elif drivers.get(port.name, "dpdk") == "dpdk":
            why = f"port {port.name} is not a Linux interface"
        elif "guard" in given and drivers[port.name] == "packet" and port.name not in hooked:
            settings, why = ["guard"], f"{device} has no BPF program"
        elif "guard" in given and any(own.port == port.index for own in config.tunnels):
            settings, why = ["guard"], "a port with a tunnel is never guarded"
        else:
            continue
        yield from (_idle(find("ports", port.name, name).where, name, why) for name in settings)


def _of_cores(config: Config, reconciler: Reconciler, find: Find) -> Iterator[Notice]:
    count = sum(worker.advert().cores for worker in reconciler.workers.all)
    running = f"only {count} core{' runs' if count == 1 else 's run'}"
    groups = [("", config.cores, ("cores",))] + [
        (chain.name, chain.cores, ("chains", place, "cores"))
        for place, chain in enumerate(config.chains)
        if chain.cores
    ]
    needed = sum(limits.min if limits else 1 for _, limits, _ in groups[1:])
    needed += any(not chain.cores for chain in config.chains)
    for name, limits, way in groups:
        if limits is None:
            continue
        asked = limits.max if "max" in limits.model_fields_set else limits.min
        if name in reconciler.migrator.wishes.scales:
            yield _idle(find(*way).where, "cores", "'p4chain scale' has set them by hand")
        elif asked > count:
            yield Notice(find(*way).where, f"'cores' asks for {asked}, but {running}; see --cores")
        elif name and needed > count:
            text = f"'cores' cannot be this chain's own: the chains need {needed}, but {running}"
            yield Notice(find(*way).where, text)


def _of_replicas(config: Config, workers: int, find: Find) -> Iterator[Notice]:
    for place, chain in enumerate(config.chains):
        if chain.replicas == 1 or (workers > 1 and chain.stateful):
            continue
        own = find("chains", place, "replicas")
        is_inherited = own is find("chains", place)
        if workers == 1:
            why = "there is no second worker to hold the copies"
        elif is_inherited and config.has_replicas:
            continue
        else:
            why = "no chain keeps sessions" if is_inherited else "the chain keeps no sessions"
        yield _idle((find("replicas") if is_inherited else own).where, "replicas: 2", why)


def _of_sections(config: Config, find: Find) -> Iterator[Notice]:
    functions = config.functions
    if config.sessions.model_fields_set and not any(own.stateful for own in functions):
        yield _idle(find("sessions").where, "sessions", "no chain keeps sessions")
    if config.streams.model_fields_set and not of_kind(StreamFunction, functions):
        yield _idle(find("streams").where, "streams", "no function reads streams")
    if config.tcp and not of_kind(Proxy, functions):
        yield _idle(find("tcp").where, "tcp", "no function ends connections")


def _of_places(plan: Plan) -> Iterator[Notice]:
    for function in (function for function in plan.config.functions if function.on_fpga):
        where = function.place.where("place")
        if not plan.is_on_elements(function):
            yield _idle(where, "place: fpga", "this target has no FPGA elements")
        elif (
            isinstance(function, StreamFilter)
            and function.prefilter
            and function is not prefiltered(plan)
        ):
            yield _idle(where, "place: fpga", f"it {prefilter_text(plan, function)}")


def _of_shares(config: Config, workers: int) -> Iterator[Notice]:
    for function in of_kind(PacketFunction, config.functions):
        if function.has_thresholds:
            text = f"each of the {workers} workers judges its own share of traffic"
            yield Notice(function.where, text)
