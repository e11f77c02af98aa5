"""The network functions, each in a folder of its name. To add one, list it here.

`base.py` says what a folder holds. Nothing in one is loaded until it is needed.
"""

from __future__ import annotations

from collections.abc import Iterator
from importlib import import_module
from importlib.util import find_spec
from types import ModuleType
from typing import TypeVar

NAMES = [
    "firewall",
    "nat",
    "balance",
    "count",
    "limit",
    "ipsec",
    "ips",
    "replace",
    "http",
    "tls",
    "cache",
    "socks",
    "monitor",
    "plugin",
]

T = TypeVar("T")


def package_of(name: str) -> ModuleType:
    return import_module(f"{__name__}.{name}")


def module_of(name: str, part: str) -> ModuleType:
    return import_module(f"{__name__}.{name}.{part}")


def modules(part: str) -> Iterator[ModuleType]:
    """The module of that name, from each function that has one."""
    return (module_of(name, part) for name in NAMES if find_spec(f"{__name__}.{name}.{part}"))


def class_in(module: ModuleType, base: type[T]) -> type[T]:
    """The first subclass that the module itself defines."""
    classes = (value for value in vars(module).values() if isinstance(value, type))
    return next(c for c in classes if issubclass(c, base) and c.__module__ == module.__name__)


def classes(part: str, base: type[T]) -> list[type[T]]:
    return [class_in(module, base) for module in modules(part)]
