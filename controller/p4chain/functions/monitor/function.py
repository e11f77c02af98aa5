"""`monitor`: traffic by protocol, a count of flows, analyses on demand, and IPFIX."""

from __future__ import annotations

from typing import Annotated, Any

from pydantic import BeforeValidator

from p4chain.base.addresses import Endpoint
from p4chain.base.document import Node
from p4chain.base.errors import InputError
from p4chain.base.options import SECOND, Duration, OneOrMore, Options, parsed_by
from p4chain.functions.base import Case, FunctionOptions, Place
from p4chain.functions.kinds import PacketFunction, Visit
from p4chain.functions.monitor.analyses import Analysis
from p4chain.functions.monitor.settings_pb2 import Settings

MAX_ANALYSES = 16
MAX_BLOCKS = 8192
PROTOCOLS = {"tcp": "tcp", "udp": "udp", "icmp": "icmp or icmp6", "other": ""}
_SHORTEST_INTERVAL, _LONGEST_INTERVAL = SECOND // 10, 3600 * SECOND
_IPFIX_PORT = 4739


class IpfixOptions(Options):
    collector: Annotated[Endpoint, parsed_by(lambda text: Endpoint.parse(text, _IPFIX_PORT))]
    active: Duration = 60 * SECOND
    idle: Duration = 15 * SECOND


def _as_section(value: object) -> object:
    return {"collector": value} if isinstance(value, str) else value


class MonitorOptions(FunctionOptions):
    interval: Duration = SECOND
    flows: bool = True
    mirror: bool = False
    analyses: OneOrMore[Any] = []
    ipfix: Annotated[IpfixOptions | None, BeforeValidator(_as_section)] = None


class Monitor(PacketFunction):
    kind = "monitor"
    reason_prefixes = ("blocked",)
    reads_addresses = True
    has_memory = True

    def __init__(self, place: Place) -> None:
        super().__init__(place)
        self.options = options = MonitorOptions.read(place.node)
        if not _SHORTEST_INTERVAL <= options.interval <= _LONGEST_INTERVAL:
            raise InputError(
                "the interval must be from 100ms to 1h", "change it", place.where("interval")
            )
        if len(options.analyses) > MAX_ANALYSES:
            raise InputError(
                f"more than {MAX_ANALYSES} analyses", "remove some", place.where("analyses")
            )
        listed = place.node.at("analyses")
        items = (
            listed.children.values() if listed.kind == "list" else [listed] * len(options.analyses)
        )
        self.analyses = [Analysis(item, place, options.interval) for item in items]
        self._check()
        self.needs_cores = bool(options.flows or self.analyses or options.ipfix)
        self.blocks_sources = self.needs_cores and not options.mirror
        self.has_thresholds = any(a.options.above or a.options.when.metric for a in self.analyses)
        if any(analysis.options.above for analysis in self.analyses):
            self.beyond_model = "which sources {} would find"
        drop = "mirrored" * options.mirror
        cases = (
            Case(place.topology.parse(test), f"monitor {name}", self.where, drop, self.needs_cores)
            for name, test in PROTOCOLS.items()
        )
        self.classify_by(options, cases)

    def _check(self) -> None:
        options = self.options
        if options.mirror and options.match:
            fix = "give the chain the 'match'"
            raise InputError("all of a mirror's packets end here", fix, self.place.where("match"))
        for number, analysis in enumerate(self.analyses):
            if any(other.name == analysis.name for other in self.analyses[:number]):
                cause, fix = f"two analyses are named {analysis.name}", "give one a 'name'"
            elif options.mirror and analysis.options.block:
                cause, fix = "a mirror sees copies, so it cannot block", "remove 'block'"
            elif analysis.options.when.metric == "flows_per_second" and not options.flows:
                cause, fix = "this monitor counts no flows", "remove 'flows: false'"
            else:
                continue
            raise InputError(cause, fix, analysis.where)

    @classmethod
    def ends_chain(cls, node: Node) -> str:
        return "the mirror's monitor" if MonitorOptions.read(node).mirror else ""

    def effect(self, case: int) -> str:
        return "mirrored" * self.options.mirror

    def denies(self, case: int) -> bool:
        return False

    def why_must_see(self, case: int) -> str:
        return super().why_must_see(case) * (self.needs_cores or self.options.mirror)

    def summary(self) -> str:
        return ", ".join(f"{a.name} ({a.options.when.text})" for a in self.analyses)

    def sees_link_traffic(self, kind: str, *, own_direction: bool) -> bool:
        return own_direction or self.options.mirror

    def worker_options(self) -> Settings:
        options, ipfix = self.options, self.options.ipfix
        return Settings(
            interval=options.interval,
            counts_flows=options.flows,
            is_mirror=options.mirror,
            most_blocks=MAX_BLOCKS,
            analyses=[analysis.worker_options() for analysis in self.analyses],
            ipfix=Settings.Ipfix(active_time=ipfix.active, idle_time=ipfix.idle) if ipfix else None,
        )

    def reference(self, visit: Visit) -> str:
        return self.effect(visit.case)
