"""A classifier key that a user adds to the P4 is usable in rules."""

import json
import re
import shutil
from dataclasses import replace

import pytest
from scapy.layers.inet import fragment
from scapy.layers.vxlan import VXLAN
from scapy.utils import rdpcap, wrpcap

from p4chain.base.layout import P4_SOURCE
from p4chain.compiler.plan import compile_plan
from p4chain.compiler.proof import ProofFailure, prove
from p4chain.config.loader import parse_config
from p4chain.pipeline import compiled as pipeline
from p4chain.pipeline.p4info import own_fields
from tests.support.box import wire
from tests.support.docs import page
from tests.support.packets import udp
from tests.support.shared import ROOT, needs_bmv2, output_of, p4chain

PAGE = page("pipeline.md")
KEY = 'match_fields {{ id: {} name: "{}" annotations: "@rule_field" bitwidth: {} match_type: TERNARY }}'


def with_keys(folder, *keys):
    """A P4Info as p4c would write it, which is all that the controller reads."""
    added = "".join(KEY.format(50 + n, *key) for n, key in enumerate(keys))
    text = (P4_SOURCE / pipeline.BMV2_P4INFO).read_text()
    (folder / "p4info.txt").write_text(re.sub(r'alias: "classes"\s*}', rf"\g<0>{added}", text))
    (folder / "switch.yaml").write_text(
        "{address: '127.0.0.1:1', p4info: p4info.txt, binary: p4info.txt}"
    )
    (folder / "vni.yaml").write_text(PAGE.block("yaml"))
    return folder / "p4info.txt"


@pytest.mark.long
def test_check_explain_and_the_entries_know_it(tmp_path):
    with_keys(tmp_path, ("colour", 8), ("vni", 24))
    (tmp_path / "vni.yaml").write_text(
        PAGE.block("yaml") + "            - allow FIELD VNI 0x78 and field colour 3\n"
    )
    checked = p4chain("check", "vni.yaml", "--target=switch.yaml", "--emit=out", cwd=tmp_path)
    assert "field colour 3: shadowed by line 11" in checked.stdout, checked.stderr
    assert (
        r'field_id: 51 ternary { value: "\226" mask: "\377\377\377" }'
        in (tmp_path / "out/classes.txtpb").read_text()
    )
    for vni, fate in (
        (99, "default deny"),
        (100, "Leaves"),
        (150, "deny field vni 150"),
        (199, "Leaves"),
        (200, "default deny"),
    ):
        packet = f"udp 10.0.0.5:1 > 10.0.0.6:4789 field colour 255 field vni {vni}"
        assert (
            fate
            in p4chain(
                "explain", "vni.yaml", "--target=switch.yaml", "--from=lan", packet, cwd=tmp_path
            ).stdout
        )


def test_the_proof_covers_it(tmp_path):
    text = wire("firewall: {stateful: false, rules: [allow field vni 7]}")
    plan = compile_plan(parse_config(text, tmp_path, own_fields(with_keys(tmp_path, ("vni", 24)))))
    prove(plan)
    without_lowest_bit = [
        c._replace(
            matches=tuple(
                tuple((f, v & ~256, m & ~256) if f == "own0" else (f, v, m) for f, v, m in match)
                for match in c.matches
            ),
        )
        for c in plan.classes
    ]
    with pytest.raises(ProofFailure, match="field vni 0x6"):
        prove(replace(plan, classes=tuple(without_lowest_bit)))


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ([], "vni.yaml:10: the pipeline has no field 'vni'"),
        ([("vnid", 24)], "did you mean 'vnid'"),
        ([("vni", 12)], "use whole bytes"),
        ([("vni", 24), ("more", 16)], "more does not fit the tag"),
        ([("hdr.fields.vni", 24)], "a word of its own"),
    ],
)
@pytest.mark.long
def test_what_cannot_work_is_refused(tmp_path, keys, message):
    with_keys(tmp_path, *keys)
    result = p4chain("check", "vni.yaml", "--target=switch.yaml", cwd=tmp_path)
    assert result.returncode == 2 and message in result.stderr


def test_a_pipeline_that_was_edited_and_not_built_is_refused(tmp_path):
    assert p4chain("pipeline", "new", tmp_path / "mine").returncode == 0
    check = "check", ROOT / "examples/wire.yaml", "--pipeline", tmp_path / "mine"
    assert p4chain(*check).returncode == 0
    output_of("patch", "-p1", "--fuzz=0", input=PAGE.block("diff"), cwd=tmp_path / "mine")
    assert "p4chain pipeline build" in p4chain(*check).stderr
    assert p4chain("pipeline", "new", tmp_path / "mine").returncode == 2


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    if pipeline.missing_compilers():
        pytest.skip("p4c is not installed")
    folder = tmp_path_factory.mktemp("vxlan")
    p4chain("pipeline", "new", folder / "mine")
    output_of("patch", "-p1", input=PAGE.block("diff"), cwd=folder / "mine")
    pipeline.compile_p4(folder / "mine")
    return folder


@pytest.mark.long
@pytest.mark.xdist_group("vxlan")
@pytest.mark.parametrize(
    "options", ["--engine=tuned", "--engine=swx", "--target=bmv2", "--target=fpga"]
)
@pytest.mark.parametrize("stateful", ["false", "true"])
def test_the_manuals_example_end_to_end(built, monkeypatch, options, stateful):
    if "bmv2" in options:
        needs_bmv2()
    monkeypatch.setenv("XDG_CACHE_HOME", str(built))
    (built / "vni.yaml").write_text(PAGE.block("yaml").replace("false", stateful))

    def tunnelled(vni, size=20, **fields):
        return udp(
            f"10.0.0.5:{1000 + vni % 999}", "10.0.0.6:4789", VXLAN(vni=vni) / bytes(size), **fields
        )

    allowed = [tunnelled(100), tunnelled(199), *fragment(tunnelled(120, 3000, id=1), 1000)]
    denied = [tunnelled(vni) for vni in (0, 99, 150, 200, 65536 + 100)]
    denied += [*fragment(tunnelled(150, 3000, id=2), 1000), udp("10.0.0.5:1", "10.0.0.6:53")]
    wrpcap(str(built / "in.pcap"), [*denied, *allowed, udp("10.0.0.5:1", "10.0.0.6:4789", b"")])
    shutil.rmtree(built / "out", ignore_errors=True)
    result = p4chain(
        "replay",
        "vni.yaml",
        "--pipeline=mine",
        options,
        "--in=lan=in.pcap",
        "--out=out",
        "--cores=2",
        "--json",
        cwd=built,
    )
    assert json.loads(result.stdout)["dropped"] == {"firewall": len(denied), "truncated": 1}
    assert [bytes(p) for p in rdpcap(str(built / "out/wan.pcap"))] == list(map(bytes, allowed))
