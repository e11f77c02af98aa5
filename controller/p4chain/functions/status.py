"""What a function's `status.py` adds to the controller's status."""

from __future__ import annotations

import functools
from abc import abstractmethod
from collections.abc import Iterable, Sequence
from typing import Self

from pydantic import BaseModel

from p4chain.functions import classes
from p4chain.functions.base import Function
from p4chain.functions.runtime import Metric


class StatusPart(BaseModel):
    """Its fields become those of /v1/status, which answers with or without a data plane."""

    @classmethod
    @abstractmethod
    def of(cls, functions: Sequence[Function]) -> Self: ...

    def metrics(self) -> Iterable[Metric]:
        return ()


@functools.cache
def status_parts() -> list[type[StatusPart]]:
    return classes("status", StatusPart)
