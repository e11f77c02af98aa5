"""A plain P4Runtime client, which sends what it is given and reports what the switch said."""

import contextlib
import queue
import threading
import time

import grpc
from finsy.proto import p4r, p4r_grpc, rpc_status
from grpc import StatusCode

INSERT, MODIFY, DELETE = p4r.Update.INSERT, p4r.Update.MODIFY, p4r.Update.DELETE
OK = StatusCode.OK
CODES = {code.value[0]: code for code in StatusCode}


class Client(contextlib.ExitStack):
    def __init__(self, endpoint, election_id=None, device_id=1):
        """Without an election id, it outranks all earlier clients."""
        super().__init__()
        self.stub = p4r_grpc.P4RuntimeStub(self.enter_context(endpoint.connect()))
        self.election_id = election_id or time.time_ns()
        self.header = {"device_id": device_id, "election_id": {"low": self.election_id}}
        self._requests = requests = queue.Queue()
        requests.put(p4r.StreamMessageRequest(arbitration=self.header))
        self.stream = self.stub.StreamChannel(iter(requests.get, None), timeout=300)
        self.callback(self._await_end)
        self.callback(requests.put, None)

    def _await_end(self):
        with contextlib.suppress(grpc.RpcError):
            list(self.stream)

    def arbitration_status(self):
        """What the switch says next about whether this client is the primary."""
        return CODES[next(self.stream).arbitration.status.code]

    def send_packet(self, frame, *metadata):
        parts = [{"metadata_id": n, "value": value} for n, value in enumerate(metadata, start=1)]
        self._requests.put(p4r.StreamMessageRequest(packet={"payload": frame, "metadata": parts}))

    def next_packet(self, seconds):
        """Its metadata's values, and then the frame."""
        (deadline := threading.Timer(seconds, self.stream.cancel)).start()
        packet = next(self.stream).packet
        deadline.cancel()
        parts = sorted((part.metadata_id, int.from_bytes(part.value)) for part in packet.metadata)
        return *(value for _, value in parts), packet.payload

    def load(self, config, action="VERIFY_AND_COMMIT"):
        self.stub.SetForwardingPipelineConfig(
            p4r.SetForwardingPipelineConfigRequest(**self.header, action=action, config=config)
        )

    def loaded(self):
        request = p4r.GetForwardingPipelineConfigRequest(device_id=self.header["device_id"])
        return self.stub.GetForwardingPipelineConfig(request).config

    def write(self, *updates):
        """Gives each update's status."""
        try:
            self.stub.Write(p4r.WriteRequest(**self.header, updates=updates))
        except grpc.RpcError as error:
            if error.code() != StatusCode.UNKNOWN:
                raise
            status = rpc_status.Status.FromString(
                dict(error.trailing_metadata())["grpc-status-details-bin"]
            )
            return [CODES[p4r.Error.FromString(d.value).canonical_code] for d in status.details]
        return [OK] * len(updates)

    def read(self, **entity):
        (kind,) = entity
        request = p4r.ReadRequest(device_id=self.header["device_id"], entities=[entity])
        return [getattr(found, kind) for part in self.stub.Read(request) for found in part.entities]


def setting(path, value):
    """An edit of a message, such as setting("match.0.field_id", 9)."""
    *parents, last = path.split(".")

    def edit(target):
        for name in parents:
            target = target[int(name)] if name.isdigit() else getattr(target, name)
        setattr(target, last, value)

    return edit
