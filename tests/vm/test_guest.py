"""The guest itself: its kernel, its cables, and what it can do to the host's files."""

import pytest

from tests.support.namespaces import Network, eventually
from tests.vm import image
from tests.vm.guest import Guest
from tests.vm.machine import E1000E, Nic


@pytest.fixture(scope="module")
def network(tmp_path_factory):
    with Network(tmp_path_factory.mktemp("guest")) as network:
        yield network


@pytest.fixture(scope="module")
def guest(network):
    return Guest(network, Nic("lan0", queues=2), Nic("one", E1000E), Nic("other"))


def test_it_runs_debians_kernel(guest):
    assert f"vmlinuz-{guest.run('uname -r').strip()}" == image.kernel().name


def test_a_host_reaches_it(network, guest):
    (client,) = network.hosts("client")
    guest.plug("lan0", client)
    client.configure("eth0", "10.0.0.5/24")
    guest.configure("lan0", "10.0.0.1/24")
    client.run("ping -c 1 -w 50 10.0.0.1")


def test_two_nics_are_cabled(guest):
    guest.cable("one", "other")
    guest.configure("other", "fe80::2/64")
    guest.configure("one", "fe80::1/64")
    guest.run("ping -c 1 -w 50 fe80::2%one")
    guest.set_link("other", False)
    eventually(lambda: guest.read("/sys/class/net/other/carrier") == "0\n")


def test_of_the_hosts_files_it_writes_only_the_scratch_folder(network, guest):
    guest.write(network.folder / "shared", "from the guest")
    assert (network.folder / "shared").read_text() == "from the guest"
    guest.write(own := network.folder.parent / "own", "from the guest")
    assert not own.exists()
    assert guest.read(own) == "from the guest"
