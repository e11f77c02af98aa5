"""The routes of single chains, and those that the functions bring."""

from __future__ import annotations

from collections.abc import Iterator

from fastapi import APIRouter, Depends

from p4chain import functions
from p4chain.api import models
from p4chain.api.changing import CHANGE, DOCUMENT_BODY, Changer, Changing, Current, Running, Text
from p4chain.api.waiting import in_turn
from p4chain.base.document import parse_document
from p4chain.base.errors import InputError, quoted
from p4chain.compiler.chain_records import chain_records
from p4chain.config.chains import Config
from p4chain.functions.base import Json
from p4chain.functions.routes import Api, F, Finder, Position
from p4chain.service import edits
from p4chain.service.controller import Controller

router = APIRouter(tags=["configuration"])


class _Finder:
    def __init__(self, config: Config) -> None:
        self._config = config

    def find(self, kind: type[F], chain: str, name: str) -> F:
        return edits.function_named(self._config, kind, chain, name)


async def _finder(current: Current) -> Finder:
    return _Finder(current.plan.config)


def routers_for(controller: Controller) -> Iterator[APIRouter]:
    api = Api(Depends(_finder), Depends(Changer), CHANGE, in_turn("looking"), controller.runtime)
    yield from (module.routes(api) for module in functions.modules("routes"))
    yield router  # last, since a chain's name can be any rest of a path


@router.get("/chains")
def list_chains(current: Current, controller: Running) -> list[models.Object]:
    """Each with its functions, and where they and its flows run."""
    return chain_records(current.plan, controller.target)


@router.get("/chains/{chain:path}")
def read_chain(chain: str, current: Current) -> models.Object:
    return dict(edits.chain_data(current.source, current.plan.config, chain))


@router.put("/chains/{chain:path}", openapi_extra=DOCUMENT_BODY, **CHANGE)
def set_chain(chain: str, text: Text, changing: Changing, position: Position = None) -> Json:
    """Adds or replaces it. The body is the chain as the chain file has it."""
    if not chain.isprintable():
        raise InputError(f"{quoted(chain)} is not a usable name", "use printable characters")
    data = parse_document(text, "the body").plain()
    return changing.edit(
        lambda source, config: edits.with_chain(source, config, chain, data, position)
    )


@router.delete("/chains/{chain:path}", **CHANGE)
def remove_chain(chain: str, changing: Changing) -> Json:
    return changing.edit(lambda source, config: edits.with_chain(source, config, chain, None, None))
