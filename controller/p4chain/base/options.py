"""The base and the value types of every section of the chain file."""

from __future__ import annotations

import re
from collections.abc import Callable
from fractions import Fraction
from typing import Annotated, Any, Self, TypeVar

import pydantic
from pydantic import BaseModel, BeforeValidator, ConfigDict, PlainValidator
from pydantic_core import ErrorDetails, PydanticCustomError

from p4chain.base.addresses import Address, Network, Service
from p4chain.base.document import Node
from p4chain.base.errors import InputError, quoted, suggest

T = TypeVar("T")
SECOND = 1_000_000_000

_TIME_UNITS = {"ms": SECOND // 1000, "": SECOND, "s": SECOND, "m": 60 * SECOND, "h": 3600 * SECOND}
_TIME_UNITS |= {"sec": SECOND, "min": 60 * SECOND, "d": 86400 * SECOND}


def problem(cause: str, fix: str, key: str = "") -> PydanticCustomError:
    return PydanticCustomError("input", "{cause}", {"cause": cause, "fix": fix, "key": key})


class Options(BaseModel):
    model_config = ConfigDict(frozen=True, arbitrary_types_allowed=True, defer_build=True)

    @pydantic.model_validator(mode="before")
    @classmethod
    def _known_keys(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return {} if given is None else given
        known = {field.alias or name for name, field in cls.model_fields.items()}
        result = {}
        for key, value in given.items():
            name = key.lower().replace("-", "_")
            if name not in known:
                raise problem(f"unknown key {quoted(key)}", suggest(key, known), key)
            if name in result:
                raise problem(f"{quoted(key)} is given twice", "keep one of them", key)
            if value is None and cls._needs_value(name):
                raise problem(f"{quoted(key)} has no value", "give it one or remove it", key)
            result[name] = value
        return result

    @classmethod
    def _needs_value(cls, name: str) -> bool:
        """A forgotten value must not read as the default, which may be 'match everything'."""
        return name not in ("rules", "functions", "forward", "routes", "per")

    @classmethod
    def read(cls, node: Node) -> Self:
        try:
            return cls.model_validate(node.plain())
        except pydantic.ValidationError as error:
            raise _translated(error.errors()[0], node) from None


def _translated(error: ErrorDetails, node: Node) -> InputError:
    steps, context = error["loc"], error.get("ctx", {})
    name = next((step for step in reversed(steps) if isinstance(step, str)), "this")
    where = node.at(*steps, context.get("key", "")).where
    if error["type"] == "input":
        return InputError(context["cause"], context["fix"], where)
    if error["type"] == "missing":
        return InputError(f"{quoted(name)} is missing", f"add '{name}: ...'", where)
    fix = {
        "model_type": "write it as keys and values, like {key: value}",
        "dict_type": "write it as keys and values, like {key: value}",
        "bool_parsing": "write true or false",
        "int_parsing": "write a whole number",
        "string_type": "write plain text, in quotes if it holds ': ' or ends in ':'",
    }.get(error["type"], error["msg"].replace("Input should be", "it should be"))
    return InputError(f"{quoted(error['input'])} is not a valid value for {name}", fix, where)


def parsed_by(parse: Callable[[str], object]) -> PlainValidator:
    def validate(value: object) -> object:
        if not isinstance(value, str):
            raise problem(
                f"expected plain text, not {quoted(value)}",
                "put quotes around text that starts with '[' or holds ': '",
            )
        try:
            return parse(value)
        except InputError as error:
            raise problem(error.cause, error.fix) from None

    return PlainValidator(validate)


def parse_duration(text: str) -> int:
    """In nanoseconds."""
    found = re.fullmatch(r"([0-9]{1,9}(?:\.[0-9]{1,9})?) *([a-z]*)", text.strip().lower())
    if found and found[2] in _TIME_UNITS:
        duration = int(Fraction(found[1]) * _TIME_UNITS[found[2]])
        if 0 < duration <= 30 * _TIME_UNITS["d"]:
            return duration
    raise InputError(f"{quoted(text)} is not a time of up to 30 days", "write 500ms, 30s, 5m or 2h")


def _parse_name(text: str) -> str:
    if not 0 < len(text) <= 64 or re.search(r"[\x00-\x1f]", text):
        raise InputError(
            f"{quoted(text)} is not a usable name", "use one line of up to 64 characters"
        )
    return text


def _as_list(value: object) -> object:
    return value if isinstance(value, list) else [] if value is None else [value]


Lowered = BeforeValidator(lambda value: value.lower() if isinstance(value, str) else value)
OneOrMore = Annotated[list[T], BeforeValidator(_as_list)]
Name = Annotated[str, parsed_by(_parse_name)]
Duration = Annotated[int, parsed_by(parse_duration)]
AddressText = Annotated[Address, parsed_by(Address.parse)]
NetworkText = Annotated[Network, parsed_by(Network.parse)]
ServiceText = Annotated[Service, parsed_by(Service.parse)]
