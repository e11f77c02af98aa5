"""The `monitor` function."""

DROP_REASONS = {
    "blocked": "a monitor has blocked its source",
    "mirrored": "a copy from a mirror port, which ends at its monitor",
}
