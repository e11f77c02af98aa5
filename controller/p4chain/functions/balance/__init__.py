"""The `balance` function."""
