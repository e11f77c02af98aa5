"""p4c's committed output is current and free of the known faults, and any edit to it takes effect."""

import contextlib
import re
import shutil

import pytest

from p4chain.base.errors import Failure, InputError
from p4chain.base.layout import P4_SOURCE
from p4chain.p4rt.encoding import Encoder
from p4chain.pipeline import compiled as pipeline
from p4chain.pipeline.traffic import Frame, Kind
from p4chain.processes.switch_process import SwitchProcess
from p4chain_codegen.spec import parse_spec
from p4chain_codegen.translate import translate
from tests.support.box import dpdk_target, plan_of, wire
from tests.support.packets import tcp, udp
from tests.support.shared import output_of

SPEC = (P4_SOURCE / pipeline.DPDK_SPEC).read_text()
CLIENT, SERVER = "10.0.0.5:40000", "198.51.100.7:80"


def test_the_output_is_that_of_the_source():
    assert (P4_SOURCE / pipeline.DIGESTS).read_text() == pipeline.digests(P4_SOURCE), "run make p4"


@pytest.mark.parametrize(
    "names",
    [
        (pipeline.SWITCH_P4INFO, pipeline.BMV2_P4INFO),
        (pipeline.FABRIC_DPDK_P4INFO, pipeline.FABRIC_BMV2_P4INFO),
    ],
)
def test_both_architectures_have_the_same_tables(names):
    def shape(name):
        tables = Encoder(P4_SOURCE / name).tables
        return {
            n: (t.preamble.id, [f.name for f in t.match_fields], list(t.action_refs))
            for n, t in tables.items()
        }

    assert shape(names[0]) == shape(names[1])


@pytest.mark.parametrize("build", ["chain", "switch", "router", "fabric"])
def test_p4c_lost_no_comparison(tmp_path, build):
    (tmp_path / "dpdk").mkdir()
    for architecture in ("core.p4", "dpdk/pna.p4"):
        (tmp_path / architecture).touch()
    source = output_of("cpp", "-P", "-undef", f"-I{tmp_path}", P4_SOURCE / f"{build}_pna.p4")
    blocks = re.findall(r"^(?:control|parser) (\w+)(.*?)^}", source, re.MULTILINE | re.DOTALL)
    bodies = dict(blocks)

    def applied(body):
        return [name for name in re.findall(r"(\w+)\.apply\(", body) if name in bodies]

    def comparisons(name):
        return len(re.findall(r" [<>]=? ", bodies[name])) + sum(
            map(comparisons, applied(bodies[name]))
        )

    outermost = re.findall(r"(\w+)\(\)", source.partition("PNA_NIC(")[2])
    spec = (P4_SOURCE / f"compiled/{build}.spec").read_text()
    wanted = sum(comparisons(name) for name in outermost if name in bodies)
    assert len(re.findall(r"\bjmp[lg]t\b", spec)) == wanted > 0


def test_too_much_metadata_is_refused():
    assert parse_spec(SPEC).size_of("metadata_t") <= 256
    with pytest.raises(InputError, match="breaks beyond 256"):
        parse_spec(
            SPEC.replace("struct metadata_t {", "struct metadata_t {" + "\n bit<64> more" * 8)
        )


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("frobnicate h.ipv4", "does not know this instruction"),
        ("mov m.nothing 1", "operands are wrong"),
        ("BACK : jmpv BACK h.tcp", "loops"),
        ("jmp NOWHERE", "no such label"),
    ],
)
def test_what_the_translator_does_not_know_is_a_build_error(line, message):
    number = SPEC[: SPEC.index("\textract h.ethernet")].count("\n") + 1
    with pytest.raises(InputError, match=rf"spec:{number}: .*{message}"):
        translate(parse_spec(SPEC.replace("\textract h.ethernet", f"{line}\n\textract h.ethernet")))


@pytest.fixture
def copy(tmp_path, monkeypatch):
    """The P4 source in a folder that the test may edit."""
    shutil.copytree(P4_SOURCE, tmp_path / "p4src")
    (tmp_path / "p4src" / pipeline.DIGESTS).unlink()
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    return tmp_path / "p4src"


def sent_by(engine, folder, *packets, functions=()):
    plan = plan_of(wire(*functions))
    with (
        contextlib.closing(SwitchProcess(engine, 1)) as process,
        dpdk_target(process, plan, build=pipeline.build_in(folder, "dpdk")) as target,
    ):
        return [
            event.data
            for event in target.process([Frame(0, 0, bytes(p)) for p in packets])
            if event.kind == Kind.SENT
        ]


def edit(path, old, new):
    assert path.read_text().count(old) == 1
    path.write_text(path.read_text().replace(old, new))


@pytest.mark.parametrize("engine", ["tuned", "swx"])
def test_an_edited_spec_changes_fields_and_removes_a_header(copy, engine):
    """Taking out UDP makes the deparser move every header before it, options included."""
    last_step = re.search(r"\w+ :\s+(?=emit h.tag)", SPEC)[0]
    edit(
        copy / pipeline.DPDK_SPEC,
        last_step,
        f"{last_step} xor h.ethernet.src 0xFF00\n invalidate h.udp\n",
    )
    query = bytearray(bytes(udp(CLIENT, SERVER, b"payload", options=b"\1" * 8)))
    expected = query[:42] + b"payload"
    expected[10] ^= 0xFF
    assert sent_by(engine, copy, query) == [expected]


def test_an_edited_pipeline_sees_every_packet_of_a_session(copy):
    last_step = re.search(r"\w+ :\s+(?=emit h.tag)", SPEC)[0]
    edit(copy / pipeline.DPDK_SPEC, last_step, f"{last_step} mov h.ethernet.src 0\n")
    packets = [bytes(udp(CLIENT, SERVER))] * 300
    sent = sent_by("tuned", copy, *packets, functions=["count: {per: session}"])
    assert [frame[6:12] for frame in sent] == [bytes(6)] * 300


def test_the_switch_refuses_a_spec_that_it_cannot_translate(copy):
    edit(copy / pipeline.DPDK_SPEC, "\textract h.ethernet", "recirculate\n\textract h.ethernet")
    with pytest.raises(Failure, match="does not know this instruction"):
        sent_by("tuned", copy)


@pytest.mark.long
@pytest.mark.skipif(bool(pipeline.missing_compilers()), reason="p4c is not installed")
def test_an_edit_to_the_p4_source_changes_behaviour_on_both_engines(copy):
    edit(
        copy / "chain.p4",
        "Classify.apply(hdr, meta);",
        "Classify.apply(hdr, meta);\nif (meta.key.ttl == 7) { meta.verdict = VERDICT_DROP; }",
    )
    pipeline.compile_p4(copy)
    packets = [tcp(CLIENT, SERVER, ttl=ttl) for ttl in (7, 8)]
    assert sent_by("tuned", copy, *packets) == sent_by("swx", copy, *packets) == [bytes(packets[1])]


def test_the_tuned_engine_breaks_its_loop_only_for_the_classifier():
    assert translate(parse_spec(SPEC)).count(".search(") == 1
