"""The `firewall` function."""
