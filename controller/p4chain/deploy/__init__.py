"""A switch and its workers, kept at one plan."""
