"""When the workers let the pipeline route, and how a flow gets back from them in order."""

import itertools

from harness import entries
from harness.client import DELETE, MODIFY
from harness.entries import LAN, WAN, next_hop, rule
from harness.rewriting import (
    GATEWAY_MAC,
    LAN_MAC,
    NUMBERS,
    WAN_MAC,
    RewritingCase,
    frame_of,
    ip,
    is_open,
    later_fragment,
    routed,
    transport,
)
from p4chain.base.layout import IPV4, IPV6

NO_GATE = {"cell": 0, "cookie": 0}
# The registers outlast a case, so each takes epochs and addresses of its own.
EPOCHS, HOSTS = itertools.count(10, 10), itertools.count(11)


class Flow:
    def __init__(self, family=IPV4):
        host = next(HOSTS)
        self.family = family
        self.addresses = (
            (f"10.1.9.{host}", "198.51.100.7")
            if family == IPV4
            else (f"2001:db8:9::{host}", "2001:db8:2::7")
        )

    def frame(self, **fields):
        return frame_of(ip(self.family, self.addresses, **fields) / transport(17))

    def reply(self):
        packet = ip(self.family, self.addresses[::-1]) / transport(17, (443, 40000))
        return frame_of(packet, (1, WAN_MAC))


class GateCase(RewritingCase):
    def setUp(self):
        super().setUp()
        self.hop = next_hop("route_via", src_mac=WAN_MAC, dst_mac=GATEWAY_MAC)
        self.install(rule("forward", 100), self.hop)
        self.epoch = next(EPOCHS)
        self.set_epoch(self.epoch)

    def set_epoch(self, epoch):
        ports = (LAN, LAN_MAC), (WAN, WAN_MAC)
        self.install(*(entries.interface(n, mac=mac, epoch=epoch) for n, mac in ports), kind=MODIFY)

    def passes(self, flow):
        self.becomes(flow.frame(), routed(flow.frame()))

    def returns(self, flow):
        report = self.held(flow.frame())
        self.assertTrue(is_open(self.order("OPEN", report, ticket=report["ticket"])))
        self.passes(flow)


class AWorkerStopsAnEpoch(GateCase):
    def runTest(self):
        flow, idle = Flow(), Flow()
        self.order("STOP", NO_GATE, ticket=self.epoch - 1)
        self.passes(flow)
        before = self.counted(100), self.cell("exit_counter", WAN)
        for epoch in (self.epoch + 1, self.epoch - 1):  # a late order undoes nothing
            self.order("STOP", NO_GATE, ticket=epoch)
            self.goes_to_a_core(flow.frame(), 100)
        self.set_epoch(self.epoch + 1)
        self.goes_to_a_core(flow.frame(), 100)
        self.assertEqual((self.counted(100), self.cell("exit_counter", WAN)), before)
        self.set_epoch(self.epoch + 2)
        self.passes(idle)
        self.returns(flow)


class APlainWireNeedsNoWorker(GateCase):
    def runTest(self):
        flow = Flow()
        self.order("STOP", NO_GATE, ticket=self.epoch)
        self.install(next_hop("bridge", mtu=1500), kind=MODIFY)
        self.goes_to_a_core(flow.frame(), 100)
        self.install(next_hop("bridge", mtu=0xFFFF), kind=MODIFY)
        self.becomes(flow.frame(), flow.frame())


class NoPacketOvertakesOneOnAWorker(GateCase):
    def runTest(self):
        for family in (IPV4, IPV6):
            flow, other = Flow(family), Flow(family)
            self.passes(flow)
            self.goes_to_a_core(flow.frame(ttl=1), 100)
            before = self.counted(100)
            first, second = self.held(flow.frame()), self.held(flow.reply(), is_reply=True)
            wanted = dict.fromkeys([*NUMBERS, "cookie"], 0) | {"class_id": 100}
            wanted |= {name: first[name] for name in ("cell", "bucket")}
            self.assertEqual(second, second | wanted | {"ticket": first["ticket"] + 1})
            self.assertEqual(self.counted(100), before)
            self.passes(other)
            self.assertFalse(is_open(self.order("OPEN", first, ticket=first["ticket"])))
            self.assertFalse(is_open(self.order("READ", first, ticket=second["ticket"])))
            self.goes_to_a_core(flow.frame(ttl=1), 100)
            answer = self.order("OPEN", first, ticket=second["ticket"])
            self.assertEqual(answer["ticket"], second["ticket"] + 0x10000)
            self.returns(flow)

            self.goes_to_a_core(later_fragment(family, flow.addresses), 0)
            self.passes(other)
            self.returns(flow)

            self.install(diversion := rule("to_core", 101, 20))
            self.goes_to_a_core(flow.frame(), 101)
            self.install(diversion, kind=DELETE)
            self.assertTrue(is_open(self.order("FORCE", self.held(flow.frame()))))
            self.passes(flow)


class SessionsCloseNoGate(GateCase):
    def runTest(self):
        flow = Flow()
        self.install(*self.admissions(sessions="ANY"), kind=MODIFY)
        self.goes_to_a_core(flow.frame(), 100)
        self.install(*self.admissions(), kind=MODIFY)
        self.passes(flow)
