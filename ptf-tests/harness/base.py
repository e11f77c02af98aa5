"""A switch with the pipeline loaded and its tables empty, and cables to four of its ports."""

import functools
import json
import os
import time
from pathlib import Path

import ptf
from finsy.proto import p4r
from ptf import testutils
from ptf.base_tests import BaseTest

from harness.client import DELETE, INSERT, OK, Client
from p4chain.config.target import describe_target
from p4chain.p4rt.encoding import Encoder
from p4chain.pipeline.compiled import FABRIC_BUILDS

PATIENCE = 10  # seconds, and only a failure uses them up
SETTINGS = json.loads(os.environ["P4CHAIN_PTF"])
TARGET = describe_target(SETTINGS["target"], SETTINGS["pipeline"] and Path(SETTINGS["pipeline"]))
KIND = "fpga" if TARGET.hardware else "dpdk" if TARGET.build.binary.suffix == ".spec" else "bmv2"
BUILD = FABRIC_BUILDS[KIND] if SETTINGS["fabric"] else TARGET.build
ENCODER = Encoder(BUILD.p4info)
CONFIG = p4r.ForwardingPipelineConfig(
    p4info=ENCODER.info, p4_device_config=BUILD.binary.read_bytes(), cookie={"cookie": 7}
)


def update(entry, kind=INSERT, edit=lambda _: None):
    message = ENCODER.insertion(entry)
    message.type = kind
    edit(message.entity.table_entry)
    return message


def connect(election_id=None):
    return Client(TARGET.switch.endpoint, election_id, TARGET.switch.device_id)


@functools.cache
def _load_pipeline():
    with connect() as client:
        assert client.arbitration_status() == OK
        client.load(CONFIG)


class CabledCase(BaseTest):
    def setUp(self):
        super().setUp()
        _load_pipeline()
        self.dataplane = ptf.dataplane_instance
        self.dataplane.flush()
        self.client = self.enterContext(connect())
        self.assertEqual(self.client.arbitration_status(), OK)
        left_over = self.client.read(table_entry={})
        self.write(*(p4r.Update(type=DELETE, entity={"table_entry": e}) for e in left_over))

    def tearDown(self):
        testutils.verify_no_other_packets(self, timeout=0.1)
        super().tearDown()

    def write(self, *updates):
        self.assertEqual(self.client.write(*updates), [OK] * len(updates))

    def install(self, *chosen, kind=INSERT):
        self.write(*(update(entry, kind) for entry in chosen))

    def each(self, samples):
        """A failure names the sample."""
        for sample in samples:
            self._testMethodDoc = f"at: {sample[0]}"
            yield sample
        self._testMethodDoc = None

    def cell(self, counter, index):
        wanted = {"counter_id": ENCODER.counters[counter], "index": {"index": index}}
        (found,) = self.client.read(counter_entry=wanted)
        return found.data.packet_count, found.data.byte_count

    def send(self, port, frame):
        testutils.send_packet(self, port, frame)

    def arrival(self):
        """The next frame on any port, so that a stray one fails the case."""
        result = testutils.dp_poll(self, timeout=PATIENCE)
        self.assertIsInstance(result, self.dataplane.PollSuccess, "no frame came")
        return result.port, bytes(result.packet)

    def expect(self, port, frame):
        arrived_at, arrived = self.arrival()
        self.assertEqual((arrived_at, arrived.hex()), (port, frame.hex()))

    def ends_in(self, port, frame, counter, index):
        """The count shows that the switch is done with it."""
        before, deadline = self.cell(counter, index)[0], time.monotonic() + PATIENCE
        self.send(port, frame)
        while (after := self.cell(counter, index)[0]) == before and time.monotonic() < deadline:
            time.sleep(0.002)
        self.assertEqual(after, before + 1, f"{counter}[{index}]")
        testutils.verify_no_other_packets(self, timeout=0.005)
