"""What every case starts from: empty classes, two customers' ports, and two workers."""

import functools
import json
import os
import time
from pathlib import Path

import ptf
from finsy.proto import p4r
from ptf import testutils
from ptf.base_tests import BaseTest

from harness import entries
from harness.client import DELETE, INSERT, MODIFY, OK, Client, setting
from harness.entries import BUCKETS, LAN, SEED, SERVICE_PATH, WAN
from p4chain import tag
from p4chain.compiler.entries import Entry
from p4chain.config.target import describe_target
from p4chain.hashing import BUCKET_SHIFT, end_hash, session_hash
from p4chain.layout import constant
from p4chain.runtime.encoding import Encoder

PATIENCE = 10  # seconds, and only a failure uses them up
SETTINGS = json.loads(os.environ["P4CHAIN_PTF"])
TARGET = describe_target(SETTINGS["target"], SETTINGS["pipeline"] and Path(SETTINGS["pipeline"]))
ENCODER = Encoder(TARGET.build.p4info)
CONFIG = p4r.ForwardingPipelineConfig(
    p4info=ENCODER.info, p4_device_config=TARGET.build.binary.read_bytes(), cookie={"cookie": 7}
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
        assert client.standing() == OK
        client.load(CONFIG)


def bucket_of(key, sides=("src", "dst")):
    return (sum(end_hash(key, side, SEED) for side in sides) >> BUCKET_SHIFT) % BUCKETS


class SwitchCase(BaseTest):
    lan, wan, *workers = SETTINGS["ports"]

    def setUp(self):
        super().setUp()
        _load_pipeline()
        self.dataplane = ptf.dataplane_instance
        self.dataplane.flush()
        self.client = self.enterContext(connect())
        self.assertEqual(self.client.standing(), OK)
        left_over = self.client.read(table_entry={})
        self.write(*(p4r.Update(type=DELETE, entity={"table_entry": e}) for e in left_over))
        self.install(*self.basics())
        self.flip(0)

    def tearDown(self):
        testutils.verify_no_other_packets(self, timeout=0.1)
        super().tearDown()

    def basics(self):
        return [
            *self.admissions(),
            *map(entries.admit_worker, self.workers),
            entries.way_out(LAN, self.lan),
            entries.way_out(WAN, self.wan),
            *(entries.owner(bucket, self.worker_of(bucket)) for bucket in range(BUCKETS)),
        ]

    def admissions(self, **settings):
        return [entries.admit(self.lan, LAN, **settings), entries.admit(self.wan, WAN, **settings)]

    def worker_of(self, bucket):
        return self.workers[bucket % 2]

    def write(self, *updates):
        self.assertEqual(self.client.write(*updates), [OK] * len(updates))

    def install(self, *chosen, kind=INSERT):
        self.write(*(update(entry, kind) for entry in chosen))

    def flip(self, generation):
        entry = Entry("generations", (), "set_generation", {"generation": generation})
        self.write(update(entry, MODIFY, setting("is_default_action", True)))

    def each(self, samples):
        """A failure names the sample."""
        for sample in samples:
            self._testMethodDoc = f"at: {sample[0]}"
            yield sample
        self._testMethodDoc = None

    def counted(self, class_id):
        cell = {"counter_id": ENCODER.counters["class_counter"], "index": {"index": class_id}}
        (found,) = self.client.read(counter_entry=cell)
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

    def forwards(self, port, frame, out):
        self.send(port, frame)
        self.expect(out, frame)

    def drops(self, port, frame, class_id):
        """The count shows that the switch is done with it."""
        before, deadline = self.counted(class_id)[0], time.monotonic() + PATIENCE
        self.send(port, frame)
        while (after := self.counted(class_id)[0]) == before and time.monotonic() < deadline:
            time.sleep(0.002)
        self.assertEqual(after, before + 1, f"the count of class {class_id}")
        testutils.verify_no_other_packets(self, timeout=0.005)

    def tags(self, sample, class_id, *, port=LAN, bucket=None, worker=None, generation=0):
        bucket = bucket_of(sample.key) if bucket is None else bucket
        header = tag.pack(
            core_mac=entries.core_mac(bucket),
            switch_mac=constant("TAG_SOURCE_MAC"),
            service_path=SERVICE_PATH if class_id else 0,
            generation=generation,
            class_id=class_id,
            session_hash=session_hash(sample.key, SEED),
            bucket=bucket,
            ingress_port=port,
        )
        self.send(self.lan if port == LAN else self.wan, sample.frame)
        self.expect(self.worker_of(bucket) if worker is None else worker, header + sample.frame)

    def tag_given(self, frame, port=None):
        self.send(self.lan if port is None else port, frame)
        arrived_at, arrived = self.arrival()
        return tag.unpack(arrived) | {"switch_port": arrived_at}
