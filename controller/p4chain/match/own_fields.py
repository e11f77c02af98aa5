"""`field NAME VALUE`, for the classifier keys that a user has added to the P4."""

from __future__ import annotations

from p4chain.base.errors import InputError, quoted, suggest
from p4chain.match import names
from p4chain.match.fields import OwnField, OwnFields
from p4chain.match.tree import Test


def field_named(name: str, fields: OwnFields) -> OwnField:
    if name not in fields:
        fix = "add it to the P4 with @rule_field, and name that build with --pipeline"
        cause = f"the pipeline has no field {quoted(name)}"
        raise InputError(cause, suggest(name, fields) if fields else fix)
    return fields[name]


def field_value(field: OwnField, word: str) -> int:
    return names.number_or_name(word, f"a value of {field.name}", (1 << field.bits) - 1, {})


def field_test(field: OwnField, word: str) -> Test:
    """`word` is a number, or a range such as 100-199."""
    ends = [field_value(field, end) for end in word.split("-", 1)]
    return Test(field.slot, ((min(ends) << field.shift, ((max(ends) + 1) << field.shift) - 1),))
