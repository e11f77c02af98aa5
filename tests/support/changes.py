"""Changes the plan of a data plane that replays, so that a test can send packets at every step."""

import contextlib
from dataclasses import replace

from p4chain.compiler.fit import fitted_plan
from p4chain.compiler.proof import prove
from p4chain.config.target import describe_target
from p4chain.deploy.desired_state import DesiredState
from p4chain.deploy.dpdk import dpdk_deployment
from p4chain.deploy.reconciler import Reconciler
from p4chain.pipeline.traffic import Frame
from p4chain.workers import counters
from tests.support.box import START, Result, config_of


class ChangingBox(contextlib.ExitStack):
    def __init__(self, text, process, seed=0, plan=None, **sizes):
        super().__init__()
        self._process, self._seed = process, seed
        self._target = replace(describe_target(), stated_sizes=sizes)
        self.callback(lambda: self.reconciler.disconnect())
        self.reconciler = self._reconciler_for(plan or self.compile(text))
        self.workers.stop()  # forgets the test before
        self.reconciler.connect()
        # Called before each write to the switch and each commit of the workers.
        self.at_each_step = lambda: None
        self._hook()

    def _reconciler_for(self, plan):
        deployment = dpdk_deployment(self._process, self._target)
        deployment.missing()
        self.callback(deployment.close)
        self.workers = deployment.workers.all[0].client
        return Reconciler(deployment, plan, lambda *_: None)

    def _hook(self):
        def hooked(call):
            return lambda *given, **named: (self.at_each_step(), call(*given, **named))[1]

        self.reconciler.switch.write = hooked(self.reconciler.switch.write)
        self.workers.commit = hooked(self.workers.commit)

    def compile(self, text, previous=None):
        prove(plan := fitted_plan(config_of(text), self._target, self._seed, previous))
        return plan

    def change(self, text):
        """Gives how many entries were written."""
        reconciler, before = self.reconciler, self.reconciler.switch.written
        plan = self.compile(text, reconciler.plan)
        reconciler.change(DesiredState(plan, reconciler.deployment, reconciler.encoder), {})
        reconciler.settle()
        return reconciler.switch.written - before

    def come_back(self, plan):
        """As a new controller that has this plan stored. Gives how many entries were written."""
        self.reconciler.disconnect()
        self.reconciler = self._reconciler_for(plan)
        written = self.reconciler.connect()
        self._hook()
        return written

    def process(self, frames):
        events = self.workers.replay(frames, record=True)[1]
        return [counters.explained(self.reconciler.plan, event) for event in events]

    def send(self, port, *packets):
        topology = self.reconciler.plan.config.topology
        frames = [Frame(START, topology.ids[port], bytes(packet)) for packet in packets]
        return Result(self.process(frames), [port.name for port in topology.ports])

    @property
    def statistics(self):
        return self.reconciler.statistics()

    @property
    def holds_just_its_plan(self):
        reconciler = self.reconciler
        found = set(map(reconciler.encoder.from_message, reconciler.switch.read_entries()))
        buckets = reconciler.bucket_entries(reconciler.plan)
        return found == {(entry, None) for entry in reconciler.desired.entries | buckets}
