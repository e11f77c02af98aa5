"""Accepts the API's connections, and keeps their number and their time within limits.

A full table never turns a newcomer away, since a flood could then keep everybody out. It closes a
connection of whoever has the most. Those who have shown that they may use the API have a table of
their own.
"""

from __future__ import annotations

import asyncio
import contextlib
import socket
import ssl
from collections import Counter
from collections.abc import Callable, Collection, Iterator

from p4chain.api.peers import Peer

MAX_CONNECTIONS = 128  # in each of the two tables
# For the TLS handshake and a request's head together.
HEAD_SECONDS = 10
# A body or an answer must move by a piece in this time.
STALL_SECONDS, PIECE_BYTES = 30, 1 << 16
_SEND_BUFFER_BYTES = 1 << 18
_RETRY_SECONDS = 0.1


class Connection:
    def __init__(self, link: socket.socket, peer: Peer, tables: Connections) -> None:
        self.peer = peer
        self.is_trusted = False
        self.requests = 0  # that have come whole, and are being answered
        self._link = link
        self._tables = tables
        self._is_closed = False
        self._opening: asyncio.Task[None] | None = None
        self._transport: asyncio.Transport | None = None
        self._deadline: asyncio.TimerHandle | None = None

    @property
    def is_open(self) -> bool:
        return not self._is_closed and self._link.fileno() >= 0

    def open(self, protocol: asyncio.Protocol, tls: ssl.SSLContext | None) -> None:
        async def shake_hands() -> None:
            with contextlib.suppress(OSError):
                self._transport, _ = await asyncio.get_running_loop().connect_accepted_socket(
                    lambda: protocol, self._link, ssl=tls
                )

        self.close_in(HEAD_SECONDS)
        self._opening = asyncio.create_task(shake_hands())

    def close(self) -> None:
        self._is_closed = True
        self.close_in(None)
        if self._transport is not None:
            self._transport.abort()
        elif self._opening is not None:
            self._opening.cancel()

    def close_in(self, seconds: float | None) -> None:
        """In place of the last deadline."""
        if self._deadline is not None:
            self._deadline.cancel()
        if seconds is not None:
            self._deadline = asyncio.get_running_loop().call_later(seconds, self.close)

    def trust(self) -> None:
        if not self.is_trusted:
            self.is_trusted = True
            self._tables.seat(self)

    @contextlib.contextmanager
    def answering(self) -> Iterator[None]:
        self.requests += 1
        self.close_in(None)
        try:
            yield
        finally:
            self.requests -= 1
            if not self.requests:
                is_sent = not (self._transport and self._transport.get_write_buffer_size())
                self.close_in(HEAD_SECONDS if is_sent else STALL_SECONDS)


class Connections:
    def __init__(self, trusted_uids: Collection[int]) -> None:
        self._trusted_uids = trusted_uids
        # By whether they are trusted: each one's party, the oldest first.
        self._tables: dict[bool, dict[Connection, object]] = {False: {}, True: {}}

    async def accept(
        self,
        listener: socket.socket,
        tls: ssl.SSLContext | None,
        protocol_for: Callable[[Connection], asyncio.Protocol],
    ) -> None:
        """Until it is cancelled."""
        listener.setblocking(False)
        while True:
            try:
                link, _ = await asyncio.get_running_loop().sock_accept(listener)
            except OSError:  # the machine is short of descriptors or memory
                await asyncio.sleep(_RETRY_SECONDS)
                continue
            try:
                # Left to grow, the buffer would hide a reader's progress for megabytes.
                link.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, _SEND_BUFFER_BYTES)
                connection = Connection(link, Peer.of(link), self)
            except OSError:
                link.close()
            else:
                connection.is_trusted = connection.peer.uid in self._trusted_uids
                connection.open(protocol_for(connection), tls)
                self.seat(connection)
            await asyncio.sleep(0)  # or a flood would leave no time for requests

    def seat(self, newcomer: Connection) -> None:
        """In the table that it now belongs to."""
        self._tables[False].pop(newcomer, None)
        table = self._tables[newcomer.is_trusted]
        for connection in [connection for connection in table if not connection.is_open]:
            del table[connection]
            connection.close_in(None)  # its timer would keep it in memory
        if len(table) >= MAX_CONNECTIONS:
            held = Counter(table.values())
            max(table, key=lambda c: (held[table[c]], not c.requests)).close()
        table[newcomer] = newcomer.peer.party
