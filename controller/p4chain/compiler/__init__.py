"""Turns a checked chain file into a plan. Nothing here does I/O."""
