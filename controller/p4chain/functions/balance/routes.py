"""The routes that list and change a balancer's backends."""

from __future__ import annotations

import contextlib
from typing import Any

from fastapi import APIRouter
from pydantic import Field

from p4chain.base.addresses import Endpoint
from p4chain.base.errors import Failure, Missing
from p4chain.functions.balance.function import Balance
from p4chain.functions.balance.runtime import Balancers
from p4chain.functions.base import Json
from p4chain.functions.edits import Edit, ListEdit
from p4chain.functions.routes import FUNCTION_PATH, Api, Editor, Finder, Given

_BACKENDS = FUNCTION_PATH + "/backends"


class BackendSettings(Given):
    weight: int = Field(1, ge=0, le=1000)
    drain: bool = False


class Backend(BackendSettings):
    address: str
    up: bool


def routes(api: Api) -> APIRouter:
    router = APIRouter(tags=["configuration"])

    @router.get(_BACKENDS)
    def list_backends(chain: str, function: str, finder: Finder = api.finder) -> list[Backend]:
        balance, down = finder.find(Balance, chain, function), set()
        with contextlib.suppress(Failure):  # without a data plane, nothing is checked
            down = api.runtime(Balancers).known_down(balance)
        return [
            Backend(address=str(b), weight=given.weight, drain=given.drain, up=b not in down)
            for b, given in zip(balance.backends, balance.backend_options, strict=True)
        ]

    @router.put(_BACKENDS + "/{address}", **api.change_answer)
    def set_backend(
        chain: str,
        function: str,
        address: str,
        editor: Editor = api.editor,
        body: BackendSettings | None = None,
    ) -> Json:
        """Adds it, or sets its weight and whether it drains."""
        options = body.model_dump(exclude_defaults=True) if body else {}
        return editor.edit_function(
            Balance, chain, function, lambda own: _edit(own, address, options)
        )

    @router.delete(_BACKENDS + "/{address}", **api.change_answer)
    def remove_backend(
        chain: str, function: str, address: str, editor: Editor = api.editor
    ) -> Json:
        """Its sessions end. To let them finish, drain it first."""
        return editor.edit_function(Balance, chain, function, lambda own: _edit(own, address, None))

    return router


def _edit(balance: Balance, address: str, options: Json | None) -> Edit:
    """Adds, replaces or, given None, removes it."""
    backend = Endpoint.parse(address, balance.services[0].endpoint.port)
    if options is None and backend not in balance.backends:
        raise Missing(f"{backend} is not a backend", "see the list")

    def change(backends: list[Any]) -> None:
        item = {"address": str(backend)} | options if options else str(backend)
        if backend not in balance.backends:
            backends.append(item)
        elif options is None:
            del backends[balance.backends.index(backend)]
        else:
            backends[balance.backends.index(backend)] = item

    return ListEdit("backends", change)
