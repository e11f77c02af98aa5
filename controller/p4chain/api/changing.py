"""The routes that read and change the configuration."""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import replace
from typing import Annotated, Any

from fastapi import APIRouter, Depends, Header, Query, Request, Response
from fastapi.responses import JSONResponse
from starlette.exceptions import HTTPException

from p4chain.api import models
from p4chain.api.waiting import in_turn
from p4chain.base.errors import InputError, Location
from p4chain.base.options import SECOND, parse_duration
from p4chain.base.output import timestamp
from p4chain.base.textfile import plain_text
from p4chain.config.chains import Config
from p4chain.config.loader import MAX_FILE_BYTES
from p4chain.config.source import Source
from p4chain.functions.base import Json
from p4chain.functions.edits import Edit
from p4chain.functions.hiding import without_secrets
from p4chain.functions.routes import F
from p4chain.match import rules
from p4chain.service import changes, controller, edits, views
from p4chain.service.controller import Controller

YAML_TYPE = "application/yaml"
_FORMS = ("multipart/form-data",)
_DOCUMENT = {"type": "object"}
DOCUMENT_BODY = {
    "requestBody": {
        "required": True,
        "content": {kind: {"schema": _DOCUMENT} for kind in (YAML_TYPE, "application/json")},
    }
}
CHANGE: dict[str, Any] = {"response_model": models.Change, "response_model_exclude_unset": True}
_TURN = in_turn("changing")

router = APIRouter(tags=["configuration"])


async def _controller(request: Request) -> Controller:
    return request.app.state.controller  # type: ignore[no-any-return]


Running = Annotated[Controller, Depends(_controller)]


def _etag(revision: int) -> dict[str, str]:
    return {"ETag": f'"{revision}"'}


async def _current(running: Running, response: Response) -> controller.Current:
    current = running.current
    response.headers.update(_etag(current.revision.number))
    return current


Current = Annotated[controller.Current, Depends(_current)]


async def _text(request: Request) -> str:
    if request.headers.get("content-type", "").startswith(_FORMS):
        raise HTTPException(415, "send the YAML or JSON itself as the body")
    return plain_text(await request.body(), Location("the body"))


Text = Annotated[str, Depends(_text)]


class Changer:
    """Makes a change, or rehearses it, as the request's options say."""

    def __init__(
        self,
        running: Running,
        request: Request,
        response: Response,
        _: Annotated[None, _TURN],
        dry_run: Annotated[bool, Query(description="Only tell what it would do")] = False,
        confirm: Annotated[
            str | None, Query(description="Undo it unless confirmed in this time, such as 60s")
        ] = None,
        if_match: Annotated[str | None, Header(description="The ETag that it must follow")] = None,
    ) -> None:
        self._running = running
        self._response = response
        self._origin = f"{request.method} {request.url.path[:200]}"
        self._author = request.state.author
        self._dry_run = dry_run
        self._trial_seconds = 0 if confirm is None else parse_duration(confirm) / SECOND
        self._expected = None
        if if_match is not None and if_match.strip() != "*":
            tags = (re.fullmatch(r'"?([0-9]{1,18})"?', tag.strip()) for tag in if_match.split(","))
            self._expected = frozenset(int(tag[1]) for tag in tags if tag)

    def edit(self, change: Callable[[Source, Config], Source]) -> Json:
        def edit(source: Source) -> Source:
            return change(source, self._running.current.plan.config)

        return self.make(controller.Request(edit, self._origin))

    def edit_function(
        self, kind: type[F], chain: str, name: str, edit: Callable[[F], Edit]
    ) -> Json:
        def change(source: Source, config: Config) -> Source:
            function = edits.function_named(config, kind, chain, name)
            return edits.with_edit(source, config, function, edit(function))

        return self.edit(change)

    def make(self, request: controller.Request) -> Json:
        request = request._replace(
            expected=self._expected, trial_seconds=self._trial_seconds, author=self._author
        )
        if self._dry_run:
            outcome = self._running.rehearse(request)
            record = changes.rehearsal_record(outcome, self._running.reconciler.encoder)
        else:
            record = changes.change_record(self._running.apply(request))
            if trial := self._running.trial:
                record["confirm_by"] = timestamp(trial.deadline)
        self._response.headers.update(_etag(record["revision"]))
        return record


Changing = Annotated[Changer, Depends()]


@router.get("/config", responses={200: {"content": {YAML_TYPE: {"schema": _DOCUMENT}}}})
def read_config(current: Current, accept: Annotated[str, Header()] = "") -> Response:
    """The chain file as it was written, or as JSON for `Accept: application/json`."""
    headers = _etag(current.revision.number) | {"Vary": "Accept"}
    if "json" in accept and "yaml" not in accept:
        return JSONResponse(edits.as_data(current.source), headers=headers)
    return Response(current.source.text, headers=headers, media_type=YAML_TYPE)


@router.put("/config", openapi_extra=DOCUMENT_BODY, **CHANGE)
def replace_config(text: Text, changing: Changing) -> Json:
    """A `file` can name only a rule file that the controller already holds; see /v1/bundle."""

    def change(source: Source, _: Config) -> Source:
        new = replace(source, text=text)
        # Messages name lines, which JSON on one line does not have.
        is_one_line = text.lstrip().startswith("{") and "\n" not in text.strip()
        if is_one_line and text != source.text:
            data = edits.as_data(new)
            return (
                source if data == edits.as_data(source) else replace(new, text=edits.as_yaml(data))
            )
        return new

    return changing.edit(change)


@router.get("/bundle")
def read_bundle(current: Current) -> models.Bundle:
    return _bundle(current.source)


def _bundle(source: Source) -> models.Bundle:
    return models.Bundle.model_construct(
        name=source.name,
        text=source.text,
        files={name: without_secrets(text) for name, text in source.files.items()},
    )


@router.put("/bundle", **CHANGE)
def replace_bundle(bundle: models.Bundle, changing: Changing) -> Json:
    """The chain file and its rule files in one change."""

    def clean(name: str, text: str, most: int) -> str:
        if len(data := text.encode(errors="replace")) > most:
            raise InputError(
                f"the file is larger than the limit of {most >> 20} MiB", "split it", Location(name)
            )
        return plain_text(data, Location(name))

    files = {name: clean(name, text, rules.MAX_FILE_BYTES) for name, text in bundle.files.items()}
    source = Source(bundle.name, clean(bundle.name, bundle.text, MAX_FILE_BYTES), files)

    def keeping_hidden_keys(current: Source, _: Config) -> Source:
        same = {n: t for n, t in current.files.items() if files.get(n) == without_secrets(t)}
        return replace(source, files=files | same)

    return changing.edit(keeping_hidden_keys)


@router.get("/history", response_model=list[models.Revision])
def list_revisions(running: Running) -> list[Json]:
    """The latest first."""
    return [views.revision_record(revision) for revision in running.store.history()]


@router.get("/history/{revision}")
def read_revision(revision: int, running: Running) -> models.Bundle:
    return _bundle(running.store.source(revision))


@router.post("/rollback", **CHANGE)
def roll_back(running: Running, changing: Changing, body: models.Rollback | None = None) -> Json:
    """Puts an earlier revision in force, as a new one."""
    return changing.make(running.going_back(body.revision if body else None))


@router.post("/confirm", response_model=models.Revision, dependencies=[_TURN])
def confirm_change(running: Running) -> Json:
    """Keeps the change that was made with `confirm`."""
    running.confirm()
    return views.revision_record(running.current.revision)
