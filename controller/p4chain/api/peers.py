"""Who is at the other end of a connection, as the kernel knows it."""

from __future__ import annotations

import ipaddress
import os
import pwd
import socket
import struct
from typing import NamedTuple

from p4chain.host import netlink

_SOCK_DIAG, _BY_FAMILY = 4, 20
_LOOPBACK_INDEX = 1
_ANY_STATE, _NO_COOKIE = 0xFFFFFFFF, b"\xff" * 8
# ESTABLISHED, and the two FIN_WAITs of a client that has only shut its sending side.
_CONNECTED = (1, 4, 5)
# A netlink header's type, and then the state, the uid and the inode of an inet_diag_msg.
_ANSWER = struct.Struct("=4xH10x xB62xII")


class Peer(NamedTuple):
    address: str  # empty on a Unix socket
    uid: int | None  # None unless a process of this machine holds the other end

    @classmethod
    def of(cls, link: socket.socket) -> Peer:
        """Raises OSError if the connection has been reset."""
        if link.family == socket.AF_UNIX:
            credentials = link.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12)
            return cls("", struct.unpack("iII", credentials)[1])
        uid = _owner(link.family, link.getpeername(), link.getsockname())
        # Asked again, because after a reset the owner found could be that of a new connection.
        return cls(link.getpeername()[0], uid)

    @property
    def party(self) -> object:
        """The same for all connections of one user or one host, which in IPv6 has a /64."""
        if self.uid is not None:
            return self.uid
        return ipaddress.ip_address(self.address).packed[:8]


def _owner(family: int, source: tuple[str, int], destination: tuple[str, int]) -> int | None:
    """Of this machine's TCP socket with these ends. See sock_diag(7)."""
    request = struct.pack("=BBxxI", family, socket.IPPROTO_TCP, _ANY_STATE)
    request += struct.pack("!HH", source[1], destination[1])
    for host in (source[0], destination[0]):
        request += ipaddress.ip_address(host).packed.ljust(16, b"\0")
    request += struct.pack("=I", _LOOPBACK_INDEX) + _NO_COOKIE
    try:
        with socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, _SOCK_DIAG) as kernel:
            kernel.send(netlink.message(_BY_FAMILY, 0, request))
            answer = kernel.recv(4096, socket.MSG_DONTWAIT)
    except OSError:
        return None
    kind, state, uid, inode = _ANSWER.unpack_from(answer.ljust(_ANSWER.size, b"\0"))
    # A socket that its process has closed has no inode, and shows root as its owner. And where no
    # connection has these ends, the kernel gives a listener that has the port.
    return uid if kind == _BY_FAMILY and state in _CONNECTED and inode else None


class User(NamedTuple):
    name: str
    groups: list[int]

    @classmethod
    def look_up(cls, uid: int) -> User:
        """It can take long, where users come from a directory server."""
        try:
            entry = pwd.getpwuid(uid)
        except KeyError:
            return cls(f"uid {uid}", [])
        return cls(entry.pw_name, os.getgrouplist(entry.pw_name, entry.pw_gid))
