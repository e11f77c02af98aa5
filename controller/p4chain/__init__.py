"""Chains of network functions, merged into one P4 pipeline."""

__version__ = "0.1.0"
