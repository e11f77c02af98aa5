"""What the drivers of the workers' devices count."""

from p4chain.pipeline.traffic import Tallies
from p4chain.proto.workers_pb2 import Report
from p4chain.workers import counters
from tests.support.box import plan_of, wire


def test_they_are_summed_apart_from_the_frames_that_found_no_room():
    reports = [Report(missed=5, rx_nombuf=640, rx_errors=1), Report(rx_nombuf=32, tx_errors=2)]
    statistics = counters.gather(plan_of(wire("count: {}")), None, reports, Tallies())
    assert statistics.device_errors == {"rx_errors": 1, "tx_errors": 2, "rx_nombuf": 672}
    assert (statistics.received, statistics.dropped) == (5, {"queue_full": 5})
