"""The controller's side of the workers' protocol, and what they report."""
