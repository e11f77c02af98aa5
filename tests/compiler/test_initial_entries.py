"""The entries that a P4 program lists work on every switch, and the controller leaves them alone."""

import contextlib
import json

import grpc
import pytest
from finsy.proto import p4i, p4r
from google.protobuf import text_format
from grpc import StatusCode
from scapy.layers.inet import IP, UDP
from scapy.layers.l2 import Ether
from scapy.utils import wrpcap

from harness.client import DELETE, INSERT, MODIFY, OK, Client
from p4chain.base.endpoints import GrpcEndpoint
from p4chain.base.errors import InputError
from p4chain.base.layout import P4_SOURCE
from p4chain.compiler.worker_plan import worker_plan
from p4chain.config.hardware import HardwareSizes
from p4chain.config.target import Target
from p4chain.p4rt.switch_client import SwitchClient
from p4chain.pipeline import compiled as pipeline
from p4chain.pipeline.initial_entries import append_entries
from p4chain.pipeline.p4info import read_p4info
from p4chain.pipeline.traffic import Frame, Kind
from p4chain.workers.client import WorkerClient, calls_over
from p4chain_bmv2.process import Bmv2Process
from p4chain_fpga.backend.design import Design
from p4chain_fpga.backend.program import Program
from p4chain_fpga.boards import CORE
from p4chain_fpga.simulation.model import model_of
from p4chain_fpga.simulation.switch import SimulatedSwitch
from tests.support.box import plan_of, wire
from tests.support.fpga import build_of
from tests.support.packets import udp
from tests.support.shared import needs_bmv2, p4chain, program

OWN_MAC, STATION = 0x020000000001, 0x020000000002
SPEC = pipeline.ROUTER_BUILD.binary.read_text()


def router_with_entries(folder, routes, kind="ternary"):
    """The router's build, had its P4 listed entries: constant ones, except for most routes.

    A route is the top byte of an address, a length or a mask, a priority, and the port.
    """
    info, request = read_p4info(pipeline.ROUTER_BUILD.p4info), p4r.WriteRequest()
    tables = {table.preamble.alias: table for table in info.tables}
    actions = {action.preamble.alias: action.preamble.id for action in info.actions}

    def add(table, match, action, arguments, **more):
        tables[table].has_initial_entries, tables[table].is_const_table = True, table != "routes"
        values = [{"param_id": n, "value": v.to_bytes(6)} for n, v in enumerate(arguments, 1)]
        entry = {"table_id": tables[table].preamble.id, "is_const": True, "match": match} | more
        entry["action"] = {"action": {"action_id": actions[action], "params": values}}
        request.updates.add(type=INSERT, entity={"table_entry": entry})

    def exactly(field, value):
        return {"field_id": field, "exact": {"value": value.to_bytes(6)}}

    add("ports", [exactly(1, 0)], "admit", (7, OWN_MAC))
    add("macs", [exactly(1, 7), exactly(2, STATION)], "bridge_to", (1,))
    for place, (top, extent, priority, port) in enumerate(routes):
        value = {"value": bytes([top]) + bytes(7)}
        if kind == "lpm":
            match = [exactly(1, 1), {"field_id": 2, "lpm": value | {"prefix_len": extent}}]
            match.append(exactly(3, 0))
        else:
            mask = {"mask": bytes([extent]) + bytes(7)}
            match = [{"field_id": 2, "ternary": value | mask}] if extent else []
        add("routes", match, "route_to", (port, 1, place), priority=priority, is_const=not place)
    if kind == "lpm":
        for field, way in zip(
            tables["routes"].match_fields, ("EXACT", "LPM", "EXACT"), strict=True
        ):
            field.match_type = p4i.MatchField.MatchType.Value(way)
    build = pipeline.Build(folder / "p4info.txtpb", folder / "router.spec")
    build.p4info.write_text(text_format.MessageToString(info))
    build.binary.write_text(SPEC)
    (folder / "entries.txtpb").write_text(text_format.MessageToString(request))
    append_entries(build.binary, build.p4info, folder / "entries.txtpb")
    return build


BY_MASK = [(1, 0x01, 30, 1), (10, 0xFE, 20, 1), (0, 0, 10, 1)]
BY_PREFIX = [(8, 6, 0, 1), (11, 8, 0, 1), (10, 7, 0, 1)]


def mac(number):
    return number.to_bytes(6).hex(":")


