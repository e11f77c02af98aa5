"""The `ips` function."""

DROP_REASONS = {"ips": "a drop or reject rule matched it, or its connection earlier"}
