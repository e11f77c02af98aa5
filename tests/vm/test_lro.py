"""A NIC that merges segments by default stops doing so while p4chain forwards."""

import signal

from tests.support.cached_router import transfer
from tests.support.live_wires import in_kernel
from tests.support.namespaces import Network
from tests.vm.guest import PATIENCE, Guest
from tests.vm.machine import VMXNET3, Nic

WIRE = """version: 1
ports: {left: {device: left0}, right: {device: right0}}
chains: [{from: left, to: right, functions: [firewall: {default: allow}]}]
"""


def test_bulk_tcp_passes_a_vmxnet3(tmp_path):
    def has_lro():
        return "large-receive-offload: on" in guest.run("ethtool --show-features left0")

    with Network(tmp_path) as network:
        guest = Guest(network, Nic("left0", VMXNET3), Nic("right0"))
        left, right = network.hosts("left", "right")
        for number, host in enumerate((left, right), start=1):
            guest.plug(f"{host.label}0", host)
            host.configure("eth0", f"10.0.0.{number}/24")
        assert has_lro()
        process = guest.run_p4chain(WIRE)
        assert not has_lro()
        listener, client = right.socket(), left.socket()
        listener.bind(("10.0.0.2", 80)), listener.listen()
        client.settimeout(PATIENCE), client.connect(listener.getsockname())
        with listener.accept()[0] as server:
            server.settimeout(PATIENCE)
            transfer(client, server, 1 << 20)
            for _ in range(20):
                transfer(client, server, 20000)
        assert "too_big" not in guest.counters()["dropped"] and in_kernel(guest) > 0
        process.stop(signal.SIGTERM)
        assert has_lro()
