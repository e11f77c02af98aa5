"""The `plugin` function."""
