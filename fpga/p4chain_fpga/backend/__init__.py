"""Turns p4c's BMv2 JSON into a scheduled dataflow graph."""
