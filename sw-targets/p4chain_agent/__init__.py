"""The data plane's process: it runs the C++ cores, and serves P4Runtime and the workers' calls."""
