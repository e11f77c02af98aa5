"""Opens the two ports in each way that the checks need, and runs those in both directions."""

from __future__ import annotations

import contextlib
import functools
import platform
import re
import socket
from collections.abc import Callable, Generator, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple, Self

from p4chain import __version__
from p4chain.base.errors import Failure
from p4chain.functions.rates import Rate
from p4chain.host import ethtool, interfaces
from p4chain.host.devices import DEFAULT_MTU, full_name
from p4chain.host.links import Links
from p4chain.host.pci import PciDevice
from p4chain.ports.device_names import is_pci, split_arguments
from p4chain_agent import _native
from p4chain_agent.idle_ports import LINK_SECONDS, IdlePorts
from p4chain_agent.selftest import borrowing, checks
from p4chain_agent.selftest.direction import Direction
from p4chain_agent.selftest.frames import ETHERNET_BYTES, SHORTEST

Result = dict[str, str]

_LEAST_MTU, _JUMBO_MTU = 1280, 9000
_XDP_JUMBO_MTU = 3000  # Intel's drivers take little more
_SOL_XDP, _XDP_OPTIONS, _ZERO_COPY = 283, 8, 1


class Settings(NamedTuple):
    driver: str
    cores: int
    mtu: int | None
    seconds: float
    min_rate: Rate | None


def versions() -> dict[str, str]:
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    return {
        "p4chain": __version__,
        "DPDK": _native.dpdk_version().removeprefix("DPDK "),
        "Linux": platform.release(),
        "CPU": model[1] if model else platform.machine(),
    }


