"""Fills and reads a core through its registers, on a board or in the simulator."""
