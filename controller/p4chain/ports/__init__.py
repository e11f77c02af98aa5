"""The box's ports, with their routes and tunnels."""
