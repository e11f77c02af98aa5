"""What the fabric profile's P4 source shares with the programs around it."""

from __future__ import annotations

from p4chain.base.layout import P4_SOURCE, read_constants

_CONSTANTS = {name: value for name, (_, value) in read_constants(P4_SOURCE / "fabric").items()}

COPIER_PORT = _CONSTANTS["SWITCH_PORT_COPIER"]
CPU_PORT = _CONSTANTS["SWITCH_PORT_CPU"]
FPGA_CPU_PORT = _CONSTANTS["SWITCH_PORT_FPGA_CPU"]
CPU_INDEX = _CONSTANTS["PORT_CPU"]
COPIER_INDEX = _CONSTANTS["PORT_COPIER"]
REASON_CONTROL = _CONSTANTS["REASON_CONTROL"]
REASON_NEW_SOURCE = _CONSTANTS["REASON_NEW_SOURCE"]
PACKET_OUT_MARK = _CONSTANTS["PACKET_OUT_MARK"]
CORE_MACS = _CONSTANTS["CORE_MACS"]
MAX_HOPS = _CONSTANTS["TRILL_HOPS"]
MAX_NODES = _CONSTANTS["FABRIC_NODES"]
MAX_PATHS = _CONSTANTS["FABRIC_PATHS"]
MAX_MEMBERSHIPS = _CONSTANTS["FABRIC_MEMBERSHIPS"]
MAX_FLOODS = _CONSTANTS["FABRIC_FLOODS"]
MAX_SOURCES = _CONSTANTS["FABRIC_SOURCES"]
MAX_STATIONS = _CONSTANTS["FABRIC_STATIONS"]
DROPS = {
    value: name.removeprefix("DROP_").lower()
    for name, value in _CONSTANTS.items()
    if name.startswith("DROP_") and 0 < value < _CONSTANTS["DROP_CELLS"]
}

# The DPDK switch has 64 ports, of which the CPU and the copier take two.
MAX_NODE_PORTS = 62
# What a link's MTU must exceed the hosts' by: TRILL, the inner Ethernet header and its VLAN tag.
OVERHEAD = 6 + 14 + 4
# BMv2 copies by this multicast group; see fabric_v1model.p4.
COPIER_GROUP = 1
