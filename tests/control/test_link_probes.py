"""How long a controller waits for a worker's frames to come back from the switch."""

from types import SimpleNamespace

import pytest

from p4chain.base.errors import Failure
from p4chain.deploy import remote


class SlowWorker:
    is_ready, is_heard, label = True, False, "the worker"

    def __init__(self, up_after, takes_full_frames):
        self.client, self.seconds = self, 0.0
        self._up_after, self._takes_full_frames = up_after, takes_full_frames

    def sleep(self, seconds):
        self.seconds += seconds

    def heartbeat(self):
        is_up = self.seconds >= self._up_after
        return SimpleNamespace(short_links=is_up, links=is_up and self._takes_full_frames)


def probe(monkeypatch, worker):
    monkeypatch.setattr(remote, "time", worker)
    workers = object.__new__(remote.RegisteredWorkers)
    workers.all, workers._mtu = [worker], 1600
    workers.test_links()


def test_a_link_may_take_nine_seconds(monkeypatch):
    probe(monkeypatch, worker := SlowWorker(9, takes_full_frames=True))
    assert worker.is_heard and worker.seconds < 9.5


@pytest.mark.parametrize(("up_after", "says", "seconds"), [(0, "full-size", 4), (99, "back", 15)])
def test_only_a_link_that_is_down_gets_so_long(monkeypatch, up_after, says, seconds):
    with pytest.raises(Failure, match=says):
        probe(monkeypatch, worker := SlowWorker(up_after, takes_full_frames=False))
    assert worker.seconds == pytest.approx(seconds)
