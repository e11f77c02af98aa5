import contextlib
import os

import pytest
from hypothesis import settings

from p4chain.processes.switch_process import SwitchProcess
from tests.support.bench import Bench
from tests.support.box import Box, plan_of
from tests.support.fleet import Fleet
from tests.support.services import build_services
from tests.support.tcp_ends import Plane

collect_ignore = ["vm"]  # these run only when named, as by make test-vm

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def state_home(tmp_path_factory):
    """Keeps the controllers' stores out of the user's home."""
    os.environ["XDG_STATE_HOME"] = str(tmp_path_factory.mktemp("state"))


@pytest.fixture(scope="session")
def services(tmp_path_factory):
    """Chains can then load `echo` and `tester`."""
    build_services(folder := tmp_path_factory.mktemp("services"))
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("P4CHAIN_FUNCTIONS", str(folder))
        yield folder


@pytest.fixture(scope="session")
def switches():
    """Gives a running data plane. Each new deployment starts it afresh."""
    running = {}

    def switch(engine="tuned", cores=1):
        if (engine, cores) not in running or not running[engine, cores].is_running:
            running[engine, cores] = stack.enter_context(
                contextlib.closing(SwitchProcess(engine, cores))
            )
        return running[engine, cores]

    with contextlib.ExitStack() as stack:
        yield switch


@pytest.fixture
def make_box(switches):
    with contextlib.ExitStack() as stack:
        yield lambda text, cores=3, **options: stack.enter_context(
            Box(text, switches(cores=cores), **options)
        )


@pytest.fixture
def make_fleet(switches):
    """Takes a chain file or a plan. The servers have two cores, three, and so on."""

    def make(chains, servers=2):
        plan = plan_of(chains, has_port_layer=False) if isinstance(chains, str) else chains
        processes = [switches(cores=2 + number) for number in range(servers)]
        return stack.enter_context(Fleet(plan, switches(cores=1), processes))

    with contextlib.ExitStack() as stack:
        yield make


@pytest.fixture
def make_bench(tmp_path):
    with contextlib.ExitStack() as stack:
        yield lambda **settings: stack.enter_context(Bench(tmp_path, **settings))


@pytest.fixture
def make_plane(switches):
    with contextlib.ExitStack() as stack:
        yield lambda text, cores=2: stack.enter_context(Plane(text, switches(cores=cores)))
