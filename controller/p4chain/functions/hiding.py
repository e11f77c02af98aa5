"""What the API shows of the files that hold secrets."""

from __future__ import annotations

from p4chain.functions import NAMES
from p4chain.functions.base import function_class


def without_secrets(text: str) -> str:
    """Of any file, since a function may be given another's by mistake."""
    for name in NAMES:
        text = function_class(name).without_secrets(text)
    return text
