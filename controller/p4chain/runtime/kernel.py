"""Takes Linux interfaces from the kernel, and gives it a stand-in for each routed port."""

from __future__ import annotations

import contextlib
import fcntl
import json
import os
import shutil
import socket
import struct
import subprocess
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from p4chain.errors import Failure

# Packet sockets see a frame before this filter does, so the data plane gets it and the kernel not.
_FILTER = ("ingress", "pref", "1", "protocol", "all", "handle", "0x7034", "bpf")
_DROP_EVERYTHING = ("direct-action", "bytecode", "1,6 0 0 2")
# They only queue, so that a packet which is sent past them comes out the same.
PLAIN_QUEUES = {"noqueue", "noop", "mq", "pfifo_fast", "fq_codel", "fq"}
_TUNSETIFF, _TAP_WITHOUT_PREFIX = 0x400454CA, 0x1002
_SWITCHED_OFF = (("ipv4", "forwarding"), ("ipv6", "accept_dad"), ("ipv6", "accept_ra"))
# Worse than any route that the host has set up for itself.
_LAST_RESORT_METRIC = 60000


class StandIn(NamedTuple):
    port: int
    name: str
    interface: str  # the Linux interface that it stands in for, or ""
    addresses: Sequence[str]
    routes: Sequence[Sequence[str]]  # a network and its gateway, or "" for none
    # On a worker's server, the routes that lead to the controller must stay as they are.
    is_last_resort: bool = False


def find_tool(tool: str) -> str | None:
    return shutil.which(tool, path=f"{os.environ.get('PATH', '')}:/usr/sbin:/sbin")


def run_tool(tool: str, *arguments: str, may_fail: bool = False) -> str:
    if (program := find_tool(tool)) is None:
        raise Failure(
            f"{tool} not found", f"install {'ethtool' if tool == 'ethtool' else 'iproute2'}"
        )
    result = subprocess.run(
        [program, *arguments], capture_output=True, text=True, errors="replace", check=False
    )
    if result.returncode and not may_fail:
        raise Failure(f"'{tool} {' '.join(arguments)}' failed: {result.stderr.strip()}")
    return result.stdout


def query(tool: str, *arguments: str, may_fail: bool = False) -> list[dict[str, Any]]:
    found: list[dict[str, Any]] = json.loads(
        run_tool(tool, "-json", *arguments, may_fail=may_fail) or "[]"
    )
    return found


def interfaces() -> dict[str, dict[str, Any]]:
    return {link["ifname"]: link for link in query("ip", "address", "show")}


def claim(name: str) -> socket.socket:
    """An abstract socket belongs to the network namespace and ends with its process."""
    held, address = socket.socket(socket.AF_UNIX), f"\0p4chain/{name}"
    try:
        held.bind(address)
    except OSError:
        with held:
            held.settimeout(1)
            held.connect(address)
            (pid,) = struct.unpack("i", held.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 4))
        raise Failure(
            f"a p4chain data plane already runs on {name}", f"end it: kill {pid}"
        ) from None
    held.listen()
    return held


def give_back(name: str) -> None:
    run_tool("tc", "filter", "delete", "dev", name, *_FILTER, may_fail=True)


@contextlib.contextmanager
def hidden_from_kernel(name: str) -> Iterator[None]:
    """For an interface that is read through a packet socket."""
    with contextlib.ExitStack() as undo:
        queues = {queue["kind"] for queue in query("tc", "qdisc", "show", "dev", name)}
        if not queues & {"clsact", "ingress"}:
            run_tool("tc", "qdisc", "add", "dev", name, "clsact")
            undo.callback(run_tool, "tc", "qdisc", "delete", "dev", name, "clsact", may_fail=True)
        run_tool("tc", "filter", "replace", "dev", name, *_FILTER, *_DROP_EVERYTHING)
        undo.callback(give_back, name)
        yield


@contextlib.contextmanager
def taken_over(
    name: str, least_mtu: int = 0, takes_xdp: Callable[[], bool] = lambda: False
) -> Iterator[None]:
    with claim(name), contextlib.ExitStack() as undo:
        if takes_xdp():
            give_back(name)  # a killed data plane may have left its filter
        else:
            undo.enter_context(hidden_from_kernel(name))
        if (mtu := interfaces()[name]["mtu"]) < least_mtu:
            try:
                run_tool("ip", "link", "set", "dev", name, "mtu", str(least_mtu))
            except Failure as failure:
                cause = f"{name} needs an MTU of {least_mtu} to carry full-size frames with a tag"
                fix = "use a link that can, or lower the ports' mtu in the chain file"
                raise Failure(f"{cause}, and {failure}", fix) from None
            undo.callback(
                run_tool, "ip", "link", "set", "dev", name, "mtu", str(mtu), may_fail=True
            )
        if "UP" not in interfaces()[name]["flags"]:
            run_tool("ip", "link", "set", "dev", name, "up")
            undo.callback(run_tool, "ip", "link", "set", "dev", name, "down", may_fail=True)
        yield


