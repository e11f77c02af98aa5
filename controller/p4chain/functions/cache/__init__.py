"""The `cache` function."""
