"""What must differ from the defaults in each board's own design."""

from __future__ import annotations

from p4chain.pipeline.traffic import uplink_mtu
from p4chain_fpga.boards.linux_drivers import OPENNIC_MAX_MTU
from p4chain_fpga.boards.patches import Patch

_SUME_CORES = "lib/hw/std/cores"
# Bit 2 lets a MAC pass a full-size frame that has a VLAN tag.
SUME_PATCHES = [
    Patch(
        f"{_SUME_CORES}/nf_10ge_interface{kind}_v1_0_0/hdl/nf_10g_interface{kind}.v",
        {r"(mac_[rt]x_config_vector\s*=\s*'d)2;": r"\g<1>6;"},
    )
    for kind in ("", "_shared")
]

_LINK_BYTES = 14 + 2 * 4 + 4  # Ethernet's header, two VLAN tags and the check sequence
# The MACs must drop what onic cannot take: the card would write beyond the driver's buffer.
OPENNIC_MAX_FRAME = OPENNIC_MAX_MTU - uplink_mtu(0) + _LINK_BYTES
OPENNIC_UNFIT_CARDS = {
    "au45n": "its design has two DMA engines, and the plugin has streams for one",
    "vck5k": "its design has no MACs",
}
