"""The P4Runtime client."""
