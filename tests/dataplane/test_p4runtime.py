"""The DPDK switch's P4Runtime server, beyond what the PTF suite asks of every switch."""

import contextlib
import sys

import grpc
import pytest
from finsy.proto import p4i, p4r
from google.protobuf import text_format
from grpc import StatusCode

from harness.client import DELETE, INSERT, MODIFY, OK, Client, setting
from harness.entries import owner
from p4chain.base.endpoints import GrpcEndpoint
from p4chain.base.errors import Failure
from p4chain.base.layout import P4_SOURCE
from p4chain.compiler.entries import Entry, Wiring, entries_of
from p4chain.compiler.worker_plan import worker_plan
from p4chain.p4rt import switch_client
from p4chain.p4rt.encoding import Encoder
from p4chain.pipeline import compiled as pipeline
from p4chain.pipeline.traffic import Frame, Kind
from p4chain.processes.switch_process import SwitchProcess
from p4chain.workers.client import WorkerClient, calls_over
from tests.support.box import plan_of, wire
from tests.support.packets import udp
from tests.support.shared import output_of

ENCODER = Encoder(P4_SOURCE / pipeline.DPDK_P4INFO)
CONFIG = p4r.ForwardingPipelineConfig(
    p4info=text_format.Parse((P4_SOURCE / pipeline.DPDK_P4INFO).read_text(), p4i.P4Info()),
    p4_device_config=(P4_SOURCE / pipeline.DPDK_SPEC).read_bytes(),
    cookie={"cookie": 42},
)


@contextlib.contextmanager
def refused(code):
    with pytest.raises(grpc.RpcError) as caught:
        yield
    assert caught.value.code() == code


@pytest.fixture(params=["tuned", "swx"])
def switch(request, switches):
    return switches(request.param, 2)


@pytest.fixture
def client(switch):
    with Client(GrpcEndpoint(switch.address)) as client:
        assert client.arbitration_status() == OK
        client.load(CONFIG)
        yield client


def rule(kind=INSERT, port=80, priority=5, action="deny", edit=lambda entry: None):
    update = ENCODER.insertion(
        Entry(
            "classes",
            (("dst_port", port, 0xFFFF),),
            action,
            {"class_id": 100, "service_path": 0, "port": 1},
            priority,
        )
    )
    update.type = kind
    edit(update.entity.table_entry)
    return update


def test_the_highest_election_id_writes_and_the_others_are_told():
    with (
        contextlib.closing(SwitchProcess("tuned", 1)) as process,
        Client(GrpcEndpoint(process.address), 5) as first,
    ):
        assert first.arbitration_status() == OK
        with refused(StatusCode.FAILED_PRECONDITION):
            first.write(rule())
        first.load(CONFIG)
        with Client(GrpcEndpoint(process.address), 5) as twin, refused(StatusCode.INVALID_ARGUMENT):
            twin.arbitration_status()
        with (
            Client(GrpcEndpoint(process.address), 6, device_id=2) as stranger,
            refused(StatusCode.NOT_FOUND),
        ):
            stranger.arbitration_status()
        with Client(GrpcEndpoint(process.address), 9) as second:
            assert (second.arbitration_status(), first.arbitration_status()) == (
                OK,
                StatusCode.ALREADY_EXISTS,
            )
            assert second.write(rule()) == [OK]
            with refused(StatusCode.PERMISSION_DENIED):
                first.write(rule(port=81))
            assert len(first.read(table_entry={})) == 1
        assert first.arbitration_status() == StatusCode.NOT_FOUND
        with refused(StatusCode.PERMISSION_DENIED):
            first.load(CONFIG)


def test_each_update_of_a_batch_gets_its_own_verdict(client):
    bad, too_wide = StatusCode.INVALID_ARGUMENT, StatusCode.OUT_OF_RANGE
    batch = [
        (rule(), OK),
        (rule(), StatusCode.ALREADY_EXISTS),
        (rule(edit=setting("match.0.ternary.value", b"\0\0\x50")), StatusCode.ALREADY_EXISTS),
        (rule(priority=6), OK),
        (rule(MODIFY, action="to_core"), OK),
        (rule(MODIFY, port=1), StatusCode.NOT_FOUND),
        (rule(DELETE, port=1), StatusCode.NOT_FOUND),
        (rule(DELETE, priority=6), OK),
        (rule(priority=0), bad),
        (rule(kind=0), bad),
        (rule(edit=setting("match.0.ternary.mask", b"\x0f")), bad),
        (rule(port=0, edit=setting("match.0.ternary.mask", b"\0")), bad),
        (rule(edit=setting("match.0.exact.value", b"\1")), bad),
        (rule(edit=setting("match.0.field_id", 99)), bad),
        (rule(edit=lambda entry: entry.match.append(entry.match[0])), bad),
        (rule(edit=setting("match.0.ternary.value", b"\1\0\0")), too_wide),
        (rule(edit=setting("match.0.ternary.value", b"")), too_wide),
        (rule(port=2, edit=lambda entry: entry.action.action.params.pop()), bad),
        (rule(port=2, edit=setting("action.action.action_id", 1)), bad),
        (rule(port=2, action="NoAction"), StatusCode.PERMISSION_DENIED),
        (rule(edit=setting("table_id", 1)), StatusCode.NOT_FOUND),
        (p4r.Update(type=INSERT, entity={"meter_entry": {}}), StatusCode.UNIMPLEMENTED),
    ]
    assert client.write(*(update for update, _ in batch)) == [code for _, code in batch]
    assert client.read(table_entry={}) == [rule(action="to_core").entity.table_entry]


