"""The balancer, on loads that a test makes up."""

import itertools
import random
from collections import Counter

import pytest

from p4chain.cluster import rebalancing
from p4chain.cluster.autoscaling import PARK_AFTER_SECONDS, Balancer, Claim
from p4chain.cluster.worker_monitor import ROUND_SECONDS
from p4chain.compiler.bucket_map import NO_SERVER, BucketMap, CoreId
from tests.support.scenarios import seeds

BUCKETS = 256


def zipf_loads(chance, total, exponent=1.0, buckets=BUCKETS, flows=5000):
    loads = [0.0] * buckets
    for rank in range(1, flows):
        loads[chance.randrange(buckets)] += rank**-exponent
    return [load * total / sum(loads) for load in loads]


class Simulation:
    def __init__(self, cores, *claims):
        self.cores, self.claims = [CoreId(1, core) for core in range(cores)], claims
        self.balancer, self.now = Balancer(BUCKETS), 0.0
        self.distances = {}
        self.owners = [CoreId(NO_SERVER, 0)] * BUCKETS
        self.run([0] * BUCKETS, ROUND_SECONDS)

    def totals(self, loads):
        totals = Counter()
        for core_id, load in zip(self.owners, loads, strict=True):
            totals[core_id] += load
        return totals

    def run(self, loads, seconds, noise=None):
        """Gives how many buckets moved."""
        moved = 0
        for _ in range(round(seconds / ROUND_SECONDS)):
            now = [load * (noise.uniform(0.8, 1.2) if noise else 1) for load in loads]
            busy = {core_id: min(1, total) for core_id, total in self.totals(now).items()}
            self.balancer.observe(self.owners, self.claims, [round(n * 1e9) for n in now], busy)
            self.now += ROUND_SECONDS
            moves = self.balancer.moves(
                self.owners, self.claims, self.cores, self.now, self.distances
            )
            self.owners = [moves.get(bucket, core_id) for bucket, core_id in enumerate(self.owners)]
            moved += len(moves)
        return moved

    def in_use(self, block=range(BUCKETS)):
        return {self.owners[bucket] for bucket in block}


def elastic(most=8):
    return Simulation(8, Claim("", range(BUCKETS), 1, most))


def even(total):
    return [total / BUCKETS] * BUCKETS


@pytest.mark.parametrize("seed", seeds(12, 300))
def test_the_busiest_core_comes_within_a_tenth_of_what_no_assignment_can_beat(seed):
    chance = random.Random(seed)
    cores = chance.choice([2, 3, 8, 16, 32])
    loads = zipf_loads(chance, 1, chance.choice([0.6, 0.9, 1.0, 1.2]))
    owners = rebalancing.even_out(
        [chance.choice([None, *range(cores)]) for _ in loads], loads, cores
    )
    assert set(owners) == set(range(cores))
    assert rebalancing.peak(owners, loads, cores) <= 1.1 * max(1 / cores, *loads)


def needless_moves(seed):
    chance = random.Random(seed)
    loads = zipf_loads(chance, 1, 0.7, buckets=14, flows=60)
    before = [chance.choice([0, 0, 1]) for _ in loads]
    after = rebalancing.even_out(before, loads, 2)
    reached = rebalancing.peak(after, loads, 2) + 1e-9
    fewest = next(
        count
        for count in range(len(loads))
        for moving in itertools.combinations(range(len(loads)), count)
        if rebalancing.peak([o ^ (b in moving) for b, o in enumerate(before)], loads, 2) <= reached
    )
    return sum(one != other for one, other in zip(before, after, strict=True)) - fewest


def test_it_moves_hardly_more_buckets_than_the_fewest_that_would_do():
    # The fewest may move a core's heaviest bucket, which we leave.
    counts = [needless_moves(seed) for seed in range(200)]
    assert max(counts) <= 3 and sum(counts) < 0.4 * len(counts)