def next_hops(switch):
    """Of packets to 11/8, 10/8 and 8/8, which tell the route, and then of two bridged frames."""
    frames = [
        Ether(src=mac(9), dst=mac(OWN_MAC)) / IP(src="1.1.1.1", dst=f"{n}.0.0.1")
        for n in (11, 10, 8)
    ]
    frames += [
        Ether(src=mac(9), dst=mac(to), type=0x88B5) / bytes(46) for to in (STATION, STATION + 1)
    ]
    with grpc.insecure_channel(switch.address) as channel:
        workers = WorkerClient(calls_over(channel))
        workers.configure(worker_plan(plan_of(wire()), 1))
        events = workers.replay([Frame(0, 0, bytes(frame)) for frame in frames], record=True)[1]
        return [int.from_bytes(event.data[:6]) for event in events if event.kind == Kind.SENT]


def config_of(build):
    binary = build.binary.read_bytes()
    return p4r.ForwardingPipelineConfig(p4info=read_p4info(build.p4info), p4_device_config=binary)


@pytest.mark.parametrize("engine", ["tuned", "swx"])
@pytest.mark.parametrize(
    ("kind", "routes", "met"), [("ternary", BY_MASK, [0, 1, 2]), ("lpm", BY_PREFIX, [1, 2, 0])]
)
def test_on_dpdk_they_match_and_the_controller_sees_none(
    switches, tmp_path, engine, kind, routes, met
):
    switch, build = switches(engine), router_with_entries(tmp_path, routes, kind)
    with contextlib.closing(SwitchClient(GrpcEndpoint(switch.address), build)) as controller:
        assert next_hops(switch) == [*met, STATION]
        assert controller.read_entries() == []


def test_a_client_of_the_dpdk_switch_can_change_only_what_is_not_constant(switches, tmp_path):
    def update(kind, entry, **changes):
        changed = p4r.Update(type=kind, entity={"table_entry": entry})
        changed.entity.table_entry.is_const = False
        changed.entity.table_entry.MergeFrom(p4r.TableEntry(**changes))
        return changed

    with Client(GrpcEndpoint((switch := switches()).address)) as client:
        assert client.arbitration_status() == OK
        client.load(config_of(router_with_entries(tmp_path, BY_MASK)))
        port, fixed, free, *_ = entries = client.read(table_entry={})
        assert [entry.is_const for entry in entries] == [True, True, False, False, True]
        refused = update(DELETE, port), update(DELETE, fixed), update(MODIFY, fixed)
        assert client.write(*refused) == [StatusCode.PERMISSION_DENIED] * 3
        constant = update(INSERT, free, priority=1, is_const=True)
        assert client.write(constant, update(DELETE, free)) == [StatusCode.INVALID_ARGUMENT, OK]
        assert next_hops(switch) == [0, 2, 2, STATION]


def test_the_dpdk_switch_runs_no_program_without_its_entries(switches, tmp_path):
    bare, cut, hidden = (config_of(router_with_entries(tmp_path, BY_MASK)) for _ in range(3))
    bare.p4_device_config, cut.p4_device_config = SPEC.encode(), cut.p4_device_config[:-9]
    del hidden.p4info.tables[0]
    with Client(GrpcEndpoint(switches().address)) as client:
        assert client.arbitration_status() == OK
        for config, cause in ((bare, "lacks them"), (cut, "damaged"), (hidden, "would stay empty")):
            with pytest.raises(grpc.RpcError, match=cause):
                client.load(config)


def test_a_table_of_an_inner_control_needs_no_name_annotation(switches, tmp_path):
    build = router_with_entries(tmp_path, BY_MASK)
    for path, old, new in (
        (build.p4info, 'name: "macs"', 'name: "MainControl.Router.macs"'),
        (build.binary, "table _macs", "table Router_macs_0"),
    ):
        path.write_text(path.read_text().replace(old, new))
    switch = switches("swx")
    with contextlib.closing(SwitchClient(GrpcEndpoint(switch.address), build)):
        assert next_hops(switch)[-1] == STATION


def test_priorities_that_bmv2_would_lose_are_refused(tmp_path):
    with pytest.raises(InputError, match="table routes outranks one before it"):
        router_with_entries(tmp_path, BY_MASK[::-1])


def v1model_router_with_entries(folder):
    """Constant lpm entries and initial exact ones. The tunnel program has ternary ones."""
    original = build_of("router")
    document, info = json.loads(original.binary.read_text()), read_p4info(original.p4info)
    tables = {t["name"].rpartition(".")[2]: t for t in document["pipelines"][0]["tables"]}

    def add(name, key, action, *arguments):
        table, kind = tables[name], "lpm" if "prefix_length" in key else "exact"
        number = table["action_ids"][table["actions"].index(f"Inward.{action}")]
        chosen = {"action_id": number, "action_data": list(map(hex, arguments))}
        entry = {"match_key": [key | {"match_type": kind}], "action_entry": chosen}
        table.setdefault("entries", []).append(entry | {"priority": len(table["entries"]) + 1})
        described = next(own for own in info.tables if own.preamble.alias == name)
        described.has_initial_entries, described.is_const_table = True, kind == "lpm"

    for hop, (prefix, length) in enumerate([(10 << 24, 8), (0x0A010203, 32), (0x0A010000, 16)], 1):
        add("routes", {"key": f"{prefix:#010x}", "prefix_length": length}, "via", hop)
        add("neighbours", {"key": f"{hop:#010x}"}, "send", STATION, hop)
    build = pipeline.Build(folder / "p4info.txtpb", folder / "router.json")
    build.p4info.write_text(text_format.MessageToString(info))
    build.binary.write_text(json.dumps(document))
    return build