def test_reads_filter_and_give_the_shortest_byte_strings(client):
    client.write(rule(edit=setting("match.0.ternary.value", b"\0\x50")), rule(port=443))
    wanted = rule().entity.table_entry
    assert client.read(table_entry=wanted) == [wanted] and wanted.match[0].ternary.value == b"\x50"
    assert len(client.read(table_entry={"table_id": wanted.table_id})) == 2
    (default,) = client.read(table_entry={"table_id": wanted.table_id, "is_default_action": True})
    assert default.action.action.action_id == ENCODER.tables["classes"].const_default_action_id
    assert client.write(p4r.Update(type=MODIFY, entity={"table_entry": default})) == [
        StatusCode.PERMISSION_DENIED
    ]


def test_a_full_table_is_named_as_the_specification_asks(client):
    entries = (ENCODER.insertion(owner(bucket, 1)) for bucket in range(257))
    assert client.write(*entries) == [OK] * 256 + [StatusCode.RESOURCE_EXHAUSTED]


def test_a_refused_pipeline_leaves_the_running_one(client):
    client.write(rule())
    client.load(CONFIG, action="VERIFY")
    with refused(StatusCode.INVALID_ARGUMENT):
        client.load(p4r.ForwardingPipelineConfig(p4info=CONFIG.p4info, p4_device_config=b"\xff{"))
    assert client.loaded() == CONFIG
    assert len(client.read(table_entry={})) == 1


SHELL_SESSION = """
import sys
import p4runtime_sh.shell as sh
sh.setup(device_id=1, grpc_addr=sys.argv[1], election_id=(0, 1), config=sh.FwdPipeConfig(*sys.argv[2:]))
entry = sh.TableEntry("classes")(action="deny")
entry.match["dst_port"], entry.priority = "443&&&0xffff", 9
entry.action["class_id"], entry.action["service_path"] = "100", "0"
entry.insert()
(found,) = sh.TableEntry("classes").read()
assert found.msg() == entry.msg()
counter = sh.CounterEntry("class_counter")
counter.index = 100
assert [cell.packet_count for cell in counter.read()] == [0]
sh.teardown()
"""


@pytest.mark.long
def test_p4runtime_shell_reads_and_writes(tmp_path):
    # Its protobuf modules clash with finsy's, so it needs an environment of its own.
    output_of(sys.executable, "-m", "venv", tmp_path)
    output_of(tmp_path / "bin/pip", "install", "--quiet", "p4runtime-shell")
    files = P4_SOURCE / pipeline.DPDK_P4INFO, P4_SOURCE / pipeline.DPDK_SPEC
    with contextlib.closing(SwitchProcess("tuned", 1)) as process:
        output_of(tmp_path / "bin/python", "-c", SHELL_SESSION, process.address, *files)
        with Client(GrpcEndpoint(process.address)) as client:
            assert client.read(table_entry={}) == [rule(port=443, priority=9).entity.table_entry]


def test_writes_steer_packets_and_counters_count_them(client, switch):
    plan, frame = plan_of(wire()), bytes(udp("10.0.0.5:1", "10.0.0.6:80"))
    cell = {"counter_id": ENCODER.counters["class_counter"], "index": {"index": 100}}
    with grpc.insecure_channel(switch.address) as channel:
        workers = WorkerClient(calls_over(channel))

        def passes():
            return [e.kind for e in workers.replay([Frame(0, 0, frame)], record=True)[1]] == [
                Kind.SENT
            ]

        workers.configure(worker_plan(plan, 2))
        client.write(*map(ENCODER.insertion, entries_of(plan, Wiring.local(2, show_drops=False))))
        outcomes = [passes()]
        for update in (
            rule(priority=2**30),
            rule(MODIFY, priority=2**30, action="forward"),
            rule(priority=2**30 + 1),
            rule(DELETE, priority=2**30 + 1),
        ):
            assert client.write(update) == [OK]
            outcomes.append(passes())
        assert outcomes == [True, False, True, False, True]
        astray = ENCODER.insertion(
            Entry("exits", (("to", 1, -1),), "send", {"egress_port": 2**32 - 1})
        )
        astray.type = MODIFY
        assert client.write(astray) == [OK] and not passes()
    assert client.read(counter_entry=cell)[0].data == p4r.CounterData(
        packet_count=5, byte_count=5 * len(frame)
    )
    client.write(
        p4r.Update(type=MODIFY, entity={"counter_entry": cell | {"data": {"packet_count": 1}}})
    )
    assert client.read(counter_entry=cell)[0].data == p4r.CounterData(packet_count=1)
    with refused(StatusCode.OUT_OF_RANGE):
        client.read(counter_entry=cell | {"index": {"index": 2**20}})


def test_a_long_write_goes_in_order_and_stops_at_the_batch_that_fails(switches, monkeypatch):
    monkeypatch.setattr(switch_client, "UPDATES_PER_WRITE", 2)
    endpoint, build = (
        GrpcEndpoint(switches("tuned", 2).address),
        pipeline.build_in(P4_SOURCE, "dpdk"),
    )
    with contextlib.closing(switch_client.SwitchClient(endpoint, build)) as ours:
        updates = [rule(port=1), rule(port=2), rule(DELETE, port=1), rule(port=2), rule(port=3)]
        with pytest.raises(Failure, match="the entry exists"):
            ours.write(update.SerializeToString() for update in updates)
        assert ours.read_entries() == [rule(port=2).entity.table_entry]
