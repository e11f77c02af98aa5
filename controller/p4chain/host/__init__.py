"""How the chain's ports share this machine with its kernel."""
