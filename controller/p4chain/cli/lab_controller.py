"""`p4chain run` for the lab: the user's chain file, with the lab's links as its devices."""

from __future__ import annotations

import pickle
import sys
from dataclasses import replace
from pathlib import Path

from p4chain.cli.main import reporting_failures
from p4chain.cli.run import Settings, run
from p4chain.config.chains import Config
from p4chain_lab.network import switch_device
from p4chain_lab.sandbox import FOLDER


def _rewired(config: Config) -> Config:
    """Each port has a link of its own, and so needs no VLAN."""
    ports = tuple(
        replace(
            port,
            link_id=port.switch_id,
            options=port.options.model_copy(update={"device": switch_device(port), "vlan": None}),
        )
        for port in config.topology.ports
    )
    return replace(config, topology=replace(config.topology, ports=ports))


def main() -> None:
    file, target, cores = pickle.loads(Path(sys.argv[1]).read_bytes())
    with reporting_failures():
        run(Settings(file, target, cores, FOLDER / "state"), _rewired)


if __name__ == "__main__":
    main()
