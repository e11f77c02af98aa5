"""The command line's way to a running controller."""

from __future__ import annotations

import contextlib
import json
import os
import ssl
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import httpx

from p4chain.base.endpoints import is_loopback
from p4chain.base.errors import Failure, InputError, Location, quoted
from p4chain.base.textfile import read_token

_PATIENCE = httpx.Timeout(900, connect=10)
_PROBE_SECONDS = 2


def leader_among(addresses: str, token_file: Path | None, ca: Path | None) -> Api:
    """Of a list with commas. If none leads, the first that answers can tell why."""
    listed = [address.strip() for address in addresses.split(",") if address.strip()]
    if len(listed) < 2 or Path(addresses.removeprefix("unix:")).is_socket():
        return Api(addresses.strip(", "), token_file, ca)
    all_of_them, answering = [Api(address, token_file, ca) for address in listed], []
    for api in all_of_them:
        if leads := api.leads():
            return api
        answering += [api] * (leads is not None)
    return (answering or all_of_them)[0]


class Api:
    def __init__(self, address: str, token_file: Path | None, ca: Path | None) -> None:
        self._address = address
        token = read_token(token_file) or os.environ.get("P4CHAIN_TOKEN", "").strip()
        path = address.removeprefix("unix:") if address.startswith("unix:") else None
        try:
            url = httpx.URL(
                "http://localhost" if path else address if "://" in address else f"http://{address}"
            )
            context = ssl.create_default_context(cafile=ca) if url.scheme == "https" else False
        except (httpx.InvalidURL, OSError) as error:
            raise InputError(
                f"cannot use {quoted(address)}: {error}", "check --api and --ca"
            ) from None
        if token and url.scheme != "https" and not is_loopback(url.host):
            raise InputError("the token would travel in the clear", "use an https:// address")
        self._client = httpx.Client(
            base_url=url.join("/v1/"),
            headers={"Authorization": f"Bearer {token}"} if token else {},
            transport=httpx.HTTPTransport(verify=context, uds=path),
            timeout=_PATIENCE,
            trust_env=False,  # a proxy for the web does not lead to a controller
        )

    def leads(self) -> bool | None:
        """None if it does not answer."""
        with contextlib.suppress(httpx.HTTPError, ValueError, LookupError, TypeError):
            return bool(self._client.get("leader", timeout=_PROBE_SECONDS).json()["leads"])
        return None

    @contextlib.contextmanager
    def stream(
        self, method: str, path: str, body: object = None, revision: int | None = None, **query: Any
    ) -> Iterator[httpx.Response]:
        headers = {"Content-Type": "application/json"}
        headers |= {} if revision is None else {"If-Match": f'"{revision}"'}
        given = {name: value for name, value in query.items() if value is not None}
        content = None if body is None else json.dumps(body)
        try:
            with self._client.stream(
                method, path, params=given, content=content, headers=headers
            ) as answer:
                if not answer.is_success:
                    raise _failure(answer)
                yield answer
        except (httpx.ConnectError, httpx.ConnectTimeout, httpx.UnsupportedProtocol) as error:
            fix = "start 'p4chain run', or say where it is with --api"
            raise Failure(f"no controller answers at {self._address}: {error}", fix) from None
        except httpx.HTTPError as error:
            fix = "see with 'p4chain status' what is in force"
            raise Failure(f"the controller did not finish its answer: {error}", fix) from None

    def call(
        self, method: str, path: str, body: object = None, revision: int | None = None, **query: Any
    ) -> Any:
        with self.stream(method, path, body, revision, **query) as answer:
            try:
                return json.loads(answer.read() or "null")
            except ValueError:
                raise Failure(
                    f"what answers at {self._address} is not p4chain", "check --api"
                ) from None


def _failure(answer: httpx.Response) -> Failure:
    try:
        problem = json.loads(answer.read())
        where = Location(problem["file"], problem.get("line", 0)) if "file" in problem else None
        kind = InputError if answer.is_client_error else Failure
        return kind(problem["detail"], problem.get("fix", ""), where)
    except (ValueError, LookupError, TypeError):
        return Failure(f"the answer was {answer.status_code} {answer.reason_phrase}", "check --api")
