"""Every kind of packet, dropped, forwarded and counted by the pipeline alone."""

from harness import kinds
from harness.base import TARGET
from harness.case import SwitchCase
from harness.client import DELETE, MODIFY
from harness.entries import LAN, WAN, matching, route, rule, way_out
from p4chain.base.addresses import Address
from p4chain.base.layout import IPV4, IPV6, NO_PORT, P4_SOURCE, TAG_SIZE, constant
from p4chain.compiler.entries import Wiring, entries_of
from p4chain.compiler.plan import compile_plan
from p4chain.config.loader import parse_config
from p4chain.match.fields import blank_key
from p4chain.pipeline import tag


class Drop(SwitchCase):
    def runTest(self):
        # Each rule names every field, so it fits only if the parser got them all right.
        rules = [rule("deny", 100 + n, port=LAN, **s.key) for n, s in enumerate(kinds.WHOLE)]
        self.install(rule("forward", 99, priority=1), *rules)
        for number, sample in enumerate(self.each(kinds.WHOLE)):
            self.drops(self.lan, sample.frame, 100 + number)


class Forward(SwitchCase):
    def runTest(self):
        self.install(rule("deny", 99, priority=1))
        self.install(*(rule("forward", 100, out=WAN, port=LAN, **s.key) for s in kinds.WHOLE))
        self.install(*(rule("forward", 100, out=LAN, port=WAN, **s.key) for s in kinds.WHOLE))
        for sample in self.each(kinds.WHOLE):
            self.forwards(self.lan, sample.frame, self.wan)
            self.forwards(self.wan, sample.frame, self.lan)


class EveryKeyBitCounts(SwitchCase):
    def runTest(self):
        key = kinds.PLAIN.key | {"port": LAN, "to": NO_PORT}
        near_misses = (
            rule("deny", 101, priority=20, **key | {field: key[field] ^ 1 << bit})
            for field, _, mask in matching(**key)
            for bit in (0, mask.bit_length() - 1)
        )
        self.install(rule("forward", 100, **key), *near_misses)
        self.forwards(self.lan, kinds.PLAIN.frame, self.wan)


class Malformed(SwitchCase):
    def runTest(self):
        self.install(rule("forward", 100))
        for _, frame, fault in self.each(kinds.malformed()):
            self.drops(self.lan, frame, constant(f"CLASS_{fault}"))


class DropsCanBeShown(SwitchCase):
    def runTest(self):
        self.install(rule("deny", 100), way_out(NO_PORT, self.wan))
        faulty = [(n, frame, constant(f"CLASS_{fault}")) for n, frame, fault in kinds.malformed()]
        denied = [(sample.name, sample.frame, 100) for sample in kinds.WHOLE]
        for _, frame, class_id in self.each(denied + faulty):
            self.send(self.lan, frame)
            port, shown = self.arrival()
            self.assertEqual((port, tag.unpack(shown)["class_id"]), (self.wan, class_id))
            if class_id == 100:
                self.assertEqual(shown[TAG_SIZE:], frame)


class Priority(SwitchCase):
    def runTest(self):
        for sample in self.each(kinds.WHOLE):
            wide, narrow = rule("deny", 100, 2**31 - 1), rule("forward", 101, 2, **sample.key)
            lowest = rule("deny", 102, 1, ether_type=sample.key["ether_type"])
            # Neither the order of writing nor the narrower match decides.
            self.install(lowest, wide, narrow)
            self.drops(self.lan, sample.frame, 100)
            self.install(wide, kind=DELETE)
            self.forwards(self.lan, sample.frame, self.wan)
            self.install(narrow, kind=DELETE)
            self.drops(self.lan, sample.frame, 102)
            self.install(lowest, kind=DELETE)


class RangeEdges(SwitchCase):
    """The compiler's expansion of a range, on the switch."""

    def runTest(self):
        text = """
            version: 1
            ports: {lan: {}, wan: {}}
            chains: [{from: lan, to: wan, functions: [firewall: {stateful: false, rules: [
              deny src portrange 1-1022, allow dst portrange 1025-49150]}]}]
        """
        plan = compile_plan(parse_config(text, P4_SOURCE), has_port_layer=False)
        self.install(*(e for e in entries_of(plan, Wiring([])) if e.table == "classes"))
        lan = self.admissions()[0]
        self.install(lan._replace(parameters=lan.parameters | {"port": 0}), kind=MODIFY)
        self.install(way_out(1, self.wan))
        passes = {(1023, 1025): True, (0, 49150): True, (65535, 32768): True}
        passes |= dict.fromkeys([(1, 2000), (1022, 2000), (1023, 1024), (1023, 49151)], False)
        for ports, is_allowed in passes.items():
            for sample in self.each(kinds.with_ports(ports)):
                if is_allowed:
                    self.forwards(self.lan, sample.frame, self.wan)
                else:
                    class_id = plan.class_of(blank_key() | sample.key).id
                    self.drops(self.lan, sample.frame, class_id)


class Counters(SwitchCase):
    def runTest(self):
        last = 16 + TARGET.budget - 1
        self.install(rule("forward", last, port=LAN), rule("deny", 16, port=WAN))
        before = [self.counted(class_id) for class_id in (last, 16, 17)]
        for sample in self.each(kinds.WHOLE):
            self.forwards(self.lan, sample.frame, self.wan)
            self.drops(self.wan, sample.frame, 16)
        for sample in self.each(kinds.fragments()):
            self.tags(sample, 0)
        added = len(kinds.WHOLE), sum(len(sample.frame) for sample in kinds.WHOLE)
        for class_id, (packets, size), wanted in zip(
            (last, 16, 17), before, (added, added, (0, 0)), strict=True
        ):
            self.assertEqual(self.counted(class_id), (packets + wanted[0], size + wanted[1]))


class Routes(SwitchCase):
    def runTest(self):
        self.install(*self.admissions(routed=1), kind=MODIFY)
        self.install(rule("forward_by_route", 100))
        for family in (IPV4, IPV6):
            samples = [sample for sample in kinds.WHOLE if sample.key["family"] == family]
            address = Address.parse(kinds.ADDRESSES[family][1])
            for sample in self.each(samples):
                self.drops(self.lan, sample.frame, constant("CLASS_NO_ROUTE"))
            self.install(route(WAN, 1, family=family))
            for sample in self.each(samples):
                self.forwards(self.lan, sample.frame, self.wan)
            self.install(route(LAN, 129, family=family, dst=address.value))
            for sample in self.each(samples):
                self.forwards(self.wan, sample.frame, self.lan)
        self.install(rule("deny", 101, priority=11, to=LAN))
        self.drops(self.wan, kinds.PLAIN.frame, 101)
