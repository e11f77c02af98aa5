"""The hash, the bucket that it picks, and the core behind that."""

from collections import Counter

from scapy.layers.inet import IP, UDP
from scapy.layers.inet6 import IPv6
from scapy.layers.l2 import Ether

from harness import kinds
from harness.case import SwitchCase, bucket_of
from harness.client import DELETE, MODIFY
from harness.entries import BUCKETS, LAN, WAN, block, owner, role, rule


def conversations():
    makers = (kinds.with_ports, kinds.pings, kinds.fragments)
    requests = [sample for make in makers for sample in make()]
    replies = [sample for make in makers for sample in make(reply=True)]
    return [(a.name, a, b) for a, b in zip(requests, replies, strict=True)]


class Steering(SwitchCase):
    def setUp(self):
        super().setUp()
        self.install(rule("to_core", 100))


class HashSymmetry(Steering):
    def runTest(self):
        hashes = set()
        for _, request, reply in self.each(conversations()):
            there, back = self.tag_given(request.frame), self.tag_given(reply.frame, self.wan)
            self.assertEqual(there | {"ingress_port": WAN}, back)
            hashes.add(there["session_hash"])
        # Two families, each with ports, a query's id and neither. Nothing else changes the hash.
        self.assertEqual(len(hashes), 6)


class HashSpread(Steering):
    FLOWS = 320
    # One fair hash in a thousand exceeds this, with 15 degrees of freedom.
    CHI_SQUARE = 37.7

    def runTest(self):
        link, udp = Ether(src="02:aa:00:00:00:01", dst="02:aa:00:00:00:02"), UDP(sport=9, dport=53)
        patterns = {
            "ports": lambda n: IP(src="10.0.0.5", dst="10.0.1.5") / UDP(sport=1024 + 2 * n),
            "IPv4 clients": lambda n: IP(src=f"10.{n // 256}.{n % 256}.1", dst="10.9.0.1") / udp,
            "IPv6 hosts": lambda n: IPv6(src=f"2001:db8::{n:x}", dst="2001:db8:1::") / udp,
            "IPv6 networks": lambda n: IPv6(src="2001:db8::1", dst=f"2001:db8:{n:x}::2") / udp,
        }
        for _, make in self.each(patterns.items()):
            given = [self.tag_given(bytes(link / make(n) / bytes(18))) for n in range(self.FLOWS)]
            self.assertEqual(len({tag["session_hash"] for tag in given}), self.FLOWS)
            loads, even = Counter(tag["bucket"] for tag in given), self.FLOWS / BUCKETS
            deviation = sum((loads[bucket] - even) ** 2 / even for bucket in range(BUCKETS))
            self.assertLess(deviation, self.CHI_SQUARE)


class Roles(Steering):
    """The end with the higher role picks the bucket, in both directions."""

    def runTest(self):
        server = kinds.PLAIN.key["dst_port"]
        for name, port, bucket_for in (
            ("SERVICE", server, lambda key: bucket_of(key, ["src"])),
            ("INSIDE", server, lambda key: bucket_of(key, ["dst"])),
            ("POOL", server, lambda _: server // 2 % BUCKETS),
        ):
            roles = [role(side, name, **{f"{side}_port": port}) for side in ("src", "dst")]
            self.install(*roles)
            pairs = zip(self.each(kinds.with_ports()), kinds.with_ports(reply=True), strict=True)
            for request, reply in pairs:
                self.tags(request, 100, port=LAN, bucket=bucket_for(request.key))
                self.tags(reply, 100, port=WAN, bucket=bucket_for(request.key))
            self.install(*roles, kind=DELETE)


class Blocks(Steering):
    """The later of the ends' blocks holds in both directions, unless a port names the bucket."""

    def runTest(self):
        client, server = kinds.PLAIN.key["src_port"], kinds.PLAIN.key["dst_port"]
        sides = ("src", "dst")
        self.install(*(block(side, 8, 3, **{f"{side}_port": client}) for side in sides))
        for make, bucket_for in (
            (lambda side, **at: block(side, 0, 7, **at), lambda key: 8 + bucket_of(key) % 4),
            (lambda side, **at: block(side, 14, 1, **at), lambda key: 14 + bucket_of(key) % 2),
            (lambda side, **at: role(side, "POOL", **at), lambda _: server // 2 % BUCKETS),
        ):
            entries = [make(side, **{f"{side}_port": server}) for side in sides]
            self.install(*entries)
            pairs = zip(self.each(kinds.with_ports()), kinds.with_ports(reply=True), strict=True)
            for request, reply in pairs:
                self.tags(request, 100, port=LAN, bucket=bucket_for(request.key))
                self.tags(reply, 100, port=WAN, bucket=bucket_for(request.key))
            self.install(*entries, kind=DELETE)


class BucketMove(Steering):
    def runTest(self):
        for sample in self.each(kinds.ALL):
            bucket, class_id = bucket_of(sample.key), 0 if sample.is_fragment else 100
            bystander = next(s for s in kinds.WHOLE if bucket_of(s.key) != bucket)
            for worker in (self.worker_of(bucket + 1), self.worker_of(bucket)):
                self.install(owner(bucket, worker), kind=MODIFY)
                self.tags(sample, class_id, worker=worker)
                self.tags(bystander, 100)
