"""What the controller gets from a node, and sends through it."""

from harness import kinds
from harness.client import MODIFY
from harness.node import (
    ACCESS,
    EAST,
    FAR,
    FAR_MAC,
    NEAR_MAC,
    OWN,
    RED,
    ROOT,
    TRUNK,
    TRUNK_MAC,
    UNKNOWN_MAC,
    WEST,
    NodeCase,
    Trill,
    addressed,
    admit_host,
    bits,
    entry,
    own_mac,
    tagged,
)
from p4chain.pipeline.fabric_profile import CPU_INDEX, REASON_CONTROL, REASON_NEW_SOURCE

PLAIN = kinds.PLAIN.frame
CONTROL = {"STP": 0x00, "LLDP": 0x0E, "MVRP": 0x21, "IS-IS": 0x41}


def control_frame(last_byte, src=NEAR_MAC):
    return addressed(bytes(12) + b"\x88\xb5" + bytes(range(50)), src, 0x0180C2000000 + last_byte)


class ControlFrames(NodeCase):
    def runTest(self):
        for _, last_byte in self.each(CONTROL.items()):
            for port in (ACCESS, WEST):
                self.send(port, frame := control_frame(last_byte))
                self.cpu_gets(port, REASON_CONTROL, frame)
        # The next address belongs to no bridge.
        self.install(entry("floods", [ROOT, RED], "flood", bits(TRUNK)), kind=MODIFY)
        self.gives(ACCESS, frame := control_frame(0x10), {TRUNK: tagged(frame, RED)})


class Hellos(NodeCase):
    def runTest(self):
        self.from_cpu([WEST, EAST, CPU_INDEX], frame := control_frame(0x0E, src=0))
        self.expect_all({link: control_frame(0x0E, own_mac(link)) for link in (WEST, EAST)})
        port, _, echo = self.client.next_packet(10)
        self.assertEqual((port, echo), (CPU_INDEX, frame))
        self.from_cpu([WEST], frame, mark=1)


class Learning(NodeCase):
    def runTest(self):
        for _, mac in self.each([("new", UNKNOWN_MAC), ("moved", TRUNK_MAC)]):
            trill = Trill(tagged(frame := addressed(PLAIN, mac, FAR_MAC), RED), FAR, OWN)
            self.gives(ACCESS, frame, {EAST: trill.leaving(EAST)})
            port, reason, told = self.client.next_packet(10)
            self.assertEqual((port, reason, told[20:]), (ACCESS, REASON_NEW_SOURCE, trill.inner))


class AMutedPortStillForwards(NodeCase):
    def runTest(self):
        self.install(admit_host(ACCESS, tells=0), kind=MODIFY)
        frame = addressed(PLAIN, UNKNOWN_MAC, FAR_MAC)
        self.gives(ACCESS, frame, {EAST: Trill(tagged(frame, RED), FAR, OWN).leaving(EAST)})
        self.drops(ACCESS, control_frame(0x0E), "control")


class Ageing(NodeCase):
    """A station's cell counts what it sends, and nothing else."""

    def runTest(self):
        self.install(entry("sources", [RED, NEAR_MAC], "seen_at", ACCESS, 4095), kind=MODIFY)
        before = [self.cell("source_counter", slot)[0] for slot in (4095, 1)]
        frame = addressed(PLAIN, NEAR_MAC, TRUNK_MAC)
        for _ in range(3):
            self.gives(ACCESS, frame, {TRUNK: tagged(frame, RED)})
        after = [self.cell("source_counter", slot)[0] for slot in (4095, 1)]
        self.assertEqual(after, [before[0] + 3, before[1]])
