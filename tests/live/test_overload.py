"""Cores that hand each other more packets than they can take."""

import time

import pytest

from bench import frames
from tests.support.load import tell
from tests.support.namespaces import Network, eventually

FLOWS = 512
CHAIN = """
version: 1
ports:
  one: {{device: 'net_pcap0,rx_pcap={capture},infinite_rx=1'}}
  two: {{device: 'net_pcap1,rx_pcap={capture},infinite_rx=1'}}
  wan: {{device: 'net_null0,no-rx=1'}}
sessions: {{cached: {cached}}}
cores: {{min: 3}}
chains:
  - from: [one, two]
    to: wan
    functions:
      - nat: {{address: 203.0.113.1}}
"""


@pytest.mark.parametrize("cached", [0, pytest.param(FLOWS, marks=pytest.mark.long)])
def test_nothing_received_is_lost_and_the_controller_is_still_heard(tmp_path, cached):
    flows = (frames.Flow(b"\n\0\0\1", b"\x08" * 4, 1 + n, 53, frames.UDP) for n in range(FLOWS))
    capture = frames.write_capture(tmp_path / "in.pcap", (frames.build(f, b"?") for f in flows))
    with Network(tmp_path) as network:
        (box,) = network.hosts("box")
        box.run_p4chain(CHAIN.format(capture=capture, cached=cached), "--cores 3")
        for cores in (2, 3):
            time.sleep(0.3)
            tell(box, f"scale {cores}")
        before = box.counters()["in"]
        eventually(lambda: sum(box.counters()["out"].values()) > before + 100_000)
        counters = box.counters()
    assert (counters["dropped"], counters["sessions"]) == ({}, 2 * FLOWS)
