"""The ports of an imported chain file: those of `--port`, or else one for each interface named."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from p4chain.base.errors import InputError, quoted
from p4chain.base.layout import IPV4, IPV6
from p4chain.config.loader import config_of_ports
from p4chain.functions.base import Json
from p4chain.iptables.dump import Dump
from p4chain.match.parser import KEYWORDS
from p4chain.ports.topology import Topology

_FORM = "write it like eth0=lan,192.168.0.1/24, and add ,gateway=ADDRESS or ,NETWORK=GATEWAY"


@dataclass
class GivenPort:
    interface: str
    name: str
    addresses: list[str] = field(default_factory=list)
    gateways: list[str] = field(default_factory=list)
    routes: dict[str, str] = field(default_factory=dict)
    is_made_up: bool = False  # its addresses are

    @classmethod
    def parse(cls, text: str) -> GivenPort:
        head, *items = (part.strip() for part in text.split(","))
        interface, _, name = (part.strip() for part in head.partition("="))
        if not interface or interface.endswith("+"):
            raise InputError(f"--port {quoted(text)} names no one interface", _FORM)
        port = cls(interface, name or _name_for(interface))
        for item in filter(None, items):
            key, equals, value = item.partition("=")
            if not equals:
                port.addresses.append(item)
            elif key.lower() in ("gateway", "gw", "via", "default"):
                port.gateways.append(value)
            else:
                port.routes[key] = value
        return port

    @property
    def options(self) -> Json:
        given = {"address": self.addresses, "gateway": self.gateways, "routes": self.routes}
        return {"device": self.interface} | {key: value for key, value in given.items() if value}


def _name_for(interface: str) -> str:
    name = re.sub(r"[^a-z0-9_-]", "_", interface.lower())[:28]
    return name if name[0].isalpha() and name not in KEYWORDS else f"if_{name}"


def _named_interfaces(dump: Dump) -> Iterator[str]:
    rules = (r for table in dump.tables.values() for own in table.chains.values() for r in own)
    options = (option for rule in rules for option in rule.options if option.name in ("-i", "-o"))
    patterns = dict.fromkeys(
        value for option in options for value in option.values if value != "lo"
    )
    yield from (pattern for pattern in patterns if not pattern.endswith("+"))
    for prefix in (pattern[:-1] for pattern in patterns if pattern.endswith("+")):
        if not any(other.startswith(prefix) and not other.endswith("+") for other in patterns):
            yield f"{prefix or 'eth'}0"


def ports_for(dump: Dump, given: Sequence[str]) -> list[GivenPort]:
    ports = [GivenPort.parse(text) for text in given]
    if not ports:
        named = dict.fromkeys(_named_interfaces(dump))
        spare = [name for name in ("eth0", "eth1") if name not in named][: max(0, 2 - len(named))]
        ports = [GivenPort(name, _name_for(name)) for name in (*named, *spare)]
    families = {family for family, _ in dump.tables}
    for number, port in enumerate(ports):
        if any(port.name.lower() == other.name.lower() for other in ports[:number]):
            if given:
                raise InputError(
                    f"--port names {quoted(port.name)} twice", "give each its own name"
                )
            port.name += f"_{number}"
        if not port.addresses:
            made_up = {IPV4: f"198.18.{number % 256}.1/24", IPV6: f"2001:db8:{number:x}::1/64"}
            port.addresses, port.is_made_up = [made_up[f] for f in sorted(families)], True
    return ports


def topology_of(ports: Sequence[GivenPort]) -> Topology:
    try:
        return config_of_ports({port.name: port.options for port in ports}).topology
    except InputError as error:
        raise InputError(f"--port: {error.cause}", error.fix) from None
