"""How the ports' links stand, as of the last look, and the events that tell of their changes."""

from __future__ import annotations

from collections.abc import Iterator

from p4chain.base.output import Tell
from p4chain.functions.base import Json
from p4chain.proto.host_pb2 import PortStates
from p4chain.proto.values import as_json


def _driver(port: Json) -> str:
    why = f": {port['why_not_xdp']}" if port["why_not_xdp"] else ""
    driver = "AF_XDP" if port["driver"] == "xdp" else "a packet socket"
    return f"{port['device']} uses {driver}{why}"


def _slowness(port: Json) -> str:
    why = port["why_not_in_kernel"]
    return f"flows from {port['device']} need the cores: {why}" if why else ""


def _trouble(port: Json) -> str:
    cause = "is gone" if port["state"] == "missing" else "has no link"
    return f"port {port['name']} is down: {port['device']} {cause}"


class PortWatch:
    """Reading it needs no lock."""

    def __init__(self, tell: Tell) -> None:
        self.ports: list[Json] = []
        self._faults: list[str] = []
        self._warnings_told = 0
        self._tell = tell

    def troubles(self) -> list[str]:
        return [_trouble(port) for port in self.ports if port["state"] != "up"] + self._faults

    def drivers(self) -> list[str]:
        ports = [port for port in self.ports if port["driver"] in ("xdp", "packet")]
        return [*dict.fromkeys(filter(None, [*map(_driver, ports), *map(_slowness, ports)]))]

    def update(self, state: PortStates) -> None:
        known, before = self.troubles(), {port["name"]: port for port in self.ports}
        self.ports, self._faults = [*map(as_json, state.ports)], [*state.faults]
        for warning in state.warnings[self._warnings_told :]:
            self._tell("warning", warning)
        self._warnings_told = len(state.warnings)
        for trouble in self.troubles():
            if trouble not in known:
                self._tell("trouble", trouble)
        for port in self.ports:
            if (earlier := before.get(port["name"])) and port["state"] == "up":
                if earlier["state"] != "up":
                    self._tell("repair", f"port {port['name']} is up again")
                for change in _changes(earlier, port):
                    self._tell("port", f"port {port['name']}: {change}")


def _changes(earlier: Json, port: Json) -> Iterator[str]:
    for key, name in (("mtu", "MTU"), ("mac", "MAC address")):
        if earlier[key] != port[key]:
            yield f"its {name} is now {port[key]}, and was {earlier[key]}"
    if earlier["driver"] not in ("", port["driver"]):
        yield _driver(port)
    if _slowness(port) not in ("", _slowness(earlier)):
        yield _slowness(port)
