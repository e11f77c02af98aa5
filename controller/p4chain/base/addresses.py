"""Addresses, networks and endpoints, in the form that the pipeline's key holds them."""

from __future__ import annotations

import ipaddress
import re
import socket
from collections.abc import Iterable
from typing import NamedTuple

from p4chain.base.errors import InputError, quoted
from p4chain.base.layout import IPV4, IPV6, TCP, UDP

IPV4_SHIFT = 96
TRANSPORTS = {"tcp": TCP, "udp": UDP}

_OCTET = r"(?:25[0-5]|2[0-4][0-9]|1[0-9][0-9]|[1-9]?[0-9])"
_DOTTED = re.compile(rf"{_OCTET}(?:\.{_OCTET}){{3}}")
_LENGTH = re.compile(r"[0-9]{1,3}")


class Address(NamedTuple):
    """An IP address as 128 bits; IPv4 fills the top 32."""

    family: int
    value: int

    @classmethod
    def parse(cls, text: str) -> Address:
        try:
            if "%" in text:
                raise ValueError(text)
            if _DOTTED.fullmatch(text):  # the usual case, in a fraction of the time
                return cls(IPV4, int.from_bytes(socket.inet_aton(text)) << IPV4_SHIFT)
            return cls.unpack(ipaddress.ip_address(text.strip()).packed)
        except ValueError:
            raise InputError(
                f"{quoted(text)} is not an IP address", "write it like 192.0.2.1 or 2001:db8::1"
            ) from None

    @classmethod
    def unpack(cls, data: bytes) -> Address:
        return cls(IPV4 if len(data) == 4 else IPV6, int.from_bytes(data.ljust(16, b"\0")))

    @property
    def bits(self) -> int:
        return 128 if self.family == IPV6 else 32

    @property
    def packed(self) -> bytes:
        return self.value.to_bytes(16)[: self.bits // 8]

    def __str__(self) -> str:
        return str(ipaddress.ip_address(self.packed))


class Network(NamedTuple):
    """An address and a prefix length. The address may have host bits, as a port's own has."""

    address: Address
    length: int

    @classmethod
    def parse(cls, text: str) -> Network:
        spelled, slash, length = text.partition("/")
        address = Address.parse(spelled)
        if not slash:
            return cls.host(address)
        if not _LENGTH.fullmatch(length.strip()) or int(length) > address.bits:
            raise InputError(
                f"{quoted(text)} has a wrong prefix length",
                f"put a number from 0 to {address.bits} after the slash",
            )
        return cls(address, int(length))

    @classmethod
    def host(cls, address: Address) -> Network:
        return cls(address, address.bits)

    @property
    def family(self) -> int:
        return self.address.family

    @property
    def span(self) -> tuple[int, int]:
        """The first and the last key value inside."""
        host_bits = (1 << (128 - self.length)) - 1
        return self.address.value & ~host_bits, self.address.value | host_bits

    @property
    def prefix(self) -> Network:
        return Network(Address(self.family, self.span[0]), self.length)

    def holds(self, address: Address) -> bool:
        first, last = self.span
        return address.family == self.family and first <= address.value <= last

    def __str__(self) -> str:
        return f"{self.address}/{self.length}"


class Endpoint(NamedTuple):
    address: Address
    port: int

    @classmethod
    def parse(cls, text: str, default_port: int | None = None) -> Endpoint:
        text = text.strip()
        found = re.fullmatch(r"\[(.+)\](?::([\w-]+))?|([^:]+):([\w-]+)", text)
        host, port = (found[1] or found[3], found[2] or found[4]) if found else (text, None)
        address = Address.parse(host)
        if port is not None:
            return cls(address, parse_port(port))
        if default_port is None:
            raise InputError(
                f"{quoted(text)} has no port", "write it like 192.0.2.1:80 or [2001:db8::1]:80"
            )
        return cls(address, default_port)

    def __str__(self) -> str:
        host = f"[{self.address}]" if self.address.family == IPV6 else self.address
        return f"{host}:{self.port}"


class Service(NamedTuple):
    """An endpoint of one transport protocol."""

    protocol: int
    endpoint: Endpoint

    @classmethod
    def parse(cls, text: str) -> Service:
        protocol, *rest = text.split(maxsplit=1) or [""]
        if protocol.lower() not in TRANSPORTS or not rest:
            raise InputError(
                f"{quoted(text)} is not a service", "write it like 'tcp 192.0.2.1:80', or with udp"
            )
        return cls(TRANSPORTS[protocol.lower()], Endpoint.parse(rest[0]))

    @property
    def is_anywhere(self) -> bool:
        """0.0.0.0 and :: stand for every address of their family."""
        return self.endpoint.address.value == 0

    def at(self, addresses: Iterable[Address]) -> list[Service]:
        """Itself, or if it is anywhere, what it is at each of these."""
        own = self.endpoint.address
        places = [a for a in addresses if a.family == own.family] if self.is_anywhere else [own]
        return [Service(self.protocol, Endpoint(a, self.endpoint.port)) for a in places]

    def __str__(self) -> str:
        return f"{'tcp' if self.protocol == TCP else 'udp'} {self.endpoint}"


def service_port(name: str, transport: str) -> int | None:
    """The port that the system's list of services gives `name`."""
    try:
        return socket.getservbyname(name.lower(), transport)
    except (OSError, ValueError):
        return None


def parse_port(text: str) -> int:
    number = (
        int(text)
        if re.fullmatch(r"[0-9]{1,5}", text)
        else service_port(text, "tcp") or service_port(text, "udp")
    )
    if number is None or not 0 < number < 65536:
        raise InputError(
            f"{quoted(text)} is not a port", "use a number from 1 to 65535 or a service's name"
        )
    return number


def parse_mac(text: str) -> int:
    groups = re.split(r"[:.-]", text.strip())
    width = {6: 2, 3: 4, 1: 12}.get(len(groups), 0)
    shortest = 1 if width == 2 else width
    if not width or not all(re.fullmatch(f"[0-9a-fA-F]{{{shortest},{width}}}", g) for g in groups):
        raise InputError(f"{quoted(text)} is not a MAC address", "write it like 02:00:00:00:00:01")
    return int("".join(group.zfill(width) for group in groups), 16)
