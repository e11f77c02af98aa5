"""What the controller relies on in P4Runtime."""

import grpc
from grpc import StatusCode

from harness import entries, kinds
from harness.base import CONFIG, ENCODER, TARGET, connect, update
from harness.case import SwitchCase
from harness.client import DELETE, MODIFY, OK, setting
from harness.entries import BUCKETS, rule

FRAME = kinds.PLAIN.frame
INVALID = StatusCode.INVALID_ARGUMENT


def in_order(table_entries):
    """P4Runtime leaves the order of entries, and of an entry's fields, to the switch."""
    for entry in table_entries:
        entry.match.sort(key=lambda match: match.field_id)
        entry.action.action.params.sort(key=lambda parameter: parameter.param_id)
    return sorted(table_entries, key=lambda entry: entry.SerializeToString())


class ProtocolCase(SwitchCase):
    def rules(self, client=None):
        classes = ENCODER.tables["classes"].preamble.id
        return (client or self.client).read(table_entry={"table_id": classes})

    def refuses(self, message, code):
        before = self.rules()
        self.assertEqual(self.client.write(message), [code])
        self.assertEqual(self.rules(), before)

    def denies(self, call, *arguments):
        with self.assertRaises(grpc.RpcError) as caught:
            call(*arguments)
        self.assertEqual(caught.exception.code(), StatusCode.PERMISSION_DENIED)


class OmittedFieldsMatchAnything(ProtocolCase):
    def runTest(self):
        self.install(rule("forward", 100))
        self.assertEqual([list(entry.match) for entry in self.rules()], [[]])
        for sample in self.each(kinds.WHOLE):
            self.forwards(self.lan, sample.frame, self.wan)
        no_mask = setting("match.0.ternary.mask", b"\0")
        self.refuses(update(rule("deny", 101, priority=11, dst_port=0), edit=no_mask), INVALID)


class BitsOutsideAMask(ProtocolCase):
    def runTest(self):
        self.refuses(update(rule("forward", 100, dst_port=(443, 0xFF00))), INVALID)
        self.install(rule("forward", 100, dst_port=(443 & 0xFF00, 0xFF00)))
        self.forwards(self.lan, FRAME, self.wan)


class PriorityZero(ProtocolCase):
    def runTest(self):
        self.refuses(update(rule("forward", 100, priority=0, dst_port=443)), INVALID)
        exact = entries.way_out(9, self.lan)
        self.refuses(update(exact._replace(priority=1)), INVALID)
        self.install(exact)


class Duplicates(ProtocolCase):
    def runTest(self):
        self.install(rule("forward", 100, protocol=6))
        again = rule("deny", 101, protocol=6)
        self.refuses(update(again), StatusCode.ALREADY_EXISTS)
        self.forwards(self.lan, FRAME, self.wan)
        for kind in (MODIFY, DELETE):
            self.refuses(update(again._replace(priority=11), kind), StatusCode.NOT_FOUND)
        self.install(again, kind=MODIFY)
        self.drops(self.lan, FRAME, 101)


class EachUpdateOfABatchStandsAlone(ProtocolCase):
    def runTest(self):
        batch = [rule("deny", 100, 1), rule("deny", 101, 0), rule("forward", 102, 2)]
        self.assertEqual(self.client.write(*map(update, batch)), [OK, INVALID, OK])
        self.forwards(self.lan, FRAME, self.wan)


class FullTable(ProtocolCase):
    def runTest(self):
        # Hardware may hold somewhat more than it promises.
        size = TARGET.sizes["buckets"]
        more = [entries.owner(bucket, self.lan) for bucket in range(BUCKETS, 4 * size)]
        verdicts = self.client.write(*map(update, more))
        self.assertEqual(set(verdicts[: size - BUCKETS]), {OK})
        # The specification asks for the first. BMv2 gives the second for any fault in its tables.
        self.assertIn(set(verdicts) - {OK}, [{StatusCode.RESOURCE_EXHAUSTED}, {StatusCode.UNKNOWN}])
        held = self.client.read(table_entry={"table_id": ENCODER.tables["buckets"].preamble.id})
        self.assertEqual(len(held), BUCKETS + verdicts.count(OK))
        self.install(rule("to_core", 100))
        self.tags(kinds.PLAIN, 100)
        self.install(more[0], kind=DELETE)
        self.install(more[0])


class ReadBack(ProtocolCase):
    def runTest(self):
        written = [rule("to_core", 100 + n, 1 + n, **s.key) for n, s in enumerate(kinds.WHOLE)]
        written += [entries.route(entries.WAN, 9, dst=(10 << 120, 255 << 120))]
        written += [entries.role(side, "INSIDE", port=3) for side in ("src", "dst")]
        self.install(*written)
        expected = [update(entry).entity.table_entry for entry in (*self.basics(), *written)]
        self.assertEqual(in_order(self.client.read(table_entry={})), in_order(expected))
        wanted = update(written[3]).entity.table_entry
        self.assertEqual(in_order(self.client.read(table_entry=wanted)), in_order([wanted]))
        loaded = self.client.loaded()
        self.assertEqual(
            (loaded.cookie, loaded.p4info.tables), (CONFIG.cookie, CONFIG.p4info.tables)
        )


class PaddedValuesAreTheSameValues(ProtocolCase):
    def runTest(self):
        entry = rule("forward", 100, dst_port=80)
        self.write(update(entry, edit=setting("match.0.ternary.value", b"\0\x50")))
        self.assertEqual(self.rules()[0].match[0].ternary.value, b"\x50")
        self.refuses(update(entry), StatusCode.ALREADY_EXISTS)


class ABackupCannotWrite(ProtocolCase):
    def runTest(self):
        self.install(rule("forward", 100))
        with connect(self.client.election_id - 1) as backup:
            self.assertEqual(backup.arbitration_status(), StatusCode.ALREADY_EXISTS)
            self.denies(backup.write, update(rule("deny", 101, priority=11)))
            self.denies(backup.load, CONFIG)
            self.assertEqual(len(self.rules(backup)), 1)
        self.forwards(self.lan, FRAME, self.wan)
        with connect() as successor:
            self.assertEqual(successor.arbitration_status(), OK)
            self.assertEqual(self.client.arbitration_status(), StatusCode.ALREADY_EXISTS)
            self.denies(self.client.write, update(rule("deny", 101, priority=11)))
            self.assertEqual(successor.write(update(rule("deny", 101, priority=11))), [OK])
        self.drops(self.lan, FRAME, 101)


class Reconnecting(ProtocolCase):
    def runTest(self):
        self.install(rule("forward", 100))
        before, election_id = in_order(self.client.read(table_entry={})), self.client.election_id
        self.client.close()
        self.forwards(self.lan, FRAME, self.wan)
        self.client = self.enterContext(connect(election_id))
        self.assertEqual(self.client.arbitration_status(), OK)
        self.assertEqual(in_order(self.client.read(table_entry={})), before)
        self.install(rule("deny", 101), kind=MODIFY)
        self.drops(self.lan, FRAME, 101)
