"""What the drivers of the workers' devices count."""

import re
import struct
from pathlib import Path

from p4chain.host.losses import losses_in
from p4chain.pipeline.traffic import Tallies
from p4chain.proto.workers_pb2 import Report
from p4chain.workers import counters
from tests.support.box import plan_of, wire


def test_they_are_summed_apart_from_the_frames_that_found_no_room():
    reports = [Report(missed=5, rx_nombuf=640, rx_errors=1), Report(rx_nombuf=32, tx_errors=2)]
    statistics = counters.gather(plan_of(wire("count: {}")), None, reports, Tallies())
    assert statistics.device_errors == {"rx_errors": 1, "tx_errors": 2, "rx_nombuf": 672}
    assert (statistics.received, statistics.dropped) == (5, {"queue_full": 5})


def linux_losses(**counts):
    """From a struct rtnl_link_stats64 with these counts."""
    header = Path("/usr/include/linux/if_link.h").read_text()
    fields = re.findall(
        r"__u64\s+(\w+);", re.split(r"struct rtnl_link_stats64 {", header)[1].split("}")[0]
    )
    assert counts.keys() <= {*fields}
    return losses_in(struct.pack(f"{len(fields)}Q", *(counts.get(name, 0) for name in fields)))


def test_a_linux_drivers_losses_count_once_wherever_it_puts_them():
    drivers = [
        linux_losses(rx_packets=99, rx_missed_errors=1, rx_errors=20, rx_crc_errors=15),
        linux_losses(rx_missed_errors=2, rx_fifo_errors=4, rx_dropped=7, tx_errors=3),
        linux_losses(rx_over_errors=8, rx_length_errors=1, rx_frame_errors=2, tx_fifo_errors=6),
        linux_losses(tx_dropped=5, multicast=99),
    ]
    reports = [Report(interface_losses=own) for own in drivers]
    statistics = counters.gather(plan_of(wire("count: {}")), None, reports, Tallies())
    assert statistics.device_errors == {
        "rx_errors": 23,
        "tx_errors": 9,
        "rx_dropped": 7,
        "tx_dropped": 5,
    }
    assert (statistics.received, statistics.dropped) == (13, {"queue_full": 13})
