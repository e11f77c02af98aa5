def group_count(pattern: bytes, flags: int, /) -> int:
    """Raises ValueError(message, offset) if PCRE2 refuses the pattern."""
