"""The `nat` function."""
