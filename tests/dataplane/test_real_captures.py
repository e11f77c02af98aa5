"""Real captures give the model's output on every engine and core count."""

import pytest

from p4chain.captures.reader import Capture
from p4chain.captures.writers import PcapWriter
from p4chain.pipeline.traffic import Kind
from tests.support.box import START, assert_same, dpdk_target, outcome
from tests.support.scenarios import CHAINS, two_way_scenario
from tests.support.shared import output_of, real_captures

EVERY_WAY = [(engine, cores) for engine in ("tuned", "swx") for cores in (1, 2, 3)]


@pytest.mark.parametrize(("engine", "cores"), EVERY_WAY)
@pytest.mark.parametrize("chain", CHAINS)
@pytest.mark.long
def test_captures_give_the_models_output(switches, chain, engine, cores):
    plan, frames, expected = two_way_scenario(chain)
    assert min(expected[1].sent[0], expected[1].sent.total() - expected[1].sent[0]) > 0
    with dpdk_target(switches(engine, cores), plan) as target:
        assert_same(outcome(target, frames), expected, frames)


def checksum_verdicts(path, frames):
    """For each frame, whether tshark finds a bad checksum in it."""
    with path.open("wb") as file:
        writer = PcapWriter(file)
        for data in frames:
            writer.write(START, data)
    settings = [f"-o{name}.check_checksum:TRUE" for name in ("ip", "tcp", "udp")]
    fields = [f"-e{name}.checksum.status" for name in ("ip", "tcp", "udp", "icmp", "icmpv6")]
    fields.append("-e_ws.expert.message")
    lines = output_of("tshark", "-n", "-r", path, *settings, "-Tfields", *fields).splitlines()
    assert len(lines) == len(frames)
    # tshark 4.4 calls a checksum good that was left for the NIC to finish.
    verdicts = (line.rpartition("\t") for line in lines)
    return [
        "0" in statuses or "Partial (pseudo header)" in notes for statuses, _, notes in verdicts
    ]


@pytest.mark.parametrize("chain", ["wire nat", "routed"])
def test_tshark_finds_no_checksum_that_we_broke(switches, tmp_path, chain):
    plan, frames, _ = two_way_scenario(chain)
    with dpdk_target(switches(cores=2), plan) as target:
        sent = [event for event in target.process(frames) if event.kind == Kind.SENT]
    # The answers were readdressed on their way in, so ask about the captures as they were.
    originals = [data for path in real_captures() for _, data in Capture(path)]
    was_bad = checksum_verdicts(tmp_path / "in.pcap", originals)
    is_bad = checksum_verdicts(tmp_path / "out.pcap", [event.data for event in sent])
    assert sum(event.data != frames[event.cause].data for event in sent) > 1000
    assert any(is_bad), "a checksum that came in wrong must stay wrong"
    assert [
        e.cause for e, bad in zip(sent, is_bad, strict=True) if bad and not was_bad[e.cause]
    ] == []
