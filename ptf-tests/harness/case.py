"""What a case of the chains starts from: empty classes, two customers' ports, and two workers."""

from harness import entries
from harness.base import SETTINGS, CabledCase, update
from harness.client import MODIFY, setting
from harness.entries import BUCKETS, LAN, SEED, SERVICE_PATH, WAN
from p4chain.base.layout import constant
from p4chain.compiler.entries import Entry
from p4chain.pipeline import tag
from p4chain.pipeline.hashing import BUCKET_SHIFT, end_hash, session_hash


def bucket_of(key, sides=("src", "dst")):
    return (sum(end_hash(key, side, SEED) for side in sides) >> BUCKET_SHIFT) % BUCKETS


class SwitchCase(CabledCase):
    lan, wan, *workers = SETTINGS["ports"]

    def setUp(self):
        super().setUp()
        self.install(*self.basics())
        self.flip(0)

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

    def flip(self, generation):
        entry = Entry("generations", (), "set_generation", {"generation": generation})
        self.write(update(entry, MODIFY, setting("is_default_action", True)))

    def counted(self, class_id):
        return self.cell("class_counter", class_id)

    def forwards(self, port, frame, out):
        self.send(port, frame)
        self.expect(out, frame)

    def drops(self, port, frame, class_id):
        self.ends_in(port, frame, "class_counter", class_id)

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
