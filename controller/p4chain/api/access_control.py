"""What every request passes first: who sent it, from where, how large and how slow it is."""

from __future__ import annotations

import asyncio
import hmac
from urllib.parse import urlsplit

from starlette.datastructures import Headers
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from p4chain.api import connections
from p4chain.api.access import Access
from p4chain.api.connections import PIECE_BYTES, Connection
from p4chain.api.peers import Peer, User
from p4chain.api.problems import problem
from p4chain.base.endpoints import is_loopback
from p4chain.config.loader import MAX_FILE_BYTES

MAX_BODY_BYTES = 1 << 20
_LARGER_BODIES = {"/v1/config": MAX_FILE_BYTES, "/v1/bundle": 80 << 20}
_READING = ("GET", "HEAD")
_HEADERS = [
    (b"content-security-policy", b"default-src 'self'; base-uri 'none'; frame-ancestors 'none'"),
    (b"x-content-type-options", b"nosniff"),
    (b"cross-origin-resource-policy", b"same-origin"),
    (b"referrer-policy", b"same-origin"),
    (b"cache-control", b"no-store"),
]


class _Refused(Exception):
    def __init__(
        self, status: int, detail: str, fix: str = "", headers: dict[str, str] | None = None
    ) -> None:
        self.response = problem(status, detail, headers, fix=fix)


class AccessControl:
    """A request that passes has its `author` in its state."""

    def __init__(self, app: ASGIApp, access: Access) -> None:
        self._app = app
        self._access = access

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        connection: Connection = scope["state"]["connection"]
        headers, app = Headers(scope=scope), self._app
        waiting: list[Message] = []
        try:
            self._refuse_other_sites(scope, headers)
            if not self._is_open(scope["path"]):
                scope["state"]["author"] = await self._author(scope, headers, connection.peer)
                connection.trust()
            most = _LARGER_BODIES.get(scope["path"], MAX_BODY_BYTES)
            body = await _body(headers, receive, most, connection)
            waiting.append({"type": "http.request", "body": body})
        except _Refused as refused:
            app = refused.response

        async def receive_again() -> Message:
            return waiting.pop() if waiting else await receive()

        with connection.answering():
            await app(scope, receive_again, lambda message: _send(message, send, connection))

    def _is_open(self, path: str) -> bool:
        if path == "/metrics":
            return not self._access.has_tokens
        return path in ("/", "/healthz", "/readyz") or path.startswith("/static/")

    def _refuse_other_sites(self, scope: Scope, headers: Headers) -> None:
        host, origin = headers.get("host", ""), headers.get("origin")
        # Another site's page can reach loopback by pointing its own name there. It has no token.
        if not (self._access.has_tokens or self._access.path or is_loopback(_name_in(host))):
            raise _Refused(403, "the Host header must name loopback", "use 127.0.0.1 or localhost")
        is_other_site = headers.get("sec-fetch-site", "none") not in ("none", "same-origin")
        is_link = scope["path"] == "/" and scope["method"] in _READING
        if (is_other_site and not is_link) or (
            origin is not None and origin.partition("://")[2] != host
        ):
            raise _Refused(403, "other sites' pages may not use this API", "open its own page")

    async def _author(self, scope: Scope, headers: Headers, peer: Peer) -> str:
        if not self._access.has_tokens:
            return await self._permitted_user(peer)
        kind = self._token_kind(headers)
        if kind == "read" and scope["method"] not in _READING:
            raise _Refused(403, "this token can only read", "use the controller's --token-file")
        return f"{kind} token from {peer.address or f'uid {peer.uid}'}"

    async def _permitted_user(self, peer: Peer) -> str:
        if peer.uid is None:
            raise _Refused(
                403,
                "the kernel knows no user of this machine at the other end of this connection",
                "connect directly, or start the controller with --token-file or --listen unix:PATH",
            )
        access, group = self._access, self._access.group
        user = await asyncio.to_thread(User.look_up, peer.uid)
        # A Unix socket's own permissions have let the peer in.
        if access.path or peer.uid in access.owners or (group and group.gr_gid in user.groups):
            return user.name
        fix = "start the controller with --group and one of your groups"
        if group:
            fix = f"have root add you to the group {group.gr_name}"
        raise _Refused(403, f"{user.name} may not use this controller", f"use sudo, or {fix}")

    def _token_kind(self, headers: Headers) -> str:
        scheme, _, given = headers.get("authorization", "").partition(" ")
        challenge = {"WWW-Authenticate": "Bearer"}
        if scheme.lower() != "bearer" or not given.strip():
            fix = "send 'Authorization: Bearer TOKEN', or give the command --token-file"
            raise _Refused(401, "the API needs a token", fix, challenge)
        tokens = (
            ("admin", self._access.admin_token, "--token-file"),
            ("read", self._access.read_token, "--read-token-file"),
        )
        for kind, token, _ in tokens:
            if token and hmac.compare_digest(given.strip().encode(), token.encode()):
                return kind
        options = " or ".join(option for _, token, option in tokens if token)
        fix = f"use the one that was in the controller's {options} when it started"
        raise _Refused(401, "the controller refused that token", fix, challenge)


def _name_in(host: str) -> str:
    try:
        return urlsplit(f"//{host}").hostname or ""
    except ValueError:
        return ""


async def _body(headers: Headers, receive: Receive, most: int, connection: Connection) -> bytes:
    too_large = _Refused(413, f"the body can have at most {most >> 20} MiB")
    if int(headers.get("content-length", "0")) > most:
        raise too_large
    body, due = bytearray(), 0
    while True:
        if len(body) >= due:
            due = len(body) + PIECE_BYTES
            connection.close_in(connections.STALL_SECONDS)
        message = await receive()
        # Half a chain file can be a valid one.
        if message["type"] != "http.request":
            raise _Refused(400, "the body was cut off")
        body += message.get("body", b"")
        if len(body) > most:
            raise too_large
        if not message.get("more_body"):
            return bytes(body)


async def _send(message: Message, send: Send, connection: Connection) -> None:
    """In pieces, each of which waits for the reader."""
    pieces = [message]
    if message["type"] == "http.response.start":
        message["headers"] = [*message.get("headers", ()), *_HEADERS]
    elif len(body := message.get("body", b"")) > PIECE_BYTES:
        pieces = [
            {"type": message["type"], "body": body[start : start + PIECE_BYTES], "more_body": True}
            for start in range(0, len(body), PIECE_BYTES)
        ]
        pieces[-1]["more_body"] = message.get("more_body", False)
    for piece in pieces:
        connection.close_in(connections.STALL_SECONDS)
        await send(piece)
    connection.close_in(None)
