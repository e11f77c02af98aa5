"""Seeded random chains and traffic: every engine and number of cores gives the model's result."""

import contextlib
from collections import Counter

import pytest

from p4chain.compiler.steering import POOL
from p4chain.functions.reasons import DROP_REASONS
from p4chain.model.box import Model
from p4chain.model.rewrite import reversed_key
from p4chain.processes.switch_process import SwitchProcess
from tests.support.box import assert_same, dpdk_target, outcome
from tests.support.scenarios import scenario, seeds
from tests.support.shared import ROOT, output_of

SWX_ENTRIES = 500  # it takes minutes to load many more


def check(process, plan, frames, expected):
    with dpdk_target(process, plan) as target:
        assert_same(outcome(target, frames), expected, frames)
    # With nothing recorded, the pipeline really drops, and only its counters tell why.
    if plan.entry_count < 500:
        with dpdk_target(process, plan, record=False) as target:
            assert vars(outcome(target, frames)[1]) == vars(expected[1])


@pytest.mark.parametrize("seed", seeds(8, 400))
def test_the_tuned_engine_agrees(switches, seed):
    check(switches("tuned", 1 + seed % 3), *scenario(seed, budget=20000))


@pytest.mark.parametrize("seed", seeds(2, 60))
def test_the_swx_engine_agrees(switches, seed):
    check(switches("swx", 1 + seed % 3), *scenario(1000 + seed, budget=SWX_ENTRIES))


@pytest.mark.parametrize("seed", seeds(3, 80))
def test_a_small_table_only_moves_work_to_the_cores(switches, seed):
    check(switches("tuned", 2), *scenario(2000 + seed, budget=60))


@pytest.mark.long
@pytest.mark.parametrize("count", [100])
def test_the_sanitizers_find_nothing(monkeypatch, tmp_path, count):
    built = [*(ROOT / "build/sanitize").glob("_native*.so")] or pytest.skip(
        "build/sanitize is absent"
    )
    (tmp_path / "p4chain_agent").mkdir()
    for path in (
        *(p for p in (ROOT / "sw-targets/p4chain_agent").iterdir() if p.suffix != ".so"),
        *built,
    ):
        (tmp_path / "p4chain_agent" / path.name).symlink_to(path)
    runtimes = [
        output_of("c++", f"-print-file-name={name}").strip()
        for name in ("libasan.so", "libstdc++.so")
    ]
    with monkeypatch.context() as patch:
        patch.setenv("PYTHONPATH", str(tmp_path))
        patch.setenv("LD_PRELOAD", " ".join(runtimes))
        process = SwitchProcess("tuned", 3)
    with contextlib.closing(process):
        for seed in range(3000, 3000 + count):
            plan, frames, expected = scenario(seed, budget=2000)
            check(process, plan, frames, expected)
            with dpdk_target(process, plan, record=False) as target:
                target.repeat(frames, 2, 10**13)
                assert target.statistics().received == 2 * len(frames)
        assert str(built[0]) in output_of("cat", f"/proc/{process.pid}/maps")


@pytest.mark.long
def test_the_traffic_reaches_every_kind_of_outcome():
    reasons = Counter()
    for seed in range(30):
        reasons += scenario(seed, budget=2000)[2][1].dropped
    never_in_a_replay = {"other_host", "no_neighbour", "queue_full", "pipeline", "unknown_port"}
    have_their_own_tests = {
        "oversize",
        "bad_fragment",
        "fragment_limit",
        "session_limit",
        "no_backend",
        "blocked",
        "mirrored",
    }
    have_their_own_tests |= {
        reason for reason in DROP_REASONS if reason.startswith(("ips", "stream"))
    }
    assert set(reasons) == DROP_REASONS.keys() - never_in_a_replay - have_their_own_tests


@pytest.mark.parametrize("seed", seeds(3, 20))
def test_both_directions_of_a_session_are_steered_to_its_bucket(seed):
    plan, frames, _ = scenario(seed, budget=2000)
    model, steering = Model(plan.config, plan.steering.seed), plan.steering
    for frame in frames:
        model.receive(frame)
        for session, _ in model.sessions.by_name.values():
            first, reply = (
                session.views[0],
                reversed_key(session.views[-1]) | {"port": session.egress},
            )
            both_ends_pooled = steering.role(first, "src") == steering.role(first, "dst") == POOL
            assert both_ends_pooled or steering.bucket(reply) == session.names[0][0]
