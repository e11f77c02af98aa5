"""A chain file in a Mininet network."""
