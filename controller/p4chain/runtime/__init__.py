"""Talks to a running data plane."""

import os

# gRPC reads these once, as it loads. It would otherwise log to the user's terminal.
os.environ.setdefault("GRPC_ENABLE_FORK_SUPPORT", "0")
os.environ.setdefault("GRPC_VERBOSITY", "NONE")
# A proxy for the web does not lead to a switch.
os.environ.setdefault("grpc_proxy", "")