def test_one_hot_bucket_is_answered_by_moving_that_one():
    owners, loads = [bucket % 4 for bucket in range(40)], [1.0] * 40
    loads[0] = loads[4] = 4
    loads[1:40:4] = [0.7] * 10
    after = rebalancing.even_out(owners, loads, 4)
    assert len([b for b in range(40) if after[b] != owners[b]]) <= 3
    assert rebalancing.peak(after, loads, 4) <= 1.1 * sum(loads) / 4


def test_cores_wake_with_the_load_and_park_after_it_within_the_limits():
    simulation, counts = elastic(most=6), []
    for total in (0.3, 2, 3, 9, 1.2, 0):
        simulation.run(even(total), PARK_AFTER_SECONDS * 4)
        counts.append(len(simulation.in_use()))
    assert counts[0] == counts[5] == 1 and counts[1] in (3, 4) and counts[2] in (4, 5)
    assert counts[3:5] == [6, 3]


@pytest.mark.parametrize("total", [0.5, 0.75, 1.5, 2.25, 3])
def test_a_steady_load_with_noise_comes_to_rest(total):
    chance, simulation = random.Random(1), elastic()
    simulation.run(loads := zipf_loads(chance, total), 30, chance)
    counts, moved = set(), 0
    for _ in range(120):
        moved += simulation.run(loads, ROUND_SECONDS, chance)
        counts.add(len(simulation.in_use()))
    assert len(counts) == 1 and moved <= 8


def test_a_load_that_comes_and_goes_stops_parking_cores():
    simulation, parkings = elastic(), []
    for _ in range(8):
        simulation.run(even(2), 4)
        simulation.run(even(0.1), 14)
        parkings.append(len(simulation.in_use()) < 3)
    assert parkings[0] and not any(parkings[3:])


def test_one_flow_that_fills_a_core_wakes_no_more_than_one_other():
    simulation = elastic()
    simulation.run(loads := [1, *even(0.3)[1:]], 30)
    assert len(simulation.in_use()) == 2 and max(simulation.totals(loads).values()) < 1.03


def test_a_flood_takes_no_core_from_another_chain():
    shared, flooded, quiet = range(128), range(128, 192), range(192, 256)
    claims = Claim("", shared, 1, 8), Claim("flooded", flooded, 1, 8), Claim("quiet", quiet, 2, 2)
    simulation = Simulation(8, *claims)
    before = simulation.owners[192:]
    simulation.run([0.5 if bucket in flooded else 0.001 for bucket in range(BUCKETS)], 20)
    groups = [simulation.in_use(block) for block in (shared, flooded, quiet)]
    assert [*map(len, groups)] == [1, 5, 2] and len(set.union(*groups)) == 8
    assert simulation.owners[192:] == before


def test_chains_share_cores_if_there_are_too_few():
    simulation = Simulation(1, Claim("", range(128), 1, 1), Claim("own", range(128, 256), 2, 2))
    assert simulation.in_use() == {CoreId(1, 0)}


def test_a_failed_servers_buckets_are_spread_over_their_standbys():
    cores = [CoreId(server, core) for server in (1, 2, 3) for core in range(2)]
    bucket_map = BucketMap.among(cores).with_standbys([1, 2, 3])
    assert all(
        s.server != standby
        for s, standby in zip(bucket_map.owners, bucket_map.standbys, strict=True)
    )
    lost = {bucket for bucket, core_id in enumerate(bucket_map.owners) if core_id.server == 1}
    homes = bucket_map.new_homes(lost, [range(BUCKETS)], cores[2:], [2, 3])
    assert all(homes[bucket].server == bucket_map.standbys[bucket] for bucket in lost)
    assert all(63 <= share <= 65 for share in Counter(bucket_map.after(homes).owners).values())


def test_nearer_servers_come_first_and_farther_ones_help_under_load():
    site = elastic()
    site.cores, site.distances = [CoreId(n, core) for n in (1, 2) for core in (0, 1)], {1: 3, 2: 2}
    for total, servers in ((0.1, [2]), (1, [2, 2]), (1.7, [1, 2, 2]), (0.9, [2, 2])):
        site.run(even(total), 4 * PARK_AFTER_SECONDS)
        assert sorted(core_id.server for core_id in site.in_use()) == servers
