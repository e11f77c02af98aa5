"""The `http` function."""
