"""What the P4 source defines, and what p4c makes of it."""
