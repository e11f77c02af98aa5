"""The way to the workers and back."""

from harness import kinds
from harness.case import SwitchCase
from harness.client import MODIFY
from harness.entries import LAN, WAN, core_mac, role, rule
from p4chain.base.layout import NO_PORT, TAG_SIZE, constant
from p4chain.pipeline import tag


class Tag(SwitchCase):
    def runTest(self):
        self.install(*(rule("to_core", 100 + n, **s.key) for n, s in enumerate(kinds.WHOLE)))
        for number, sample in enumerate(self.each(kinds.WHOLE)):
            self.tags(sample, 100 + number)
            self.tags(sample, 100 + number, port=WAN)


class FragmentsGoToACoreUnclassified(SwitchCase):
    def runTest(self):
        for action in ("deny", "forward", "to_core"):
            self.install(rule(action, 100, priority=len(action) + ord(action[0])))
            for sample in self.each(kinds.fragments()):
                self.tags(sample, 0)


class Untag(SwitchCase):
    def runTest(self):
        self.install(rule("deny", 100))
        frames = [*((s.name, s.frame) for s in kinds.ALL), ("tagged", tag.pack() + bytes(60))]
        for _, frame in self.each(frames):
            for worker, port, out in zip(
                self.workers, (LAN, WAN), (self.lan, self.wan), strict=True
            ):
                self.send(worker, tag.pack(egress_port=port, ingress_port=NO_PORT) + frame)
                self.expect(out, frame)


class FromWorkerToWorker(SwitchCase):
    def runTest(self):
        detour = constant("TAG_CLASS_DETOUR")
        for number, sample in enumerate(self.each(kinds.ALL)):
            bucket = number % 4
            header = tag.pack(egress_port=NO_PORT, bucket=bucket, class_id=detour)
            self.send(self.workers[0], header + sample.frame)
            port, frame = self.arrival()
            given = tag.unpack(frame)
            self.assertEqual(
                (port, given["core_mac"], given["bucket"], given["class_id"], frame[TAG_SIZE:]),
                (self.worker_of(bucket), core_mac(bucket), bucket, detour, sample.frame),
            )


class AWorkerSendsOnlyTags(SwitchCase):
    def runTest(self):
        self.install(rule("forward", 100))
        for sample in self.each(kinds.ALL):
            self.drops(self.workers[0], sample.frame, constant("CLASS_UNKNOWN_PORT"))


class ACustomersTagIsOrdinaryTraffic(SwitchCase):
    def runTest(self):
        forged = tag.pack(egress_port=WAN, class_id=101) + kinds.PLAIN.frame
        key = dict.fromkeys(kinds.PLAIN.key, 0) | {"ether_type": 0x894F, "length": len(forged)}
        self.install(rule("deny", 100, **key))
        self.drops(self.lan, forged, 100)
        self.install(rule("forward", 100, out=LAN, **key), kind=MODIFY)
        self.forwards(self.wan, forged, self.lan)
        self.install(rule("to_core", 100, **key), kind=MODIFY)
        self.tags(kinds.Sample("forged", forged, key), 100)


class SessionsComeFirst(SwitchCase):
    """A packet that could belong to a session is tagged, whatever its class says."""

    def runTest(self):
        self.install(rule("deny", 100), role("dst", "POOL", dst_port=443, protocol=6))
        for level in ("NONE", "ICMP_ERRORS", "TO_POOL", "ANY"):
            self.install(*self.admissions(sessions=level), kind=MODIFY)
            for sample in self.each(kinds.WHOLE):
                to_pool = sample.key["protocol"] == 6
                is_spared = {
                    "NONE": False,
                    "ICMP_ERRORS": sample.is_error,
                    "TO_POOL": sample.is_error or to_pool,
                    "ANY": True,
                }
                if is_spared[level]:
                    self.tags(sample, 100, bucket=443 // 2 % 16 if to_pool else None)
                else:
                    self.drops(self.lan, sample.frame, 100)
