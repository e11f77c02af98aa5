"""Reading a target file, and fitting a chain file to its switch."""

import pytest
from google.protobuf import json_format

from p4chain.base.errors import InputError
from p4chain.base.layout import P4_SOURCE
from p4chain.compiler.fit import proved_plan
from p4chain.config.target import describe_target
from p4chain.pipeline import compiled as pipeline
from p4chain.pipeline.p4info import read_p4info
from tests.support.box import config_of, routed, wire
from tests.support.certificates import make_certificates
from tests.support.docs import page
from tests.support.shared import ROOT, p4chain

ADDRESS = "address: 127.0.0.1:9559\n"


@pytest.fixture
def target(tmp_path):
    def read(text):
        (tmp_path / "switch.yaml").write_bytes(text if isinstance(text, bytes) else text.encode())
        return describe_target(str(tmp_path / "switch.yaml"))

    return read


def test_the_manuals_example_however_it_is_saved(target, tmp_path):
    make_certificates(tmp_path, "controller")
    text = page("switches.md").block("yaml")
    clean = target(text)
    assert (clean.switch.worker_ports, clean.switch.registry.address) == (
        (10, 11),
        "192.0.2.1:9560",
    )
    assert target(text.replace("\n", "\r\n").replace("  ", "\t").encode("utf-16")) == clean


@pytest.mark.parametrize(
    ("text", "line", "message"),
    [
        ("device_id: 1", 1, "'address' is missing"),
        ("address: switch", 1, "HOST:PORT"),
        (ADDRESS + "version: 2", 2, "reads version 1"),
        (ADDRESS + "devise_id: 2", 2, "did you mean 'device_id'"),
        (ADDRESS + "pipeline: tofino", 2, "no build for 'tofino'"),
        (ADDRESS + "p4info: switch.yaml", 2, "go together"),
        (ADDRESS + "p4info: absent\nbinary: absent", 2, "no file 'absent'"),
        (ADDRESS + "p4info: switch.yaml\nbinary: switch.yaml", 0, "not a P4Info"),
        (ADDRESS + "tables:\n  clases: 10", 3, "did you mean 'classes'"),
        (ADDRESS + "tls: {ca: switch.yaml}", 2, "cannot use the TLS files"),
        (ADDRESS + "workers:\n  ports: [3, 3]", 3, "each once"),
        (ADDRESS + "workers:\n  listen: 0.0.0.0:9560", 3, "needs mutual TLS"),
    ],
)
def test_a_fault_is_named_with_its_line(target, text, line, message):
    with pytest.raises(InputError, match=message) as caught:
        target(text)
    assert caught.value.where.line == line


def test_a_p4info_reads_alike_in_each_form(tmp_path):
    info = read_p4info(P4_SOURCE / pipeline.BMV2_P4INFO)
    for data in (info.SerializeToString(), json_format.MessageToJson(info).encode("utf-8-sig")):
        (tmp_path / "info").write_bytes(data)
        assert read_p4info(tmp_path / "info") == info


def test_small_tables_move_work_to_the_cores_or_are_refused(target):
    rules = ", ".join(f"allow tcp dst port {port}" for port in range(100, 160))
    config = config_of(wire(f"firewall: {{stateful: false, rules: [{rules}]}}"))
    assert 40 >= proved_plan(config, target(ADDRESS + "tables: {classes: 40}")).entry_count > 30
    with pytest.raises(InputError, match="routes needs 8 entries and has 2"):
        proved_plan(config_of(routed()), target(ADDRESS + "tables: {routes: 2}"))
    with pytest.raises(InputError, match="port wan has the id 1, which leads to a worker"):
        proved_plan(config, target(ADDRESS + "workers: {ports: 1}"))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("worker --device lo --switch-port 1 --controller 192.0.2.1:9560", "needs mutual TLS"),
        ("switch --port 1=lo --listen 0.0.0.0:9559", "needs mutual TLS"),
        ("switch --port eth0", "is not NUMBER=DEVICE"),
        ("check examples/edge.yaml --target bmv3", "did you mean 'bmv2'"),
    ],
)
def test_wrong_arguments(arguments, message):
    result = p4chain(*arguments.split(), cwd=ROOT)
    assert result.returncode == 2 and message in result.stderr
