"""A fabric of TRILL switches: its topology file, its controller and its planner."""
