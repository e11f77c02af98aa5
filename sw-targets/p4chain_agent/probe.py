"""Starts DPDK as far as it goes, and prints what happened as JSON, for `p4chain doctor`."""

from __future__ import annotations

import json
import os
import re
from pathlib import Path

from p4chain.base.errors import Failure


def _findings() -> dict[str, object]:
    try:
        from p4chain_agent.launch import start_data_plane
    except ImportError as error:
        return {"load_error": str(error)}
    start_error = ""
    try:
        start_data_plane(cores=1, spare_buffers=0)
    except Failure as failure:
        start_error = failure.cause
    drivers = re.findall(r"/librte_(net_\w+)\.so", Path("/proc/self/maps").read_text())
    return {"start_error": start_error, "drivers": sorted(set(drivers))}


if __name__ == "__main__":
    print(json.dumps(_findings()), flush=True)
    os._exit(0)
