"""The `ipsec` function."""
