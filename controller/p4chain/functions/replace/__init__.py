"""The `replace` function."""