def assert_routes(controller, wires):
    ends = "10.9.9.9", "10.1.2.3", "10.1.2.4"
    packets = (Ether(src=mac(9), dst=mac(8)) / IP(src="1.1.1.1", dst=to) / UDP() for to in ends)
    results = wires.pass_through([(0, bytes(packet)) for packet in packets])
    assert [port for port, _ in results] == [1, 2, 3]
    assert controller.read_entries() == []


def test_on_bmv2_they_match_and_the_controller_sees_none(tmp_path):
    needs_bmv2()
    build = v1model_router_with_entries(tmp_path)
    with (
        Bmv2Process() as bmv2,
        contextlib.closing(SwitchClient(bmv2.endpoint, build)) as controller,
        bmv2.open_frames() as frames,
    ):
        assert_routes(controller, frames)


@pytest.mark.long
def test_on_the_fpga_they_match_and_the_controller_sees_none(tmp_path):
    program("verilator")
    build = v1model_router_with_entries(tmp_path)
    model = model_of(Design(Program.read(build.binary), HardwareSizes(), CORE.shape), CORE)
    with (
        SimulatedSwitch(model, HardwareSizes(), CORE) as switch,
        contextlib.closing(SwitchClient(switch.endpoint, build)) as controller,
    ):
        assert_routes(controller, switch.simulator)


def test_entries_in_a_table_that_the_controller_fills_are_refused(tmp_path):
    info = read_p4info(P4_SOURCE / pipeline.DPDK_P4INFO)
    next(t for t in info.tables if t.preamble.alias == "routes").has_initial_entries = True
    (tmp_path / "p4info").write_bytes(info.SerializeToString())
    with pytest.raises(InputError, match="entries for routes, which the controller fills"):
        assert Target("dpdk", pipeline.ROUTER_BUILD._replace(p4info=tmp_path / "p4info")).sizes


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    """A pipeline whose own table tells rules which ports are for management."""
    if pipeline.missing_compilers():
        pytest.skip("p4c is not installed")
    pipeline.copy_source(folder := tmp_path_factory.mktemp("entries") / "mine")
    for name, old, new in (
        ("headers.p4", "bit<32> spare;", "bit<8> managed;\n    bit<24> spare;"),
        (
            "classify.p4",
            'meta.generation : ternary @name("generation");',
            'meta.generation : ternary @name("generation");\n'
            'hdr.fields.managed : ternary @name("managed") @rule_field;',
        ),
        ("fields.p4", "hdr.fields.spare = 0;", "hdr.fields.spare = 0;\nservices.apply();"),
        (
            "fields.p4",
            "    apply {",
            """action mark(bit<8> managed) { hdr.fields.managed = managed; }
            table services {
                key = { meta.key.dst_port : exact; }
                actions = { mark; }
                const entries = { 22 : mark(1); 161 : mark(1); }
                const default_action = mark(0);
            }
            apply {""",
        ),
    ):
        (folder / name).write_text((folder / name).read_text().replace(old, new, 1))
    before = set(folder.iterdir())
    pipeline.compile_p4(folder)
    assert set(folder.iterdir()) == before
    return folder


@pytest.mark.long
@pytest.mark.xdist_group("entries")
@pytest.mark.parametrize(
    "option", ["--engine=tuned", "--engine=swx", "--target=bmv2", "--target=fpga"]
)
def test_a_users_pipeline_end_to_end(built, tmp_path, monkeypatch, option):
    if "bmv2" in option:
        needs_bmv2()
    monkeypatch.setenv("XDG_CACHE_HOME", str(built.parent))
    rules = "firewall: {stateful: false, default: allow, rules: [deny field managed 1]}"
    (tmp_path / "chains.yaml").write_text(wire(rules))
    wrpcap(str(tmp_path / "in.pcap"), [udp("10.0.0.5:1", f"10.0.0.6:{n}") for n in (22, 53, 161)])
    result = p4chain(
        *("replay", "chains.yaml", f"--pipeline={built}", option),
        *("--in=lan=in.pcap", "--out=out", "--json"),
        cwd=tmp_path,
    )
    assert json.loads(result.stdout)["dropped"] == {"firewall": 2}, result.stderr
