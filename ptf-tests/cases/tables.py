"""Every action of every table in the P4Info changes what becomes of some packet."""

import functools

from ptf import testutils

from harness import entries, kinds
from harness.base import ENCODER
from harness.case import bucket_of
from harness.client import DELETE, MODIFY
from harness.entries import LAN, WAN, role, route, rule
from harness.rewriting import GATEWAY_MAC, WAN_MAC, RewritingSteps, routed
from p4chain.base.layout import IPV4, constant
from p4chain.pipeline import tag

FRAME, KEY = kinds.PLAIN.frame, kinds.PLAIN.key


class EveryTableAndAction(RewritingSteps):
    def runTest(self):
        self.proved = set()
        lan, worker, bucket = self.lan, self.workers[0], bucket_of(KEY)
        unknown_port = constant("CLASS_UNKNOWN_PORT")
        self.install(*self.admissions(routed=1), kind=MODIFY)

        def forwarded():
            self.forwards(lan, FRAME, self.wan)

        def tagged(**options):
            return lambda: self.tags(kinds.PLAIN, 100, **options)

        def dropped(class_id, port=lan, frame=FRAME):
            return lambda: self.drops(port, frame, class_id)

        def untagged():
            self.send(worker, returned)
            self.expect(self.wan, FRAME)

        def lost():
            self.send(lan, FRAME)
            testutils.verify_no_other_packets(self, timeout=0.5)

        self.install(a_route := route(WAN, 1))
        for action, outcome in {
            "deny": dropped(100),
            "forward": forwarded,
            "forward_by_route": forwarded,
            "to_core": tagged(),
        }.items():
            self.install(entry := rule(action, 100))
            self.prove(entry, outcome, dropped(0))
            self.install(entry, kind=DELETE)

        returned = tag.pack(egress_port=WAN) + FRAME
        self.install(rule("forward_by_route", 100))
        self.prove(a_route, forwarded, dropped(constant("CLASS_NO_ROUTE")))
        self.prove(entries.admit(lan, LAN, routed=1), forwarded, dropped(unknown_port))
        self.prove(entries.admit_worker(worker), untagged, dropped(unknown_port, worker, returned))
        self.prove(entries.way_out(WAN, self.wan), forwarded, lost)

        self.install(rule("to_core", 100), kind=MODIFY)
        self.prove(entries.owner(bucket, self.worker_of(bucket)), tagged(), lost)
        for side in ("src", "dst"):
            named = KEY[f"{side}_port"] // 2 % entries.BUCKETS
            self.assertNotEqual(named, bucket)
            self.install(entry := role(side, "POOL"))
            self.prove(entry, tagged(bucket=named), tagged())
            self.install(entry, kind=DELETE)
            self.install(entry := entries.block(side, named, 0))
            self.prove(entry, tagged(bucket=named), tagged())
            self.install(entry, kind=DELETE)

        if "flows" in ENCODER.tables:
            self.prove_rewrites()

        self.flip(9)
        self.tags(kinds.PLAIN, 100, generation=9)
        self.proved.add(("generations", ENCODER.tables["generations"].action_refs[0].id))

        declared = {
            (name, a.id) for name, table in ENCODER.tables.items() for a in table.action_refs
        }
        self.assertEqual(self.proved, declared)

    def prove_rewrites(self):
        def leaves(frame):
            return lambda: self.becomes(FRAME, frame)

        def punted():
            self.tags(kinds.PLAIN, 100)

        self.install(rule("forward", 100), kind=MODIFY)
        self.install(known := entries.interface(LAN))
        self.prove(known, punted, leaves(FRAME))
        macs = {"src_mac": WAN_MAC, "dst_mac": GATEWAY_MAC}
        self.install(station := entries.neighbour(kinds.ADDRESSES[IPV4][1], 7))
        for priority, (action, outcome) in enumerate(
            {
                "bridge": leaves(FRAME),
                "route_via": leaves(routed(FRAME)),
                "route_on_link": leaves(routed(FRAME, hop=7)),
            }.items(),
            start=1,
        ):
            self.install(entry := entries.next_hop(action, priority, **macs))
            self.prove(entry, outcome, punted)
            if action != "route_on_link":
                self.install(entry, kind=DELETE)
        self.prove(station, leaves(routed(FRAME, hop=7)), punted)

        self.install(rule("deny", 101, priority=20))
        for sample in (kinds.PLAIN, kinds.WHOLE[3]):
            ends = (*kinds.ADDRESSES[sample.key["family"]], 40000, 443)
            self.install(entry := entries.flow(6, ends, ends))
            self.open(entry)
            self.prove(
                entry,
                functools.partial(self.becomes, sample.frame, sample.frame),
                functools.partial(self.drops, self.lan, sample.frame, 101),
            )
            self.install(entry, kind=DELETE)
        self.install(rule("deny", 101, priority=20), known, kind=DELETE)
        self.install(rule("to_core", 100), kind=MODIFY)

    def prove(self, entry, with_it, without_it):
        """Without the entry, the table's default action runs."""
        self._testMethodDoc = f"at: {entry.action} in {entry.table}"
        with_it()
        self.install(entry, kind=DELETE)
        without_it()
        self.install(entry)
        action = ENCODER.insertion(entry).entity.table_entry.action.action.action_id
        default = ENCODER.tables[entry.table].const_default_action_id
        self.proved |= {(entry.table, action), (entry.table, default)}
