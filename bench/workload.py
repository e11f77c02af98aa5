"""What a contender is asked to do, and the files for it, which are kept under build/."""

from __future__ import annotations

import hashlib
import ipaddress
import itertools
import random
import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from bench import frames
from bench.flows import draw_flows, spread_over_hosts
from bench.frames import Flow, write_capture
from bench.rule_sets import RULE_SETS, generate
from bench.rules import Firewall, Rule, as_ipv6, read_classbench, rule_text, rules_as_ipv6

ROOT = Path(__file__).parents[1]
CACHE = ROOT / "build/bench"
IMIX = 0
GATEWAY, ROUTER = ipaddress.IPv4Address("203.0.113.254"), ipaddress.IPv4Address("203.0.113.253")
SERIAL_BYTES = 4

_IMIX_SIZES = (64,) * 7 + (594,) * 4 + (1518,)
_SAMPLE_FLOWS = 1024
_UNROUTABLE_FIRST_BYTES = {0, 127, *range(224, 256)}


@dataclass(frozen=True)
class Work:
    """A firewall, a NAT and counters, and the traffic through them."""

    rules: str = "acl1_1k"
    flows: int = 16384
    repeats: int = 1  # of the flows, in the capture
    size: int = 64  # with the check sequence, or IMIX
    ipv6: bool = False
    tcp_flags: int = frames.ACK  # of connections that are picked up in mid-stream
    addresses: int = 1
    counters: int = 1
    session_limit: int | None = None
    cached: bool = True
    routed: bool = False
    routable: bool = False  # the same traffic, from one port to another
    tagged: bool = False
    cores: int = 1
    split_by_bucket: bool = False  # and otherwise by RSS

    @property
    def pool(self) -> list[ipaddress.IPv4Address | ipaddress.IPv6Address]:
        first = ipaddress.ip_address("3fff::1" if self.ipv6 else "203.0.113.1")
        return [first + number for number in range(self.addresses)]

    @property
    def sheds(self) -> bool:
        """Whether a session is gone before its flow's next packet."""
        return self.session_limit is not None and self.session_limit < self.flows

    @property
    def is_unicast(self) -> bool:
        return self.routed or self.routable

    @property
    def is_one_armed(self) -> bool:
        """A worker has one link, and a router hears its gateway only in the capture."""
        return self.tagged or self.routed


def cached(name: str, key: object, make: Callable[[Path], object]) -> Path:
    digest = hashlib.sha256(repr(key).encode()).hexdigest()[:12]
    path = CACHE / f"{digest}-{name}"
    if not path.exists():
        CACHE.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=CACHE) as folder:
            make(Path(folder, name))
            Path(folder, name).rename(path)
    return path


@dataclass(frozen=True)
class Workload:
    work: Work
    classbench: Path | None = None  # a folder of rule sets, in place of the generated ones

    @cached_property
    def rules(self) -> list[Rule]:
        name = self.work.rules
        if self.classbench is None:
            if name not in RULE_SETS:
                sys.exit(f"there is no rule set {name}; choose from {', '.join(RULE_SETS)}")
            return generate(name)
        path = self.classbench / name
        if not (path.is_file() and (rules := read_classbench(path.read_text()))):
            sys.exit(f"{path} is not a ClassBench file")
        return rules

    @cached_property
    def rule_text(self) -> str:
        text = rule_text(self.rules)
        return rules_as_ipv6(text) if self.work.ipv6 else text

    def _flows(self, count: int, *, with_denied: bool = False) -> Iterator[Flow]:
        for flow in draw_flows(self.rules, count, with_denied=with_denied):
            if not (self.work.is_unicast and {flow.src[0], flow.dst[0]} & _UNROUTABLE_FIRST_BYTES):
                yield flow

    def _frames(self, flows: Iterable[Flow], *, numbered: bool) -> Iterator[bytes]:
        chance = random.Random(0)
        for serial, flow in enumerate(flows):
            if self.work.ipv6:
                flow = flow._replace(src=as_ipv6(flow.src), dst=as_ipv6(flow.dst))
            size = self.work.size or chance.choice(_IMIX_SIZES)
            room = size - frames.CHECK_SEQUENCE_BYTES - frames.header_bytes(flow)
            start = serial.to_bytes(SERIAL_BYTES) if numbered else b""
            yield frames.build(flow, start.ljust(room, b"\0"), flags=self.work.tcp_flags)

    @property
    def greeting(self) -> list[bytes]:
        """What tells a router its gateway's MAC address."""
        return [frames.arp_request(GATEWAY.packed, ROUTER.packed)] * self.work.routed

    @cached_property
    def capture(self) -> Path:
        """A frame of each flow in turn, the worst order for a cache. All are allowed."""
        work = self.work

        def make(path: Path) -> None:
            drawn = self._flows(work.flows * (2 if work.is_unicast else 1))
            flows = list(itertools.islice(drawn, work.flows))
            flows = spread_over_hosts(flows, self.rules) if work.addresses > 1 else flows
            once = list(self._frames(flows, numbered=False))
            write_capture(path, self.greeting + once * work.repeats)

        traffic = work.flows, work.size, work.tcp_flags, work.repeats, work.is_unicast, work.routed
        return cached("frames.pcap", (self.rule_text, traffic, work.addresses > 1), make)

    @cached_property
    def sample(self) -> list[tuple[bytes, bool]]:
        """Numbered frames of as many flows, each with whether the rules allow it."""
        flows = list(self._flows(_SAMPLE_FLOWS, with_denied=True))
        numbered = self._frames(flows, numbered=True)
        return list(zip(numbered, map(Firewall(self.rules).allows, flows), strict=True))
