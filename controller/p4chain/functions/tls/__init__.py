"""The `tls` function."""
