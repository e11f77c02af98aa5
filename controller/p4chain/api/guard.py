"""What every request passes first: who sent it, from where, and how large it is."""

from __future__ import annotations

import hmac
from urllib.parse import urlsplit

from fastapi import Response
from starlette.datastructures import Headers
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from p4chain.api.access import Access
from p4chain.api.problems import problem
from p4chain.config.loader import MAX_FILE_BYTES
from p4chain.runtime.endpoints import is_loopback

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


def _is_open(path: str) -> bool:
    """These tell nothing of the configuration or the traffic."""
    return path in ("/", "/healthz", "/readyz") or path.startswith("/static/")


class Guard:
    def __init__(self, app: ASGIApp, access: Access) -> None:
        self._app = app
        self._access = access

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                message["headers"] = [*message.get("headers", ()), *_HEADERS]
            await send(message)

        if scope["type"] != "http":
            return
        headers, most = Headers(scope=scope), _LARGER_BODIES.get(scope["path"], MAX_BODY_BYTES)
        refusal = self._foreign(scope, headers) or self._unauthorised(scope, headers)
        body = None if refusal else await _body(headers, receive, most)
        if body is None:
            refusal = refusal or problem(413, f"the body can have at most {most >> 20} MiB")
            await refusal(scope, receive, send_with_headers)
            return
        waiting: list[Message] = [{"type": "http.request", "body": body}]

        async def receive_again() -> Message:
            return waiting.pop() if waiting else await receive()

        await self._app(scope, receive_again, send_with_headers)

    def _foreign(self, scope: Scope, headers: Headers) -> Response | None:
        host, origin = headers.get("host", ""), headers.get("origin")
        # Another site's page can reach loopback by pointing its own name there. It has no token.
        if not (self._access.has_tokens or self._access.path or is_loopback(_name_in(host))):
            return problem(403, "the Host header must name loopback")
        is_other_site = headers.get("sec-fetch-site", "none") not in ("none", "same-origin")
        is_link = scope["path"] == "/" and scope["method"] in _READING
        if (is_other_site and not is_link) or (
            origin is not None and origin.partition("://")[2] != host
        ):
            return problem(403, "other sites' pages may not use this API")
        return None

    def _unauthorised(self, scope: Scope, headers: Headers) -> Response | None:
        if not self._access.has_tokens or _is_open(scope["path"]):
            return None
        scheme, _, given = headers.get("authorization", "").partition(" ")
        is_admin, is_reader = (
            scheme.lower() == "bearer"
            and token
            and hmac.compare_digest(given.strip().encode(), token.encode())
            for token in (self._access.admin_token, self._access.read_token)
        )
        if is_admin or (is_reader and scope["method"] in _READING):
            return None
        if is_reader:
            return problem(403, "this token can only read", fix="use the admin token")
        fix = "send 'Authorization: Bearer TOKEN', or give the command --token-file"
        return problem(401, "the API needs a token", {"WWW-Authenticate": "Bearer"}, fix=fix)


def _name_in(host: str) -> str:
    try:
        return urlsplit(f"//{host}").hostname or ""
    except ValueError:
        return ""


async def _body(headers: Headers, receive: Receive, most: int) -> bytes | None:
    """None if it is too large."""
    if int(headers.get("content-length", "0")) > most:
        return None
    body = bytearray()
    while len(body) <= most:
        message = await receive()
        # Half a chain file can be a valid one.
        if message["type"] != "http.request":
            return None
        body += message.get("body", b"")
        if not message.get("more_body"):
            break
    return bytes(body) if len(body) <= most else None
