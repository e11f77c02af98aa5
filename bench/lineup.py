"""The contenders on DPDK ports, by name."""

from bench.contenders.base import Contender
from bench.contenders.fastclick import FastClick, FastClickWithFirewall
from bench.contenders.openvswitch import OpenVSwitch
from bench.contenders.p4chain import P4chain
from bench.contenders.testpmd import Testpmd
from bench.contenders.vpp import Vpp

_ALL: list[type[Contender]] = [P4chain, Testpmd, FastClick, FastClickWithFirewall, OpenVSwitch, Vpp]
CONTENDERS = {contender.name: contender for contender in _ALL}
