"""Errors as RFC 9457 problem documents."""

from __future__ import annotations

import json
from collections.abc import Mapping
from http import HTTPStatus

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from pydantic import BaseModel
from starlette.exceptions import HTTPException

from p4chain.base.errors import Conflict, Failure, InputError, Missing, Unreachable
from p4chain.service.controller import Stale

MEDIA_TYPE = "application/problem+json"
# The first that fits. Anything else went wrong in the switch, a worker or the store.
_STATUSES = ((Stale, 412), (Conflict, 409), (Missing, 404), (InputError, 422), (Unreachable, 503))


class Problem(BaseModel):
    type: str = "about:blank"
    title: str
    status: int
    detail: str
    fix: str | None = None
    file: str | None = None
    line: int | None = None


def problem(
    status: int, detail: str, headers: Mapping[str, str] | None = None, **more: object
) -> Response:
    body = {"type": "about:blank", "title": HTTPStatus(status).phrase, "status": status}
    body |= {"detail": detail} | {name: value for name, value in more.items() if value}
    return Response(json.dumps(body), status, headers, MEDIA_TYPE)


def answer_with_problems(app: FastAPI) -> None:
    @app.exception_handler(Failure)
    async def failed(_: Request, failure: Failure) -> Response:
        status = next((status for kind, status in _STATUSES if isinstance(failure, kind)), 502)
        file, line = failure.where or (None, None)
        return problem(status, failure.cause, fix=failure.fix, file=file, line=line)

    @app.exception_handler(RequestValidationError)
    async def invalid(_: Request, error: RequestValidationError) -> Response:
        first = error.errors()[0]
        return problem(422, f"{'.'.join(map(str, first['loc']))[:200]}: {first['msg']}")

    @app.exception_handler(HTTPException)
    async def refused(_: Request, error: HTTPException) -> Response:
        return problem(error.status_code, error.detail, error.headers)

    @app.exception_handler(Exception)
    async def crashed(request: Request, error: Exception) -> Response:
        detail = f"{type(error).__name__}: {error}"
        request.app.state.controller.events.tell("error", f"{request.url.path}: {detail}")
        return problem(500, detail, fix="this is a fault in p4chain; please report it")
