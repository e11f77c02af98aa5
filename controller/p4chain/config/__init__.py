"""The chain file: reading it, checking it and resolving its names."""
