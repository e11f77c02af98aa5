"""Chains of network functions, merged into one P4 pipeline."""

import os

# NumPy does no linear algebra here, and its idle threads would spin beside the packet cores.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

__version__ = "0.1.0"
