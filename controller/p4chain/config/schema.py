"""The chain file's JSON Schema, for editors. It comes from the models that read the file.

It covers the structure, in the documented spelling. What text such as a rule or an address says is
left to the loader.
"""

from __future__ import annotations

import inspect
import sys
from collections.abc import Sequence
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

from pydantic import BeforeValidator, PlainValidator, TypeAdapter
from pydantic.fields import FieldInfo

from p4chain.base.layout import MAX_PORTS
from p4chain.base.options import Options
from p4chain.config import loader
from p4chain.functions import NAMES
from p4chain.functions.base import Function, Json, function_class
from p4chain.ports.topology import PortOptions

_DIALECT = "http://json-schema.org/draft-07/schema#"
# The loader reads every scalar as text, but an editor takes `rate: 100` for a number.
_TEXT = ("string", "number")


def chain_file_schema() -> Json:
    port = _section(PortOptions)
    chain = _section(loader.ChainOptions)
    chain["properties"]["functions"] = {
        "type": ["array", "null"],
        "items": _function_item(),
        "maxItems": loader.MAX_FUNCTIONS,
    }
    file = _section(loader.FileOptions)
    file["properties"] |= {
        "version": {"enum": [int(loader.VERSION), loader.VERSION]},
        "ports": {
            "type": "object",
            "additionalProperties": _may_be_empty(port),
            "minProperties": 1,
            "maxProperties": MAX_PORTS,
        },
        "chains": {"type": "array", "items": chain, "maxItems": loader.MAX_CHAINS},
    }
    return {"$schema": _DIALECT, "title": "p4chain chain file"} | file


def _function_item() -> Json:
    """A function's name with its options under it, or the name alone."""
    functions = {name: _function(function_class(name)) for name in NAMES}
    with_options = {
        "type": "object",
        "properties": functions,
        "additionalProperties": False,
        "minProperties": 1,
        "maxProperties": 1,
    }
    alone = [name for name, options in functions.items() if "required" not in options]
    return _either("object", with_options, {"enum": alone})


def _function(kind: type[Function]) -> Json:
    module = sys.modules[kind.__module__]
    options = _section(getattr(module, f"{kind.__name__}Options"))
    summary = (inspect.getdoc(module) or "").partition("\n")[0]
    return _may_be_empty(options) | {"description": summary}


def _section(model: type[Options]) -> Json:
    fields = {field.alias or name: field for name, field in model.model_fields.items()}
    options = {name: _option(field) for name, field in fields.items()}
    required = [name for name, field in fields.items() if field.is_required()]
    return {
        "type": "object",
        "properties": {
            name: option if model._needs_value(name) else _either("null", {}, option)
            for name, option in options.items()
        },
        "additionalProperties": False,
    } | ({"required": required} if required else {})


def _option(field: FieldInfo) -> Json:
    schema = _value(field.annotation, field.metadata)
    # Other defaults are held as they are parsed: a time in nanoseconds, say.
    is_as_written = schema.get("type") in ("integer", "boolean") or "enum" in schema
    if is_as_written and not field.is_required() and field.default is not None:
        schema["default"] = field.default
    return schema | ({"description": field.description} if field.description else {})


def _value(kind: Any, notes: Sequence[Any] = ()) -> Json:
    """What a user writes, where pydantic's own schema would tell what that is parsed into."""
    origin, arguments = get_origin(kind), get_args(kind)
    is_adapted = any(isinstance(note, BeforeValidator) for note in notes)
    if any(isinstance(note, PlainValidator) for note in notes):
        return {"type": list(_TEXT)}
    if kind is Any:
        return {}
    if origin is Annotated:
        return _value(arguments[0], [*arguments[1:], *notes])
    if origin in (Union, UnionType):
        # None stands for an option that is left out, and cannot be written.
        choices = [_value(choice, notes) for choice in arguments if choice is not NoneType]
        return choices[0] if len(choices) == 1 else {"anyOf": choices}
    if origin is Literal:
        return {"enum": list(arguments)}
    if origin is list:
        item = _value(arguments[0])
        several = {"type": "array", "items": item}
        return _either("array", several, item) if is_adapted else several
    if origin is dict:
        return {"type": "object", "additionalProperties": _value(arguments[1])}
    if inspect.isclass(kind) and issubclass(kind, Options):
        # A validator in front of a section gives it a short form, as in `health: true`.
        short_forms = {"type": ["object", *_TEXT, "boolean"]} if is_adapted else {}
        return _section(kind) | short_forms
    schema = TypeAdapter(Annotated[kind, *notes] if notes else kind).json_schema()
    return {"type": list(_TEXT)} if schema == {"type": "string"} else schema


def _may_be_empty(section: Json) -> Json:
    return section if "required" in section else section | {"type": ["object", "null"]}


def _either(kind: str, if_so: Json, otherwise: Json) -> Json:
    """Unlike with anyOf, a validator then reports the mistake itself."""
    return {"if": {"type": kind}, "then": if_so, "else": otherwise}
