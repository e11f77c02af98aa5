"""What a contender is asked to do, and the files for it, which are kept under build/."""

from __future__ import annotations

import hashlib
import ipaddress
import itertools
import random
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from bench import frames
from bench.frames import Flow, read_capture, write_capture
from bench.rules import Rule, as_ipv6, parse_rules, rules_as_ipv6, verdicts

ROOT = Path(__file__).parents[1]
CACHE = ROOT / "build/bench"
SHARED = ROOT.parent / "shared"
IMIX = 0
GATEWAY, ROUTER = ipaddress.IPv4Address("203.0.113.254"), ipaddress.IPv4Address("203.0.113.253")
SERIAL_BYTES = 4

_IMIX_SIZES = (64,) * 7 + (594,) * 4 + (1518,)
_SAMPLE_FLOWS = 1024
_MOST_FLOWS_OF_A_HOST = 4096
_MOST_DRAWS = 4
_UNROUTABLE_FIRST_BYTES = {0, 127, *range(224, 256)}


@dataclass(frozen=True)
class Work:
    """A firewall, a NAT and counters, and the traffic through them."""

    rules: str = "acl1_1k"
    flows: int = 16384
    repeats: int = 1  # of the flows, in the capture
    size: int = 64  # with the check sequence, or IMIX
    ipv6: bool = False
    addresses: int = 1
    counters: int = 1
    session_limit: int | None = None
    routed: bool = False
    routable: bool = False  # the same traffic, from one port to another
    tagged: bool = False
    cores: int = 1
    split_by_bucket: bool = False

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


def _spread_over_hosts(flows: list[Flow], rules: list[Rule]) -> list[Flow]:
    """A NAT keeps a host on one address, whose ports ClassBench's busiest hosts would use up.

    So a host's further flows get random sources that the rules allow.
    """
    chance, opened, crowded = random.Random(0), Counter[bytes](), []
    for index, flow in enumerate(flows):
        opened[flow.src] += 1
        crowded += [index] * (opened[flow.src] > _MOST_FLOWS_OF_A_HOST)
    spread = list(flows)
    for _ in range(_MOST_DRAWS):
        drawn = [flows[index]._replace(src=chance.randbytes(4)) for index in crowded]
        allowed = verdicts(rules, drawn) if drawn else []
        for index, flow in itertools.compress(zip(crowded, drawn, strict=True), allowed):
            spread[index] = flow
        crowded = [index for index, fits in zip(crowded, allowed, strict=True) if not fits]
    return spread


@dataclass(frozen=True)
class Workload:
    work: Work
    shared: Path = SHARED

    @property
    def _inputs(self) -> tuple[Path, Path]:
        inputs = self.shared / "tools/mkworkload", self.shared / "data/classbench" / self.work.rules
        for needed in inputs:
            if not needed.exists():
                sys.exit(f"the benchmarks need {needed}; see docs/performance.md")
        return inputs

    def _drawn(self, flows: int, *options: str) -> Path:
        """A folder with mkworkload's files."""

        def make(folder: Path) -> None:
            folder.mkdir()
            command = [sys.executable, *self._inputs, folder / "drawn", f"--flows={flows}"]
            subprocess.run([*map(str, command), *options], check=True, stdout=subprocess.DEVNULL)

        texts = [path.read_bytes() for path in self._inputs]
        return cached(self.work.rules, (texts, flows, options), make)

    @cached_property
    def _with_denied(self) -> Path:
        return self._drawn(_SAMPLE_FLOWS, "--with-denied")

    @cached_property
    def rule_text(self) -> str:
        text = (self._with_denied / "drawn.rules").read_text()
        return rules_as_ipv6(text) if self.work.ipv6 else text

    @cached_property
    def rules(self) -> list[Rule]:
        return parse_rules((self._with_denied / "drawn.rules").read_text())

    def _flows(self, drawn: Path) -> Iterator[Flow]:
        for flow in (frames.parse(frame).flow for frame in read_capture(drawn / "drawn.pcap")):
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
            yield frames.build(flow, start.ljust(room, b"\0"))

    @property
    def greeting(self) -> list[bytes]:
        """What tells a router its gateway's MAC address."""
        return [frames.arp_request(GATEWAY.packed, ROUTER.packed)] * self.work.routed

    @cached_property
    def capture(self) -> Path:
        """A frame of each flow in turn, all of them allowed."""
        work = self.work
        drawn = self._drawn(work.flows * (2 if work.is_unicast else 1))

        def make(path: Path) -> None:
            flows = list(itertools.islice(self._flows(drawn), work.flows))
            flows = _spread_over_hosts(flows, self.rules) if work.addresses > 1 else flows
            once = list(self._frames(flows, numbered=False))
            write_capture(path, self.greeting + once * work.repeats)

        key = drawn.name, work.size, work.ipv6, work.routed, work.repeats, work.addresses > 1
        return cached("frames.pcap", key, make)

    @cached_property
    def sample(self) -> list[tuple[bytes, bool]]:
        """Numbered frames of as many flows, each with whether the rules allow it."""
        flows = list(self._flows(self._with_denied))
        numbered = self._frames(flows, numbered=True)
        return list(zip(numbered, verdicts(self.rules, flows), strict=True))
