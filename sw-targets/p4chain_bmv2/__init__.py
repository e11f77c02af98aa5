"""Runs chains on BMv2, the P4 reference switch."""
