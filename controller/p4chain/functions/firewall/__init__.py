"""The `firewall` function."""

DROP_REASONS = {"firewall": "a firewall rule or default"}
