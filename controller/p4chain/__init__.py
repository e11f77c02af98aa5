"""Chains of network functions, merged into one P4 pipeline."""

import os

# NumPy does no linear algebra here, and its idle threads would spin beside the packet cores.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
# gRPC reads these once, as it loads. It would otherwise log to the user's terminal.
os.environ.setdefault("GRPC_ENABLE_FORK_SUPPORT", "0")
os.environ.setdefault("GRPC_VERBOSITY", "NONE")
# A proxy for the web does not lead to a switch.
os.environ.setdefault("grpc_proxy", "")

__version__ = "0.1.0"
