"""What the API gives a function's `routes.py`, whose `routes(api)` returns a router for /v1."""

from __future__ import annotations

from collections.abc import Callable
from typing import Annotated, Any, NamedTuple, Protocol, TypeVar

from fastapi import Query
from pydantic import BaseModel, ConfigDict

from p4chain.functions.base import Function, Json
from p4chain.functions.edits import Edit
from p4chain.functions.runtime import Runtime

F = TypeVar("F", bound=Function)
R = TypeVar("R", bound=Runtime)

# The start of the paths that are about one function: by its name, or its place in the chain from 1.
FUNCTION_PATH = "/chains/{chain:path}/functions/{function}"
Position = Annotated[int | None, Query(ge=1, description="From 1; the end unless given")]


class Given(BaseModel):
    """The body of a request."""

    model_config = ConfigDict(extra="forbid")


class Finder(Protocol):
    def find(self, kind: type[F], chain: str, name: str) -> F: ...


class Editor(Protocol):
    def edit_function(
        self, kind: type[F], chain: str, name: str, edit: Callable[[F], Edit]
    ) -> Json:
        """Makes the change or rehearses it, as the request says, and gives the answer."""


class Runtimes(Protocol):
    def __call__(self, kind: type[R], /) -> R:
        """Raises a `Failure` while the controller has no data plane."""


class Api(NamedTuple):
    finder: Any  # a dependency that gives a `Finder`
    editor: Any  # one that gives an `Editor`
    change_answer: dict[str, Any]  # the options of a route that returns an editor's answer
    waiting: Any  # a dependency of every route that waits for the data plane
    runtime: Runtimes
