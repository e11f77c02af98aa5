"""One write moves every table from one generation to the next."""

from harness import entries, kinds
from harness.case import SwitchCase
from harness.client import DELETE
from harness.entries import BUCKETS, LAN, WAN, role, route, rule


def under(generation, entry):
    return entry._replace(match=(*entry.match, ("generation", generation, 255)))


class Flip(SwitchCase):
    def runTest(self):
        self.install(*self.admissions(), kind=DELETE)
        self.install(
            under(0, entries.admit(self.lan, LAN)),
            under(0, rule("forward", 100, out=WAN)),
            under(255, entries.admit(self.lan, LAN, routed=1)),
            under(255, route(LAN, 1)),
            under(255, rule("to_core", 101, to=LAN)),
            under(255, role("dst", "POOL")),
            under(7, role("src", "POOL")),
        )
        for sample in self.each(kinds.WHOLE):
            self.flip(0)
            self.forwards(self.lan, sample.frame, self.wan)
            self.flip(255)
            self.tags(sample, 101, bucket=sample.key["dst_port"] // 2 % BUCKETS, generation=255)
