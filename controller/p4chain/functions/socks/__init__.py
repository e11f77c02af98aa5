"""The `socks` function."""
