"""Reading captures for a replay, and writing what it produces."""
