"""What people type to find sessions and packets."""

from __future__ import annotations

import contextlib

from p4chain.base.addresses import Endpoint, Network
from p4chain.base.errors import InputError
from p4chain.match.parser import Expression
from p4chain.ports.topology import Topology


def parse_filter(topology: Topology, text: str) -> Expression:
    """An expression, or a bare address, network or ADDRESS:PORT, which may be at either end."""
    return topology.parse(_spelled_out(text.strip()))


def _spelled_out(text: str) -> str:
    with contextlib.suppress(InputError):
        return f"net {Network.parse(text).prefix}"
    with contextlib.suppress(InputError):
        return " or ".join(f"({at_end(side, Endpoint.parse(text))})" for side in ("src", "dst"))
    return text


def at_end(side: str, end: Endpoint) -> str:
    return f"{side} host {end.address}" + f" and {side} port {end.port}" * bool(end.port)
