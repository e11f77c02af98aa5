"""What DPDK is told as it starts."""

from p4chain.host.devices import Devices
from p4chain_agent.launch import dpdk_arguments
from tests.support.box import config_of

PORTS = """
version: 1
ports:
  lan: {device: "3b:00.0"}
  wan: {device: "0000:3b:00.1,safe-mode-support=1"}
  dmz: {device: net_null0}
chains: [{from: lan, to: wan, functions: [count: {}]}]
"""


def test_it_sees_the_ports_pci_devices_and_no_others():
    arguments = dpdk_arguments(Devices(config_of(PORTS).topology).for_dpdk, 100)
    allowed = [word for word in arguments if word.startswith("--allow")]
    assert allowed == ["--allow=0000:3b:00.0", "--allow=0000:3b:00.1,safe-mode-support=1"]
    assert not {"--no-huge", "--no-pci"} & set(arguments)


def test_virtual_devices_need_neither_the_pci_bus_nor_huge_pages():
    assert {"--no-huge", "--no-pci"} <= set(dpdk_arguments(["net_null0"], 100))
