"""The `count` function."""
