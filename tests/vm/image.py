"""What a guest boots from: Debian's kernel, an initial RAM disk and an empty disk."""

import compileall
import lzma
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.shared import ROOT, output_of

UNPACKED = (ROOT / "build/vm").resolve()
_HERE = Path(__file__).parent
_AGENT = shlex.join([sys.executable, "-I", "-S", str(_HERE / "agent.py")])
_AGENT_UNIT = f"""[Service]
ExecStart={_AGENT}
LimitMEMLOCK=8M
"""
_MODULES = "virtio_pci virtio_blk virtio_console 9pnet_virtio 9p crc32c_generic ext4 overlay"
_NIC_MODULES = "tun virtio_net e1000 e1000e vmxnet3"


def kernel():
    return next(UNPACKED.glob("boot/vmlinuz-*"), None) or pytest.skip(
        "build/vm has no kernel: run make test-vm"
    )


def _module_files():
    """In the order in which they must be loaded."""
    version = kernel().name.removeprefix("vmlinuz-")
    options = f"--dirname={UNPACKED}", f"--set-version={version}", "--config=/dev/null"
    names = f"{_MODULES} {_NIC_MODULES}".split()
    lines = output_of("modprobe", *options, "--show-depends", "--all", *names).splitlines()
    return dict.fromkeys(Path(line.split()[1]) for line in lines if line.startswith("insmod"))


def make_initrd(path, **settings):
    """The settings become variables of init.sh."""
    tree = path.with_suffix(".tree")
    for folder in ("bin", "modules"):
        (tree / folder).mkdir(parents=True)
    for number, file in enumerate(_module_files()):
        data = file.read_bytes()
        (tree / f"modules/{number:02}.ko").write_bytes(
            lzma.decompress(data) if file.suffix == ".xz" else data
        )
    busybox = shutil.copy(UNPACKED / "bin/busybox", tree / "bin")
    shutil.copy(_HERE / "init.sh", tree / "init")
    (tree / "agent.service").write_text(_AGENT_UNIT)
    settings |= {"AGENT": _AGENT, "MODULES": UNPACKED / "lib/modules"}
    (tree / "settings").write_text(
        "".join(f"{name}={shlex.quote(str(value))}\n" for name, value in settings.items())
    )
    names = "\n".join(str(file.relative_to(tree)) for file in sorted(tree.rglob("*")))
    with path.open("wb") as archive:
        command = [busybox, "cpio", "-o", "-H", "newc"]
        subprocess.run(command, input=names.encode(), stdout=archive, cwd=tree, check=True)
    shutil.rmtree(tree)
    return path


def make_disk(path):
    output_of("mkfs.ext4", "-q", "-E", "lazy_itable_init=0", path, "2G")
    return path


def compile_python():
    """Under emulation, compiling p4chain's modules would take longer than most tests."""
    for folder in ("controller", "fpga", "sw-targets"):
        compileall.compile_dir(ROOT / folder, quiet=2)
