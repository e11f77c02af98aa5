"""Renews p4c's output for the small programs in tests/p4."""

import hashlib
import subprocess
from pathlib import Path

FOLDER = Path(__file__).with_name("p4")
DIGESTS = FOLDER / "compiled/SHA256SUMS"


def digests():
    paths = sorted({*FOLDER.glob("*.p4"), *DIGESTS.parent.iterdir()} - {DIGESTS})
    return "".join(
        f"{hashlib.sha256(path.read_bytes()).hexdigest()}  {path.relative_to(FOLDER)}\n"
        for path in paths
    )


if __name__ == "__main__":
    for name in sorted({path.stem for path in FOLDER.glob("*.p4")} - {"common"}):
        outputs = ["-o", f"compiled/{name}.json", f"--p4runtime-files=compiled/{name}.p4info.txtpb"]
        subprocess.run(["p4c-bm2-ss", f"{name}.p4", *outputs], cwd=FOLDER, check=True)
    DIGESTS.write_text(digests())
