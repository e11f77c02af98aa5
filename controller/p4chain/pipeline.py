"""p4c's output for the pipeline: where it is, whether it is current, and renewing it."""

from __future__ import annotations

import hashlib
import shutil
import subprocess
import sys
from pathlib import Path

from p4chain.errors import Failure
from p4chain.layout import P4_SOURCE

DPDK_SPEC = "compiled/chain.spec"
DPDK_P4INFO = "compiled/chain_pna.p4info.txtpb"
BMV2_JSON = "compiled/chain.json"
BMV2_P4INFO = "compiled/chain_v1model.p4info.txtpb"
DIGESTS = "compiled/SHA256SUMS"

_COMMANDS = (
    ("p4c-dpdk", "--arch=pna", "chain_pna.p4", "-o", DPDK_SPEC, "--p4runtime-files", DPDK_P4INFO),
    ("p4c-bm2-ss", "chain_v1model.p4", "-o", BMV2_JSON, "--p4runtime-files", BMV2_P4INFO),
)


def digests(folder: Path) -> str:
    """Covers the output too, so that an edit by hand shows."""
    sources = sorted(path.name for path in folder.glob("*.p4"))
    return "".join(
        f"{hashlib.sha256((folder / name).read_bytes()).hexdigest()}  {name}\n"
        for name in (*sources, DPDK_SPEC, DPDK_P4INFO, BMV2_JSON, BMV2_P4INFO)
    )


def missing_compilers() -> list[str]:
    return [command[0] for command in _COMMANDS if not shutil.which(command[0])]


def compile_p4(folder: Path) -> None:
    if missing := missing_compilers():
        raise Failure(f"{' and '.join(missing)} not found", "install p4c and put it on the PATH")
    (folder / DIGESTS).parent.mkdir(exist_ok=True)
    # Some constants are there for the controller and the workers alone.
    running = [subprocess.Popen([*line, "--Wdisable=unused"], cwd=folder) for line in _COMMANDS]
    statuses = [compiler.wait() for compiler in running]
    if any(statuses):
        raise Failure("p4c failed", "see its messages above")
    (folder / DIGESTS).write_text(digests(folder))


if __name__ == "__main__":
    try:
        compile_p4(P4_SOURCE)
    except Failure as failure:
        sys.exit(str(failure))
