"""Splits an expression into words and operators."""

from __future__ import annotations

import re

from p4chain.base.errors import InputError, quoted

MAX_LENGTH = 65536
MAX_DEPTH = 48
END = ""

_TOKEN = re.compile(
    r"[a-z]\w*\s*\[[^\]]*\]|[\w:\\][\w.:,-]*|&&|\|\||<<|>>|[<>=!]=|\S", re.IGNORECASE | re.ASCII
)
_SPELLINGS = {"&&": "and", "||": "or", "!": "not", "=": "=="}


class Tokens:
    def __init__(self, text: str) -> None:
        if len(text) > MAX_LENGTH:
            raise InputError(
                f"the expression is longer than {MAX_LENGTH} characters",
                "split it into several rules",
            )
        self._words = [_SPELLINGS.get(word, word) for word in _TOKEN.findall(text.lower())]
        self._words.append(END)
        self._position = 0
        self._depth = 0
        self.upcoming = self._words[0]

    def peek(self, ahead: int) -> str:
        position = self._position + ahead
        return self._words[position] if position < len(self._words) else END

    def take(self, wanted: str = "more") -> str:
        word = self.upcoming
        if word == END:
            last = self._words[self._position - 1]
            raise InputError(f"the expression ends after {quoted(last)}", f"add {wanted} after it")
        self._position += 1
        self.upcoming = self._words[self._position]
        return word

    def skip(self, word: str) -> bool:
        return self.upcoming == word and bool(self.take())

    def close_group(self) -> None:
        if self.upcoming == END:
            raise InputError("a '(' is never closed", "add the missing ')'")
        if not self.skip(")"):
            raise self.unexpected()
        self.ascend()

    def after_group(self) -> str:
        """The word after the parenthesis that closes the one at the current position."""
        depth = 0
        for ahead in range(len(self._words) - self._position):
            depth += {"(": 1, ")": -1}.get(self.peek(ahead), 0)
            if depth == 0:
                return self.peek(ahead + 1)
        return END

    def descend(self) -> None:
        self._depth += 1
        if self._depth > MAX_DEPTH:
            raise InputError(
                f"the expression nests more than {MAX_DEPTH} deep", "split it into several rules"
            )

    def ascend(self, levels: int = 1) -> None:
        self._depth -= levels

    def unexpected(self) -> InputError:
        word = self.upcoming
        fix = "remove it or add a '('" if word == ")" else "join conditions with 'and' or 'or'"
        return InputError(f"unexpected {quoted(word)}", fix)
