"""The `limit` function."""
