"""The workers' protocol: every call is served, errors have codes, and strangers are turned away."""

import contextlib
import json

import grpc
import pytest
from hypothesis import given
from hypothesis import strategies as st

from p4chain.base.endpoints import GrpcEndpoint
from p4chain.processes.switch_process import SwitchProcess
from p4chain.proto import values as messages
from p4chain.proto.workers_pb2 import Advert, Error, FromWorker
from p4chain.workers.client import calls_over
from p4chain.workers.protocol import PROTOCOL, REGISTRY, TERM_HEADER, WORKERS, CallFailed
from p4chain.workers.registry import Registry


@pytest.fixture(scope="module")
def call():
    with (
        contextlib.closing(SwitchProcess("tuned", 1)) as process,
        GrpcEndpoint(process.address).connect() as channel,
    ):
        yield calls_over(channel)


@pytest.mark.parametrize("method", [m.name for m in WORKERS.methods if m.name != "CheckHealth"])
def test_every_call_is_served_and_survives_an_empty_request(call, method):
    try:
        call(method, b"")
    except CallFailed as failure:
        assert failure.error.code == Error.FAILED and failure.error.cause
    assert call("GetVersion", b"") == b""


@pytest.mark.parametrize("method", ["Configure", "Stage", "Consult", "Yield", "Replay"])
def test_a_request_that_cannot_be_decoded_is_told_by_its_code(call, method):
    with pytest.raises(CallFailed, match="run the same version") as raised:
        call(method, b'{"groups": false}')
    assert raised.value.error.code == Error.BAD_REQUEST


def greeting(**fields):
    advert = Advert(**{"protocol": PROTOCOL, "name": "w", "switch_port": 8, "cores": 1} | fields)
    return FromWorker(advert=advert).SerializeToString()


@pytest.mark.parametrize(
    ("first", "code"),
    [
        (json.dumps({"version": "0.1.0", "protocol": 3}).encode(), "FAILED_PRECONDITION"),
        (greeting(protocol=PROTOCOL + 1), "FAILED_PRECONDITION"),
        (greeting(switch_port=9), "FAILED_PRECONDITION"),
        (greeting(cores=0), "INVALID_ARGUMENT"),
        (greeting(name="w" * 256), "INVALID_ARGUMENT"),
        (greeting(), "OK"),
    ],
)
def test_only_a_worker_of_this_protocol_registers(tmp_path, first, code):
    endpoint = GrpcEndpoint(f"unix:{tmp_path}/registry")
    with contextlib.closing(Registry(endpoint, [8], 7, 1)), endpoint.connect() as channel:
        calls = channel.stream_stream(f"/{REGISTRY.full_name}/Register")(iter([first]))
        assert calls.code() == grpc.StatusCode[code]
        assert dict(calls.initial_metadata()).get(TERM_HEADER) == ("7" if code == "OK" else None)


@given(st.lists(st.tuples(*[st.integers(0, 2**128 - 1)] * 2)))
def test_intervals_keep_all_their_bits(intervals):
    assert messages.read_intervals(messages.intervals(intervals)) == tuple(intervals)
