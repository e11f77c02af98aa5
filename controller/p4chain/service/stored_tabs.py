"""Migrates stored chain files that line up only with tabs of four or eight columns."""

from __future__ import annotations

import contextlib
from dataclasses import replace

from p4chain.base.document import TAB_WIDTH
from p4chain.base.errors import InputError
from p4chain.config.source import Source
from p4chain.match.fields import OwnFields

_WIDTHS = (TAB_WIDTH, 4, 8)


def with_tabs_migrated(stored: Source, fields: OwnFields) -> Source:
    """A store does not record the width. It was the first at which the chain file was valid."""
    for width in _WIDTHS if "\t" in stored.text else ():
        with contextlib.suppress(InputError):
            (spaced := replace(stored, text=stored.text.expandtabs(width))).parse(fields)
            return stored if width == TAB_WIDTH else spaced
    return stored
