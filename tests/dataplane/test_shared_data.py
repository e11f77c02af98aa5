"""Real captures and ClassBench rule sets give the model's output on every engine and core count."""

import contextlib
import functools
import re
import sys

import pytest

from p4chain.captures.reader import Capture
from p4chain.captures.writers import PcapWriter
from p4chain.pipeline.traffic import Frame, Kind
from p4chain.replay.targets import ModelTarget
from tests.support.box import START, assert_same, dpdk_target, outcome, plan_of, wire
from tests.support.scenarios import CHAINS, NAT, two_way_scenario
from tests.support.shared import output_of, shared, shared_captures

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
    originals = [data for path in shared_captures() for _, data in Capture(path)]
    was_bad = checksum_verdicts(tmp_path / "in.pcap", originals)
    is_bad = checksum_verdicts(tmp_path / "out.pcap", [event.data for event in sent])
    assert sum(event.data != frames[event.cause].data for event in sent) > 1000
    assert any(is_bad), "a checksum that came in wrong must stay wrong"
    assert [
        e.cause for e, bad in zip(sent, is_bad, strict=True) if bad and not was_bad[e.cause]
    ] == []


@pytest.fixture(scope="module")
def workload(tmp_path_factory):
    folder = tmp_path_factory.mktemp("workloads")

    @functools.cache
    def make(name):
        rules = shared(f"data/classbench/{name}")
        flows = 300 if name.endswith("10k") else 1500
        output_of(
            sys.executable,
            shared("tools/mkworkload"),
            rules,
            folder / name,
            "--flows",
            flows,
            "--with-denied",
        )
        plan = plan_of(
            wire(f"firewall: {{file: {folder / name}.rules}}", NAT, "count: {per: session}")
        )
        frames = [Frame(time, 0, data) for time, data in Capture(folder / f"{name}.pcap")] * 2
        return plan, frames, outcome(ModelTarget(plan), frames)

    return make


def classbench_cases():
    for name in ("acl1_1k", "fw1_1k", "ipc1_1k", "acl1_10k", "fw1_10k"):
        for engine, cores in EVERY_WAY:
            is_quick = (name, engine, cores) == ("acl1_1k", *EVERY_WAY[0])
            if engine == "tuned" or name.endswith("1k"):
                yield pytest.param(name, engine, cores, marks=() if is_quick else pytest.mark.long)


@pytest.mark.parametrize(("name", "engine", "cores"), list(classbench_cases()))
def test_classbench_gives_the_models_output(switches, workload, name, engine, cores):
    plan, frames, expected = workload(name)
    assert expected[1].dropped["firewall"] > 50 < expected[1].sent[1]
    with dpdk_target(switches(engine, cores), plan) as target:
        assert_same(outcome(target, frames), expected, frames)


@pytest.mark.long
def test_a_classbench_file_means_what_its_expressions_mean(workload):
    written, frames, _ = workload("fw1_1k")
    native = plan_of(wire(f"firewall: {{file: {shared('data/classbench/fw1_1k')}}}"))
    hits = [outcome(ModelTarget(plan), frames[:300])[1].cases for plan in (written, native)]
    assert {case: tally for case, tally in hits[0].items() if case[0] == 0} == hits[1]


def test_cores_on_threads_of_their_own_count_what_the_model_counts(switches):
    plan, frames, _ = two_way_scenario("wire nat")
    # Only whole requests: between cores, an answer or a fragment can overtake another packet.
    requests = [
        frame._replace(time=START)
        for frame in frames
        if frame.port == 0 and re.match(rb".{12}\x08\0.{6}[\0@]\0.\x06", frame.data, re.DOTALL)
    ]
    with contextlib.ExitStack() as stack:
        targets = [
            stack.enter_context(dpdk_target(switches(cores=3), plan, record=False)),
            ModelTarget(plan),
        ]
        for target in targets:
            target.repeat(requests, 3, 1000)
            target.finish()
        assert vars(targets[0].statistics()) == vars(targets[1].statistics())
