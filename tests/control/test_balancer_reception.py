"""The balancer on one machine, where the core that receives a packet has work that no move shifts."""

import itertools
import random
from collections import Counter

import pytest

from p4chain.cluster import rebalancing
from p4chain.cluster.autoscaling import Balancer, Claim, Queue, Reception
from p4chain.cluster.worker_monitor import ROUND_SECONDS
from p4chain.compiler.bucket_map import CoreId

BUCKETS = 256
_WORK = 10**8  # of a core that is always busy


class Machine:
    """Each bucket's packets come by one queue. The cores that have buckets share the queues."""

    def __init__(self, cores, in_use, fewest=1, rss_groups=0):
        self.cores, self.rss_groups = [CoreId(0, core) for core in range(cores)], rss_groups
        self.claims = [Claim("", range(BUCKETS), fewest, cores)]
        self.owners = [self.cores[bucket % in_use] for bucket in range(BUCKETS)]
        self.balancer, self.now, self.busy = Balancer(BUCKETS), 0.0, Counter()

    def run(self, queue_of, cached=lambda _: 0, plain=lambda _: 0, extra=lambda _: 0):
        """The loads are functions of the bucket. Gives how many buckets moved."""
        moved = 0
        for _ in range(40):
            pollers, received, movable, work = sorted(set(self.owners)), Counter(), [], []
            self.busy = Counter()
            for bucket, owner in enumerate(self.owners):
                poller = pollers[queue_of(bucket) % len(pollers)]
                received[queue_of(bucket)] += cached(bucket) + plain(bucket)
                handed = plain(bucket) * (poller != owner)
                self.busy[poller] += cached(bucket) + plain(bucket) + handed / 2
                self.busy[owner] += extra(bucket) + handed
                movable.append(_WORK * (extra(bucket) + handed - (plain(bucket) - handed) / 2))
                work.append(_WORK * (cached(bucket) + plain(bucket) + extra(bucket)))
            queues = [
                Queue(pollers[n % len(pollers)], _WORK * own) for n, own in sorted(received.items())
            ]
            busy = {core: min(1, load) for core, load in self.busy.items()}
            reception = Reception(movable, queues, self.rss_groups)
            self.balancer.observe(self.owners, self.claims, work, busy, reception)
            self.now += ROUND_SECONDS
            moves = self.balancer.moves(self.owners, self.claims, self.cores, self.now)
            self.owners = [moves.get(bucket, core) for bucket, core in enumerate(self.owners)]
            moved += len(moves)
        return moved


def lopsided(bucket):
    return (0.2 if bucket % 2 else 0.9) / (BUCKETS / 2)


@pytest.mark.parametrize("kind", ["cached", "plain"])
def test_light_packets_that_arrive_on_their_owner_keep_their_buckets_there(kind):
    assert Machine(2, 2).run(lambda bucket: bucket % 2, **{kind: lopsided}) == 0


def test_cached_packets_move_no_bucket_wherever_they_arrive():
    assert Machine(2, 2).run(lambda bucket: bucket // 2 % 2, cached=lopsided) == 0


@pytest.mark.parametrize("kind", ["cached", "plain"])
def test_one_busy_queue_wakes_no_core(kind):
    assert Machine(4, 1).run(lambda _: 0, **{kind: lambda _: 1 / BUCKETS}) == 0


def test_cached_packets_on_many_queues_wake_cores_and_keep_them_awake():
    machine = Machine(4, 1)
    machine.run(lambda bucket: bucket // 4 % 4, cached=lambda _: 2.4 / BUCKETS)
    assert sorted(Counter(machine.owners).values()) == pytest.approx([64] * 4, abs=4)
    assert machine.run(lambda bucket: bucket // 4 % 4, cached=lambda _: 2.4 / BUCKETS) == 0


def test_heavy_work_leaves_the_core_that_receives_everything_and_light_work_stays():
    machine, heavy = Machine(2, 1), range(0, BUCKETS, 8)
    machine.run(
        lambda _: 0, plain=lambda _: 0.5 / BUCKETS, extra=lambda b: 0.7 / len(heavy) * (b in heavy)
    )
    assert {b for b, core in enumerate(machine.owners) if core.core == 1} <= set(heavy)
    assert max(machine.busy.values()) < 0.72


def test_buckets_that_a_nic_steers_together_stay_together_while_that_is_even_enough():
    chance, machine = random.Random(0), Machine(4, 1, fewest=4, rss_groups=16)
    extra = [chance.uniform(0.9, 1.1) * 2 / BUCKETS for _ in range(BUCKETS)]
    machine.run(lambda _: 0, extra=extra.__getitem__)
    assert len(set(machine.owners)) == 4
    assert machine.owners == machine.owners[:16] * 16
    machine.run(lambda _: 0, extra=lambda bucket: extra[bucket] * (bucket % 16 == 0) * 12)
    assert max(machine.busy.values()) < 1.1 * sum(machine.busy.values()) / 4


@pytest.mark.parametrize("seed", range(30))
def test_with_fixed_loads_it_comes_close_to_the_best_of_all_assignments(seed):
    chance = random.Random(seed)
    loads, fixed = [chance.random() for _ in range(7)], [chance.uniform(0, 2) for _ in range(3)]
    before = [0, 1, 2, *(chance.randrange(3) for _ in range(7))]
    after = rebalancing.even_out(before, [0, 0, 0, *loads], 3, fixed, staying={0, 1, 2})
    assert after[:3] == [0, 1, 2]
    every = itertools.product(range(3), repeat=len(loads))
    best = min(rebalancing.peak(owners, loads, 3, fixed) for owners in every)
    assert rebalancing.peak(after[3:], loads, 3, fixed) <= 1.15 * best
