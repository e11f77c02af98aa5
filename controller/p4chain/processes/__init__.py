"""Starts data planes and switches as processes, and finds those that still run."""
