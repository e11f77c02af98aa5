"""The `limit` function."""

DROP_REASONS = {"limit": "over a rate limit"}