def _setting(family: str, interface: str, name: str) -> Path:
    return Path("/proc/sys/net") / family / "conf" / interface / name


def unfiltered_forwarding(names: Sequence[str]) -> str:
    """How the kernel would carry packets between these interfaces without us, or ""."""
    links = interfaces()
    masters = [links[name]["master"] for name in names if "master" in links.get(name, ())]
    for master in masters:
        if masters.count(master) > 1:
            return f"they are both in {master}"
    for family in ("ipv4", "ipv6") if len(names) > 1 else ():
        for name in names:
            with contextlib.suppress(OSError):
                if _setting(family, name, "forwarding").read_text().strip() != "0":
                    return f"net.{family}.conf.{name}.forwarding is on"
    return ""


class Tap:
    """A port's stand-in. Its addresses and routes vanish when the descriptor closes.

    If the interface has the addresses itself, what is written here arrives there instead. The
    `screen` then sees it first, and lasts as long as what it gives.
    """

    def __init__(
        self, stand_in: StandIn, mac: int, mtu: int, screen: Callable[[int], object] | None = None
    ) -> None:
        self.descriptor = os.open("/dev/net/tun", os.O_RDWR | os.O_NONBLOCK)
        self.is_native = screen is not None
        self._addresses: set[str] = set()
        self._routes: set[tuple[str, str, int]] = set()
        try:
            request = struct.pack("16sH22x", b"p4chain%d", _TAP_WITHOUT_PREFIX)
            self._name = (
                fcntl.ioctl(self.descriptor, _TUNSETIFF, request)[:16].rstrip(b"\0").decode()
            )
            self._device = ("dev", stand_in.interface if screen else self._name)
            for family, setting in _SWITCHED_OFF:
                with contextlib.suppress(OSError):
                    _setting(family, self._name, setting).write_text("0")
            if screen:
                self._screen = screen(socket.if_nametoindex(self._name))
                self._lead_to(stand_in.interface)
            link = ("address", mac.to_bytes(6).hex(":"), "mtu", str(mtu), "alias", stand_in.name)
            run_tool("ip", "link", "set", "dev", self._name, *link, "up")
            self._stand_in: StandIn | None = None
            self.address_as(stand_in)
        except BaseException:
            os.close(self.descriptor)
            raise

    def _lead_to(self, interface: str) -> None:
        with contextlib.suppress(OSError):
            _setting("ipv6", self._name, "disable_ipv6").write_text("1")
        run_tool("tc", "qdisc", "add", "dev", self._name, "clsact")
        everything = ("ingress", "protocol", "all", "u32", "match", "u32", "0", "0")
        action = ("action", "mirred", "ingress", "redirect", "dev", interface)
        run_tool("tc", "filter", "add", "dev", self._name, *everything, *action)

    def withdraw(self) -> None:
        """Takes back the routes that would outlast it."""
        if self._stand_in and self.is_native:
            self.address_as(self._stand_in._replace(routes=()))

    def address_as(self, stand_in: StandIn) -> None:
        if self.is_native:
            routes_by_gateway = [route for route in stand_in.routes if route[1]]
            stand_in = StandIn(stand_in.port, stand_in.name, "", (), routes_by_gateway)
        if stand_in == self._stand_in:
            return
        self._stand_in, device = stand_in, self._device
        addresses, routes = set(stand_in.addresses), set(_routes(stand_in))
        for address in self._addresses - addresses:
            run_tool("ip", "address", "delete", address, *device, may_fail=True)
        # Deleting an address can take others and routes along, so all are set again.
        for address in stand_in.addresses:
            # A kernel with IPv6 switched off refuses those addresses, and needs none.
            run_tool(
                "ip",
                "address",
                "replace",
                address,
                *device,
                "noprefixroute",
                may_fail=":" in address,
            )
        for verb, chosen in (("delete", self._routes - routes), ("prepend", routes)):
            for network, gateway, metric in chosen:
                via = ("via", gateway, "onlink") if gateway else ()
                run_tool(
                    "ip",
                    "route",
                    verb,
                    network,
                    *device,
                    *via,
                    "metric",
                    str(metric),
                    may_fail=True,
                )
        self._addresses, self._routes = addresses, routes


def _routes(stand_in: StandIn) -> Iterator[tuple[str, str, int]]:
    """The interface no longer hears answers, so the stand-in's routes must win over its own."""
    for network, gateway in stand_in.routes:
        yields = gateway or stand_in.is_last_resort
        yield network, gateway, _LAST_RESORT_METRIC if yields else int(":" in network)
    for family, default in (("-4", "0.0.0.0/0"), ("-6", "::/0")) if stand_in.interface else ():
        for route in query("ip", family, "route", "show", "dev", stand_in.interface):
            if "gateway" in route:
                network = default if route["dst"] == "default" else route["dst"]
                # IPv6 would share the load between routes of one metric.
                yield network, route["gateway"], route.get("metric", 0) - (family == "-6")
