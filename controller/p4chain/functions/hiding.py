"""What the API shows of the files that hold secrets."""

from __future__ import annotations

import re

from p4chain.ports.keys import without_keys

_PRIVATE_KEY = re.compile(r"(?s)(-----BEGIN [A-Z0-9 ]{0,30}PRIVATE KEY-----).*?(-----END |\Z)")
_PASSWORD = re.compile(r"(?im)^((?:[^\S\n]|#)*+user[^\S\n]+\S+[^\S\n]+password[^\S\n]+).*")


def without_secrets(text: str) -> str:
    """Of any file."""
    return _PASSWORD.sub(r"\1(hidden)", _PRIVATE_KEY.sub(r"\1\n(hidden)\n\2", without_keys(text)))
