"""The `ips` function."""
