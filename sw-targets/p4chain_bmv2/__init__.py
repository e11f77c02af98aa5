"""Runs chains on BMv2, the P4 reference switch."""

DEVICE_ID = 1
