"""Plays captures through a target."""
