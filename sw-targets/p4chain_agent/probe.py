"""Starts DPDK as far as it goes, and prints what happened as JSON, for `p4chain doctor`.

Given a device and a number of cores, it also opens that. Further arguments name interfaces to make
first, in the empty network namespace that it is then run in.
"""

from __future__ import annotations

import contextlib
import json
import os
import re
import sys
from pathlib import Path

from p4chain.base.errors import Failure
from p4chain.host import interfaces, kernel
from p4chain.host.devices import DEFAULT_MTU
from p4chain.ports.device_names import is_pci


def _open(device: str, cores: str, *stand_ins: str) -> dict[str, object]:
    from p4chain_agent.idle_ports import IdlePorts

    for number, name in enumerate(stand_ins):
        kernel.run_tool(
            "ip", "link", "add", "name", name, "type", "veth", "peer", "name", f"p4chain{number}"
        )
        interfaces.set_link(name, "up")
    with contextlib.closing(IdlePorts([device, "net_null_peer"], int(cores))) as ports:
        ports.open(DEFAULT_MTU, has_end_points=True)
        if is_pci(device):
            ports.await_links()
        return ports.facts(0) | {"link": ports.states()[0].state}


def _findings(arguments: list[str]) -> dict[str, object]:
    try:
        from p4chain_agent.launch import start_data_plane
    except ImportError as error:
        return {"load_error": str(error)}
    start_error, facts = "", {}
    try:
        if arguments:
            facts = _open(*arguments)
        else:
            start_data_plane(cores=1, spare_buffers=0)
    except Failure as failure:
        start_error = failure.cause
    drivers = re.findall(r"/librte_(net_\w+)\.so", Path("/proc/self/maps").read_text())
    return {"start_error": start_error, "drivers": sorted(set(drivers)), "facts": facts}


if __name__ == "__main__":
    print(json.dumps(_findings(sys.argv[1:])), flush=True)
    os._exit(0)