class Selftest(contextlib.ExitStack):
    """What it tells calls the ports A and B, since a name can hold an address."""

    def __init__(
        self, devices: Sequence[str], settings: Settings, sleep: Callable[[float], None]
    ) -> None:
        """`sleep` is where it can be interrupted."""
        super().__init__()
        self._devices, self._settings, self._sleep = devices, settings, sleep
        self._links = links = Links.read()
        borrowing.check_unused(devices, links)
        self._interfaces = {own: borrowing.interfaces_of(own, links) for own in devices}
        mtus = [links[own]["mtu"] if own in links else DEFAULT_MTU for own in devices]
        mtus += [links[name]["mtu"] for names in self._interfaces.values() for name in names]
        self._mtu: int = max(min(*mtus, settings.mtu or _JUMBO_MTU), _LEAST_MTU)
        self._directions: list[Direction] = []
        self._why_closed, self._was_cabled = "", False

    def __enter__(self) -> Self:
        self._ports = IdlePorts(self._devices, self._settings.cores, self._settings.driver)
        with contextlib.ExitStack() as undo:
            for device, names in self._interfaces.items():
                for name in names:
                    undo.enter_context(
                        borrowing.borrowed(name, self._links, is_under_dpdk=name != device)
                    )
            undo.callback(self._ports.close)
            try:
                self._open(self._mtu)
            except Failure as failure:  # which is worth a report too
                self._why_closed = failure.cause
            self.push(undo.pop_all())
        return self

    def _open(self, mtu: int, *, has_end_points: bool = False) -> None:
        self._ports.close()
        for name in (name for names in self._interfaces.values() for name in names):
            if mtu > self._links[name]["mtu"]:
                interfaces.set_link(name, "mtu", str(mtu))
        self._ports.open(mtu, has_end_points=has_end_points)
        self._ports.await_links(self._sleep)
        self._directions = [Direction(self._ports, port, self._sleep) for port in (0, 1)]

    def describe_ports(self) -> dict[str, dict[str, str | int | None]]:
        return {name: self._describe(port) for port, name in enumerate("AB")}

    def _describe(self, port: int) -> dict[str, str | int | None]:
        device, is_open = self._devices[port], not self._why_closed
        facts = self._ports.facts(port) if is_open else {}
        if device in self._links:
            about = ethtool.about(device)
            facts |= {**about, "firmware": about.get("firmware-version")}
            facts["speed"], device = ethtool.speed(device), about.get("bus-info", "")
        pci = PciDevice(device) if is_pci(device) else None
        return {
            "driver": facts.get("driver"),
            "driver_version": facts.get("version"),
            "firmware": facts.get("firmware") or None,
            "pci_id": pci.model if pci else None,
            "bound_to": pci.driver if pci else None,
            "through": self._through(port) if is_open else None,
            "speed": facts.get("speed") or None,
            "mtu": self._ports.states()[port].mtu if is_open else None,
            "queues": facts.get("queues"),
        }

    def _through(self, port: int) -> str:
        state = self._ports.states()[port]
        if state.driver == "dpdk":
            return "DPDK"
        if state.driver == "packet":
            why = "" if self._settings.driver == "packet" else f": {state.why_not_xdp}"
            return self._anonymous(f"a packet socket{why}")
        with self._ports.lock:
            first, *_ = self._ports.data_plane.descriptors(state.device)
            with socket.fromfd(first, socket.AF_UNSPEC, socket.SOCK_RAW) as own:
                copies = not own.getsockopt(_SOL_XDP, _XDP_OPTIONS) & _ZERO_COPY
        return "AF_XDP, with copies" if copies else "AF_XDP, with zero copy"

    def _anonymous(self, text: str) -> str:
        labels = {
            name: label
            for label, (device, names) in zip("AB", self._interfaces.items(), strict=True)
            for name in (device, full_name(device), full_name(split_arguments(device)[0]), *names)
        }
        longest_first = "|".join(map(re.escape, sorted(labels, key=len, reverse=True)))
        return re.sub(rf"(?<!\w)({longest_first})(?!\w)", lambda name: labels[name[1]], text)

    def run(self) -> Iterator[Result]:
        settings, mtu = self._settings, self._mtu
        if self._why_closed:
            yield self._result("opening", "A<>B", "failed", self._why_closed)
            return
        yield from (cable := [*self._both_ways("cable", self._cable)])
        if any(result["result"] == "failed" for result in cable):
            return
        self._was_cabled = True
        yield from self._both_ways("sizes", functools.partial(checks.sizes, mtu=mtu))
        yield from self._both_ways("VLAN tags", functools.partial(checks.vlan_tags, mtu=mtu))
        yield from self._both_ways("queues", checks.queues)
        for size in (SHORTEST, mtu + ETHERNET_BYTES):
            rate = functools.partial(
                checks.rate, size=size, seconds=settings.seconds, least=settings.min_rate
            )
            yield from self._both_ways("rate", rate)
        largest = self._largest_mtu()
        # Only now, since many of DPDK's drivers then take a slower path for all frames.
        has_offloads = any(
            "TCP_CKSUM" in own.sending.get("tx_offloads", ()) for own in self._directions
        )
        if not has_offloads or (yield from self._reopen("checksums", mtu, has_end_points=True)):
            yield from self._both_ways("checksums", functools.partial(checks.checksums, mtu=mtu))
            yield from self._both_ways(
                "segmentation", functools.partial(checks.segmentation, mtu=mtu)
            )
        if largest <= mtu:
            yield self._result(
                "jumbo frames", "A<>B", "skipped", f"{mtu:,} is the largest MTU to try"
            )
        elif (yield from self._reopen("jumbo frames", largest)):
            yield from self._both_ways("jumbo frames", functools.partial(self._jumbo, mtu=largest))

    def _cable(self, direction: Direction) -> str:
        if down := [own.device for own in self._ports.states() if own.state != "up"]:
            raise Failure(f"no link on {' and '.join(down)} after {LINK_SECONDS} s")
        if not direction.is_connected():
            hint = "" if self._was_cabled else ". Are the two cabled to each other?"
            raise Failure(f"no frame arrives{hint}")
        return ""

    def _jumbo(self, direction: Direction, mtu: int) -> str:
        shown = checks.sizes(direction, mtu, first=self._mtu + ETHERNET_BYTES)
        checks.full_size_tag(direction, mtu)
        through = dict.fromkeys(self._through(port).partition(":")[0] for port in (0, 1))
        return f"{shown}, through {' and '.join(through)}"

    def _largest_mtu(self) -> int:
        usual = _XDP_JUMBO_MTU if self._settings.driver == "xdp" else _JUMBO_MTU
        limits = [own.sending["max_mtu"] for own in self._directions if "max_mtu" in own.sending]
        for names in self._interfaces.values():
            limits += [borrowing.largest_mtu(name, self._links) for name in names]
        return int(min(self._settings.mtu or usual, *limits))

    def _reopen(
        self, check: str, mtu: int, *, has_end_points: bool = False
    ) -> Generator[Result, None, bool]:
        """If the ports do not come back, that check has failed."""
        try:
            self._open(mtu, has_end_points=has_end_points)
            results = [*self._both_ways(check, self._cable)]
        except Failure as failure:
            results = [self._result(check, "A<>B", "failed", failure.cause)]
        failed = [own for own in results if own["result"] == "failed"]
        for own in failed:
            yield own | {"detail": f"opened again at an MTU of {mtu:,}: {own['detail']}"}
        return not failed

    def _both_ways(self, name: str, check: Callable[[Direction], str]) -> Iterator[Result]:
        for label, direction in zip(("A->B", "B->A"), self._directions, strict=True):
            try:
                direction.drain()
                outcome = "ok", check(direction)
            except checks.Skipped as reason:
                outcome = "skipped", str(reason)
            except (Failure, RuntimeError) as error:
                outcome = "failed", str(error)
            yield self._result(name, label, *outcome)

    def _result(self, name: str, direction: str, result: str, detail: str) -> Result:
        detail = detail if result != "failed" else self._anonymous(detail)
        return {"name": name, "direction": direction, "result": result, "detail": detail}
