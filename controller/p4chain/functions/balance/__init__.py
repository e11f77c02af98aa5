"""The `balance` function."""

DROP_REASONS = {"no_backend": "every backend is down or draining"}
